"""CSV as people save it."""

import gzip
import re

import polars as pl
import polars.selectors as cs
import pytest
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal

import polars_scale as ps

CLEAN = """\
店,zip,売上,note
a,00712,1.5,1.10
a,00713,,NA
a,00714,3.25,x
b,10001,-20,y
b,10002,1000.5,z
"""
FRAME = pl.DataFrame({"店": list("aaabb"), "売上": [1.5, None, 3.25, -20, 1000.5]})
STEP = ps.step("売上").min_max(0, 0.5)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "title": "Sales in 2026\n" + CLEAN,
    "title with a comma": "Sales, 2026\n\n" + EUROPEAN,
    "padded title": "Sales in 2026,,,\n" + CLEAN,
    "quoted commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\nb", "\n\n  \nb") + "\n\n",
    "empty rows": CLEAN + ",,,\n",
    "no last newline": CLEAN.rstrip(),
    "padded": CLEAN.replace(",1.5,", ",  1.5 ,")
    .replace(",-20", ",\u3000-20")
    .replace("\nb,1", "\nb ,1", 1),
    "spaces after commas": CLEAN.replace(",", ", "),
    "NA": CLEAN.replace(",,", ",NA,"),
    "quoted": "".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.split()
    ),
    "Excel in Europe": "\ufeff" + EUROPEAN.replace("\n", "\r\n") + ";;;\r\n",
}


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf8", name="data.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_saved_file_gives_the_clean_result(variant, write, tmp_path):
    path, expected = write(VARIANTS[variant]), ps.fit(FRAME, STEP, by="店")
    for step in (STEP, ps.step(cs.numeric()).min_max(0, 0.5)):
        assert_frame_equal(ps.fit(path, step, by="店").stats, expected.stats)
    assert ps.score(path, "売上", "売上", by="店")["n"].to_list() == [2, 2]
    (output,) = expected.transform_files(path, tmp_path / "out")
    (back,) = expected.transform_files(output, tmp_path / "back", inverse=True)
    assert_frame_equal(ps.fit(back, STEP, by="店").stats, expected.stats)


@pytest.mark.parametrize("variant", ["clean", "decimal commas", "tabs", "Excel in Europe"])
def test_the_output_keeps_the_dialect_and_all_other_text(variant, write, tmp_path):
    (output,) = ps.fit(FRAME, STEP, by="店").transform_files(
        write(VARIANTS[variant]), tmp_path / "out"
    )
    expected = VARIANTS[variant].replace(";;;\r\n", "")
    mark = "," if ";" in expected else "."
    for old, new in [("1.5", "0.0"), ("3.25", "0.5"), ("-20", "0.0"), ("1000.5", "0.5")]:
        expected = expected.replace(old.replace(".", mark), new.replace(".", mark))
    assert output.read_bytes().decode() == expected


@pytest.mark.parametrize(("separator", "late"), [(",", "0.5"), (";", "0,5"), ("\t", "0.5")])
def test_a_column_that_starts_as_integers(separator, late, write):
    path = write(
        "\n".join(separator.join(row) for row in [("k", "x"), *[("1", "7")] * 3000, ("A1", late)])
    )
    for step in (ps.step("x").min_max(), ps.step(cs.float()).min_max()):
        assert ps.fit(path, step, by="k").stats.filter(statistic="min").select(
            "k", "value"
        ).rows() == [("1", 7), ("A1", 0.5)]


def test_keys_and_wide_integers_keep_their_values(write, tmp_path):
    path = write(
        "id,zip,day,ok,t\n7,007,2020-01-31,TRUE,1800000000000000001\n7,007,2020-01-31,TRUE,1800000000000000003\nNA,7,,false,5\n"
    )
    scaler = ps.fit(path, ps.step("t").standard(), by=["id", "zip", "day", "ok"], unseen="null")
    assert scaler.stats.dtypes[:4] == [pl.Int64, pl.String, pl.Date, pl.Boolean]
    other = write(path.read_text() + "A1,7,,false,5\n", name="other.csv")
    (output,) = scaler.transform_files(other, tmp_path / "out")
    assert pl.read_csv(output)["t"].to_list() == [-1, 1, 0, None]
    assert ps.fit(path, ps.step("t").standard(fit_on=~pl.col("ok"))).stats["value"].to_list() == [
        1,
        5,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "words", "options"),
    [
        (CLEAN, "cp932", "encoding.*cp932", {"encoding": "cp932"}),
        (CLEAN, "utf-16", "encoding.*utf-16", {"encoding": "utf-16"}),
        (
            CLEAN.replace(",,", ",-,"),
            "utf8",
            "'売上' holds '-', which is not a number.*null_values",
            {"null_values": "-"},
        ),
    ],
    ids=["cp932", "utf-16", "dash"],
)
def test_the_message_names_the_option_that_settles_it(text, encoding, words, options, write):
    path = write(text, encoding)
    with pytest.raises(InvalidOperationError, match=f"data.csv: .*{words}"):
        ps.fit(path, STEP)
    assert_frame_equal(ps.fit(path, STEP, read_options=options).stats, ps.fit(FRAME, STEP).stats)


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_an_ambiguous_number(cell, write):
    path, step = write(f"k;x\na;{cell}\nb;1\n"), ps.step("x").max_abs()
    with pytest.raises(
        InvalidOperationError, match=f"'x' holds '{cell}', which is ambiguous.*decimal_comma"
    ):
        ps.fit(path, step)
    assert (
        ps.fit(path, step, read_options={"decimal_comma": "," in cell}).stats["value"][1] == 1.234
    )


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (b"a,12 kg\n", "'x' holds '12 kg', which is not a number"),
        (b"a,1,234\n", "more cells than the header"),
        (b"\x82\xa0,1\n", "encoding"),
    ],
)
def test_a_late_problem_is_never_silent(tail, words, tmp_path):
    (tmp_path / "late.csv").write_bytes(b"k,x\n" + b"a,1.5\n" * 300_000 + tail)
    scaler = ps.fit(pl.DataFrame({"x": [1]}), ps.step("x").standard())
    for run in (
        lambda path: ps.fit(path, ps.step("x").standard()),
        lambda path: scaler.transform_files(path, tmp_path / "out"),
    ):
        with pytest.raises(InvalidOperationError, match=f"late.csv: .*{words}"):
            run(tmp_path / "late.csv")


def test_a_header_with_no_rows(write, tmp_path):
    path = write("店, 売上\n")
    assert ps.score(path, "売上", "売上", by="店").is_empty()
    (output,) = ps.fit(FRAME, STEP, by="店").transform_files(path, tmp_path / "out")
    assert output.read_bytes() == path.read_bytes()
    with pytest.raises(InvalidOperationError, match="no values"):
        ps.fit(path, STEP)


def test_labels_and_gzip_round_trip(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x\n3\n15\n"))
    scaler = ps.fit(tmp_path / "a.csv.gz", ps.step("x").bin_width(10, output="label"))
    (output,) = scaler.transform_files(tmp_path / "a.csv.gz", tmp_path / "out")
    (back,) = scaler.transform_files(output, tmp_path / "back", inverse=True)
    assert gzip.decompress(back.read_bytes()) == b"x\n5.0\n15.0\n"


@pytest.mark.parametrize("name", ["flights.csv", "weather.csv"])
def test_the_flights_files_work_as_they_are(name, flights_folder, tmp_path):
    frame = pl.read_csv(flights_folder / name, null_values="NA", infer_schema_length=None)
    step = ps.step(cs.numeric()).robust()
    scaler = ps.fit(flights_folder / name, step, by="origin")
    assert_frame_equal(scaler.stats, ps.fit(frame, step, by="origin").stats)
    (output,) = scaler.transform_files(flights_folder / name, tmp_path)
    assert_frame_equal(
        pl.read_csv(output, null_values="NA", infer_schema_length=None), scaler.transform(frame)
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x, EUR;n\n2,5;1\n3,5;2\n", {}),
        ("x\tlast, first\n2.5\tDoe, J\n3.5\tRoe, K\n", {}),
        (",,x\na,b,2.5\nc,d,3.5\n", {}),
        ("x\n2,5\n3,5\n", {"decimal_comma": True}),
        ("2,5\n3,5\n", {"decimal_comma": True, "has_header": False}),
    ],
)
def test_commas_that_do_not_separate(text, options, write):
    scaler = ps.fit(write(text), ps.step(cs.float()).min_max(), read_options=options)
    assert scaler.stats["value"].to_list() == [2, 2.5, 3.5, 1]


def test_expressions_see_integers_as_integers(write):
    step = ps.step("x").max_abs(fit_on=pl.col("year").is_in([2020, 2021]))
    assert ps.fit(write("year,x\n2020,1\n2021,2\n2022,9\n"), step).stats["value"].to_list() == [
        2,
        2,
    ]


def test_a_late_wide_integer_is_not_rounded(write, tmp_path):
    path = write("x\n" + "0\n" * 1000 + f"{2**60 + 1}\n{2**60 + 3}\n")
    scaler = ps.fit(path, ps.step("x").standard(fit_on=pl.col("x") > 0))
    assert pl.read_csv(scaler.transform_files(path, tmp_path / "out")[0])["x"][-2:].to_list() == [
        -1,
        1,
    ]


@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        (["a ", "a", ""], ["a ", " a", '""']),
        ([1, 2, 3], ["1.0", " 2", "3,0"]),
        ([1.5, 2.0, 0.1], ["1,5", "2", "0.1"]),
    ],
    ids=str,
)
def test_keys_in_a_file_match_by_value(keys, cells, write, tmp_path):
    scaler = ps.fit(pl.DataFrame({"k": keys, "x": [1, 2, 4]}), ps.step("x").max_abs(), by="k")
    path = write("k;x\n" + "".join(f"{cell};4\n" for cell in cells))
    (output,) = scaler.transform_files(
        path, tmp_path / "out", read_options={"decimal_comma": False}
    )
    assert pl.read_csv(output, separator=";")["x"].to_list() == [4, 2, 1]
