"""Statistics of a column that is read in passes. Each request suspends the task that asks."""

from __future__ import annotations

import types
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polars_scale.kernels.interleaved import Batch
from polars_scale.kernels.ranks import subsample_size
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics import grid, selection
from polars_scale.statistics.requests import (
    AllValues,
    Both,
    ExtremesRequest,
    Request,
    Summary,
    TotalWeight,
)
from polars_scale.statistics.sample import Formula, MemorySample, Sample
from polars_scale.statistics.selection import Histogram, HistogramRequest, Unit

Change = Callable[[Segments], Segments]

_FEW_LEVELS, _FEW_LEVELS_BY_GROUP = 5, 32


class Answer(NamedTuple):
    """A summary, and what the batches showed of the column's type."""

    summary: Any
    wide: bool
    weighted: bool
    precision: type[np.floating[Any]]
    noise: float
    is_whole: bool = True
    """Whether it covers all rows."""


class Probe(NamedTuple):
    """A request about one of the streams of a pass, after some changes to each batch."""

    stream: int
    changes: tuple[Change, ...]
    request: Request[Any]
    first_rows_only: bool

    def answer(self, batch: Batch) -> Answer:
        """For one batch of the stream."""
        data = batch
        for change in self.changes:
            data = change(data.grouped.without_nan())
        summary = self.request.answer(data)
        wide, weighted = data.residual is not None, data.weights is not None
        return Answer(summary, wide, weighted, data.precision, data.noise)

    def merge(self, a: Answer, b: Answer) -> Answer:
        """For two batches together."""
        summary = self.request.merge(a.summary, b.summary)
        precision = max(a.precision, b.precision, key=lambda kind: np.finfo(kind).bits)
        return Answer(summary, a.wide or b.wide, a.weighted, precision, max(a.noise, b.noise))


@types.coroutine
def _next_pass(probe: Probe) -> Generator[Probe, Answer, Answer]:
    return (yield probe)


class StreamedSample(Sample):
    """One stream of a table. It holds at most about `budget` of the values at a time.

    If summaries are `sent` between machines, it takes more passes to keep them small.
    """

    def __init__(
        self,
        n_groups: int,
        budget: int,
        stream: int,
        changes: tuple[Change, ...] = (),
        *,
        sent: bool,
    ) -> None:
        super().__init__(n_groups)
        self._budget, self._stream, self._changes = budget, stream, changes
        self._sent, self._expects_extremes = sent, False
        self._first: Histogram | None = None
        self._guess: tuple[HistogramRequest, Histogram] | None = None
        self._cells: grid.CountedGrid | None = None

    async def ask(self, request: Request[Summary]) -> Summary:
        summary: Summary
        if self._expects_extremes:
            self._expects_extremes = False
            if self._extremes is None and not isinstance(request, ExtremesRequest):
                summary, self._extremes = await self.ask(Both(request, ExtremesRequest()))
                return summary
        summary = (await self._answer(request, first_rows_only=False)).summary
        return summary

    async def _answer(self, request: Request[Any], *, first_rows_only: bool) -> Answer:
        answer = await _next_pass(Probe(self._stream, self._changes, request, first_rows_only))
        self.wide, self.weighted, self.precision, self.noise = answer[1:5]
        return answer

    def expect_extremes(self) -> None:
        self._expects_extremes = True

    def map(self, formula: Formula) -> Sample:
        return self._changed(partial(Segments.map, formula=formula))

    def only(self, groups: Array) -> Sample:
        return self._changed(partial(Segments.only, groups=groups))

    def _changed(self, change: Change) -> Sample:
        changes = (*self._changes, change)
        return StreamedSample(self.n_groups, self._budget, self._stream, changes, sent=self._sent)

    async def collected(self) -> MemorySample:
        """The whole column, read into memory."""
        data = Segments.pooled(await self.ask(AllValues()))
        data.precision, data.noise = self.precision, self.noise
        return MemorySample(data)

    async def count(self) -> Array:
        if self._sizes:
            return self._sizes.n
        return self._cells.sizes if self._cells else (await self._first_histogram()).counts

    async def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """A pass is often saved by looking where the first rows have these quantiles."""
        if self.n_groups == 1:
            can_help = 0 < len(levels) <= _FEW_LEVELS
        else:
            is_few = 0 < len(levels) <= _FEW_LEVELS_BY_GROUP
            can_help = is_few and self.n_groups > 0 and grid.fits(self.n_groups, self._budget)
        if can_help and not (self._first or self._cells or self._sent):
            await self._look_near(np.asarray(levels))
        return await super().quantiles(levels)

    async def _look_near(self, levels: Array) -> None:
        first = HistogramRequest.first(self.n_groups, self._budget)
        answer = await self._answer(first, first_rows_only=True)
        if answer.is_whole:
            self._first = answer.summary
        if answer.is_whole or self.weighted:
            return
        pilot = Segments.pooled(answer.summary.subsamples).sorted
        guess = selection.guess(pilot, levels, self._budget) if self.n_groups == 1 else None
        cells = grid.Grid.over(pilot, levels, self._budget) if self.n_groups > 1 else None
        del answer, pilot
        if guess:
            self._first, histogram = await self.ask(Both(self._first_request(None), guess))
            self._guess = guess, histogram
        elif cells:
            self._cells = await cells.counted(self.ask)

    async def select(self, positions: Segments, unit: Unit | None) -> Array:
        if len(positions.values) > max(self._budget, (await self.count()).sum()):
            return await (await self.collected()).select(positions, unit)  # That holds less.
        if self._cells and (found := await self._cells.select(self.ask, positions, self._budget)):
            return found.values
        start, self._guess = self._guess, None
        if unit is not None:
            start = self._first_request(unit), await self.ask(self._first_request(unit))
        elif start is None or not selection.has_found(*start, positions.values):
            start = self._first_request(None), await self._first_histogram()
        few = 3 * subsample_size(int(start[1].counts.sum()))
        budget = min(self._budget, few) if self._sent else self._budget
        return await selection.select(self.ask, *start, positions, budget)

    def _first_request(self, unit: Unit | None) -> HistogramRequest:
        return replace(
            HistogramRequest.first(self.n_groups, self._budget // 2, unit), frugal=self._sent
        )

    async def _first_histogram(self) -> Histogram:
        if self._first is None:
            self._first, self._weight = await self.ask(
                Both(self._first_request(None), TotalWeight())
            )
        return self._first
