"""The values at some ranks of one long array, without sorting all of it."""

from typing import NamedTuple

import numpy as np

from polars_scale.kernels import buffers
from polars_scale.kernels.cells import Cells
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import BLOCK, QUICK_BLOCK, blocks, in_parallel

_FEW_RANKS = 8


def subsample_size(n: int) -> int:
    """A subsample of this size leaves about three times as many of the `n` values to look at."""
    return max(int(4 * n ** (2 / 3)), 256)


class Candidates(NamedTuple):
    """The count of each bin of an array's values, and the values of the bins `kept`."""

    counts: Array
    kept: Array
    values: Array

    def at(self, ranks: Array) -> Array | None:
        """The values at these ranks of the array, if they were kept."""
        home = self.counts.cumsum().searchsorted(ranks, "right")
        if not self.kept[home].all():
            return None
        return _by_sorting(self.values, ranks - (self.counts * ~self.kept).cumsum()[home])


def at_ranks(values: Array, ranks: Array) -> Array:
    """`np.sort(values)[ranks]`, for values without NaN."""
    near = around(values, ranks / len(values)) or _in_cells(values, ranks)
    found = near.at(ranks) if near else None
    return _by_sorting(buffers.copy(values), ranks) if found is None else found


def at_masses(values: Array, masses: Array, positions: Array) -> Array:
    """For each position, the least value whose cumulative mass is above it.

    A fine histogram of the masses shows which cells hold the positions, and only those are sorted.
    """
    subsample = _subsample(values, min(len(values), 2000))
    cells = Cells.spanning(
        subsample[len(subsample) // 400 : len(subsample) - len(subsample) // 400], 1 << 14
    )

    def histogram(block: slice) -> Array:
        totals = np.zeros(cells.size, np.int64)
        np.add.at(totals, cells.clipped(values[block]), masses[block])
        return totals

    def kept_rows(block: slice) -> Array:
        return np.flatnonzero(kept.take(cells.of(values[block]), mode="clip")) + int(block.start)

    totals = np.sum(in_parallel(histogram, blocks(len(values))), axis=0)
    home = totals.cumsum().searchsorted(positions, "right")
    kept = np.zeros(cells.size, bool)
    kept[home] = True
    rows = np.concatenate(in_parallel(kept_rows, blocks(len(values))))
    rows = rows[values[rows].argsort()]
    inside = positions - (totals * ~kept).cumsum()[home]
    return np.asarray(values[rows[masses[rows].cumsum().searchsorted(inside, "right")]])


def around(values: Array, levels: Array) -> Candidates | None:
    """Estimate a few quantiles from a subsample, and keep only the values near them.

    This is Floyd and Rivest's method. It leaves NaN out, and gives None if a sort is quicker.
    """
    if not 0 < len(levels) <= _FEW_RANKS or len(values) < 2 * BLOCK or _has_ties(values):
        return None
    subsample, levels = _subsample(values, subsample_size(len(values)) // 2), np.sort(levels)
    reach = 3 * np.sqrt(len(subsample) * levels * (1 - levels)) + 2
    first, last = ((levels * len(subsample) + side * reach).astype(int) for side in (-1, 1))
    apart = first[1:] > last[:-1]
    ends = np.ravel([first[np.append(True, apart)], last[np.append(apart, True)]], "F")
    # NaN reaches no edge, and so falls in a bin of its own below the first.
    edges = np.concatenate([[-np.inf], subsample, [np.inf]]).take([0, *ends + 1], mode="clip")
    kept = np.append(False, np.arange(len(edges)) % 2 == 1)
    counts, _, near, _ = sift(values, edges, kept)
    return Candidates(counts[1:], kept[1:], near)


def sift(
    values: Array, edges: Array, wanted: Array, masses: Array | None = None
) -> tuple[Array, Array, Array, Array | None]:
    """The count and mass of each left-closed bin, then the values and masses of the `wanted`.

    It compares each value with each edge, which beats sorting if the edges are few.
    """
    flips = np.diff(wanted)

    def count(block: slice) -> tuple[list[tuple[int, int]], Array, Array | None]:
        part, mass = values[block], None if masses is None else masses[block]
        inside = np.full(len(part), wanted[0])
        reached = [(len(part), len(part) if mass is None else mass.sum())]
        for edge, flip in zip(edges, flips, strict=True):
            above = part >= edge
            n = int(np.count_nonzero(above))
            reached.append((n, n if mass is None else (mass * above).sum()))
            if flip:
                inside ^= above
        rows = np.flatnonzero(inside)
        return reached, part.take(rows), None if mass is None else mass.take(rows)

    parts = in_parallel(count, blocks(len(values), QUICK_BLOCK) or [slice(0, 0)])
    reached, kept, kept_masses = zip(*parts, strict=True)
    counts, totals = -np.diff(np.sum(reached, axis=0), axis=0, append=0).T
    return counts, totals, np.concatenate(kept), None if masses is None else np.hstack(kept_masses)


def _in_cells(values: Array, ranks: Array) -> Candidates | None:
    """The values in the cells of a fine histogram that hold many ranks, if that saves time."""
    if len(values) < max(2 * BLOCK, 100 * len(ranks)) or _has_ties(values):
        return None
    cells = Cells.spanning(_subsample(values, 2000)[5:-5], 1 << 16)
    parts = [values[block] for block in blocks(len(values), 2 * BLOCK)]
    counts = np.zeros(cells.size, np.int64)
    for some in blocks(len(parts), 16):  # The counts of all parts at once could be large.
        counts += sum(
            in_parallel(lambda x: np.bincount(cells.clipped(x), None, cells.size), parts[some])
        )
    kept = np.zeros(cells.size, bool)
    kept[counts.cumsum().searchsorted(ranks, "right")] = True
    if counts[kept].sum() > len(values) // 2:
        return None
    near = in_parallel(lambda x: x.compress(kept.take(cells.of(x), mode="clip")), parts)
    return Candidates(counts, kept, np.concatenate(near))


def _subsample(values: Array, size: int) -> Array:
    subsample = np.sort(values[:: (len(values) // size) | 1])
    return subsample[: subsample.searchsorted(np.nan)]


def _has_ties(values: Array) -> bool:
    """Whether many values repeat, which makes a plain sort quicker. NaN ties with nothing."""
    few = values[:: len(values) // 100 + 1].tolist()
    return len(set(few)) < 0.9 * len(few)


def _by_sorting(values: Array, ranks: Array) -> Array:
    """The values at some ranks. It reorders `values`."""
    values.sort()
    return np.asarray(values[ranks])
