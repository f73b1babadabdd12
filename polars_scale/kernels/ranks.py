"""The values at some ranks of one long array, without sorting all of it."""

import numpy as np

from polars_scale.kernels import buffers
from polars_scale.kernels.cells import Cells
from polars_scale.kernels.segments import Array
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel

_FEW_RANKS, _MANY_RANKS = 8, 64


def few_of(n: int) -> int:
    """A draw of this size leaves about three times as many of the `n` values to look at."""
    return max(int(4 * n ** (2 / 3)), 256)


def at_ranks(values: Array, ranks: Array) -> Array:
    """`np.sort(values)[ranks]`, for values without NaN."""
    glimpse = values[:: len(values) // 100 + 1].tolist()
    has_ties = len(set(glimpse)) < 0.9 * len(glimpse)
    near = None
    if len(values) > max(2 * BLOCK, 100 * len(ranks)) and not has_ties:
        near = (_in_windows if len(ranks) <= _FEW_RANKS else _in_cells)(values, ranks)
    values, ranks = near or (buffers.copy(values), ranks)
    if has_ties or len(ranks) > _MANY_RANKS:  # on ties, NumPy's sort gains and its partition loses
        values.sort()
        return np.asarray(values[ranks])
    return _by_partition(values, ranks)


def sift(
    values: Array, edges: Array, wanted: Array, masses: Array | None = None
) -> tuple[Array, Array, Array, Array | None]:
    """The count and mass of each left-closed class, then the values and masses of the `wanted`.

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
        rows = inside.nonzero()[0]
        return reached, part.take(rows), None if mass is None else mass.take(rows)

    parts = in_parallel(count, blocks(len(values), 2 * BLOCK) or [slice(0, 0)])
    reached, kept, kept_masses = zip(*parts, strict=True)
    counts, totals = -np.diff(np.sum(reached, axis=0), axis=0, append=0).T
    return counts, totals, np.concatenate(kept), None if masses is None else np.hstack(kept_masses)


def _in_windows(values: Array, ranks: Array) -> tuple[Array, Array] | None:
    """The values near where a draw has the ranks, and the ranks among them. None if it misled."""
    draw = _draw(values, few_of(len(values)) // 2)
    share = np.sort(ranks) / len(values)
    reach = 3 * np.sqrt(len(draw) * share * (1 - share)) + 2
    first, last = ((share * len(draw) + side * reach).astype(int) for side in (-1, 1))
    apart = first[1:] > last[:-1]
    ends = np.ravel([first[np.append(True, apart)], last[np.append(apart, True)]], "F")
    edges = np.concatenate([[-np.inf], draw, [np.inf]]).take(ends + 1, mode="clip")
    wanted = np.arange(len(edges) + 1) % 2 == 1
    counts, _, kept, _ = sift(values, edges, wanted)
    home = counts.cumsum().searchsorted(ranks, "right")
    return (kept, ranks - (counts * ~wanted).cumsum()[home]) if wanted[home].all() else None


def _in_cells(values: Array, ranks: Array) -> tuple[Array, Array] | None:
    """The values in the cells that hold the ranks, and the ranks among them. None if too many."""
    cells = Cells.spanning(_draw(values, 2000)[5:-5], 1 << 16)
    parts = [values[block] for block in blocks(len(values), 2 * BLOCK)]
    counts = np.zeros(cells.size, np.int64)
    for some in blocks(len(parts), 16):  # the counts of every part at once could be large
        counts += sum(
            in_parallel(lambda x: np.bincount(cells.clipped(x), None, cells.size), parts[some])
        )
    home = counts.cumsum().searchsorted(ranks, "right")
    wanted = np.zeros(cells.size, bool)
    wanted[home] = True
    if counts[wanted].sum() > len(values) // 2:
        return None
    kept = in_parallel(lambda x: x.compress(wanted.take(cells.of(x), mode="clip")), parts)
    return np.concatenate(kept), ranks - (counts * ~wanted).cumsum()[home]


def _draw(values: Array, size: int) -> Array:
    return np.sort(values[:: (len(values) // size) | 1])


def _by_partition(values: Array, ranks: Array) -> Array:
    """It reorders `values`. NumPy is quick at one rank a call."""
    found, parts = {}, [(0, len(values), sorted(set(ranks.tolist())))]
    while parts:
        start, end, inside = parts.pop()
        middle = min(inside, key=lambda rank: abs(2 * rank - start - end))
        if inside in ([start], [end - 1]):
            found[middle] = values[start:end].min() if middle == start else values[start:end].max()
            continue
        values[start:end].partition(middle - start)
        found[middle] = values[middle]
        sides = (start, middle), (middle + 1, end)
        parts += [(a, b, own) for a, b in sides if (own := [r for r in inside if a <= r < b])]
    return np.array([found[rank] for rank in ranks.tolist()])
