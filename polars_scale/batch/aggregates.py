"""The statistics that metrics need, supplied by passes over a table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.batch.keys import KeyIndex
from polars_scale.batch.passes import Stream, Task, learn
from polars_scale.batch.table import Table
from polars_scale.bridge.columns import to_series
from polars_scale.kernels.segments import Array, Group, Segments
from polars_scale.scores.report import Report
from polars_scale.statistics.requests import Additive, Request
from polars_scale.statistics.sample import Sample


def in_passes(
    table: Table, index: KeyIndex | None, report: Report, columns: list[str], numbers: list[str]
) -> pl.DataFrame:
    """The report's cells, a row a group. A term that uses a statistic waits for a later wave."""
    recorder = _Recorder()
    cells = report.named(report.cells(recorder))
    known: dict[str, pl.Series] = {}
    while wave := recorder.ready(known):
        reader = _Reader(report, columns, numbers, wave, known)
        results = learn(table, index, reader, [recorder.wanted[name].task for name in wave])
        known = known | dict(zip(wave, results, strict=True))
    return pl.DataFrame(known).select(cells)


class _Wanted(NamedTuple):
    task: Task
    inputs: list[pl.Expr]
    """The term, then any weight."""


class _Recorder:
    """`Aggregates` that stand for columns of results still to come."""

    def __init__(self) -> None:
        self.wanted: dict[str, _Wanted] = {}
        self._lookalikes: dict[str, list[str]] = {}

    def sum(self, term: pl.Expr) -> pl.Expr:
        return self._record(_sum, term)

    def max(self, term: pl.Expr) -> pl.Expr:
        return self._record(_max, term)

    def extremes(self, term: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        both = self._record(_extremes, term)
        return both.struct["min"], both.struct["max"]

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return (
            self._record(_mean, term)
            if weight is None
            else self.sum(term * weight) / self.sum(weight)
        )

    def variance(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return self._record(_variance, term, weight)

    def quantile(self, term: pl.Expr, weight: pl.Expr | None, level: float) -> pl.Expr:
        return self._record(partial(_quantile, level), term, weight)

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return self.quantile(term, weight, 0.5)

    def _record(self, task: Task, term: pl.Expr, weight: pl.Expr | None = None) -> pl.Expr:
        inputs = [term] if weight is None else [term, weight]
        names = self._lookalikes.setdefault(f"{task} {[str(expr) for expr in inputs]}", [])
        for name in names:
            if all(a.meta.eq(b) for a, b in zip(inputs, self.wanted[name].inputs, strict=True)):
                return pl.col(name)
        names.append(f"polars_scale statistic {len(self.wanted)}")
        self.wanted[names[-1]] = _Wanted(task, inputs)
        return pl.col(names[-1])

    def uses(self, name: str) -> set[str]:
        """The statistics inside one statistic's term."""
        return self.wanted.keys() & self.wanted[name].inputs[0].meta.root_names()

    def ready(self, known: Collection[str]) -> list[str]:
        """The statistics that can be computed next."""
        return [n for n in self.wanted if n not in known and all(u in known for u in self.uses(n))]


@dataclass
class _Reader:
    """Rebuilds the terms where it runs, since expressions with NumPy kernels do not pickle."""

    report: Report
    columns: list[str]
    numbers: list[str]
    wave: list[str]
    known: dict[str, pl.Series]
    _built: tuple[pl.Schema, _Recorder] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.report, self.columns, self.numbers, self.wave, self.known)

    def streams(self, batch: pl.DataFrame, group: Group) -> list[Stream]:
        if (built := self._built) is None or built[0] != batch.schema:
            built = batch.schema, _Recorder()
            self.report.retyped(batch.schema).cells(built[1])
            self._built = built
        recorder = built[1]
        used = {use for name in self.wave for use in recorder.uses(name)}
        rows = np.broadcast_to(np.asarray(group), batch.height)
        batch = batch.with_columns(self.known[name].gather(rows).alias(name) for name in used)
        inputs = [recorder.wanted[name].inputs for name in self.wave]
        exprs = (
            expr.alias(f"{i} {j}") for i, pair in enumerate(inputs) for j, expr in enumerate(pair)
        )
        terms = batch.lazy().select(exprs).collect(engine="in-memory")
        truth = next(iter(self.report.models.values())).truth.name
        streams = []
        for i, pair in enumerate(inputs):
            term, weight = terms[f"{i} 0"], terms[f"{i} 1"] if pair[1:] else None
            counts = term.is_not_null() if term.has_nulls() else None
            streams.append(Stream("score", truth, [term], counts, weight))
        return streams


class _Total(Additive):
    """The count and the sum, through which NaN spreads."""

    skips_nan = True

    def summarize(self, batch: Segments) -> Array:
        return np.array([batch.lengths, batch.reduce(np.add)])


class _Largest(Request[Array]):
    """The maximum, through which NaN spreads."""

    skips_nan = True

    def summarize(self, batch: Segments) -> Array:
        return np.array([batch.lengths, batch.reduce(np.maximum, -np.inf)])

    def merge(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b)


async def _sum(sample: Sample) -> pl.Series:
    return pl.Series((await sample.ask(_Total()))[1])


async def _mean(sample: Sample) -> pl.Series:
    count, total = await sample.ask(_Total())
    return to_series(total / count, count == 0)


async def _max(sample: Sample) -> pl.Series:
    count, largest = await sample.ask(_Largest())
    return to_series(largest, count == 0)


async def _extremes(sample: Sample) -> pl.Series:
    count, low, high = await sample.extremes()
    return pl.DataFrame(
        {"min": to_series(low, count == 0), "max": to_series(high, count == 0)}
    ).to_struct()


async def _variance(sample: Sample) -> pl.Series:
    moments = await sample.moments()
    return to_series(moments.std**2, moments.n == 0)


async def _quantile(level: float, sample: Sample) -> pl.Series:
    return pl.Series(await sample.weighted_quantile(level))
