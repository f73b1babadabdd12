"""The statistics that metrics need, and their supply in a query."""

from typing import Protocol

import numpy as np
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

    def is_constant(self, term: pl.Expr) -> pl.Expr:
        """Whether all are equal."""

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted mean."""

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted population variance."""

    def quantile(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        """The weighted quantile, by the averaged inverse of the distribution function."""

    def quantile_for_rows(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        """The same, for use in a later term."""


class QueryAggregates:
    """Aggregate expressions. All but the quantiles stream."""

    def sum(self, term: pl.Expr) -> pl.Expr:
        return term.sum()

    def max(self, term: pl.Expr) -> pl.Expr:
        return term.nan_max()

    def is_constant(self, term: pl.Expr) -> pl.Expr:
        return term.min() == term.max()

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return term.mean() if weight is None else (term * weight).sum() / weight.sum()

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return term.var(ddof=0)
        # One pass, without the cancellation of a difference of squares.
        moment = pl.cov(weight * term, term, ddof=0)
        return (moment - self.mean(term, weight) * pl.cov(weight, term, ddof=0)) / weight.mean()

    def quantile(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        return self.quantile_for_rows(term, weight, level).first()

    def quantile_for_rows(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        def kernel(inputs: list[pl.Series], offsets: Array | None) -> pl.Series:
            data = columns.to_segments(inputs[0], offsets)
            data.weights = columns.to_floats(inputs[1]) if weight is not None else None
            quantile = finish(MemorySample(data).weighted_quantile(level))
            return pl.Series(np.repeat(quantile, data.lengths))

        return expressions.per_group(
            [term] if weight is None else [term, weight], kernel, pl.Float64
        )
