"""Every row of a CSV file is read once, or the error names the row."""

import csv
import gzip
import io

import polars as pl
import polars.selectors as cs
import pytest
from file_cases import in_scratch_folder, saved, values  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

import polars_scale as ps

SAME = ps.fit(pl.DataFrame({"x": [1]}), ps.step("x").max_abs())
MANY = "k,x,note\n" + "a,1,plain\n" * 120_000


def parsed(text, **options):
    return list(csv.reader(io.StringIO(text, newline=""), **options))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("above", ["k,x,note\n", MANY], ids=["early", "late"])
@pytest.mark.parametrize(
    ("rows", "notes"),
    [
        ('a,2,pipe 2"\nb,3,none\nc,4,pipe 3"\n', ['pipe 2"', "none", 'pipe 3"']),
        ('a,2,"x \\" y"\nb,3,none\nc,4,"z, \\"q\\""\n', ['x " y', "none", 'z, "q"']),
        ('a,2,"C:\\"\nb,3,"two\nlines, here"\nc,4,""""\n', ["C:\\", "two\nlines, here", '"']),
        ('a,2, "x, y"\nb,3,"z" \nc,4,w\n', ["x, y", "z", "w"]),
    ],
    ids=["inch marks", "backslashes", "standard", "padded"],
)
def test_quotes_lose_no_row_and_no_text(rows, notes, above, name):
    path = saved(name, above + rows)
    assert values(path)[-3:] == [2, 3, 4]
    (output,) = SAME.transform_files(path, "out")
    assert pl.read_csv(output)["note"][-3:].to_list() == notes
    assert ps.score(path, "x", "x")["n"].item() == above.count("\n") + 2


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("above", ["k,x,note\n\na,5,b\n", MANY], ids=["early", "late"])
@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ('a,2,"open\nb,3,c\n', "never closed"),
        ('a,2,"so" called\nb,3,c\n', "stray quote"),
        ('a,2,"\nb,3,c\nc,4,"\n', "takes in the rows below"),
        ("a,2,b,c\nb,3,c\n", "more cells than the header"),
        ("a,2", "only 2 of 3 cells"),
        ("Source: our shops\n\nPage 1\n", 'ends in a note.*"skip_footer": 2'),
        ("a,2 kg,b\nb,3,c\n", "'2 kg', which is not a number"),
    ],
)
def test_an_error_names_the_file_and_the_row(rows, words, above, name):
    path, row = saved(name, above + rows), above.count("\n") + 1
    for run in (values, lambda path: SAME.transform_files(path, "out")):
        with pytest.raises(ps.DataError, match=rf"{name}: row {row}\b.*{words}"):
            run(path)


CELLS = st.text('ab,"\n \\', max_size=5)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), st.sampled_from([0, 1]))
def test_standard_csv_is_read_as_the_standard_library_reads_it(tmp_path_factory, rows, quoting):
    text, folder = io.StringIO(), tmp_path_factory.mktemp("case")
    table = [["s", "x", "t"], *([s, f"{i}.5", t] for i, (s, t) in enumerate(rows))]
    csv.writer(text, quoting=quoting).writerows(table)
    (output,) = SAME.transform_files(saved(folder / "a.csv", text.getvalue()), folder / "out")
    assert parsed(output.read_bytes().decode()) == table


def test_json_in_cells_as_spark_escapes_it():
    text, cell = io.StringIO(), '{"a":"b","c":1}'
    rows = [["j", "x"], [cell, 1.0], [cell, 2.0]]
    csv.writer(text, escapechar="\\", doublequote=False, quoting=csv.QUOTE_NONNUMERIC).writerows(
        rows
    )
    (output,) = SAME.transform_files(saved("a.csv", text.getvalue()), "out")
    assert pl.read_csv(output).rows() == [(cell, 1), (cell, 2)]


@pytest.mark.parametrize("between", ["\n", "b,2\n", "b,2,c\nb,2\n"])
def test_two_stray_quotes_take_in_no_rows(between):
    with pytest.raises(ps.DataError, match="row 2 has a quote that takes in"):
        values(saved("a.csv", f'k,x,n\na,1,"big\n{between}c,3,5"\nd,4,e\n'))


def test_quotes_may_be_read_as_text():
    path = saved("a.csv", 'k,x,note\na,2,"\nb,3,c\nc,4,"\n')
    assert values(path, quote_char=None) == [2, 3, 4]
    (output,) = SAME.transform_files(path, "out", read_options={"quote_char": None})
    assert output.read_text() == 'k,x,note\na,2.0,"\nb,3.0,c\nc,4.0,"\n'


def test_rows_may_leave_out_their_last_cells():
    assert values(saved("a.csv", "x,note\n1\n2,b\n3\n")) == [1, 2, 3]


def test_rows_may_end_in_a_separator_that_the_header_lacks():
    assert values(saved("a.csv", "k,x\na,1,\nb,2,\n")) == [1, 2]


@pytest.mark.parametrize(
    ("footer", "rows"),
    [
        ("Total,1009.5,\n", 1),
        ('GRAND TOTAL,"1,009.50",\n,,\n,,\n', 1),
        (",1009.5,\n", 1),
        ("合計,1009.5,\n\nSource: our shops,,\n", 2),
    ],
)
def test_a_total_is_refused_until_it_is_dropped(footer, rows):
    path = saved("a.csv", "k,x,n\na,1.5,\nb,2,\nc,6,\nd,1000,\n" + footer)
    with pytest.raises(ps.DataError, match=f'row 6 is a total.*"skip_footer": {rows}'):
        ps.fit(path, ps.step(cs.numeric()).standard())
    assert values(path, skip_footer=rows) == [1.5, 2, 6, 1000]
    assert values(path, skip_footer=0)[4] == 1009.5


@pytest.mark.parametrize("form", ["{}", "{} EUR", "CHF {}", "₹{}", "{} zł", "R$ {}", "{}%"])
@pytest.mark.parametrize("footer", [["6.6"], ["6.7"], ["6.6", "2.2"]])
def test_a_total_may_be_formatted_rounded_or_above_an_average(form, footer):
    rows = zip(["a", "b", "c", "Total", "Mean"], ["1.1", "2.2", "3.3", *footer], strict=False)
    path = saved("a.csv", "k,x\n" + "".join(f"{k},{form.format(x)}\n" for k, x in rows))
    with pytest.raises(ps.DataError, match=f'row 5 is a total.*"skip_footer": {len(footer)}'):
        values(path)


def test_a_total_of_subtotals_is_refused():
    with pytest.raises(ps.DataError, match="row 7 is a total.*subtotals"):
        values(saved("a.csv", "k,x\na,1\nb,2\nSum,3\nc,4\nSum,4\nTotal,7\n"))


def test_a_last_row_with_no_key_is_data_if_it_is_half_the_sum():
    assert values(saved("a.csv", "k,x\na,1\nb,2\nc,3\n,3\n")) == [1, 2, 3, 3]


def test_a_late_carriage_return_ends_a_row():
    assert values(saved("a.csv", MANY + "b,2,c\rd,3,e\r\n" + MANY[9:]))[120_000:120_003] == [
        2,
        3,
        1,
    ]


def test_names_that_read_as_patterns():
    path = saved("a.csv", "^a$,*,x\n1,NA,3\n,,\n2,$2,4\n")
    scaler = ps.fit(path, ps.step(cs.numeric()).max_abs())
    assert scaler.transform_files(path, "out")[0].read_text() == "^a$,*,x\n0.5,,0.75\n1.0,1.0,1.0\n"


@pytest.mark.parametrize("last", ["Total,8", "d,9"])
def test_a_row_that_only_looks_like_a_total_is_data(last):
    assert len(values(saved("a.csv", f"k,x\na,1\nb,2\nc,6\n{last}\n"))) == 4


def test_a_cut_archive_is_an_error():
    path = saved("a.csv.gz", gzip.compress(MANY.encode())[:-200])
    with pytest.raises((ps.DataError, OSError), match="a.csv.gz"):
        values(path)


@pytest.mark.parametrize(
    "text",
    [
        "Sales\nFirst quarter\n\nk,x\na,1\nb,2\n",
        "Sales, first quarter\n\nk,x\na,1\nb,2\n",
        "Report,Sales,,\nYear,2026,,\n,,,\nk,x,n,m\na,1,c,d\nb,2,c,d\n",
        ",Group,\nk,x,n\na,1,c\nb,2,c\n",
        "sep=|\nk|x\na,b,c|1\nd,e,f|2\n",
        'The "best" shops, 2" wide\nk;x;n\na;1;c\nb;2;c\n',
        "Sales\n\nx\n1\n2\n",
        "Sales,,\n,,\nk,x,\na,1,b\nb,2,c\n",
        "A long note\n" * 40 + "k,x\na,1\nb,2\n",
        "k,x\na;b;c;d,1\ne;f;g;h,2\n",
        "k;x\nDoe, J, Jr;1\nRoe, K, Sr;2\n",
        'k,x\n"' + "long, text\n" * 100_000 + '",1\n' + "y" * 2**20 + ",2\n",
    ],
    ids=lambda text: repr(text[:30]),
)
def test_the_header_and_the_separator_are_found(text):
    path = saved("a.csv", text)
    assert values(path) == [1, 2]
    assert ps.fit(path, ps.step(cs.numeric()).max_abs()).stats.rows() == [
        ("max_abs", "x", "count", 2),
        ("max_abs", "x", "max_abs", 2),
    ]


@pytest.mark.parametrize("first", ["a,NA,NA\n", "\na,,\n", "a,1,\n"])
def test_no_row_of_data_is_taken_for_a_title(first):
    path = saved("a.csv", f"k,x,\n{first}b,2,7\nc,3,8\nd,4,9\n")
    assert len(values(path)) == 4
    assert ps.fit(path, ps.step(cs.numeric()).max_abs()).columns == ["x", ""]


def test_each_file_has_its_own_layout_and_letter_case():
    saved("in/a.csv", "store,x\na,1.5\n")
    saved("in/b.csv", "Export\n\nX;STORE\n2,5;a\n")
    scaler = ps.fit("in", ps.step(cs.numeric()).max_abs(), by="store")
    assert scaler.stats.rows()[-1] == ("a", "max_abs", "x", "max_abs", 2.5)
    assert scaler.transform_files("in", "out")[1].read_text() == "X;STORE\n1,0;a\n"


def test_two_columns_in_other_cases_match_nothing():
    with pytest.raises(ps.DataError, match="missing column 'ab'"):
        ps.fit(saved("a.csv", "Ab,AB\n1,2\n"), ps.step("ab").max_abs())


def test_a_first_row_of_numbers_is_not_taken_for_names():
    path, step = saved("a.csv", "a,5.5\nb,2\nc,3\n"), ps.step(cs.numeric()).max_abs()
    with pytest.raises(ps.DataError, match="holds numbers, not names.*--no-header"):
        ps.fit(path, step)
    assert ps.fit(path, step, read_options={"has_header": False}).stats["value"][1] == 5.5
    assert ps.fit(path, step, read_options={"has_header": True}).columns == ["5.5"]
    assert ps.fit(saved("b.csv", "k,2025,2026\na,1,2\n"), step).columns == ["2025", "2026"]
    for text in ("0,1.5,2.7\n1,2.5,3.5\n", "0,5\n1,6\n", "CHF 5,a\nCHF 6,b\n"):
        with pytest.raises(ps.DataError, match="holds numbers, not names"):
            ps.fit(saved("c.csv", text), step)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",0,1\n0,1.5,2.5\n1,2.5,3.5\n", ["0", "1"]),
        (",0\na,1.5\nb,2.5\n", ["0"]),
        ("0,1,2\na,1.5,2\nb,2.5,3\n", ["1", "2"]),
        (",0,1,2\n0,a,1.5,2\n1,b,2.5,3\n", ["1", "2"]),
        (",2025,2026\n0,1.5,2\n1,2.5,3\n", ["2025", "2026"]),
    ],
)
def test_the_names_that_pandas_makes_up_are_a_header(text, columns):
    assert ps.fit(saved("a.csv", text), ps.step(cs.numeric()).max_abs()).columns == columns


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("k,x\n,kg\na,1\nb,2\n", {"skip_rows_after_header": 1}),
        ("# it's 2\" wide\nk,x\na,1\n# more\nb,2\n# end\n", {"comment_prefix": "#"}),
        ("a,1\nb,2\n", {"has_header": False, "new_columns": ["k", "x"]}),
        ("k,old\na,1\nb,2\n", {"new_columns": ["k", "x"]}),
        ("k,x\na,1\nb,2\n", {"schema": {"k": pl.String, "x": pl.Int8}}),
        ("k,x\na,1\nb,2\nc,3\n", {"n_rows": 2}),
        ("k,x\na,1\n\nb,2\n", {"row_index_name": "i"}),
        ("k,x\na,1,more\nb,2,more\n", {"truncate_ragged_lines": True}),
        ("k,x~a,1~b,2~", {"eol_char": "~"}),
        ("k,x\n'a,b',1\nb,2\n", {"quote_char": "'"}),
        ("k,x\n2026-01-01,1\n2026-01-02,2\n", {"infer_schema": True, "try_parse_dates": True}),
    ],
    ids=str,
)
def test_the_options_of_polars_scanner(text, options):
    path = saved("a.csv", text)
    assert values(path, **options) == [1, 2]
    assert ps.score(path, "x", "x", read_options=options).row(0)[1:3] == (2, 0)
    assert "2.0" in SAME.transform_files(path, "out", read_options=options)[0].read_text()


def test_a_wide_file_with_gaps():
    frame = pl.DataFrame({f"c{i}": [i + 0.5, None, 3.0 * i] * 200 for i in range(300)})
    frame.write_csv("a.csv", null_value="NA")
    step = ps.step(cs.numeric()).robust()
    scaler = ps.fit("a.csv", step)
    assert scaler.stats.equals(ps.fit(frame, step).stats)
    assert pl.read_csv(scaler.transform_files("a.csv", "out")[0]).equals(scaler.transform(frame))
    saved("b.csv", frame.write_csv(null_value="NA") + "?" + ",1" * 299 + "\n")
    for run in (lambda: ps.fit("b.csv", step), lambda: scaler.transform_files("b.csv", "out")):
        with pytest.raises(ps.DataError, match=r"row 602: column 'c0' holds '\?'"):
            run()
