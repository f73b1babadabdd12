"""Numbers and keys that a file holds as text."""

import unicodedata
from datetime import UTC, date, datetime, time

import polars as pl
import polars.selectors as cs
import pytest
from file_cases import in_scratch_folder, saved, values  # noqa: F401

import polars_scale as ps
from polars_scale.files.sources import partitions_of

ALL = ps.step(cs.numeric()).max_abs()


def with_cells(cells, separator=",", name="a.csv"):
    return saved(name, f"k{separator}x\n" + "".join(f'a{separator}"{c}"\n' for c in cells))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250.50", "1,000", "-7"], [1250.5, 1000, -7]),
        (["1.250,5", "1.000", "7"], [1250.5, 1000, 7]),
        (["1,250,000", "1,250"], [1_250_000, 1250]),
        (["1.250.000", "1.250"], [1_250_000, 1250]),
        (["1 250,5", "1\u00a0000", "2\u202f000"], [1250.5, 1000, 2000]),
        (["1'250.5", "1’000"], [1250.5, 1000]),
        (["12,34,567.5"], [1_234_567.5]),
        (["$1,250.50", "-$3", "$-4", "5"], [1250.5, -3, -4, 5]),
        ([" $ (35.5)", "($2)", " $ -   ", "$7"], [-35.5, -2, 0, 7]),
        (["1.250,50 €", "- €", "3,- €", "(2) €"], [1250.5, 0, 3, -2]),
        (["CHF 5.-", "CHF 1'000.25"], [5, 1000.25]),
        (["−35.5", "35.5-", "+2", "１２．５"], [-35.5, -35.5, 2, 12.5]),
        (["12%", "7 %", "-0.1%", "NA"], [0.12, 0.07, -0.001, None]),
        (["12,5%", "(3%)"], [0.125, -0.03]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,5E+03", "2"], [1500, 2]),
    ],
    ids=str,
)
def test_formatted_numbers(cells, expected, separator):
    path = with_cells(cells, separator)
    assert values(path) == expected
    with partitions_of(path, None)[0].scan(["x"]) as rows:
        assert rows.collect()["x"].to_list() == expected
    assert ps.fit(path, ALL).stats["value"][1] == max(abs(own or 0) for own in expected)


@pytest.mark.parametrize(
    ("separator", "first", "late", "expected"),
    [
        (",", "7", "2,5", [7, 2.5]),
        (",", "1.250", "2,5", [1250, 2.5]),
        (";", "1,250", "2.5", [1250, 2.5]),
        (";", "1.250", "2,5", [1250, 2.5]),
        (",", "1.5", "$1,000", [1.5, 1000]),
        (",", "1.5", "NA", [1.5, None]),
        (",", "", str(2**60 + 1), [None, 2**60 + 1]),
    ],
)
def test_a_late_cell_settles_the_whole_column(separator, first, late, expected):
    assert values(with_cells([first] * 50_000 + [late], separator))[-2:] == expected


@pytest.mark.parametrize("above", [0, 50_000])
@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["$5", "€6"], r"mixes units: row \d+ holds '\$5', and row \d+ holds '€6'"),
        (["5", "6%"], "mixes units"),
        (["5%", "6"], "mixes units"),
        (["1.5", "2,5"], r"decimal point in row 2 \('1.5'\) and a decimal comma"),
        (["5", "1,250"], r"ambiguous.* as 1.25, .*--decimal-comma.* as 1250, .*--decimal-point"),
        (["5", "1.250"], r"ambiguous.* as 1250, .*--decimal-comma.* as 1.25, .*--decimal-point"),
        (["1.5", "12,34.5"], "not a number"),
        (["1.5", "(-2)"], "not a number"),
    ],
    ids=str,
)
def test_what_a_column_cannot_settle(cells, words, above):
    path = with_cells(cells[:1] * above + cells, ";")
    for run in (values, lambda path: ps.fit(path, ALL)):
        with pytest.raises(ps.DataError, match=f"a.csv: .*{words}"):
            run(path)


def test_both_readings_of_an_ambiguous_mark():
    path = with_cells(["1,250"], ";")
    assert values(path, decimal_comma=True) + values(path, decimal_comma=False) == [1.25, 1250]
    assert values(with_cells(["1,250"])) + values(with_cells(["1.250"])) == [1250, 1.25]
    assert values(saved("b.csv", "x;y\n1.250;2,5\n")) == [1250]


@pytest.mark.parametrize("cells", [("$5", "€6"), ("5%", "6")])
def test_files_must_agree_on_the_unit(cells):
    for name, cell in zip("ab", cells, strict=True):
        with_cells([cell], name=f"in/{name}.csv")
    with pytest.raises(ps.DataError, match="mixes units: .* in in/a.csv and .* in in/b.csv"):
        values("in")


@pytest.mark.parametrize(
    "cells",
    [
        ["192.168.100.200", "172.160.110.120"],
        ["192.168.100.200", "10.0.0.1"],
        ["(12)", "(7)"],
        ["00712", *["10001"] * 50],
        ["31.01.2026", "01.02.2026"],
        ["one", "two", "3"],
    ],
    ids=lambda cells: cells[1],
)
def test_a_selector_leaves_what_only_looks_like_numbers(cells):
    path = saved("a.csv", "y,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert ps.fit(path, ALL).columns == ["y"]


def test_a_selector_passes_over_no_column_in_silence():
    assert ps.fit(with_cells(["07", *map(str, range(200))]), ALL).columns == ["x"]
    saved("odd/a.csv", "y,x\n1,?\n")
    saved("odd/b.csv", "y,x\n1,2\n1,3\n")
    saved("late/a.parquet", {"y": [1]})
    saved("late/b.parquet", {"y": [1], "x": [2]})
    saved("typed/a.parquet", {"y": [1], "x": ["1"]})
    saved("typed/b.parquet", {"y": [1], "x": [2]})
    saved("a.jsonl", '{"y": 1, "x": 2}\n{"y": 1, "x": "?"}\n{"y": 1, "x": 4}\n')
    for source, words in [
        ("odd", r"a.csv: row 2: column 'x' holds '\?'"),
        ("late", "a.parquet: .*missing column 'x'"),
        ("typed", "a.parquet: .*'x' has type String"),
        ("a.jsonl", r"record 2: column 'x' holds '\?'"),
    ]:
        with pytest.raises(ps.DataError, match=words):
            ps.fit(source, ALL)


def test_a_selector_reads_json_in_which_every_number_is_in_quotes():
    path = saved("a.jsonl", '{"zip": "00712", "id": "7", "x": "2.5"}\n')
    assert ps.fit(path, ALL).columns == ["id", "x"]
    typed = saved("b.jsonl", '{"zip": "00712", "id": "8", "x": 5}\n')
    scaler = ps.fit([path, typed], ALL)
    assert (scaler.columns, scaler.stats["value"].to_list()) == (["x"], [2, 5])


def test_late_json_fields_and_types_count_in_a_large_file():
    common = '{"x": 1, "s": {"a": 1}, "n": null}\n' * 70_000
    rare = ['{"x": 2.5, "s": {"b": "c"}}\n', '{"x": 3, "n": [1], "late": true}']
    path = saved("a.jsonl", common + rare[0] + common + rare[1])
    (output,) = ps.fit(pl.DataFrame({"x": [1]}), ALL).transform_files(path, "out.parquet")
    assert pl.read_parquet(output).equals(pl.read_ndjson(path, infer_schema_length=None))


def test_a_boolean_among_json_numbers_names_its_record():
    with pytest.raises(ps.DataError, match="a.jsonl: record 2: column 'x' holds true"):
        values(saved("a.jsonl", '{"x": 1}\n{"x": true}\n'))


def test_json_numbers_in_quotes():
    path = saved("a.jsonl", '{"id": "7", "x": 2, "y": NaN}\n{"id": "8", "x": "1,250.5", "y": 1}\n')
    assert values(path) == [2, 1250.5]
    assert ps.fit(path, ALL).columns == ["x", "y"]
    assert ps.fit(path, ps.step("id").max_abs()).stats["value"][1] == 8


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1", "-999", "-999.0", "-9.99e2"], {"null_values": "-999"}),
        (["1,0", "-999,00", "-999", "?"], {"null_values": [-999, "?"]}),
        (["100%", "-999", "NA", ""], {"null_values": {"x": "-999"}}),
        (
            ["1", "-999.0", "NA", "-999"],
            {"null_values": "-999", "schema_overrides": {"x": pl.UInt8}},
        ),
    ],
)
def test_markers_match_by_value(cells, options):
    assert values(with_cells(cells), **options) == [1, None, None, None]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2026-01-31", date(2026, 1, 31)),
        ("2026-01-31 14:30:00", datetime(2026, 1, 31, 14, 30)),
        ("2026-01-31T14:30", datetime(2026, 1, 31, 14, 30)),
        ("2026-01-31T14:30:00.250000", datetime(2026, 1, 31, 14, 30, 0, 250_000)),
        ("2026-01-31T15:30:00+01:00", datetime(2026, 1, 31, 14, 30, tzinfo=UTC)),
        ("2026-01-31T14:30:00Z", datetime(2026, 1, 31, 14, 30, tzinfo=UTC)),
        ("14:30:00", time(14, 30)),
    ],
)
def test_a_time_key_from_text_matches_its_value_in_a_frame(text, value, name):
    content = f"k,x\n{text},4\n" if name == "a.csv" else f'{{"k": "{text}", "x": 4}}\n'
    path, frame = saved(name, content), pl.DataFrame({"k": [value], "x": [2]})
    scaler = ps.fit(path, ALL, by="k")
    assert scaler.transform(frame)["x"].item() == 0.5
    assert scaler.transform(frame.lazy()).collect()["x"].item() == 0.5
    assert values(ps.fit(frame, ALL, by="k").transform_files(path, "out")) == [2]


def test_a_time_key_matches_in_another_zone():
    frame = pl.DataFrame({"k": [datetime(2026, 1, 31, 14, 30, tzinfo=UTC)], "x": [2]})
    frame = frame.with_columns(pl.col("k").dt.convert_time_zone("Asia/Tokyo"))
    frame.write_csv("a.csv")
    assert ps.fit("a.csv", ALL, by="k").transform(frame)["x"].item() == 1


def test_a_date_in_another_notation_is_no_unseen_group():
    scaler = ps.fit(saved("a.csv", "k,x\n2026-01-31,4\n"), ALL, by="k", unseen="global")
    with pytest.raises(ps.DataError, match="'31/01/2026', but held dates"):
        scaler.transform_files(saved("b.csv", "k,x\n31/01/2026,4\n"), "out")


def test_keys_in_two_normal_forms():
    saved("in/a.csv", "k,x\nCafé,4\n")
    other = saved("in/b.csv", unicodedata.normalize("NFD", "k,x\nCafé,2\n"))
    with pytest.raises(ps.DataError, match=r"normal forms, 'Cafe\\u0301' and 'Caf\\xe9'"):
        ps.fit("in", ALL, by="k")
    assert values(ps.fit("in/a.csv", ALL, by="k").transform_files(other, "out")) == [0.5]
