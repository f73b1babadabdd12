"""The scale of each forecast, from one read of a history whose rows may come in any order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns
from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.selectors import one_column
from polars_scale.bridge.unstable import Typed
from polars_scale.errors import DataError
from polars_scale.files.sources import Partition
from polars_scale.kernels import naive
from polars_scale.kernels.indices import offsets_of, ranges
from polars_scale.kernels.naive import Naive
from polars_scale.kernels.rows import Array
from polars_scale.reports.batches import Needed, batches_of, schema_for
from polars_scale.reports.series import Level, Timeline, addable, total
from polars_scale.scheduler.table import Table
from polars_scale.scores import integers
from polars_scale.scores.history import in_time_order, nearly_sorted, run_starts, scales_of

_ROWS_IN_MEMORY = 1 << 21


class Wanted(NamedTuple):
    """The scales of one level: for each of its `series`, up to the time in `ends`."""

    parents: Array | None
    series: Array
    ends: Array


def read_scales(
    table: Table,
    truth: str | pl.Expr,
    timeline: Timeline,
    levels: Sequence[Level],
    forecasts: Sequence[Naive],
) -> list[list[pl.Series]]:
    """For each level and naive forecast, the `SCALES` of each of the level's origins."""
    schema = schema_for(table, [truth], [timeline.series.names, timeline.order_by])
    typed = one_column("truth", to_expr("truth", truth), schema)
    columns.require_numbers(table.operation, typed.name, typed.dtype)
    wanted = [
        Wanted(level.parents, *(level.origins[name].to_numpy() for name in ("series", "end")))
        for level in levels
    ]
    work = _Reader(timeline, typed, Needed.by(table, [typed], schema), wanted, forecasts)
    n_rows, totals = 0, work.no_sums()
    for count, sums in table.map(work, _tasks(table, timeline, wanted)):
        n_rows, totals = n_rows + count, [a + b for a, b in zip(totals, sums, strict=True)]
    if not n_rows and timeline.series.n_groups:
        raise DataError(
            f"{table.operation}: the history has none of the forecasts' series, such as "
            f"{timeline.describe(0)}; check that both tables spell their keys alike"
        )
    return [[scales_of(table.operation, typed.name, sums) for sums in level] for level in totals]


def _tasks(table: Table, timeline: Timeline, wanted: list[Wanted]) -> list[list[Partition]]:
    """All rows of a series must meet. So partitions are read apart only if they share no series."""
    partitions = table.partitions
    if table.executor is None or not partitions[1:] or any(w.parents is not None for w in wanted):
        return [partitions]
    holders = np.zeros(timeline.series.n_groups + 1, int)
    for found in table.map(partial(_series_in, timeline), partitions):
        holders[found] += 1
    return [partitions] if (holders[:-1] > 1).any() else [[part] for part in partitions]


def _series_in(timeline: Timeline, partition: Partition) -> Array:
    index = timeline.series
    batches = batches_of(timeline.operation, partition, Needed([], []), index.names)
    return np.unique(np.concatenate([timeline.series_of(b.unique(), partition) for b in batches]))


@dataclass
class _Reader:
    """Reads partitions, and gives their number of useful rows and each level's error sums."""

    timeline: Timeline
    truth: Typed
    needed: Needed
    wanted: list[Wanted]
    forecasts: Sequence[Naive]

    def no_sums(self) -> list[Array]:
        return [np.zeros((len(self.forecasts), 4, len(level.ends))) for level in self.wanted]

    def __call__(self, partitions: list[Partition]) -> tuple[int, list[Array]]:
        n_rows, sums = 0, self.no_sums()
        repeated = partial(self.timeline.repeated, "the history")
        with ExitStack() as stack:
            own, *summed = (_BySeries(stack) for _ in range(1 + len(self.wanted)))
            for partition in partitions:
                for rows in self._rows(partition):
                    own.add(rows)
                    n_rows += rows.height
            for rows in own.parts():
                rows = in_time_order(rows, repeated)
                for level, into, store in zip(self.wanted, sums, summed, strict=True):
                    if level.parents is None:
                        self._add(rows, level, into)
                    else:
                        parents = level.parents[rows["series"].to_numpy()]
                        store.add(_summed(rows.with_columns(series=parents)))
            for level, into, store in zip(self.wanted, sums, summed, strict=True):
                for rows in store.parts():
                    self._add(_summed(rows).sort("series", "time"), level, into)
        return n_rows, sums

    def _rows(self, partition: Partition) -> Iterator[pl.DataFrame]:
        """The "series", "time" and "truth" of the rows whose series has forecasts."""
        index, time = self.timeline.series, self.timeline.order_by
        keys = [*index.names, time]
        for batch in batches_of(self.timeline.operation, partition, self.needed, keys):
            truth = batch.with_columns(self.truth.expr.alias("polars_scale truth"))[:, -1]
            typed = integers.with_whole_decimals_as_integers(
                Typed(pl.col("truth"), truth.dtype, "")
            )
            series = self.timeline.series_of(batch, partition)
            rows = pl.DataFrame({"series": series, "time": batch[time], "truth": truth})
            if series.max(initial=0) == index.n_groups:
                rows = rows.filter(series < index.n_groups)
            if rows.height:
                ticks = self.timeline.ticks(time, rows["time"], is_text=partition.is_csv)
                yield rows.with_columns(typed.expr, time=ticks)

    def _add(self, rows: pl.DataFrame, level: Wanted, into: Array) -> None:
        """Fill in the sums of whole series, each in one run and in time order."""
        series, time = rows["series"].to_numpy(), rows["time"].to_numpy()
        starts = run_starts(series)
        history = columns.to_segments(rows["truth"], np.append(starts, len(series)))
        first, last = (
            level.series.searchsorted(series[starts], side) for side in ("left", "right")
        )
        origins, runs = ranges(first, last - first), np.arange(len(starts)).repeat(last - first)
        has_cutoff = self.timeline.cutoff is not None
        ends = naive.rows_until(history, time, runs, level.ends[origins], inclusive=has_cutoff)
        for forecast, sums in zip(self.forecasts, into, strict=True):
            sums[:, origins] = naive.error_sums(forecast, history, runs, ends)


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    truth = addable(Typed(pl.col("truth"), rows["truth"].dtype, "truth"))
    return rows.lazy().group_by("series", "time").agg(total(truth.expr)).collect()


class _BySeries:
    """Takes rows in any order, and gives them back in parts that hold whole series.

    It is an external distribution sort. Rows that do not fit in memory are sorted by series into
    temporary files, and each part takes one slice of every file.
    """

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._folder = stack, ""
        self._held: list[pl.DataFrame] = []
        self._files: list[Path] = []
        self._sizes = np.zeros(0, np.int64)

    def add(self, rows: pl.DataFrame) -> None:
        if sum(map(len, self._held)) >= _ROWS_IN_MEMORY:
            self._spill()
        self._held.append(rows)

    def parts(self) -> Iterator[pl.DataFrame]:
        if not self._files:
            yield from [self._taken()] if self._held else []
            return
        self._spill()
        part_of_series = offsets_of(self._sizes)[:-1] // _ROWS_IN_MEMORY
        bounds = np.append(run_starts(part_of_series), len(self._sizes))
        cuts = [
            pl.read_ipc(file, columns=["series"])
            .to_series()
            .to_numpy()
            .searchsorted(bounds)
            .tolist()
            for file in self._files
        ]
        for i in range(len(bounds) - 1):
            self._held = [
                pl.scan_ipc(file, glob=False).slice(cut[i], cut[i + 1] - cut[i]).collect()
                for file, cut in zip(self._files, cuts, strict=True)
                if cut[i] < cut[i + 1]
            ]
            yield from [self._taken()] if self._held else []

    def _taken(self) -> pl.DataFrame:
        held, self._held = self._held, []
        return pl.concat(held, how="vertical_relaxed", rechunk=len(held) > 1)

    def _spill(self) -> None:
        self._folder = self._folder or self._stack.enter_context(TemporaryDirectory())
        rows = nearly_sorted(self._taken())
        sizes = np.bincount(rows["series"].to_numpy(), minlength=len(self._sizes))
        sizes[: len(self._sizes)] += self._sizes
        self._sizes = sizes
        self._files.append(Path(self._folder, f"{len(self._files)}.arrow"))
        rows.write_ipc(self._files[-1], record_batch_size=1 << 14)
