"""Forecast metrics beside utilsforecast, and bootstrap intervals beside rapidstats."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import rapidstats
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import polars_scale as ps
from benchmarks.harness import (
    Case,
    Peer,
    print_cases,
)

SERIES, LENGTH, HORIZON, CUTOFFS = 20_000, 500, 28, (415, 443, 471)
QUANTILES = {0.1: "a-lo-80", 0.5: "a", 0.9: "a-hi-80"}
OPTIONS = {"series": "unique_id", "order_by": "ds", "cutoff": "cutoff", "season": 7}
Y = pl.col("y")


def tables(*, text_keys: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A backtest and its history. Integer keys are the peer's fastest."""
    random = np.random.default_rng(0)
    series, time = np.divmod(np.arange(SERIES * LENGTH), LENGTH)
    history = pl.DataFrame({"unique_id": series, "ds": time, "y": random.gamma(2, 5, len(time))})
    if text_keys:
        history = history.with_columns(unique_id=pl.format("item {}", "unique_id"))
    backtest = pl.concat(
        history.filter(pl.col("ds").is_between(c + 1, c + HORIZON)).with_columns(cutoff=c)
        for c in CUTOFFS
    ).rechunk()
    a, b = (Y + noise for noise in random.normal(0, 3, (2, backtest.height)))
    ends = {"a-lo-80": a - 4, "a-hi-80": a + 4}
    return backtest.with_columns(a=a, b=b, **ends), history


def scaled_errors(order: str, target: float | None, *, text_keys: bool = False) -> Case:
    backtest, history = tables(text_keys=text_keys)
    source = history = {
        "shuffled": lambda: history.sample(fraction=1, shuffle=True, seed=0),
        "by time": lambda: history.sort("ds", "unique_id"),
    }.get(order, lambda: history)()
    folder = TemporaryDirectory()
    if order == "file":
        history.write_parquet(source := Path(folder.name, "history.parquet"))

    def ours(_keep: object = folder) -> pl.DataFrame:
        options = {"history": source, "metrics": ["mase", "rmsse"], **OPTIONS}
        return backtest.metrics.forecast_report("y", ["a", "b"], **options).select("mase", "rmsse")

    def theirs() -> pl.DataFrame:
        metrics = [partial(metric, seasonality=7) for metric in (losses.mase, losses.rmsse)]
        past = pl.read_parquet(source) if order == "file" else history
        return evaluate(backtest, metrics, ["a", "b"], past, agg_fn="mean")

    def as_ours(result: pl.DataFrame) -> pl.DataFrame:
        return result.group_by("metric").mean().sort("metric").select("a", "b").transpose()

    return Case(ours, [Peer("utilsforecast", theirs, target, as_ours=as_ours)])


def for_each_series(name: str) -> Case:
    """A score for each series and cutoff."""
    backtest, history = tables()
    ends, keys = ("a-lo-80", "a-hi-80"), ["unique_id", "cutoff"]
    many = {"models": {"a": list(QUANTILES.values())}, "quantiles": np.array(list(QUANTILES))}
    expr, function = {
        "coverage": (Y.metrics.coverage(*ends), partial(losses.coverage, models=["a"], level=80)),
        "interval_score": (
            Y.metrics.interval_score(*ends, level=0.8),
            partial(losses.winkler_score, models=["a"], level=80),
        ),
        "crps": (Y.metrics.crps(QUANTILES) / 2, partial(losses.mqloss, **many)),
        "scaled_crps": (Y.metrics.scaled_crps(QUANTILES), partial(losses.scaled_crps, **many)),
        "scaled_pinball": (
            None,
            partial(losses.scaled_mqloss, **many, seasonality=7, train_df=history),
        ),
    }[name]

    def ours() -> pl.Series:
        if expr is not None:
            return backtest.lazy().group_by(keys).agg(expr).sort(keys).collect()["y"]
        options = {"history": history, "metrics": name, "by": keys, **OPTIONS}
        return backtest.metrics.forecast_report("y", {"a": QUANTILES}, **options)[name]

    peer = Peer(
        "utilsforecast", partial(function, backtest), 2, as_ours=lambda r: r.sort(keys)["a"]
    )
    return Case(ours, [peer])


def predictions(rows: int) -> pl.DataFrame:
    y, noise = np.random.default_rng(0).gamma(2, 20, (2, rows))
    return pl.DataFrame({"y": y, "p": y + noise / 8 - 5})


def interval() -> Case:
    frame = predictions(200_000)

    def ours() -> pl.DataFrame:
        report = frame.metrics.report("y", "p", metrics="rmse", confidence=0.95)
        return report.select("rmse_low", "rmse", "rmse_high")

    # Chunks are its fastest setting. Without them, rapidstats 0.4.2 overflows its stack here.
    bootstrap = rapidstats.Bootstrap(seed=0, chunksize=50)
    peer = partial(bootstrap.root_mean_squared_error, frame["y"], frame["p"])
    return Case(ours, [Peer("rapidstats", peer, 10, tolerance=1e-3)])


def cost_of_intervals(metrics: str | None) -> Case:
    report = partial(ps.metrics(predictions(16_000_000)).report, "y", "p", metrics=metrics)
    return Case(
        lambda: report(confidence=0.95)["rmse"],
        [Peer("no interval", lambda: report()["rmse"], 1 / 3)],
    )


CASES: dict[str, Callable[[], Case]] = {
    "mase and rmsse, sorted history": partial(scaled_errors, "sorted", 20),
    "mase and rmsse, text keys": partial(scaled_errors, "sorted", 20, text_keys=True),
    "mase and rmsse, history by time": partial(scaled_errors, "by time", 5),
    "mase and rmsse, shuffled history": partial(scaled_errors, "shuffled", 5),
    "mase and rmsse, history in Parquet": partial(scaled_errors, "file", None),
    **{
        f"{name} for each series": partial(for_each_series, name)
        for name in ("coverage", "interval_score", "crps", "scaled_crps", "scaled_pinball")
    },
    "95% interval of rmse, 200,000 rows": interval,
    "95% interval of rmse, 16M rows": partial(cost_of_intervals, "rmse"),
    "95% intervals of the default report, 16M rows": partial(cost_of_intervals, None),
}


def main(pattern: str) -> None:
    print_cases(CASES, pattern)
