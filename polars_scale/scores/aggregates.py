"""The statistics that metrics need, and their supply in a query."""

from functools import partial
from typing import Protocol

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.kernels.segments import Array
from polars_scale.statistics.sample import MemorySample, finish


class Aggregates(Protocol):
    """Statistics of a row term, per group. Null terms are left out.

    NaN spreads through `sum`, `mean` and `max`. `weight` is None for equal weights; else it is
    null exactly where the term is. A result may be used in a later term.
    """

    def sum(self, term: pl.Expr) -> pl.Expr:
        """The total."""

    def max(self, term: pl.Expr) -> pl.Expr:
        """The greatest."""

    def extremes(self, term: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """The least and the greatest that are not NaN."""

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted mean."""

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted population variance."""

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted median."""

    def quantile(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        """The averaged inverse of the weighted distribution function, for use in a later term."""


class QueryAggregates:
    """Aggregate expressions. All but the quantiles stream."""

    def sum(self, term: pl.Expr) -> pl.Expr:
        return term.sum()

    def max(self, term: pl.Expr) -> pl.Expr:
        return term.nan_max()

    def extremes(self, term: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        return term.min(), term.max()

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return term.mean() if weight is None else (term * weight).sum() / weight.sum()

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return term.var(ddof=0)
        # One pass, without the cancellation of a difference of squares.
        moment = pl.cov(weight * term, term, ddof=0)
        return (moment - self.mean(term, weight) * pl.cov(weight, term, ddof=0)) / weight.mean()

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return term.median()
        return expressions.one_per_group(
            [term, weight], partial(_quantiles, 0.5, False), pl.Float64
        )

    def quantile(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        # As a scalar inside a term, the streaming engine would compute it again for each batch.
        inputs = [term] if weight is None else [term, weight]
        return expressions.per_group(inputs, partial(_quantiles, level, True), pl.Float64)


def _quantiles(
    level: float, for_rows: bool, inputs: list[pl.Series], offsets: Array | None
) -> pl.Series:
    data = columns.to_segments(inputs[0], offsets)
    data.weights = columns.to_floats(inputs[1]) if inputs[1:] else None
    quantiles = finish(MemorySample(data).weighted_quantile(level))
    return pl.Series(quantiles.repeat(data.lengths) if for_rows else quantiles)
