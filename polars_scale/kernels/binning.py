"""Merging small bins, and the best split of bins into k clusters, in all groups at once."""

import numpy as np

from polars_scale.kernels.indices import offsets_of, ranges
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import in_parallel


def surviving_bins(counts: Segments, min_count: int) -> Array:
    """Which bins still start a bin once the small ones have been merged.

    The rule is to merge the smallest bin (the leftmost of equals) into its smaller neighbour
    (the left of equals). Counts only grow, so every bin that is the smallest within two
    places can make its move in the same round, and a run of empty bins is one bin.
    """
    count, group = counts.values.astype(float), counts.groups
    start = np.arange(len(count))
    joins_left = (count == 0) & (_neighbour(count, group, -1) == 0)
    while True:
        kept = np.flatnonzero(~joins_left)
        count, group, start = np.add.reduceat(count, kept), group[kept], start[kept]
        left, right = _neighbour(count, group, -1), _neighbour(count, group, 1)
        moves = (count < min_count) & (np.minimum(left, right) < np.inf)
        moves &= count < np.minimum(left, _neighbour(count, group, -2))
        moves &= count <= np.minimum(right, _neighbour(count, group, 2))
        if not moves.any():
            break
        joins_left = moves & (left <= right)
        joins_left[1:] |= (moves & (left > right))[:-1]
    survives = np.zeros(len(counts.values), bool)
    survives[start] = True
    return survives


def _neighbour(count: Array, group: Array, step: int) -> Array:
    """The count `step` places on; infinite past the end of the group."""
    index = np.arange(len(count)) + step
    inside = (index >= 0) & (index < len(count)) & (group.take(index, mode="clip") == group)
    return np.where(inside, count.take(index, mode="clip"), np.inf)


def best_clusters(points: Segments, k: int) -> Array:
    """Which sorted, weighted points start a cluster, for the least sum of squares in `k`."""
    assert points.weights is not None
    starts = np.repeat(points.lengths <= k, points.lengths)
    weights = Segments(points.weights, points.offsets)

    def solve(groups: Array) -> None:
        groups = groups[points.lengths[groups] > k]
        if len(groups):
            values, weight = points.matrix(groups), weights.matrix(groups)
            starts[_cuts(values, weight, points.lengths[groups], k) + points.offsets[groups]] = True

    in_parallel(solve, points.similar_groups())
    return starts


def _cuts(values: Array, weights: Array, lengths: Array, k: int) -> Array:
    """The first point of each cluster (a row each) in each group (a column each)."""
    rows = np.arange(len(values))
    middle = lengths // 2
    centred = np.where(weights > 0, values - values[rows, middle, None], 0)
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    weights = np.ldexp(weights, -np.frexp(weights.max(axis=1, keepdims=True))[1])
    # Sums run outwards from the middle, so that an outlier cannot drown the points before it.
    upper = np.arange(values.shape[1]) >= middle[:, None]
    width = values.shape[1] + 1
    mass, first, second = np.zeros((3, len(values), width))
    for total, term in zip(
        (mass, first, second), (weights, weights * centred, weights * centred**2), strict=True
    ):
        total[:, 1:] += np.cumsum(term * upper, axis=1)
        total[:, :-1] -= np.cumsum((term * ~upper)[:, ::-1], axis=1)[:, ::-1]

    def cost(start: Array, end: Array) -> Array:
        count, linear, square = (t.take(end) - t.take(start) for t in (mass, first, second))
        return np.where(count > 0, square - linear * linear / count, 0)

    # best[j] is the least cost of the first j points. The last cut moves right as j grows,
    # so each j searches only between the cuts of two neighbours that are already solved.
    base = rows[:, None] * width
    best = cost(np.repeat(base, width), np.arange(mass.size))
    choices = []
    for _ in range(k - 1):
        cut, better = np.repeat(base, width).reshape(-1, width), np.zeros_like(best)
        for bit in reversed(range((width - 1).bit_length())):
            step = 1 << bit
            ends = np.arange(step, width, 2 * step)
            low = cut[:, ends - step].ravel()
            ahead = np.where(
                ends + step < width, cut[:, np.minimum(ends + step, width - 1)], mass.size
            )
            end = (base + ends).ravel()
            counts = np.maximum(np.minimum(ahead.ravel(), end - 1) - low, 0) + 1
            candidates, runs = ranges(low, counts), offsets_of(counts)[:-1]
            totals = best.take(candidates) + cost(candidates, np.repeat(end, counts))
            better[end] = np.minimum.reduceat(totals, runs)
            winners = np.where(totals == np.repeat(better[end], counts), candidates, 0)
            cut[:, ends] = np.maximum.reduceat(winners, runs).reshape(len(rows), -1)
        best = better
        choices.append(cut.ravel())
    cuts = [base.ravel() + lengths]
    for choice in reversed(choices):
        cuts.append(choice[cuts[-1]])
    cuts[0] = base.ravel()
    result: Array = np.array(cuts) - base.ravel()
    return result
