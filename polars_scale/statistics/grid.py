"""Exact quantiles of many groups in two passes, with no sort of the rows (bucket selection).

The first rows show where each group's values lie. One pass then counts the values in even cells
over that range, and the next keeps only those of the cells that hold the wanted ranks.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import numpy as np

from polars_scale.errors import DataError
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.interleaved import Batch
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import blocks
from polars_scale.statistics.requests import AllValues, Both, Request, TotalWeight
from polars_scale.statistics.selection import SOURCE_CHANGED

Ask = Callable[[Request[Any]], Awaitable[Any]]

_FEWEST_CELLS, _MOST_CELLS = 64, 4096
_VALUES_A_CELL = 4


def fits(n_groups: int, budget: int) -> bool:
    """Whether a budget of values has room for a useful grid."""
    return budget // _VALUES_A_CELL // n_groups >= _FEWEST_CELLS


class Grid(NamedTuple):
    """`size` cells for each group. A larger value never has a lower cell."""

    low: Array
    per_unit: Array
    size: int

    @classmethod
    def over(cls, pilot: Segments, levels: Array, budget: int) -> Grid | None:
        """A grid that `fits`, around the quantiles of a sorted pilot, if that shows it to help."""
        n_cells, is_known = budget // _VALUES_A_CELL, pilot.lengths > 8
        size = min(n_cells // pilot.n_groups, _MOST_CELLS)
        if len(pilot.values) < n_cells // 4 or is_known.mean() < 0.5:
            return None

        def rows_at(shares: Array) -> Array:
            rows = pilot.offsets[:-1] + np.outer(shares, pilot.lengths - 1)
            return np.asarray(rows.clip(0, len(pilot.values) - 1), np.int64)

        least, most = levels.min(), levels.max()
        span = np.array([max(least - 0.1, least / 3), min(most + 0.1, (2 + most) / 3)])
        low, high = np.nan_to_num(pilot.values[rows_at(span)])
        grid = cls(low, ((size - 2) / (high - low)).clip(1e-300, 1e300), size)
        cells = grid.cells(pilot.rows(slice(0, len(pilot.values))))
        neighbours = np.bincount(cells)[cells[rows_at(levels)[:, is_known]]] - 1
        # Ties crowd into one cell, however fine the grid is.
        return grid if neighbours.sum() < 4 * len(levels) * len(cells) / size else None

    def cells(self, x: Rows) -> Array:
        """The cell of each value, among those of all groups."""
        place = x.values - x.at(self.low)
        place *= x.at(self.per_unit)
        cell: Array = place.clip(-1, self.size - 2, out=place).astype(np.intp)
        cell += x.at(np.arange(1, len(self.low) * self.size, self.size))
        return cell

    async def counted(self, ask: Ask) -> CountedGrid:
        """Count the values of each cell, in one pass."""
        request = _CellCounts(self)
        tally, sizes = await ask(Both(request, TotalWeight()))
        return CountedGrid(self, request.counts(tally), sizes.astype(np.int64))


class CountedGrid(NamedTuple):
    """A grid with the count of each cell and of each group."""

    grid: Grid
    counts: Array
    sizes: Array

    async def select(self, ask: Ask, ranks: Segments, budget: int) -> Segments | None:
        """The value at each rank, or None if their cells hold more than `budget` values."""
        grid, counts, sizes = self
        through, is_filled = counts.cumsum(dtype=np.int64), sizes[ranks.groups] > 0
        if through[-1] != sizes.sum():  # A count has wrapped around.
            return None
        overall = (offsets_of(sizes)[ranks.groups] + ranks.values)[is_filled]
        home = through.searchsorted(overall, "right")
        inside = overall - through[home] + counts[home]
        del through
        cells, place = np.unique(home, return_inverse=True)
        kept = counts[cells].astype(np.int64)
        if kept.sum() > budget:
            return None
        wanted = np.zeros(len(counts), bool)
        wanted[cells] = True
        ordered = Segments.pooled(await ask(_CellValues(grid, wanted))).sorted
        if not np.array_equal(ordered.map(grid.cells, np.intp).values, cells.repeat(kept)):
            raise DataError(SOURCE_CHANGED)
        found = np.full(len(is_filled), np.nan)
        found[is_filled] = ordered.values[offsets_of(kept)[place] + inside]
        return ranks.like(found)


class _Tally(NamedTuple):
    """The count of each cell so far, if any, and the cells of values that are yet to be counted."""

    counts: Array | None
    uncounted: list[Array]


class _CellCounts(Request[_Tally]):
    """How many values each cell holds. All batches add to one table, which may be large."""

    takes_any_order = True

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def summarize(self, batch: Batch) -> _Tally:
        pieces = blocks(len(batch.values))
        return _Tally(None, [self.grid.cells(batch.rows(block)) for block in pieces])

    def merge(self, a: _Tally, b: _Tally) -> _Tally:
        counts = self.counts(_Tally(a.counts, a.uncounted + b.uncounted))
        return _Tally(counts if b.counts is None else counts + b.counts, [])

    def counts(self, tally: _Tally) -> Array:
        """The count of each cell. They take 32 bits, so that more of them fit the cache."""
        n_cells = len(self.grid.low) * self.grid.size
        counts = np.zeros(n_cells, np.uint32) if tally.counts is None else tally.counts
        for cells in tally.uncounted:
            np.add.at(counts, cells, np.uint32(1))
        return counts


class _CellValues(AllValues):
    """The values in some cells."""

    takes_any_order = True

    def __init__(self, grid: Grid, wanted: Array) -> None:
        self.grid, self.wanted = grid, wanted

    def summarize(self, batch: Batch) -> list[Segments]:
        is_wanted = np.empty(len(batch.values), bool)
        for block in blocks(len(is_wanted)):
            self.wanted.take(self.grid.cells(batch.rows(block)), out=is_wanted[block], mode="clip")
        kept = batch.keep(is_wanted).grouped
        return [Segments(kept.values, kept.offsets)]
