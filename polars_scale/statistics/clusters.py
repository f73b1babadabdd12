"""Deterministic k-means in one dimension."""

import numpy as np

from polars_scale.kernels.binning import best_clusters
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array
from polars_scale.kernels.search import bin_offsets
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import BinTotals, Extremes
from polars_scale.statistics.sample import Sample, between

_MAX_ROUNDS, _SETTLED = 10, 1e-3


async def kmeans_edges(sample: Sample, extremes: Extremes, k: int) -> Segments:
    """The points halfway between neighbouring centres.

    The start is the best possible split of a fine histogram. Lloyd's rounds follow, until no
    edge moves by a thousandth of the gap between its centres.
    """
    sample.expect_bin_totals()
    fine = await _fine_edges(sample, extremes, max(256, 16 * k))
    points = _centres(fine, await sample.ask(BinTotals(fine)))
    assert points.weights is not None
    first = np.flatnonzero(best_clusters(points, k))
    cluster_offsets = np.append(first, len(points.values))
    weights = Segments(points.weights, cluster_offsets).reduce(np.add)
    sums = Segments(points.values * points.weights, cluster_offsets).reduce(np.add)
    edges, _ = _halfway(Segments(sums / weights, np.searchsorted(first, points.offsets)))

    moving = edges.lengths > 0
    for _round in range(_MAX_ROUNDS):
        if not moving.any():
            break
        new, gaps = _halfway(_centres(edges, await sample.ask(BinTotals(edges))))
        moving &= new.lengths == edges.lengths  # a round that empties a bin is not taken
        old_rows, new_rows = np.repeat(moving, edges.lengths), np.repeat(moving, new.lengths)
        values, moved = edges.values.copy(), np.zeros(len(edges.values))
        values[old_rows] = new.values[new_rows]
        moved[old_rows] = np.abs(values - edges.values)[old_rows] / gaps[new_rows]
        edges = edges.like(values)
        moving &= edges.like(moved).reduce(np.maximum) > _SETTLED
    return edges


async def _fine_edges(sample: Sample, extremes: Extremes, size: int) -> Segments:
    """Every value of a small group; else even steps in rank and in value, and dense tails."""
    n = await sample.size()
    large = n > 3 * size
    every = Segments(np.empty(0), offsets_of(np.where(large, 0, await sample.count())))
    places = Segments(np.empty(0), offsets_of(large * 2 * size))
    step, last = places.positions, np.ceil(n[places.groups] - 1.0)
    from_end = np.rint(last ** (step % (size // 2) / (size // 2)))
    ranks = np.select(
        [step < size, step < size + size // 2],
        [step * last // size, from_end],
        last + 1 - from_end,
    )
    of_small = by_rank = np.empty(0)
    if every.lengths.any():
        of_small = await sample.order_statistics(every.like(every.positions))
    if large.any():
        by_rank = await sample.at_ranks(places.like(ranks))
    wide = np.flatnonzero(large)
    by_value = between(extremes.min[wide, None], extremes.max[wide, None], np.arange(size) / size)
    values = np.concatenate([of_small, by_rank, by_value.ravel()])
    groups = np.concatenate([every.groups, places.groups, np.repeat(wide, size)])
    return Segments.from_groups(values, groups, sample.n_groups).sorted.distinct()


def _centres(edges: Segments, totals: Array) -> Segments:
    """The mean of each bin that has values, with the weight of those values."""
    counts, weights, sums = totals
    return Segments(sums / weights, bin_offsets(edges), weights).keep(counts > 0)


def _halfway(centres: Segments) -> tuple[Segments, Array]:
    """The edges between centres, and the gap that each one halves."""
    upper = np.flatnonzero(centres.positions > 0)
    low, high = centres.values[upper - 1], centres.values[upper]
    edges = np.maximum(between(low, high, 0.5), np.nextafter(low, np.inf))
    return Segments(edges, np.searchsorted(upper, centres.offsets)), high - low
