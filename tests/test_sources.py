"""Which files a source stands for, and the keys of their folders."""

import os
import zlib
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
from file_cases import in_scratch_folder, saved, values  # noqa: F401

import polars_scale as ps

ALL = ps.step(cs.numeric()).max_abs()
WRITERS = {
    "a.csv.zst": lambda frame, path: frame.write_csv(path, compression="zstd"),
    "a.csv.deflate": lambda frame, path: saved(path, zlib.compress(frame.write_csv().encode())),
    "a.jsonl.gz": lambda frame, path: saved(path, frame.write_ndjson()),
    "a.ndjson.zst": lambda frame, path: frame.write_ndjson(path, compression="zstd"),
    "a.txt": pl.DataFrame.write_csv,
    "a.json": pl.DataFrame.write_json,
    "a.avro": pl.DataFrame.write_avro,
    "a.arrows": pl.DataFrame.write_ipc_stream,
    "a.parquet.gzip": pl.DataFrame.write_parquet,
    "_a.PARQ": pl.DataFrame.write_parquet,
    "000000_0": pl.DataFrame.write_parquet,
    "part-00000": pl.DataFrame.write_csv,
    "part-00001-1a2b.c000": pl.DataFrame.write_ndjson,
    "part-00002-1a2b-c000.json": pl.DataFrame.write_ndjson,
    "part-00003-1a2b.c000.snappy.parquet": pl.DataFrame.write_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_folder_reads_all_that_polars_can(name):
    saved("in/0.parquet", {"k": ["a"], "x": [4]})
    WRITERS[name](pl.DataFrame({"k": ["a, b"], "x": [2]}), Path("in", name))
    for other in ("_SUCCESS", "_committed_1", ".a.crc", "a.csv.md5", "README", "README.md"):
        saved(f"in/{other}", "not data")
    saved("in/_temporary/0/a.parquet", {"x": [9]})
    saved("in/part-00009.csv", "")
    ps.fit("in", ALL).save("in/scaler.json")
    assert values("in") == [4, 2]
    scaler = ps.load("in/scaler.json")
    assert sorted(values(scaler.transform_files("in", "converted", format="pq"))) == [0.5, 1]
    if name.endswith(("deflate", "avro", "arrows")):
        with pytest.raises(ValueError, match="cannot be written.*--format"):
            scaler.transform_files("in", "out")
    else:
        scaler.transform_files("in", "out")
        assert values("out") == [1, 0.5]


@pytest.mark.parametrize("name", ["b.xlsx", "b.orc", "b.csv.bz2", "b.zip", "b.dat", "deep/b"])
def test_any_other_data_file_is_an_error(name):
    saved("in/a.csv", "x\n1\n")
    saved(f"in/{name}", b"\x01\x02")
    with pytest.raises(ps.DataError, match=f"in/{name}: unknown file type"):
        values("in")
    assert values("in/*.csv") == [1]


@pytest.mark.parametrize("source", ["in", "in/**/*.csv", "in/*/*.csv"])
def test_a_folder_that_cannot_be_read_is_an_error(source, monkeypatch):
    def iterdir(path, iterdir=Path.iterdir):
        if path.name == "locked":
            raise PermissionError(13, "Permission denied", str(path))
        return iterdir(path)

    saved("in/open/a.csv", "x\n1\n")
    saved("in/locked/a.csv", "x\n2\n")
    monkeypatch.setattr(Path, "iterdir", iterdir)  # The superuser can read any folder.
    with pytest.raises(PermissionError, match="locked"):
        values(source)


def test_a_broken_link_is_an_error():
    saved("in/a.csv", "x\n1\n")
    Path("in/b.csv").symlink_to("gone.csv")
    with pytest.raises(FileNotFoundError, match="b.csv"):
        values("in")


@pytest.mark.parametrize("source", ["t", ".", "t/data/day=1", "t/**/*.parquet"])
@pytest.mark.parametrize(
    ("log", "reader"),
    [("_delta_log/0.json", "scan_delta"), ("metadata/v1.metadata.json", "scan_iceberg")],
)
def test_a_table_with_a_log_is_refused(log, reader, source):
    saved("t/data/day=1/a.parquet", {"x": [1]})
    saved(f"t/{log}", "{}")
    with pytest.raises(ps.DataError, match=f"pl.{reader}"):
        values(source)


def test_a_file_counts_once_under_its_own_name():
    for day in (1, 2):
        saved(f"in/day={day}/a.parquet", {"x": [day]})
        Path(f"in/day={day}/other").symlink_to(f"../day={3 - day}")
    saved("outside.parquet", {"x": [9]})
    for name, target in [("a_latest", "day=2"), ("here", "."), ("up", "..")]:
        Path("in", name).symlink_to(target)
    for source in (
        "in",
        "in/**/*.parquet",
        ["in", "in/day=1", Path("in/day=2/a.parquet").resolve()],
    ):
        assert values(source) == [1, 2]
        assert ps.score(source, "x", "x", by="day")["day"].to_list() == [1, 2]


def test_two_hard_links_are_two_files():
    os.link(saved("in/a.csv", "x\n1\n"), "in/b.csv")
    assert values("in") == [1, 1]


def test_a_parent_folder_is_found_through_the_link():
    saved("a.csv", "x\n1\n")
    saved("far/a.csv", "x\n2\n")
    Path("far/deep").mkdir()
    Path("link").symlink_to("far/deep")
    assert values("link/../a.csv") == values("link/../*.csv") == [2]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["01", "1"], ["01", "1"]),
        (["007"], ["007"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["-1", "2"], [-1, 2]),
        (["0.5", "2"], [0.5, 2.0]),
        ([str(2**70), str(2**70 + 1)], [2**70, 2**70 + 1]),
        (["1" * 50, "1" * 49 + "2"], ["1" * 50, "1" * 49 + "2"]),
        (["false", "true"], [False, True]),
        (["2026-01-31", "__HIVE_DEFAULT_PARTITION__"], [None, date(2026, 1, 31)]),
        (["2026-01-31%2014%3A30%3A00"], [datetime(2026, 1, 31, 14, 30)]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [None, 1]),
        (["a%3Db", "nan"], ["a=b", "nan"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_folder_keys_keep_their_values(texts, expected, extension):
    for i, text in enumerate(texts):
        saved(
            f"in/k={text}/a.{extension}", f"x\n{i + 1}\n" if extension == "csv" else {"x": [i + 1]}
        )
    scaler = ps.fit("in", ALL, by="k")
    assert repr(scaler.stats["k"].unique(maintain_order=True).to_list()) == repr(expected)
    assert values(scaler.transform_files("in", "out")) == [1] * len(texts)
    assert ps.fit("in", ALL).columns == ps.profile("in")["column"].to_list() == ["x"]


def test_a_folder_higher_up_hides_no_column():
    assert ps.fit(saved("x=1/run/a.parquet", {"x": [2]}), ALL).columns == ["x"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (
            pl.Series([datetime(2026, 1, 1)]).dt.cast_time_unit("ms"),
            [datetime(2026, 1, 1, 0, 0, 0, 7)],
        ),
        ([date(2026, 1, 1)], [datetime(2026, 1, 1, 12)]),
        ([2**53 + 1], [2.0**53]),
        ([-1], pl.Series([2**63 + 1], dtype=pl.UInt64)),
        (pl.Series([0.1], dtype=pl.Float32), [0.1]),
        ([Decimal("1.5")], [Decimal("1.25")]),
        (pl.Series(["a"], dtype=pl.Categorical), ["b"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("order", [1, -1])
def test_keys_of_two_types_lose_no_row(a, b, order):
    parts = [pl.DataFrame({"k": keys, "x": [1]}) for keys in (a, b)][::order]
    assert ps.score(parts, "x", "x", by="k")["n"].to_list() == [1, 1]


@pytest.mark.parametrize(("a", "b"), [(2**53 + 1, 0.5), (True, 2), (date(2026, 1, 1), 3)])
def test_keys_that_no_type_holds_are_an_error(a, b):
    with pytest.raises(ps.DataError, match="key column 'k'.*cast it"):
        ps.score([pl.DataFrame({"k": [key], "x": [1]}) for key in (a, b)], "x", "x", by="k")


def test_an_option_goes_to_the_files_that_take_it():
    saved("in/a.csv", "x\n?\n")
    saved("in/b.parquet", {"x": [1]})
    assert values("in", null_values="?") == [None, 1]
    with pytest.raises(TypeError, match="'null_values' applies to none"):
        values("in/b.parquet", null_values="?")


@pytest.mark.parametrize(
    "text",
    ['\ufeff{"x": 1}\n{"x": 2}\n', '{"x": 1}\r{"x": 2}\r', '[\n{"X": 1},\n{"X": 2}\n]'],
    ids=["byte-order mark", "CR", "array"],
)
def test_json_as_people_save_it(text):
    assert values(saved("a.jsonl", text)) == [1, 2]


@pytest.mark.parametrize(("last", "words"), [('{"x": 2', "cut short"), ("5", "not a JSON object")])
def test_a_bad_json_line_is_named(last, words):
    with pytest.raises(ps.DataError, match=f"a.jsonl: line 3 is {words}"):
        values(saved("a.jsonl", '{"x": 1}\n\n' + last))
