"""A user's script. CI checks it with mypy and pyright, against the installed package."""

from pathlib import Path
from typing import assert_type

import polars as pl
import polars.selectors as cs

import polars_scale as ps

frame = pl.DataFrame({"store": ["a", "a"], "sales": [1.0, 3.0], "forecast": [2.0, 2.0]})

assert_type(ps.scale("sales").robust(fit_on=pl.col("store") == "a").over("store"), pl.Expr)
assert_type(ps.scale(cs.numeric()).rolling(7, order_by=None).standard(), pl.Expr)
assert_type(ps.scale(frame["sales"]).bin_edges([1, 2], output="label"), pl.Series)
assert_type(ps.scale(frame).profile(), pl.DataFrame)
assert_type(ps.scale(frame).apply(ps.step("sales").log(), suffix="_log"), pl.DataFrame)
assert_type(ps.scale(frame.lazy()).apply(ps.step("sales").robust(), by="store"), pl.LazyFrame)
assert_type(ps.metrics("sales").pinball("forecast", alpha=0.9), pl.Expr)
assert_type(ps.metrics(frame["sales"]).rmse(frame["forecast"]), float | None)
assert_type(ps.metrics(frame.lazy()).report("sales", ["forecast"], by="store"), pl.LazyFrame)
assert_type(ps.metrics(frame["sales"]).coverage([0, 1], frame["forecast"].to_numpy()), float | None)
assert_type(ps.metrics("sales").crps({0.1: "low", 0.9: pl.col("high")}), pl.Expr)
assert_type(ps.metrics("sales").mase("forecast", history="past", order_by="day"), pl.Expr)
assert_type(
    ps.metrics(frame.lazy()).forecast_report(
        "sales", {"a": "forecast", "b": {0.5: "median"}}, series="store", order_by="day"
    ),
    pl.LazyFrame,
)
assert_type(ps.score([frame, frame], "sales", cs.float()), pl.DataFrame)

scaler = ps.fit(frame, ps.step("sales").log1p(), ps.step(cs.float()).standard(), by="store")
assert_type(scaler, ps.Scaler)
assert_type(scaler.transform(frame), pl.DataFrame)
assert_type(scaler.inverse_transform(frame.lazy(), columns="sales"), pl.LazyFrame)
assert_type(scaler.inverse_expr("sales", pl.col("forecast")), pl.Expr)
assert_type(ps.load("scaler.json").transform_files("in/*.csv", Path("out")), list[Path])
