"""The `.metrics` namespace of expressions, Series and frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypeVar, overload

import polars as pl

from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.selection import Columns, one_column
from polars_scale.namespaces.metric_methods import MetricMethods, Prediction, Weights
from polars_scale.reports.report import Metrics, Report, ReportMissing
from polars_scale.scores.metric import Metric, scored

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class ExprMetrics(MetricMethods[pl.Expr]):
    """`expr.metrics`."""

    def __init__(self, truth: pl.Expr) -> None:
        self._truth = to_expr("truth", truth)

    def _score(
        self, metric: Metric, prediction: Prediction, weights: Weights, missing: str
    ) -> pl.Expr:
        return scored(self._truth, metric, prediction, weights, missing)


class SeriesMetrics(MetricMethods[float | None]):
    """`series.metrics`. Results are plain numbers, as with `Series.mean`."""

    def __init__(self, truth: pl.Series) -> None:
        self._truth = truth

    def _score(
        self, metric: Metric, prediction: Prediction, weights: Weights, missing: str
    ) -> float | None:
        given: dict[str, Any] = {"truth": self._truth, "prediction": prediction, "weights": weights}
        series = {role: value for role, value in given.items() if isinstance(value, pl.Series)}
        for role, other in series.items():
            if len(other) != len(self._truth):
                raise ValueError(
                    f"{role} has {len(other)} rows, but the truth has {len(self._truth)}"
                )
        for role, other in given.items():
            if isinstance(other, str | list | pl.Expr):  # a Series has no columns to refer to
                one_column(role, to_expr(role, other), {})
        # The streaming engine uses all cores for the columns of a frame, but not for literals.
        frame = pl.LazyFrame({f"polars_scale {role}": value for role, value in series.items()})
        given |= {role: pl.col(f"polars_scale {role}").alias(s.name) for role, s in series.items()}
        truth, prediction, weights = given.values()
        score = scored(truth, metric, prediction, weights, missing)
        result: float | None = frame.select(score).collect().item()
        return result


class FrameMetrics(Generic[Frame]):
    """`frame.metrics`."""

    def __init__(self, frame: Frame) -> None:
        self._frame: Frame = frame

    def report(
        self,
        truth: str | pl.Expr,
        predictions: Columns,
        *,
        by: str | Sequence[str] | None = None,
        metrics: Metrics | None = None,
        weights: str | pl.Expr | None = None,
        missing: ReportMissing = "nan",
    ) -> Frame:
        """Score many predictions on many metrics, per group, from one scan.

        The result is lazy for a LazyFrame. It is sorted by the keys and `prediction`. `n` counts
        the rows scored, and `n_missing` the known truths with no prediction. A metric outside
        its domain is NaN, as are all metrics of a model that predicted nothing. NaN sorts last.

        Parameters
        ----------
        predictions
            Names or selectors. A selector skips the truth, the weights and the keys.
        by
            The columns to group by.
        metrics
            Names, with any parameters as in `"pinball(alpha=0.9)"`, or a dict from a column name
            to such text. By default: rmse, mae, rmsle, r2, wape and bias.
        missing
            What a missing prediction does. "nan" makes that model's scores NaN. "common" scores
            every model on the rows that all of them predicted. "drop" scores each on its own
            rows, so its scores cannot be compared between models.

        Examples
        --------
        >>> frame = pl.DataFrame({"y": [2, 4], "a": [3, 5], "b": [2, None]})
        >>> frame.metrics.report("y", ["a", "b"], metrics=["mae", "pinball(alpha=0.75)"]).rows()
        [('a', 2, 0, 1.0, 0.25), ('b', 2, 1, nan, nan)]
        """
        schema = self._frame.collect_schema()
        report = Report.of(schema, truth, predictions, by, metrics, weights, missing)
        result = report.in_query(self._frame.lazy())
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
