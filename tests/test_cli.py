import json
import os
import shlex
import subprocess
import sys

import polars as pl
import pytest
from file_cases import saved
from polars.testing import assert_frame_equal

import polars_scale as ps
from polars_scale.cli import run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, frame):
    monkeypatch.chdir(tmp_path)
    frame.write_parquet("data.parquet")

    def command(line, code=0):
        assert run(shlex.split(line)) == code
        out, err = capsys.readouterr()
        is_fit = line.startswith("fit")
        assert (is_fit and not code) or len(err.splitlines()) == (code > 0)
        return err if code or is_fit else out

    return command


def test_fit_show_transform_and_invert(command, frame):
    steps = "--step log1p:y --step 'robust(quantiles=(0.1, 0.9)):y,p'"
    command(f"fit *.parquet {steps} --by g -o s.json")
    expected = ps.fit(
        frame, ps.step("y").log1p(), ps.step("y", "p").robust(quantiles=(0.1, 0.9)), by="g"
    )
    assert command("show s.json").startswith(repr(expected))
    assert_frame_equal(pl.DataFrame(json.loads(command("show s.json --json"))), expected.stats)
    command("transform s.json data.parquet -o scaled/")
    assert_frame_equal(pl.read_parquet("scaled/data.parquet"), expected.transform(frame))
    assert "--existing" in command("transform s.json data.parquet -o scaled/", 1)
    command("transform s.json scaled -o back --inverse")
    assert_frame_equal(pl.read_parquet("back/data.parquet"), frame)


def test_steps_without_columns_and_with_odd_names(command):
    pl.DataFrame({"a,b": [1], "c:(d)": [2], "t": ["x"]}).write_csv("odd.csv")
    command(
        "fit odd.csv --step 'robust(spread=mad)' --step 'log(2, shift=1):\"a,b\",c:(d)' -o s.json"
    )
    assert repr(ps.load("s.json")).splitlines()[1:] == [
        "  1. robust(spread='mad') on 'a,b', 'c:(d)'",
        "  2. log(base=2.0, shift=1.0) on 'a,b', 'c:(d)'",
    ]


def test_score_forecasts(command, frame):
    days = frame.with_row_index("day").with_columns(cutoff=199, high=pl.col("p") + 4, size=2)
    days[200:].write_csv("ahead.csv")
    days.write_parquet("past.parquet")
    line = "score ahead.csv --json --truth y --series g --order-by day --history 'past.*'"
    line += " --season 2 --cutoff cutoff --prediction p"
    options = {"series": "g", "order_by": "day", "history": days, "season": 2, "cutoff": "cutoff"}
    for words, models, more in [
        (
            "--prediction high --level '' --level g --series-weights size --skip-leading-zeros "
            "--baseline p --confidence 0.9 --n-resamples 50 --seed 1",
            ["p", "high"],
            {
                "levels": [[], ["g"]],
                "baseline": "p",
                "confidence": 0.9,
                "n_resamples": 50,
                "seed": 1,
            },
        ),
        (
            "--quantile m 0.1 p --quantile m 0.9 high --metric scaled_pinball",
            {"p": "p", "m": {0.1: "p", 0.9: "high"}},
            {"metrics": "scaled_pinball"},
        ),
    ]:
        expected = days[200:].metrics.forecast_report("y", models, **options, **more)
        assert_frame_equal(
            pl.DataFrame(json.loads(command(f"{line} {words}"))), expected.fill_nan(None)
        )
    assert "twice" in command(f"{line} --quantile p 0.5 p", 2)
    assert "--prediction" in command("score ahead.csv --truth y", 2)


def test_score_and_profile(command, frame):
    line = "score data.parquet --truth y --prediction p --prediction x --by g"
    line += " --metric mae --metric 'huber(delta=2)'"
    expected = frame.metrics.report("y", ["p", "x"], by="g", metrics=["mae", "huber(delta=2)"])
    assert_frame_equal(pl.DataFrame(json.loads(command(f"{line} --json"))), expected.fill_nan(None))
    assert [row.split()[:2] for row in command(line).splitlines()] == [
        ["g", "prediction"],
        *map(list, expected.select("g", "prediction").rows()),
    ]
    assert_frame_equal(
        pl.DataFrame(json.loads(command("profile data.parquet --json"))), frame.scale.profile()
    )
    assert len(command("profile data.parquet --column y").splitlines()) == 2


def test_reading_options(command, tmp_path):
    (tmp_path / "j.csv").write_bytes("表\n売上\tp\n1,500\t-\n2\t3\n".encode("cp932"))
    options = r"--encoding cp932 --skip-rows 1 --separator '\t' --decimal-comma"
    options += " --null-values - --missing drop"
    assert (
        json.loads(command(f"score j.csv --truth p --prediction 売上 --json {options}"))[0]["mae"]
        == 1
    )


def test_data_cannot_drive_the_terminal(command):
    pl.DataFrame({"\x1b[2Jg": ["\x1b]0;x\x07\x9b\n"], "y": [1]}).write_parquet("evil.parquet")
    for line, code in [
        ("score evil.parquet --truth y --prediction y --by '\x1b[2Jg'", 0),
        ("score evil.parquet --truth y --prediction y --by '\x1b[2Jg' --json", 0),
        ("score evil.parquet --truth z --prediction y", 1),
    ]:
        assert command(line, code).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("fit data.parquet -o s.json", 2, "--step"),
        ("fit data.parquet --step zscore:y -o s.json", 2, "'standard'"),
        ("fit data.parquet --step 'min_max(3, 1):y' -o s.json", 2, "smaller first"),
        ("fit data.parquet --step log:y -o data.parquet", 2, "names a data file"),
        ("score data.parquet --truth y --prediction p --metric nope", 2, "'rmse'"),
        ("frobnicate", 2, "No such command"),
        ("fit nothing.csv --step log:y -o s.json", 1, "no data file"),
        ("fit data.parquet --step robust:g -o s.json", 1, "type String"),
        ("fit data.parquet --step log:y -o nowhere/s.json", 1, "does not exist"),
        ("show data.parquet", 1, "not a polars_scale file"),
        ("show gone.json", 1, "gone.json"),
    ],
)
def test_errors_are_one_line(command, line, code, words):
    assert words in command(line, code)


def test_help_through_the_module():
    for arguments, words in [([], "profile"), (["fit"], "yeo_johnson"), (["score"], "d2_tweedie")]:
        assert words in subprocess.check_output(
            [sys.executable, "-m", "polars_scale", *arguments, "--help"], text=True
        )


def test_fit_reports_what_it_used_and_what_it_left(command):
    saved("in/day=1/a.csv", "id,k,x,zip,gap,train\n1,a,2,007,,true\n2,a,9,008,,false\n")
    saved("in/day=2/a.csv", "id,k,x,zip,gap,train\n3,a,4,009,,true\n")
    report = command("fit in --step max_abs --exclude id --by k --fit-on train -o s.json")
    assert report.splitlines() == [
        "read 3 rows from 2 files: in/day=1/a.csv, in/day=2/a.csv",
        "scaled: x",
        "grouped by: k",
        "fitted on: train",
        "left: id (excluded), zip (text, with 3 numbers), gap (empty), "
        "day (a folder key or an index)",
    ]
    assert ps.load("s.json").stats["value"].to_list() == [2, 4]
    assert command("fit in --step log:x -o s.json").startswith("read 3 rows")
    assert "typo" in command("fit in --step max_abs --exclude typo -o s.json", 1)
    assert [row["column"] for row in json.loads(command("profile in --exclude id --json"))] == ["x"]


def test_transform_converts_adds_and_excludes(command):
    saved("a.csv", "x,y\n5,2\n10,4\nTotal,6\n")
    command("fit a.csv --step max_abs --skip-footer 1 -o s.json")
    command("transform s.json a.csv --skip-footer 1 --exclude y --suffix _z -o b.parquet")
    assert pl.read_parquet("b.parquet").rows() == [(5, 2, 0.5), (10, 4, 1)]
    command("transform s.json b.parquet --format jsonl -o out")
    assert pl.read_ndjson("out/b.jsonl").rows() == [(0.5, 0.5, 0.5), (1, 1, 1)]
    assert command("transform s.json b.parquet -o -") == "x,y,x_z\n0.5,0.5,0.5\n1.0,1.0,1.0\n"
    assert "one input" in command("transform s.json b.parquet out -o -", 2)
    assert "extension" in command("transform s.json a.csv --format xlsx -o out", 2)
    assert "not fitted on ['z']" in command("transform s.json a.csv --exclude z -o out", 2)


def test_a_file_with_no_header(command):
    saved("a.csv", "a,5\nb,10\n")
    command("fit a.csv --no-header --step max_abs:column_1 -o s.json")
    assert command("transform s.json a.csv --no-header -o -") == "a,0.5\nb,1.0\n"


def test_pipes_carry_utf8_in_any_console(command):
    def piped(line, text):
        return subprocess.run(
            [sys.executable, "-m", "polars_scale", *line.split()],
            input=text.encode(),
            capture_output=True,
            env=os.environ | {"PYTHONIOENCODING": "cp1252"},
            check=False,
        )

    text = "k;x\n東京;2,5\n東京;5\n"
    saved("s.json", piped("fit - --step max_abs --by k -o -", text).stdout)
    assert piped("transform s.json - -o -", text).stdout.decode() == "k;x\n東京;0,5\n東京;1,0\n"
    assert "東京" in piped("score - --truth x --prediction x --by k", text).stdout.decode()
    failed = piped("transform s.json - -o -", text + "東京;大\n")
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert "standard input: row 4: column 'x' holds '大'" in failed.stderr.decode()
