"""The reports, for files and clusters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import polars as pl

from polars_scale.files.sources import FilePartition, Source, partitions_of
from polars_scale.reports.forecasts import ForecastOptions, forecasts_in_table
from polars_scale.reports.models import Predictions
from polars_scale.reports.pooled import pooled_in_table
from polars_scale.reports.report import Keys, Metrics, Options, ReportMissing
from polars_scale.scheduler.table import Table


def score(
    source: Source,
    truth: str | pl.Expr,
    predictions: Predictions,
    *,
    by: Keys = None,
    metrics: Metrics | None = None,
    weights: str | pl.Expr | None = None,
    missing: ReportMissing = "nan",
    baseline: str | None = None,
    confidence: float | None = None,
    n_resamples: int = 1000,
    seed: int = 0,
    resample: Keys = None,
    series: Keys = None,
    order_by: str | None = None,
    history: Source | None = None,
    season: int = 1,
    skip_leading_zeros: bool = False,
    cutoff: str | None = None,
    series_weights: str | pl.Expr | None = None,
    levels: Sequence[Sequence[str]] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """`frame.metrics.report`, in bounded memory, for any source that `fit` takes.

    With `series` it is `frame.metrics.forecast_report`. That holds the columns of the forecasts
    in memory, but not the history. The other arguments are those of the reports and of `fit`.

    Examples
    --------
    >>> parts = [pl.DataFrame({"y": [1, 2], "p": [2, 2]}), pl.DataFrame({"y": [9], "p": [1]})]
    >>> ps.score(parts, "y", "p", metrics=["mae", "median_ae"]).rows()
    [('p', 3, 0, 3.0, 1.0)]
    """
    options = Options(
        truth, predictions, by, metrics, missing, baseline, confidence, n_resamples, seed, resample
    )
    forecast = ForecastOptions(
        series, order_by, history, season, skip_leading_zeros, cutoff, series_weights, levels
    )
    if series is None:
        for name, value, unset in zip(forecast._fields, forecast, ForecastOptions(), strict=True):
            if type(value) is not type(unset) or value != unset:
                raise ValueError(f"{name} is an option for forecasts; pass series= and order_by=")
    elif weights is not None:
        raise ValueError("forecasts are weighted by series; pass series_weights= for weights=")

    def opened(own: Source, other: Source | None) -> Table:
        return Table("score", own, executor, progress, _options_for(own, other, read_options))

    with opened(source, history) as table:
        if series is None:
            return pooled_in_table(table, options, weights)
        return forecasts_in_table(table, options, forecast, partial(opened, other=source))


def _options_for(
    own: Source, other: Source | None, options: Mapping[str, Any] | None
) -> Mapping[str, Any] | None:
    """The reading options, without those that only the other table's formats take."""
    if other is None or not options:
        return options

    def taken(source: Source) -> set[str]:
        files = [part for part in partitions_of(source, None) if isinstance(part, FilePartition)]
        return {name for name in options if any(file.format.takes(name) for file in files)}

    foreign = taken(other) - taken(own)
    return {name: value for name, value in options.items() if name not in foreign}
