"""Run by CI outside the checkout, where only the package, Polars and NumPy are installed."""

import importlib
import subprocess
import sys
from importlib.metadata import distributions

import polars as pl
from operations import METRICS, SCALERS, WINDOWED, ids, sample_frame

import polars_scale as ps

installed = {item.name.lower().replace("_", "-") for item in distributions()}
assert {name for name in installed if "polars" not in name} <= {"numpy", "pip", "setuptools"}
assert "site-packages" in ps.__file__

frame = sample_frame()
frame.write_csv("data.csv")
for op in SCALERS:
    ps.fit("data.csv", op.on(ps.step("x")), by="g").save("scaler.json")
    result = ps.load("scaler.json").transform(frame)["x"]
    expected = frame.select(op.on(pl.col("x").scale).over("g"))["x"]
    assert result.equals(expected) or (result - expected).abs().max() < 1e-6, op
for op in WINDOWED:
    assert op.on(frame["y"].scale.rolling(5, order_by=None)).null_count() == 4
assert pl.Series([[3, 4]]).scale.unit_norm_rows().to_list() == [[0.6, 0.8]]
for report in (
    frame.metrics.report,
    lambda *args, **options: ps.score("data.csv", *args, **options),
):
    assert report("y", "p", metrics=ids(METRICS))[:, 3:].transpose().to_series().is_finite().all()
days = frame.with_row_index("day")
options = {"series": "g", "order_by": "day", "history": days[:200], "confidence": 0.9}
assert days[200:].metrics.forecast_report("y", "p", **options)["mase_low"].item() > 0
assert len(frame.scale.profile()) == 4
assert ps.load("scaler.json").transform_files("data.csv", "out", existing="overwrite")[0].exists()

for extra in ("plot", "sklearn"):
    message = ""
    try:
        importlib.import_module(f"polars_scale.{extra}")
    except ImportError as error:
        message = str(error)
    assert f"polars-scale[{extra}]" in message
scaler = ps.fit(frame, ps.step("y").max_abs())
assert scaler.transform_row({"y": frame["y"].max()}) == {"y": 1}
assert scaler.transform(frame.lazy()).collect()["y"].max() == 1
for extra, export in (
    ("onnx", scaler.to_onnx),
    ("sql", lambda: scaler.to_sql("t", dialect="sqlite")),
):
    message = ""
    try:
        export()
    except ImportError as error:
        message = str(error)
    assert f"polars-scale[{extra}]" in message
command = subprocess.run(
    [f"{sys.prefix}/bin/polars-scale"], capture_output=True, text=True, check=False
)
assert "polars-scale[cli]" in command.stderr
print("The installed package works without extras.")
