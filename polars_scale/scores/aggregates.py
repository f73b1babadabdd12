"""The statistics that metrics need, and how a query computes them."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Protocol

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.kernels.rows import Array
from polars_scale.scores import integers, tasks
from polars_scale.statistics.sample import MemorySample, Task, finish

Kind = Callable[..., object]
"""The function that computes a statistic."""


class Aggregates(Protocol):
    """Statistics of a row term, for each group. Rows with a null term are left out.

    Each method notes what must be computed, and returns an expression that stands for the result.
    `weight` is None for equal weights. Otherwise it is null in each row to leave out, and then the
    term need not be.
    """

    def sum(self, term: pl.Expr) -> pl.Expr:
        """The total. NaN spreads through it."""

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted mean. NaN spreads through it."""

    def nan_max(self, term: pl.Expr) -> pl.Expr:
        """The greatest term, or NaN if there is one."""

    def min(self, term: pl.Expr) -> pl.Expr:
        """The least term that is not NaN."""

    def max(self, term: pl.Expr) -> pl.Expr:
        """The greatest term that is not NaN."""

    def variance(self, term: pl.Expr, weight: pl.Expr | None, bits: int) -> pl.Expr:
        """The weighted population variance. `bits` is 64 or 128 for wide integers, else 0."""

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """The weighted median."""

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        """What a task finds in the terms that are not NaN. Null where it finds NaN."""


class Names:
    """A column name for each distinct statistic, so that it is computed once."""

    def __init__(self, prefix: str = "statistic") -> None:
        self._prefix = prefix
        self.inputs: dict[str, Sequence[pl.Expr]] = {}
        self._by_hash: dict[Hashable, list[str]] = {}

    def of(self, kind: Kind, inputs: Sequence[pl.Expr]) -> str:
        """The same name whenever the same function meets the same inputs."""
        function = (kind.func, kind.args) if isinstance(kind, partial) else kind
        names = self._by_hash.setdefault((function, *(hash(expr.meta) for expr in inputs)), [])
        for name in names:
            if all(a.meta.eq(b) for a, b in zip(inputs, self.inputs[name], strict=True)):
                return name
        names.append(f"polars_scale {self._prefix} {len(self.inputs)}")
        self.inputs[names[-1]] = inputs
        return names[-1]


class QueryAggregates:
    """Collects the statistics as named aggregate expressions. `stand_in` refers to one by name.

    Those in `streamed` need one batch of rows at a time, and those in `held` need whole columns.
    """

    def __init__(self, stand_in: Callable[[str], pl.Expr] = pl.col) -> None:
        self.streamed: list[pl.Expr] = []
        self.held: list[pl.Expr] = []
        self._names, self._stand_in = Names(), stand_in
        self._kinds: dict[str, Callable[[pl.Expr], pl.Expr]] = {}

    def of(self, frame: pl.LazyFrame, keys: Sequence[pl.Expr]) -> pl.LazyFrame:
        """The keys and all statistics, with a row for each group."""
        if not keys and not self.held:
            # Polars computes what the terms share only once if they are apart from the aggregates.
            terms = frame.select(self._names.inputs[name][0].alias(name) for name in self._kinds)
            return terms.select(kind(pl.col(name)) for name, kind in self._kinds.items())
        if not keys:
            return frame.select(self.streamed + self.held)
        result = frame.group_by(keys).agg(self.streamed)
        if not self.held:
            return result
        # One held statistic would move the whole `group_by` to the slower in-memory engine.
        names = [key.meta.output_name() for key in keys]
        return result.join(frame.group_by(keys).agg(self.held), on=names, nulls_equal=True)

    def sum(self, term: pl.Expr) -> pl.Expr:
        return self._record(pl.Expr.sum, term)

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return self._record(pl.Expr.mean, term)
        return self.sum(term * weight) / self.sum(weight)

    def nan_max(self, term: pl.Expr) -> pl.Expr:
        return self._record(pl.Expr.nan_max, term)

    def min(self, term: pl.Expr) -> pl.Expr:
        return self._record(pl.Expr.min, term)

    def max(self, term: pl.Expr) -> pl.Expr:
        return self._record(pl.Expr.max, term)

    def variance(self, term: pl.Expr, weight: pl.Expr | None, bits: int) -> pl.Expr:
        if weight is not None or bits == 128:  # no single pass of sums keeps their digits
            return self.learned(tasks.variance, term, weight)
        estimate = self._record(_variance, term)
        if not bits:
            return estimate
        n, exact = self._record(pl.Expr.count, term).cast(pl.Int128), term.cast(pl.Int128)
        return integers.variance(n, self.sum(exact), self.sum(exact * exact), estimate)

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return self._hold(pl.Expr.median, [term], term.median())
        return self.learned(tasks.median, term, weight)

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        inputs = [term] if weight is None else [term, weight]
        statistic = expressions.one_per_group(inputs, partial(_in_memory, task), pl.Float64)
        return self._hold(task, inputs, statistic)

    def hold(self, statistic: pl.Expr) -> pl.Expr:
        """Add an aggregate expression that needs whole columns."""
        return self._hold(self.hold, [statistic], statistic)

    def _record(self, aggregate: Callable[[pl.Expr], pl.Expr], term: pl.Expr) -> pl.Expr:
        name = self._names.of(aggregate, [term])
        if name not in self._kinds:
            self._kinds[name] = aggregate
            self.streamed.append(aggregate(term).alias(name))
        return self._stand_in(name)

    def _hold(self, kind: Kind, inputs: list[pl.Expr], statistic: pl.Expr) -> pl.Expr:
        name = self._names.of(kind, inputs)
        if len(self._names.inputs) > len(self.streamed) + len(self.held):
            self.held.append(statistic.alias(name))
        return self._stand_in(name)


def as_one_expression(formula: Callable[[QueryAggregates], pl.Expr]) -> pl.Expr:
    """A formula of statistics as an aggregate expression.

    Polars computes an aggregate again for each use of it. So the statistics are packed into a
    struct, and `list.eval` runs the formula on its fields. That is native, and it streams.
    """
    aggregates = QueryAggregates(pl.element().struct.field)
    result = formula(aggregates)
    first, *others = statistics = aggregates.streamed + aggregates.held
    if not others and result.meta.eq(pl.element().struct.field(first.meta.output_name())):
        return first
    return pl.concat_list(pl.struct(statistics)).list.eval(result).list.first()


def _variance(term: pl.Expr) -> pl.Expr:
    return term.cast(pl.Float64).var(ddof=0)


def _in_memory(task: Task, inputs: list[pl.Series], offsets: Array | None) -> pl.Series:
    data = columns.to_segments(inputs[0], offsets)
    data.weights = columns.to_floats(inputs[1]) if inputs[1:] else None
    return pl.Series(finish(task(MemorySample(data))), nan_to_null=True)
