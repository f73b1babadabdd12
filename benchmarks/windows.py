"""Exponential weights beside pandas, and one window that scales many lag columns."""

import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs

import polars_scale as ps
from benchmarks.harness import (
    Case,
    Peer,
    compare,
    duration,
    isolated,
    print_header,
    print_row,
    verdict,
)

Y, LAGS = pl.col("y"), cs.starts_with("lag")


def panel(rows: int, n_series: int, *, by_series: bool = True) -> pl.DataFrame:
    """Hourly series of equal length, sorted by series and time, or else by time alone."""
    row, length = np.arange(rows), rows // n_series
    series, hour = divmod(row, length) if by_series else divmod(row, n_series)[::-1]
    y = np.random.default_rng(0).gamma(2, 20, rows)
    return pl.DataFrame({"id": series, "t": (hour * 3_600_000).astype("M8[ms]"), "y": y})


def in_row_order(result: pd.Series, *, by_series: bool = True) -> np.ndarray:
    """pandas gives a window's results group by group."""
    if by_series:
        return result.to_numpy()
    values = np.empty(len(result))
    values[result.index.get_level_values(1)] = result.to_numpy()
    return values


def ewm(n_series: int, *, by_series: bool = True, by_time: bool = False) -> Case:
    frame = panel(2_000_000, n_series, by_series=by_series)
    table = frame.to_pandas()
    ours = ps.scale(Y).ewm("24h" if by_time else 24, order_by="t").standard().over("id")

    def pandas() -> np.ndarray:
        y = table["y"].to_numpy()
        if by_time:  # pandas has no std by time, so this takes it from the mean square.
            groups = table.assign(square=y * y).groupby("id", sort=False)[["y", "square"]]
            means = groups.ewm(halflife="24h", times=table["t"], min_periods=2).mean()
            mean = in_row_order(means["y"])
            return (y - mean) / np.sqrt(in_row_order(means["square"]) - mean**2)
        past = table.groupby("id", sort=False)["y"].ewm(halflife=24, min_periods=2)
        mean, std = (
            in_row_order(result, by_series=by_series)
            for result in (past.mean(), past.std(bias=True))
        )
        return (y - mean) / std

    return Case(lambda: frame.select(ours), [Peer("pandas", pandas, 2, 1e-4 if by_time else 1e-9)])


def lags(name: str, *, as_struct: bool) -> Case:
    frame = panel(500_000, 1000).with_columns(
        Y.shift(k).over("id").alias(f"lag {k}") for k in range(1, 25)
    )
    table = frame.to_pandas()
    scaler = getattr(ps.scale(Y).rolling(48, order_by="t", gap=1), name)

    def ours() -> pl.DataFrame:
        if as_struct:
            return frame.select(scaler(values=pl.struct(LAGS)).over("id")).unnest(pl.all())
        return frame.select(scaler(values=LAGS).over("id"))

    def pandas() -> pd.DataFrame:
        past = table.groupby("id", sort=False)["y"].rolling(48, closed="left")
        if name == "standard":
            centre, spread = past.mean(), past.std(ddof=0)
        else:
            centre, spread = past.median(), past.quantile(0.75) - past.quantile(0.25)
        columns = table.filter(like="lag")
        return columns.sub(in_row_order(centre), axis=0).div(in_row_order(spread), axis=0)

    return Case(ours, [Peer("pandas", pandas, None, 1e-7)])


CASES = {
    "ewm(24).standard, 2M × 1 in 1,000 sorted groups": partial(ewm, 1000),
    "ewm(24).standard, 2M × 1 in 1,000 interleaved groups": partial(ewm, 1000, by_series=False),
    "ewm(24).standard, 2M × 1 in 20,000 sorted groups": partial(ewm, 20_000),
    "ewm('24h').standard, 2M × 1 in 1,000 sorted groups": partial(ewm, 1000, by_time=True),
} | {
    f"rolling(48).{name}, 24 lags as {form}, 500k rows in 1,000 groups": partial(
        lags, name, as_struct=form == "a struct"
    )
    for name in ("standard", "robust")
    for form in ("columns", "a struct")
}


def measure(name: str) -> list[dict]:
    return compare(CASES[name](), budget=2)


def main(pattern: str) -> None:
    print_header("case", "time", "peer", "its time", "ratio", "target")
    for name in filter(re.compile(pattern).search, CASES):
        for row in isolated(measure, name):
            ratio = verdict(row["theirs"] / row["ours"], row["target"])
            print_row(name, duration(row["ours"]), row["peer"], duration(row["theirs"]), *ratio)
