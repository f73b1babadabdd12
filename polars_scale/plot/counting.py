"""The passes that a chart makes over a table: to choose its axes, and to count its cells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import polars as pl

from polars_scale.files.sources import Partition
from polars_scale.kernels.grouping import Grouping
from polars_scale.plot.axes import Axis, choose_axis
from polars_scale.reports.batches import Needed, batches_of
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table

Counts = Counter[Any]


class View(NamedTuple):
    """The series that a chart derives from each batch of some columns. It must pickle."""

    columns: list[str]
    numbers: list[str]
    derive: Callable[[pl.DataFrame], list[pl.Series]]

    def streams(self, batch: pl.DataFrame, group: Grouping | None) -> list[Stream]:
        """The series, to learn from."""
        return [Stream("plot", "", series) for series in self.derive(batch)]


def axes_of(table: Table, view: View, n_cells: int, preferences: Sequence[str]) -> list[Axis]:
    """An axis for each series, from its exact quantiles."""
    tasks = [partial(choose_axis, n_cells, prefer) for prefer in preferences]
    return learn(table, None, view, tasks)


def counts_of(table: Table, view: View) -> list[Counts]:
    """How many rows have each value, in each series."""
    parts = table.map(partial(_counts_in, table.operation, view), table.partitions)
    return reduce(_added, parts)


def _counts_in(operation: str, view: View, partition: Partition) -> list[Counts]:
    batches = batches_of(operation, partition, Needed(view.columns, view.numbers), [])
    return reduce(_added, ([*map(_counted, view.derive(batch))] for batch in batches))


def _counted(series: pl.Series) -> Counts:
    return Counter(dict(series.drop_nulls().alias("value").value_counts().iter_rows()))


def _added(totals: list[Counts], more: list[Counts]) -> list[Counts]:
    for total, counts in zip(totals, more, strict=True):
        total.update(counts)
    return totals
