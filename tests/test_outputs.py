"""An output differs from its input only in the scaled columns, and goes where it should."""

import json
import os
import uuid
from datetime import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_cases import in_scratch_folder, saved, values  # noqa: F401
from pyarrow import feather

import polars_scale as ps

TENTHS = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
END = datetime(9999, 12, 31)
SPARK = b"org.apache.spark.sql.parquet.row.metadata"
ARROW = {
    "a.parquet": (pq.write_table, pq.read_table),
    "a.arrow": (feather.write_feather, feather.read_table),
}
FIELDS = {
    "plain": (pa.field("c", pa.string()), ["a", None]),
    "described": (pa.field("c", pa.int8(), metadata={"unit": "m"}), [1, 2]),
    "nested": (
        pa.field("c", pa.struct([pa.field("d", pa.int8(), metadata={"a": "b"})])),
        [{"d": 1}, None],
    ),
    "ordered": (pa.field("c", pa.dictionary(pa.int8(), pa.string(), ordered=True)), ["b", "a"]),
    "uuid": (pa.field("c", pa.uuid()), [uuid.UUID(int=7).bytes, None]),
    "offset": (pa.field("c", pa.timestamp("ms", "+02:00")), [5, 6]),
    "time": (pa.field("c", pa.time32("ms")), [5, 6]),
    "map": (pa.field("c", pa.map_(pa.int8(), pa.int8())), [[(1, 2)], None]),
}


def arrow_file(name, kind, metadata=None):
    field, cells = FIELDS[kind]
    schema = pa.schema([pa.field("x", pa.int64()), field], metadata)
    ARROW[name][0](pa.table([[1, 5], pa.array(cells, field.type)], schema=schema), name)
    return ARROW[name][1](name)


@pytest.fixture
def without_pyarrow(monkeypatch):
    monkeypatch.setattr("polars_scale.files.formats.columnar.find_spec", lambda name: None)


@pytest.mark.parametrize("metadata", [None, {b"owner": b"sales"}])
@pytest.mark.parametrize("kind", FIELDS)
@pytest.mark.parametrize("name", ARROW)
def test_types_and_metadata_are_kept(name, kind, metadata):
    before = arrow_file(name, kind, metadata)
    after = ARROW[name][1](TENTHS.transform_files(name, "out")[0])
    assert after["x"].to_pylist() == [0.1, 0.5]
    assert after["c"].to_pylist() == before["c"].to_pylist()
    assert kind == "plain" or after.field("c").equals(before.field("c"), check_metadata=True)
    assert (after.schema.metadata or None) == metadata


@pytest.mark.usefixtures("without_pyarrow")
@pytest.mark.parametrize("name", ARROW)
def test_without_pyarrow_metadata_is_kept_or_refused(name):
    for kind in ("described", "nested", "ordered"):
        arrow_file(name, kind)
        with pytest.raises(ImportError, match=r"polars-scale\[arrow\]"):
            TENTHS.transform_files(name, "out")
    arrow_file(name, "plain")
    assert values(TENTHS.transform_files(name, "plain")) == [0.1, 0.5]
    own = pl.DataFrame({"x": [5], "c": pl.Series(["a"], dtype=pl.Enum(["b", "a"]))})
    own.write_parquet("own.parquet", metadata={"owner": "sales"})
    (output,) = TENTHS.transform_files("own.parquet", "out")
    assert pl.read_parquet(output).equals(TENTHS.transform(own))
    assert pq.read_metadata(output).metadata[b"owner"] == b"sales"


@pytest.mark.parametrize("suffix", [None, "_z"])
@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize("index", [[10, 20, 35], pd.RangeIndex(5, 8, name="id")], ids=str)
def test_pandas_reads_back_what_it_wrote(index, categories, suffix):
    frame = pd.DataFrame({"x": pd.array([1, None, 5], "Int64"), "s": list("abc")}, index)
    if categories:
        frame["c"] = pd.Categorical(list("aba"), ["z", "b", "a"], ordered=True)
    frame.to_parquet("a.parquet")
    assert ps.fit("a.parquet", ps.step(cs.numeric()).standard()).columns == ["x"]
    back = pd.read_parquet(TENTHS.transform_files("a.parquet", "out", suffix=suffix)[0])
    pd.testing.assert_frame_equal(back, frame.assign(**{f"x{suffix or ''}": [0.1, None, 0.5]}))


@pytest.mark.parametrize("height", [0, 300_000])
def test_a_copy_keeps_rows_together_across_row_groups(height):
    x = pa.array(range(height), pa.int64())
    schema = pa.schema([("x", x.type), pa.field("i", x.type, metadata={"a": "b"})], {b"k": b"v"})
    pq.write_table(pa.table([x, x], schema=schema), "a.parquet", row_group_size=70_001)
    after = pq.read_table(TENTHS.transform_files("a.parquet", "out")[0])
    assert after["x"].to_pylist() == pytest.approx([i / 10 for i in range(height)])
    assert after["i"].to_pylist() == list(range(height))
    assert after.schema.metadata == schema.metadata


def test_a_pandas_index_in_csv_is_not_scaled():
    pd.DataFrame({"x": [1, 5]}).to_csv("a.csv")
    assert ps.fit("a.csv", ps.step(cs.numeric()).standard()).columns == ["x"]


def spark_file(columns, metadata=None):
    table = pa.table({"x": [5] * len(columns["t"]), **columns})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter("a.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})


def test_spark_s_times_and_schema():
    fields = [{"name": "x", "type": "long", "nullable": True, "metadata": {"comment": "size"}}]
    columns = {"t": [END], "old": [datetime(1, 1, 1)], "many": [[{"t": END}]]}
    spark_file(columns, {SPARK: json.dumps({"type": "struct", "fields": fields})})
    (output,) = ps.fit("a.parquet", ps.step("x").max_abs(), by="t").transform_files(
        "a.parquet", "out"
    )
    assert pq.read_table(output).to_pydict() == {"x": [1], **columns}
    assert pl.read_parquet(output)["t"].item() == END
    (first,) = TENTHS.transform_files("a.parquet", "first", read_options={"row_index_name": "i"})
    assert pl.read_parquet(first)["t"].item() == END
    assert json.loads(pq.read_metadata(output).metadata[SPARK])["fields"] == [
        fields[0] | {"type": "double"}
    ]


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize("other", ["plain", "uuid"])
def test_int96_times_beside_other_types(other, has_schema):
    (field, cells), times = FIELDS[other], pa.array([END, None], pa.timestamp("us", "UTC"))
    table = pa.table({"x": [1, 5], "t": times, "c": pa.array(cells, field.type)})
    pq.write_table(
        table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=has_schema
    )
    after = pq.read_table(TENTHS.transform_files("a.parquet", "out")[0])["t"].chunk(0)
    assert after == (times if has_schema else times.cast(pa.timestamp("us")))


@pytest.mark.parametrize("int96", [False, True])
def test_nanoseconds_are_kept(int96):
    times = pa.array([1_001], pa.timestamp("ns"))
    spark_file({"t": times}) if int96 else pq.write_table(
        pa.table({"x": [5], "t": times}), "a.parquet"
    )
    assert pq.read_table(TENTHS.transform_files("a.parquet", "out")[0])["t"].chunk(0) == times


@pytest.mark.parametrize(
    "others",
    [[1, "1"], [2**63 + 1, 0.5], [[1, "a"], ["b"]], [True, 0.5], [{"d": 1}, {"d": "é"}], [1, 2]],
    ids=str,
)
def test_json_fields_keep_their_values(others):
    records = [{"größe": other, "x": 5} for other in others]
    path = saved("a.jsonl", "".join(f"{json.dumps(record)}\n" for record in records))
    lines = TENTHS.transform_files(path, "out")[0].read_text("utf8").splitlines()
    assert repr(list(map(json.loads, lines))) == repr([own | {"x": 0.5} for own in records])


@pytest.mark.parametrize(
    "header", ['"a ("")", X ,b', '"k","x","b"', ",x,", 'a 2",x,b', '"a\nb",x,c']
)
def test_the_header_is_kept_to_the_letter(header):
    path = saved("a.csv", f"{header}\n007,$5,1.10\n")
    assert TENTHS.transform_files(path, "out")[0].read_text() == f"{header}\n007,0.5,1.10\n"
    added = "X_z" if "X" in header else "x_z"
    (output,) = TENTHS.transform_files(path, "both", suffix="_z")
    assert output.read_text() == f"{header},{added}\n007,$5,1.10,0.5\n"


def test_csv_becomes_parquet_with_one_schema_and_no_loss():
    saved("in/a.csv", "x,k,n,zip,ok,price,note,id\n5,1,1,00712,true,$5,7,1\n")
    saved("in/b.csv", f"x;k;n;zip;ok;price;note;id\n1;2;2,5;10001;NA;$6;see;{2**70}\n")
    scaler = ps.fit("in", ps.step("x").max_abs(), by="k")
    assert scaler.transform_files("in", "out", format="parquet") == [
        Path("out/a.parquet"),
        Path("out/b.parquet"),
    ]
    assert pl.read_parquet("out").rows() == [
        (1.0, 1, 1.0, "00712", True, "$5", "7", "1"),
        (1.0, 2, 2.5, "10001", None, "$6", "see", str(2**70)),
    ]


def convert_night(day, cell, source=None):
    saved(f"lake/day={day}/a.csv", f"x,rain\n5,{cell}\n")
    TENTHS.transform_files(source or f"lake/day={day}", "out", format="parquet", existing="skip")
    return pl.read_parquet("out")["rain"].to_list()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("0.5", "0", [0.5, 0]), ("1", "", [1, None]), ("trace", "1.50", ["trace", "1.50"])],
)
def test_a_converted_partition_takes_the_types_of_its_table(first, second, expected):
    convert_night(1, first)
    assert convert_night(2, second) == expected


def test_a_partition_that_does_not_fit_its_table_is_refused_until_all_are_converted():
    convert_night(1, "0")
    with pytest.raises(ps.DataError, match="'rain' is Float64 in this source, but Int64 in out"):
        convert_night(2, "0.5")
    assert convert_night(2, "0.5", "lake") == [0, 0.5]


def test_a_type_that_polars_cannot_read_is_an_error_that_names_the_file():
    times = pa.array([5], pa.timestamp("ms", "+05:17"))
    pq.write_table(pa.table({"x": [5], "t": times}), "a.parquet")
    with pytest.raises(ps.DataError, match="a.parquet: .*time zone"):
        TENTHS.transform_files("a.parquet", "out")


FORMATS = ["csv", "tsv", "csv.gz", "parquet", "arrow", "jsonl", "jsonl.zst"]


@pytest.mark.parametrize("source", FORMATS)
def test_any_format_becomes_any_other(source):
    frame = pl.DataFrame({"k": ["a,b", "c"], "x": [1.0, 5.0], "n": [1, None]})
    same = ps.fit(pl.DataFrame({"x": [1]}), ps.step("x").max_abs())
    (path,) = same.transform_files(saved("start.pq", frame.to_dict()), f"a.{source}")
    for target in FORMATS:
        (middle,) = TENTHS.transform_files(path, "out", format=target, suffix="_z")
        (end,) = same.transform_files(middle, f"end {target}.parquet")
        assert middle == Path(f"out/a.{target}")
        assert pl.read_parquet(end).equals(TENTHS.transform(frame, suffix="_z"))


def test_when_a_destination_is_a_file():
    path = saved("in/a.csv", "x\n5\n")
    Path("old.csv").mkdir()
    for source, destination, output in [
        (path, "new/b.parquet", "new/b.parquet"),
        (path, "old.csv", "old.csv/a.csv"),
        (path, "slash.csv/", "slash.csv/a.csv"),
        (path, "v1.2", "v1.2/a.csv"),
        ("in", "table.csv", "table.csv/a.csv"),
    ]:
        assert TENTHS.transform_files(source, destination) == [Path(output)]
        assert values(output) == [0.5]
    with pytest.raises(ValueError, match="extension of the format"):
        TENTHS.transform_files(path, "c.csv", format="parquet")
    with pytest.raises(ValueError, match="cannot write a .xlsx file"):
        TENTHS.transform_files(path, "c.xlsx")
    saved("in/a.tsv", "x\n5\n")
    with pytest.raises(ValueError, match="would both be written"):
        TENTHS.transform_files("in", "out", format="parquet")


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("run=1/lake", "out"),
        ("run=1/lake/year=1", "out"),
        ("run=1/lake/year=1/day=2/a.parquet", "out"),
        ("run=1/lake/year=1/day=2/*.parquet", "out/year=1"),
        ("run=1/lake/year=1/day=2", "out/year=1/day=2"),
    ],
)
def test_key_folders_stay_in_the_path_once(source, destination):
    saved("run=1/lake/year=1/day=2/a.parquet", {"x": [5]})
    assert TENTHS.transform_files(source, destination) == [Path("out/year=1/day=2/a.parquet")]
    assert pl.read_parquet("out").rows() == [(0.5, 1, 2)]
    assert pd.read_parquet("out")["x"].tolist() == [0.5]


@pytest.mark.parametrize(
    ("folder", "file", "expected"),
    [(0o755, 0o600, 0o600), (0o755, 0o640, 0o640), (0o755, 0o666, 0o644), (0o700, 0o644, 0o600)],
)
def test_an_output_is_no_more_readable_than_its_input(folder, file, expected):
    path, umask = saved("in/a.csv", "x\n5\n"), os.umask(0o022)
    path.chmod(file)
    path.parent.chmod(folder)
    saved("out/a.csv", "old").chmod(0o666)
    try:
        (output,) = TENTHS.transform_files(path, "out", existing="overwrite")
    finally:
        os.umask(umask)
    assert output.stat().st_mode & 0o777 == expected


def test_skip_keeps_only_what_this_scaler_made_from_this_input():
    def resume(scaler=TENTHS, source="in", **options):
        return scaler.transform_files(source, "out", existing="skip", **options)

    a, b = saved("in/a.csv", "x\n1\n"), saved("in/b.csv", "x\n2\n")
    first, second = resume()
    made, times = first.stat().st_ino, b.stat()
    os.utime(saved(b, "x\n3\n"), ns=(times.st_atime_ns, times.st_mtime_ns))
    TENTHS.save("scaler.json")
    assert values(resume(ps.load("scaler.json"))) == [0.1, 0.3]
    assert first.stat().st_ino == made
    assert pl.read_csv("out")["x"].to_list() == [0.1, 0.3]
    assert len(list(Path("out").glob(".*"))) == 2
    for other in [
        {"scaler": ps.fit(a, ps.step("x").max_abs())},
        {"source": saved("elsewhere/a.csv", "x\n1\n")},
        {"inverse": True},
        {"suffix": "_z"},
    ]:
        with pytest.raises(FileExistsError, match="did not make it from this input"):
            resume(**other)
    second.write_text("x\n")
    with pytest.raises(FileExistsError, match="b.csv exists"):
        resume()
    assert second.read_text() == "x\n"
