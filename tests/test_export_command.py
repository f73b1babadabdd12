import shlex

import duckdb
import onnxruntime
import polars as pl
import pytest

import polars_scale as ps
from polars_scale.cli.commands import run

TRAIN = pl.DataFrame({"store": ["a", "a"], "x": [1.0, 9], "y": [0.0, 4]})


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ps.fit(TRAIN, ps.step("x").box_cox(), ps.step("y").min_max(), by="store").save("s.json")


def test_sql_goes_to_standard_output(capsys):
    assert run(shlex.split("export s.json --to sql --table new --keep id --exclude x")) == 0
    new = duckdb.from_arrow(pl.DataFrame({"store": ["a"], "id": [7], "y": [1]}).to_arrow())
    assert new.query("new", capsys.readouterr().out).fetchall() == [("a", 7, 0.25)]


def test_a_clipping_inverse_as_a_model_and_on_files():
    assert run(shlex.split("export s.json --to onnx --inverse --outside clip -o m.onnx")) == 0
    wild = {"store": ["a"], "x": [1e9], "y": [0.5]}
    assert onnxruntime.InferenceSession("m.onnx").run(None, wild) == [9, 2]
    pl.DataFrame(wild).write_parquet("z.parquet")
    assert run(shlex.split("transform s.json z.parquet --inverse --outside clip -o x.parquet")) == 0
    assert pl.read_parquet("x.parquet").row(0) == ("a", 9, 2)


@pytest.mark.parametrize("output", ["s.json", "data.csv"])
def test_it_writes_over_no_scaler_and_no_data(output):
    assert run(["export", "s.json", "--to", "sql", "-o", output]) == 2
    assert ps.load("s.json").columns == ["x", "y"]
