"""The statistics that metrics need, and their supply in a query."""

from functools import partial
from typing import Protocol

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.kernels.segments import Array
from polars_scale.statistics.sample import MemorySample, Sample, Task, finish


class Aggregates(Protocol):
    """Statistics of a row term, per group. Null terms are left out.

    NaN spreads through `sum`, `mean` and `max`. `weight` is None for equal weights; else it is
    null exactly where the term is.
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

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """What a task finds in the terms that are not NaN. Null where it finds NaN."""


class QueryAggregates:
    """Aggregate expressions. All but `median` and `learned` stream."""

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
        return term.median() if weight is None else self.learned(median, term, weight)

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        inputs = [term] if weight is None else [term, weight]
        return expressions.one_per_group(inputs, partial(_in_memory, task), pl.Float64)


async def median(sample: Sample) -> Array:
    """The task for a weighted median."""
    return await sample.weighted_quantile(0.5)


def _in_memory(task: Task, inputs: list[pl.Series], offsets: Array | None) -> pl.Series:
    data = columns.to_segments(inputs[0], offsets)
    data.weights = columns.to_floats(inputs[1]) if inputs[1:] else None
    return pl.Series(finish(task(MemorySample(data))), nan_to_null=True)
