"""The statistics that metrics need, and their supply in a query."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.kernels.rows import Array
from polars_scale.statistics.sample import MemorySample, Sample, Task, finish


class Aggregates(Protocol):
    """Statistics of a row term, per group. Null terms are left out.

    NaN spreads through `sum`, `mean` and `max`. `weight` is None for equal weights; else it is
    null in each row to leave out, and the term need not be.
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


class Names:
    """A column name for each distinct statistic, so that it is computed once."""

    def __init__(self) -> None:
        self.inputs: dict[str, Sequence[pl.Expr]] = {}
        self._lookalikes: dict[str, list[str]] = {}

    def of(self, inputs: Sequence[pl.Expr], kind: object = None) -> str:
        """The same name for the same kind and inputs."""
        names = self._lookalikes.setdefault(f"{kind} {[str(expr) for expr in inputs]}", [])
        for name in names:
            if all(a.meta.eq(b) for a, b in zip(inputs, self.inputs[name], strict=True)):
                return name
        names.append(f"polars_scale statistic {len(self.inputs)}")
        self.inputs[names[-1]] = inputs
        return names[-1]


class QueryAggregates:
    """Aggregate expressions. All but `median` and `learned` stream.

    The streaming engine computes every copy of one. So `stand_in` may swap each for a column.
    """

    def __init__(self, stand_in: Callable[[pl.Expr], pl.Expr] = lambda expr: expr) -> None:
        self._use = stand_in

    def sum(self, term: pl.Expr) -> pl.Expr:
        return self._use(term.sum())

    def max(self, term: pl.Expr) -> pl.Expr:
        return self._use(term.nan_max())

    def extremes(self, term: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        return self._use(term.min()), self._use(term.max())

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return self._use(term.mean())
        return self.sum(term * weight) / self.sum(weight)

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return self._use(term.var(ddof=0))
        # One pass, without the cancellation of a difference of squares.
        moment, lean = (self._use(pl.cov(part, term, ddof=0)) for part in (weight * term, weight))
        return (moment - self.mean(term, weight) * lean) / self.mean(weight, None)

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return self._use(term.median()) if weight is None else self.learned(median, term, weight)

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        inputs = [term] if weight is None else [term, weight]
        return self._use(expressions.one_per_group(inputs, partial(_in_memory, task), pl.Float64))


async def median(sample: Sample) -> Array:
    """The task for a weighted median."""
    return await sample.weighted_quantile(0.5)


def _in_memory(task: Task, inputs: list[pl.Series], offsets: Array | None) -> pl.Series:
    data = columns.to_segments(inputs[0], offsets)
    data.weights = columns.to_floats(inputs[1]) if inputs[1:] else None
    return pl.Series(finish(task(MemorySample(data))), nan_to_null=True)
