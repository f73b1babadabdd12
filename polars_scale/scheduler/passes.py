"""Statistics of a table, per group. Columns share passes, and only summaries leave a partition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_scale.bridge import columns, unstable
from polars_scale.bridge.selectors import require_columns
from polars_scale.files.sources import Partition
from polars_scale.kernels import buffers
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.indices import offsets_of, scattered
from polars_scale.kernels.interleaved import Batch, Interleaved
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import in_parallel
from polars_scale.key_index import KeyIndex
from polars_scale.scheduler.table import Table
from polars_scale.statistics.sample import InterleavedSample, MemorySample, Sample, Task, finish
from polars_scale.statistics.streamed import Answer, Probe, StreamedSample
from polars_scale.statistics.training import counted_rows

_BATCH_VALUES, _BATCH_ROWS = 1 << 22, 1 << 19
_BUDGET, _BUDGET_A_COLUMN = 1 << 23, 1 << 21


class Stream(NamedTuple):
    """A column to learn from, with the rows that count and their weights.

    It may hold `width` columns end to end. Its groups are then those of each column in turn.
    """

    operation: str
    name: str
    values: pl.Series
    width: int = 1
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

    def streams(self, batch: pl.DataFrame, group: Grouping | None) -> list[Stream]:
        """The same streams for every batch."""


def learn(
    table: Table,
    index: KeyIndex | None,
    reader: Reader,
    tasks: Sequence[Task],
    widths: Sequence[int] = (),
    *,
    any_order: bool = False,
) -> list[Any]:
    """Run a task on each of the reader's streams. Rows whose key is not in `index` are skipped.

    `widths` counts the columns of each stream, if any has several. `any_order` is a hint that the
    tasks need only sums and extremes.
    """
    if (frame := table.in_memory) is not None:
        require_columns(table.operation, frame.columns, reader.columns)
        batch = _Batch(frame, table.grouping(index) if index else None, reader, any_order=any_order)
        return in_parallel(lambda i: finish(tasks[i](batch.sample(i))), range(len(tasks)))

    widths, n_groups = widths or [1] * len(tasks), 1 if index is None else index.n_groups
    budget = min(max(_BUDGET // sum(widths), 1 << 12), _BUDGET_A_COLUMN)
    running = {
        i: task(
            StreamedSample(n_groups * width, budget * width, i, sent=table.executor is not None)
        )
        for i, (task, width) in enumerate(zip(tasks, widths, strict=True))
    }
    answers: dict[int, Answer | None] = dict.fromkeys(running)
    waiting: dict[int, Probe] = {}
    results: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        while True:
            for i in list(answers):
                try:
                    waiting[i] = running[i].send(answers.pop(i))
                except StopIteration as done:
                    results[i] = done.value
            if not waiting:
                return [results[i] for i in range(len(tasks))]
            # Requests for only the first rows go first, so that one full pass can serve all tasks.
            due = [i for i, probe in waiting.items() if probe.first_rows_only] or list(waiting)
            answers = dict(
                zip(due, _pass(table, index, reader, [waiting.pop(i) for i in due]), strict=True)
            )


class _Batch:
    """Some rows, as streams in consecutive groups or, if `any_order` will do, as they came."""

    def __init__(
        self, frame: pl.DataFrame, grouping: Grouping | None, reader: Reader, *, any_order: bool
    ) -> None:
        if grouping and grouping.numbers.max(initial=-1) == grouping.n_groups:
            is_known = (numbers := grouping.each_row) < grouping.n_groups
            frame, grouping = frame.filter(is_known), Grouping(numbers[is_known], grouping.n_groups)
        self._streams, self._grouping = reader.streams(frame, grouping), grouping
        self._is_interleaved = any_order and all(
            stream.width == 1 and stream.weights is None for stream in self._streams
        )
        self._is_interleaved &= grouping is not None and grouping.offsets is None
        # What the streams share is worked out here, once, while all cores are free for it.
        if grouping:
            _ = grouping.sizes if self._is_interleaved else grouping.layout

    def sample(self, stream: int) -> Sample:
        """One stream, as all there is to learn from."""
        data = self.data(stream)
        return MemorySample(data) if isinstance(data, Segments) else InterleavedSample(data)

    def data(self, stream: int) -> Batch:
        """One stream, without the rows that it does not learn from."""
        operation, name, values, width, *training = self._streams[stream]
        data, height = columns.to_segments(columns.unnamed(values)), len(values) // width
        arrays = columns.training_arrays(*training)
        grouping = self._grouping or Grouping.whole(height)
        if self._is_interleaved:
            rows = Interleaved(data, grouping)
            return rows if arrays[0] is None else rows.keep(arrays[0])
        places, sizes = grouping.layout
        offsets = offsets_of(np.tile(sizes, width))
        if places is None:
            data = data.cut(offsets)
        else:
            moved = (
                places if width == 1 else np.add.outer(np.arange(width) * height, places).ravel()
            )
            data = data.scatter(moved, offsets)
            arrays = [None if array is None else scattered(array, places) for array in arrays]
        if width > 1:
            arrays = [None if array is None else np.tile(array, width) for array in arrays]
        return counted_rows(operation, name, data, *arrays)


def _pass(
    table: Table, index: KeyIndex | None, reader: Reader, probes: list[Probe]
) -> list[Answer]:
    """Read the table once."""
    partitions = table.partitions[: 1 if probes[0].first_rows_only else None]
    sent = [probe._replace(request=probe.request.for_one_of(len(partitions))) for probe in probes]
    work = partial(_summarize, table.operation, index, reader, sent, table.on_rows)
    total, n_rows = None, 0
    for answers, height in table.map(work, partitions):
        total, n_rows = _merged(probes, total, answers), n_rows + height
    assert total is not None
    if n_rows < 0 or len(partitions) < len(table.partitions):
        return [answer._replace(is_whole=False) for answer in total]
    table.n_rows = n_rows
    return total


def _summarize(
    operation: str,
    index: KeyIndex | None,
    reader: Reader,
    probes: list[Probe],
    on_rows: Callable[..., None] | None,
    partition: Partition,
) -> tuple[list[Answer], int]:
    """Read one partition, and count its rows. The count is -1 if some were not read."""
    names = list(dict.fromkeys([*reader.columns, *(index.names if index else [])]))
    # Each batch gives a summary with an entry for every group, so it needs as many rows as that.
    size = max(min(_BATCH_VALUES // len(names), _BATCH_ROWS), index.n_groups if index else 1)

    def answers(rows: pl.DataFrame) -> list[Answer]:
        grouping = None
        if index:
            keys = [rows.get_column(name) for name in index.names]
            grouping = index.grouping(keys, as_text=names if partition.is_csv else ())
        any_order = all(probe.request.takes_any_order and not probe.changes for probe in probes)
        batch = _Batch(rows, grouping, reader, any_order=any_order)
        return in_parallel(lambda probe: probe.answer(batch.data(probe.stream)), probes)

    def summarize(frame: pl.LazyFrame) -> tuple[list[Answer], int]:
        present = frame.collect_schema().names()
        require_columns(operation, present, names)
        if present != names:
            frame = frame.select(cs.by_name(names))
        if probes[0].first_rows_only:
            rows = frame.head(most := _BUDGET // 2 // max(len(names), 4)).collect()
            return answers(rows), rows.height if rows.height < most else -1
        total, height = None, 0
        for number, rows in enumerate(unstable.batches(frame, size)):
            if number % 32 == 2:
                buffers.trim()
            total, height = _merged(probes, total, answers(rows)), height + rows.height
            if on_rows:
                on_rows(rows=rows.height)
        return total or answers(pl.DataFrame(schema=frame.collect_schema())), height

    return partition.read(summarize, reader.numbers)


def _merged(probes: list[Probe], a: list[Answer] | None, b: list[Answer]) -> list[Answer]:
    if a is None:
        return b
    return in_parallel(lambda i: probes[i].merge(a[i], b[i]), range(len(probes)))
