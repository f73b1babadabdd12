"""Exact quantiles of many groups in two passes, with no sort of the rows (bucket selection).

The first rows show where each group's values lie. One pass then counts the values in even cells
over that range, and the next keeps only those of the cells that hold the wanted ranks.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import AllValues, Request
from polars_scale.statistics.selection import SOURCE_CHANGED

_FEWEST_CELLS, _MOST_CELLS = 64, 4096


class Grid(NamedTuple):
    """`size` cells for each group. A larger value never has a lower cell."""

    low: Array
    per_unit: Array
    size: int

    @classmethod
    def over(cls, pilot: Segments, levels: Array, budget: int) -> Grid | None:
        """At most `budget` cells around these quantiles of the pilot, if that can be of use."""
        size = min(budget // pilot.n_groups, _MOST_CELLS)
        if size < _FEWEST_CELLS or np.count_nonzero(pilot.lengths > 8) < 0.9 * pilot.n_groups:
            return None
        shares = np.array([[levels.min() / 3], [(2 + levels.max()) / 3]])
        places = pilot.offsets[:-1] + (shares * (pilot.lengths - 1)).astype(np.int64)
        low, high = np.nan_to_num(pilot.sorted.values.take(places, mode="clip"))
        per_unit = (size - 2) / (high - low)
        return cls(low, per_unit.clip(1e-300, 1e300), size)

    def cells(self, batch: Segments) -> Array:
        """The cell of each value, among those of all groups."""
        firsts = np.arange(batch.n_groups) * self.size

        def of_rows(x: Rows) -> Array:
            place = x.values - x.at(self.low)
            place *= x.at(self.per_unit)
            cell: Array = place.clip(-1, self.size - 2, out=place).astype(np.intp)
            cell += x.at(firsts + 1)
            return cell

        return batch.map(of_rows, np.intp).values


class Tally(NamedTuple):
    """The count of each cell or, for one batch, just the cells of its values."""

    numbers: Array
    is_counted: bool


@dataclass(frozen=True)
class CellCounts(Request[Tally]):
    """How many values each cell holds."""

    grid: Grid

    def summarize(self, batch: Segments) -> Tally:
        return Tally(self.grid.cells(batch), is_counted=False)

    def merge(self, a: Tally, b: Tally) -> Tally:
        counts = self.counts(a)
        if b.is_counted:
            counts += b.numbers
        else:
            np.add.at(counts, b.numbers, np.uint32(1))
        return Tally(counts, is_counted=True)

    def counts(self, tally: Tally) -> Array:
        """The count of each cell. They take 32 bits, so that more of them fit the cache."""
        if tally.is_counted:
            return tally.numbers
        n_cells = len(self.grid.low) * self.grid.size
        return np.bincount(tally.numbers, None, n_cells).astype(np.uint32)


class _CellValues(AllValues):
    """The values in some cells."""

    def __init__(self, grid: Grid, wanted: Array) -> None:
        self.grid, self.wanted = grid, wanted

    def summarize(self, batch: Segments) -> list[Segments]:
        is_wanted = self.wanted.take(self.grid.cells(batch), mode="clip")
        return [Segments(batch.values, batch.offsets).keep(np.flatnonzero(is_wanted))]


async def select(
    ask: Callable[[Request[Any]], Awaitable[Any]],
    grid: Grid,
    counts: Array,
    sizes: Array,
    ranks: Segments,
    budget: int,
) -> Array | None:
    """The value at each rank, or None if their cells hold more than `budget` values."""
    through, group = counts.cumsum(dtype=np.int64), ranks.groups
    if through[-1] != sizes.sum():  # A count has wrapped around.
        return None
    is_filled = sizes[group] > 0
    overall = ((sizes.cumsum() - sizes)[group] + ranks.values)[is_filled]
    home = through.searchsorted(overall, "right")
    inside = overall - through[home] + counts[home]
    cells, place = np.unique(home, return_inverse=True)
    kept = counts[cells].astype(np.int64)
    if kept.sum() > budget:
        return None
    wanted = np.zeros(len(counts), bool)
    wanted[cells] = True
    del through, counts
    ordered = Segments.pooled(await ask(_CellValues(grid, wanted))).sorted
    if not np.array_equal(grid.cells(ordered), cells.repeat(kept)):
        raise DataError(SOURCE_CHANGED)
    results = np.full(len(group), np.nan)
    results[is_filled] = ordered.values[(kept.cumsum() - kept)[place] + inside]
    return results
