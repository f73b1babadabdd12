"""Statistics of a table, per group. Columns share passes, and only summaries leave a partition."""

from __future__ import annotations

import types
from collections.abc import Callable, Coroutine, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from polars_scale.batch.keys import KeyIndex
from polars_scale.batch.sources import Partition
from polars_scale.batch.table import Table
from polars_scale.bridge import columns, unstable
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selection import require_columns
from polars_scale.kernels.segments import Group, Segments, offsets_of, places_by_group, scattered
from polars_scale.kernels.threads import in_parallel
from polars_scale.statistics.requests import Request, Summary
from polars_scale.statistics.sample import Formula, MemorySample, Sample, finish

_BATCH_VALUES, _BATCH_ROWS = 1 << 22, 1 << 19
_BUDGET, _BUDGET_A_COLUMN = 1 << 23, 1 << 21

Task = Callable[[Sample], Coroutine[Any, Any, Any]]


class Stream(NamedTuple):
    """A column to learn from, with the rows that count and their weights.

    Several columns may share a stream. Its groups are then those of each column in turn.
    """

    operation: str
    name: str
    values: list[pl.Series]
    fit_on: pl.Series | None = None
    weights: pl.Series | None = None


class Reader(Protocol):
    """Turns a batch of rows into streams. It travels to the workers, so it must pickle."""

    @property
    def columns(self) -> list[str]:
        """The columns that it needs."""

    @property
    def numbers(self) -> list[str]:
        """Those of them that are numbers, even if a file holds them as text."""

    def streams(self, batch: pl.DataFrame, group: Group) -> list[Stream]:
        """The same streams for every batch."""


def learn(
    table: Table,
    index: KeyIndex | None,
    reader: Reader,
    tasks: Sequence[Task],
    widths: Sequence[int] = (),
) -> list[Any]:
    """Run a task on each of the reader's streams. Rows whose key is not in `index` are skipped.

    `widths` counts the columns of each stream, if any has several.
    """
    if (frame := table.in_memory) is not None:
        require_columns(table.operation, frame.columns, reader.columns)
        batch = _Batch(frame, index, reader, from_csv=False)
        return in_parallel(
            lambda i: finish(tasks[i](MemorySample(batch.data(i)))), range(len(tasks))
        )

    widths, n_groups = widths or [1] * len(tasks), 1 if index is None else index.n_groups
    budget = min(max(_BUDGET // sum(widths), 1 << 12), _BUDGET_A_COLUMN)
    roots = [_PassSample(n_groups * width, budget * width, i) for i, width in enumerate(widths)]
    running = {i: task(root) for i, (task, root) in enumerate(zip(tasks, roots, strict=True))}
    answers: dict[int, Any] = dict.fromkeys(running)
    results: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        try:
            while running:
                probes = {}
                for i, coroutine in list(running.items()):
                    try:
                        probes[i] = coroutine.send(answers.pop(i))
                    except StopIteration as done:
                        results[i] = done.value
                        del running[i]
                if probes:
                    answers = dict(
                        zip(probes, _pass(table, index, reader, list(probes.values())), strict=True)
                    )
        finally:
            for coroutine in running.values():
                coroutine.close()
    return [results[i] for i in range(len(tasks))]


class _Probe(NamedTuple):
    """A request about a stream, after some formulas."""

    stream: int
    formulas: tuple[Formula, ...]
    request: Request[Any]

    def answer(self, batch: _Batch) -> _Answer:
        data = source = batch.data(self.stream)
        for formula in self.formulas:
            data = data.without_nan().map(formula)
        summary = self.request.summarize(data if self.request.skips_nan else data.without_nan())
        traits = source.residual is not None, source.weights is not None, source.precision
        return _Answer(summary, *traits)

    def merge(self, a: _Answer, b: _Answer) -> _Answer:
        precision = max(a.precision, b.precision, key=lambda kind: np.finfo(kind).bits)
        return _Answer(
            self.request.merge(a.summary, b.summary), a.wide or b.wide, a.weighted, precision
        )


class _Answer(NamedTuple):
    """A summary, and what the batches showed of the stream's type."""

    summary: Any
    wide: bool
    weighted: bool
    precision: type[np.floating[Any]]


@types.coroutine
def _next_pass(probe: _Probe) -> Generator[_Probe, _Answer, _Answer]:
    return (yield probe)


class _PassSample(Sample):
    """A stream of a table. Each request waits for the next pass."""

    def __init__(
        self, n_groups: int, budget: int, stream: int, formulas: tuple[Formula, ...] = ()
    ) -> None:
        super().__init__(n_groups, budget)
        self._stream, self._formulas = stream, formulas

    async def ask(self, request: Request[Summary]) -> Summary:
        answer = await _next_pass(_Probe(self._stream, self._formulas, request))
        summary: Summary = answer.summary
        self.wide, self.weighted, self.precision = answer[1:]
        return summary

    def map(self, formula: Formula) -> Sample:
        return _PassSample(self.n_groups, self.budget, self._stream, (*self._formulas, formula))


class _Batch:
    """Some rows, as streams in consecutive groups."""

    def __init__(
        self, frame: pl.DataFrame, index: KeyIndex | None, reader: Reader, *, from_csv: bool
    ) -> None:
        self._places = self._sizes = None
        if index is None:
            self._streams = reader.streams(frame, 0)
            return
        group = index.find([frame.get_column(name) for name in index.names], from_csv=from_csv)
        if (group == index.n_groups).any():
            frame, group = frame.filter(group < index.n_groups), group[group < index.n_groups]
        self._streams = reader.streams(frame, group)
        self._places, self._sizes = places_by_group(group, index.n_groups)

    def data(self, stream: int) -> Segments:
        """One stream, without the rows that it does not learn from."""
        operation, name, values, *selection = self._streams[stream]
        places, width, height = self._places, len(values), len(values[0])
        data = columns.to_segments(columns.end_to_end(values), np.arange(width + 1) * height)
        arrays = columns.selection_arrays(*selection)
        if places is not None and self._sizes is not None:
            rows = places if width == 1 else (places + data.offsets[:-1, None]).ravel()
            data = data.scatter(rows, offsets_of(np.tile(self._sizes, width)))
            arrays = [None if array is None else scattered(array, places) for array in arrays]
        arrays = [None if array is None else np.tile(array, width) for array in arrays]
        return columns.training_rows(operation, name, data, *arrays)


def _pass(
    table: Table, index: KeyIndex | None, reader: Reader, probes: list[_Probe]
) -> list[_Answer]:
    """Read the table once."""
    n_partitions, is_local = len(table.partitions), table.executor is None
    sent = [probe._replace(request=probe.request.for_one_of(n_partitions)) for probe in probes]
    on_rows = table.progress.advance if is_local else None
    work = partial(_summarize, table.operation, index, reader, sent, on_rows)
    total = None
    for answers in table.map(work, table.partitions):
        total = _merged(probes, total, answers)
    assert total is not None
    return total


def _summarize(
    operation: str,
    index: KeyIndex | None,
    reader: Reader,
    probes: list[_Probe],
    on_rows: Callable[..., None] | None,
    partition: Partition,
) -> list[_Answer]:
    """Read one partition."""
    names = list(dict.fromkeys([*reader.columns, *(index.names if index else [])]))
    # A summary has an entry for every group, so a batch must be long enough to be worth one.
    size = max(min(_BATCH_VALUES // len(names), _BATCH_ROWS), index.n_groups if index else 1)

    def answers(rows: pl.DataFrame) -> list[_Answer]:
        batch = _Batch(rows, index, reader, from_csv=partition.is_csv)
        return in_parallel(lambda probe: probe.answer(batch), probes)

    total = None
    with partition.scan(reader.numbers) as frame:
        require_columns(operation, frame.collect_schema(), names)
        frame = frame.select(column(name) for name in names)
        for rows in unstable.batches(frame, size):
            total = _merged(probes, total, answers(rows))
            if on_rows:
                on_rows(rows=rows.height)
        return total or answers(pl.DataFrame(schema=frame.collect_schema()))


def _merged(probes: list[_Probe], a: list[_Answer] | None, b: list[_Answer]) -> list[_Answer]:
    if a is None:
        return b
    return in_parallel(lambda i: probes[i].merge(a[i], b[i]), range(len(probes)))
