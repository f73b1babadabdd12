"""The `.metrics` namespace of expressions, Series and frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, overload

import numpy as np
import polars as pl

from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.selectors import one_column
from polars_scale.files.sources import Source
from polars_scale.fitted.steps import Frame
from polars_scale.namespaces.metric_methods import MetricMethods
from polars_scale.reports.forecasts import ForecastOptions, ForecastReport
from polars_scale.reports.models import Predictions
from polars_scale.reports.pooled import pooled_in_frame
from polars_scale.reports.report import Keys, Metrics, Options, Report, ReportMissing
from polars_scale.scores.query import Call, scored


class ExprMetrics(MetricMethods[pl.Expr]):
    """`expr.metrics`."""

    def __init__(self, truth: pl.Expr) -> None:
        self._truth = to_expr("truth", truth)

    def _score(self, call: Call) -> pl.Expr:
        return scored(self._truth, call)


class SeriesMetrics(MetricMethods[float | None]):
    """`series.metrics`. Results are plain numbers, as with `Series.mean`."""

    def __init__(self, truth: pl.Series) -> None:
        self._truth = truth

    def _score(self, call: Call) -> float | None:
        # The streaming engine uses all cores for the columns of a frame, but not for literals.
        frame: dict[str, pl.Series] = {}

        def as_column(role: str, value: Any) -> Any:
            if isinstance(value, str | pl.Expr):  # a Series has no columns to refer to
                one_column(role, to_expr(role, value), {})
            if (series := as_series(role, value)) is None:
                return value
            if len(series) != len(self._truth):
                raise ValueError(
                    f"{role} has {len(series)} rows, but the truth has {len(self._truth)}"
                )
            frame[name := f"polars_scale input {len(frame)}"] = series
            return pl.col(name).alias(series.name)

        truth = as_column("truth", self._truth)
        call = call._replace(
            predictions={q: as_column("prediction", v) for q, v in call.predictions.items()},
            **{r: as_column(r, getattr(call, r)) for r in ("weights", "history", "order_by")},
        )
        result: float | None = pl.LazyFrame(frame).select(scored(truth, call)).collect().item()
        return result


def as_series(role: str, value: Any) -> pl.Series | None:
    """A Series, a list or an array as a Series, and None for anything else."""
    if isinstance(value, pl.Series):
        return value
    if isinstance(value, Sequence) and not isinstance(value, str):
        return pl.Series(role, value, strict=False)
    if not hasattr(value, "__array__") or (array := np.asanyarray(value)).ndim == 0:
        return None
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{role} must have one value for each row, not the shape {array.shape}")
    if array.dtype == object or isinstance(array, np.ma.MaskedArray):
        return as_series(role, array.ravel().tolist())
    return pl.Series(role, array.ravel())


class FrameMetrics(Generic[Frame]):
    """`frame.metrics`."""

    def __init__(self, frame: Frame) -> None:
        self._frame: Frame = frame

    def report(
        self,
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
    ) -> Frame:
        """Score many predictions on many metrics, per group, from one scan.

        The result is lazy for a LazyFrame. It is sorted by the keys and `prediction`. `n` counts
        the rows scored, and `n_missing` the known truths with no prediction. A metric outside
        its domain is NaN, as are all metrics of a model that predicted nothing. NaN sorts last.

        Parameters
        ----------
        predictions
            Names or selectors. A selector skips the truth, the weights and the keys. Or a dict
            from each model's name to a column, an expression, or `{quantile: column}`. Of
            quantiles, point metrics read 0.5, `pinball` reads its `alpha`, and
            `"coverage(level=0.8)"` reads 0.1 and 0.9. A metric that lacks its columns is NaN.
        by
            The columns to group by.
        metrics
            Names, with any parameters as in `"pinball(alpha=0.9)"`, or a dict from a column name
            to such text. By default: rmse, mae, rmsle, r2, wape and bias.
        missing
            What a missing prediction does. "nan" makes that model's scores NaN. "common" scores
            every model on the rows that all of them predicted. "drop" scores each on its own
            rows, so its scores cannot be compared between models.
        baseline
            The name of a prediction. `<metric>_diff` is each score less that prediction's.
        confidence
            A level such as 0.95. `<metric>_low` and `<metric>_high` are the ends of a percentile
            bootstrap interval, and with a baseline the difference gets one from the same
            resamples. It takes a second scan. `median_ae`, `max_error` and the `d2_` metrics are
            not functions of sums, and have none. With under 2 units the ends are null.
        n_resamples, seed
            How many resamples to draw, at most 100,000, and the seed of the draws.
        resample
            The columns of the unit that is drawn, such as a customer. By default it is a row.
            Name them whenever rows are not independent, or the intervals are too narrow.

        Examples
        --------
        >>> frame = pl.DataFrame({"y": [2, 4], "a": [3, 5], "b": [2, None]})
        >>> frame.metrics.report("y", ["a", "b"], metrics=["mae", "pinball(alpha=0.75)"]).rows()
        [('a', 2, 0, 1.0, 0.25), ('b', 2, 1, nan, nan)]
        """
        options = Options(
            truth,
            predictions,
            by,
            metrics,
            missing,
            baseline,
            confidence,
            n_resamples,
            seed,
            resample,
        )
        report = Report.of("report", self._frame.collect_schema(), options, weights)
        return self._like_the_frame(pooled_in_frame(self._frame, report))

    def forecast_report(
        self,
        truth: str | pl.Expr,
        predictions: Predictions,
        *,
        series: str | Sequence[str],
        order_by: str,
        history: Source | None = None,
        season: int = 1,
        skip_leading_zeros: bool = False,
        cutoff: str | None = None,
        by: Keys = None,
        metrics: Metrics | None = None,
        series_weights: str | pl.Expr | None = None,
        levels: Sequence[Sequence[str]] | None = None,
        missing: ReportMissing = "nan",
        baseline: str | None = None,
        confidence: float | None = None,
        n_resamples: int = 1000,
        seed: int = 0,
        resample: Keys = None,
    ) -> Frame:
        """Score each series at each cutoff, and take the mean of those scores.

        The result has a row for each level, group and prediction, and is lazy for a LazyFrame.
        `n_series` counts the scores. Null ones are left out of the mean, and are counted in
        `<metric>_n_undefined`. NaN spreads. Arguments that are not listed here are as in `report`.

        Parameters
        ----------
        series, order_by
            The key columns and the time, in both tables. Rows may come in any order. A time that
            repeats within a series and cutoff is an error.
        history
            A frame or files with the truths. Only `mase`, `rmsse` and `scaled_pinball` need it.
        season, skip_leading_zeros
            As in `mase`, for each scaled metric that does not give its own.
        cutoff
            A column with the last time that each forecast knew. The scale uses the history up to
            that time. Without one, it uses the history before each series' first forecast.
        by
            Segments, such as the horizon or a store.
        metrics
            By default mae, rmse and smape, and with a history also mase and rmsse.
        series_weights
            A column that is constant in each series and cutoff, for a weighted mean.
        levels
            Lists of keys, such as `[[], ["state"], ["state", "store"]]`. For each, the truths,
            predictions, history and weights of the forecast series are summed before scoring. An
            absent row adds nothing, and a missing value makes its sum missing. The `level` column
            holds "total", "state" and "state/store".
        resample
            The columns of the unit that is drawn. By default it is a series, with all its cutoffs.

        Examples
        --------
        >>> past = pl.DataFrame({"id": list("aabb"), "day": [1, 2] * 2, "y": [1, 3, 10, 50]})
        >>> ahead = pl.DataFrame({"id": ["a", "b"], "day": 3, "y": [4, 60], "p": [5, 20]})
        >>> ahead.metrics.forecast_report(
        ...     "y", "p", series="id", order_by="day", history=past, metrics="mase"
        ... ).rows(named=True)
        [{'prediction': 'p', 'n_series': 2, 'mase': 0.75, 'mase_n_undefined': 0}]
        """
        options = Options(
            truth,
            predictions,
            by,
            metrics,
            missing,
            baseline,
            confidence,
            n_resamples,
            seed,
            resample,
        )
        forecast = ForecastOptions(
            series, order_by, history, season, skip_leading_zeros, cutoff, series_weights, levels
        )
        report = ForecastReport("forecast_report", self._frame.collect_schema(), options, forecast)
        return self._like_the_frame(report.of_frame(self._frame.lazy()))

    def _like_the_frame(self, result: pl.LazyFrame) -> Frame:
        if isinstance(self._frame, pl.LazyFrame):
            return result
        return result.collect()


@overload
def metrics(truth: str | list[str] | pl.Expr) -> ExprMetrics: ...
@overload
def metrics(truth: pl.Series) -> SeriesMetrics: ...
@overload
def metrics(truth: Frame) -> FrameMetrics[Frame]: ...
def metrics(truth: object) -> object:
    """The `.metrics` namespace, in a form that type checkers can see.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 3], "p": [2, 2]}).select(ps.metrics("y").mae("p")).item()
    1.0
    """
    if isinstance(truth, pl.DataFrame | pl.LazyFrame):
        return FrameMetrics(truth)  # type: ignore[type-var]
    if isinstance(truth, pl.Series):
        return SeriesMetrics(truth)
    return ExprMetrics(to_expr("truth", truth))
