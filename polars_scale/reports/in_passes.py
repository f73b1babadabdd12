"""The statistics that metrics need, supplied by passes over a table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge.columns import to_series
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.key_index import KeyIndex
from polars_scale.reports.batches import Needed
from polars_scale.reports.report import Report
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table
from polars_scale.scores import tasks
from polars_scale.scores.aggregates import Names
from polars_scale.statistics.requests import Additive, Request
from polars_scale.statistics.sample import Sample, Task


def in_passes(table: Table, index: KeyIndex | None, report: Report, needed: Needed) -> pl.DataFrame:
    """The report's cells, with a row for each group."""
    cells = report.cells(recorder := _Recorder())
    results = learn(table, index, _Reader(report, *needed), list(recorder.tasks.values()))
    return pl.DataFrame(dict(zip(recorder.tasks, results, strict=True))).with_columns(cells)


class _Recorder:
    """`Aggregates` that note a task for each statistic, and stand for its column of results."""

    def __init__(self) -> None:
        self.names = Names()
        self.tasks: dict[str, Task] = {}

    def sum(self, term: pl.Expr) -> pl.Expr:
        return self._record(_sum, term)

    def nan_max(self, term: pl.Expr) -> pl.Expr:
        return self._record(_nan_max, term)

    def min(self, term: pl.Expr) -> pl.Expr:
        return self._record(_extremes, term).struct["min"]

    def max(self, term: pl.Expr) -> pl.Expr:
        return self._record(_extremes, term).struct["max"]

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return (
            self._record(_mean, term)
            if weight is None
            else self.sum(term * weight) / self.sum(weight)
        )

    def variance(self, term: pl.Expr, weight: pl.Expr | None, bits: int) -> pl.Expr:
        return self.learned(tasks.variance, term, weight)

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        return self.learned(tasks.median, term, weight)

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        inputs = [term] if weight is None else [term, weight]
        name = self.names.of(task, inputs)
        self.tasks[name] = partial(_as_series, task)
        return pl.col(name)

    def _record(self, task: Task, term: pl.Expr) -> pl.Expr:
        name = self.names.of(task, [term])
        self.tasks[name] = task
        return pl.col(name)


@dataclass
class _Reader:
    """Computes the row terms of a batch.

    It builds their expressions where it runs, since those with NumPy kernels cannot be pickled.
    """

    report: Report
    columns: list[str]
    numbers: list[str]
    _built: tuple[pl.Schema, _Recorder] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.report, self.columns, self.numbers)

    def streams(self, batch: pl.DataFrame, group: Grouping | None) -> list[Stream]:
        if (built := self._built) is None or built[0] != batch.schema:
            built = batch.schema, _Recorder()
            self.report.retyped(batch.schema).cells(built[1])
            self._built = built
        inputs = list(built[1].names.inputs.values())
        exprs = (
            expr.alias(f"{i} {j}") for i, pair in enumerate(inputs) for j, expr in enumerate(pair)
        )
        terms = batch.lazy().select(exprs).collect(engine="in-memory")
        truth = self.report.truth.name
        streams = []
        for i, pair in enumerate(inputs):
            term, weight = terms[f"{i} 0"], terms[f"{i} 1"] if pair[1:] else None
            counts = term.is_not_null() if term.has_nulls() else None
            streams.append(Stream("score", truth, term, fit_on=counts, weights=weight))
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


async def _nan_max(sample: Sample) -> pl.Series:
    count, largest = await sample.ask(_Largest())
    return to_series(largest, count == 0)


async def _extremes(sample: Sample) -> pl.Series:
    count, low, high = await sample.extremes()
    return pl.DataFrame(
        {"min": to_series(low, count == 0), "max": to_series(high, count == 0)}
    ).to_struct()


async def _as_series(task: Task, sample: Sample) -> pl.Series:
    return pl.Series(await task(sample), nan_to_null=True)
