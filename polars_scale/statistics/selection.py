"""Exact order statistics in bounded memory, by the selection algorithm of Floyd and Rivest.

Each pass makes a histogram of a few bins, and keeps a bounded random subsample of the bins that
should hold the wanted ranks. The subsample sets the narrower bins of the next pass. It only steers
the search: a result is read from a bin that was kept whole, or that holds a single value.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polars_scale.errors import DataError
from polars_scale.kernels.indices import offsets_of, ranges
from polars_scale.kernels.ranks import sift, subsample_size
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import bin_offsets, search, split
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Request

SOURCE_CHANGED = "the source changed between two passes: collect it, or fit again"
_SIGMAS = 3.7
_FEW_EDGES = 16
_EVEN_CUTS = 64


class Unit(NamedTuple):
    """Per group: a weight, and the mass that stands for it. Masses are integers."""

    weight: Array
    mass: Array

    def masses(self, weights: Rows) -> Array:
        """The mass of each weight."""
        return np.asarray(np.rint(weights.values / weights.at(self.weight) * weights.at(self.mass)))


class Histogram(NamedTuple):
    """The count and mass of each bin, and a share `rate` of the wanted bins' values."""

    counts: Array
    masses: Array
    subsamples: list[Segments]
    rate: float


@dataclass(frozen=True)
class HistogramRequest(Request[Histogram]):
    """A histogram of the bins between `edges`, with at most `budget` values sampled."""

    edges: Segments
    wanted: Array
    budget: int
    rate: float = 1.0
    unit: Unit | None = None
    """Without it, each value has mass 1."""
    is_first: bool = False
    frugal: bool = False
    """Whether to keep the subsample small, even if all values would fit the budget."""

    @classmethod
    def first(cls, n_groups: int, budget: int, unit: Unit | None = None) -> HistogramRequest:
        """The request for a first pass, with a single bin for each group."""
        no_edges = Segments(np.empty(0), np.zeros(n_groups + 1, np.int64))
        return cls(no_edges, np.ones(n_groups, bool), budget, unit=unit, is_first=True)

    def summarize(self, batch: Segments) -> Histogram:
        batch = with_masses(batch, self.unit)
        if not len(self.edges.values):
            bins = batch
        elif batch.n_groups == 1 and len(self.edges.values) <= _FEW_EDGES:
            counts, masses, values, weights = sift(
                batch.values, self.edges.values, self.wanted, batch.weights
            )
            sampled = Segments(values, None, weights)
            return self._bounded(counts, masses, [_thin(sampled, self.rate)], self.rate)
        else:
            bins = split(batch, self.edges)
        counts = bins.lengths
        masses = counts if bins.weights is None else bins.like(bins.weights).reduce(np.add)
        sampled = Segments(bins.values, batch.offsets, bins.weights)
        sampled = sampled if self.wanted.all() else sampled.keep(np.repeat(self.wanted, counts))
        return self._bounded(counts, masses, [_thin(sampled, self.rate)], self.rate)

    def merge(self, a: Histogram, b: Histogram) -> Histogram:
        rate = min(a.rate, b.rate)
        subsamples = [
            _thin(subsample, rate / part.rate) for part in (a, b) for subsample in part.subsamples
        ]
        if len(subsamples) > 64 or len(subsamples) * self.edges.n_groups > self.budget:
            subsamples = [Segments.pooled(subsamples)]
        return self._bounded(a.counts + b.counts, a.masses + b.masses, subsamples, rate)

    def for_one_of(self, n_partitions: int) -> HistogramRequest:
        return (
            replace(self, budget=max(self.budget // n_partitions, 256)) if self.is_first else self
        )

    def _bounded(
        self, counts: Array, masses: Array, subsamples: list[Segments], rate: float
    ) -> Histogram:
        size = sum(len(subsample.values) for subsample in subsamples)
        limit = min(self.budget, subsample_size(int(counts.sum()))) if self.frugal else self.budget
        if size > limit:
            share = 0.5 ** np.ceil(np.log2(size / limit))
            subsamples, rate = [_thin(subsample, share) for subsample in subsamples], rate * share
        return Histogram(counts, masses, subsamples, rate)


def with_masses(batch: Segments, unit: Unit | None) -> Segments:
    """Weights as integers, whose sums are exact in any order."""
    if unit is None or batch.weights is None:
        return batch if batch.weights is None else Segments(batch.values, batch.offsets)
    masses = batch.like(batch.weights).map(unit.masses, np.int64).values
    return Segments(batch.values, batch.offsets, masses)


def index_at(ordered: Segments, mass: Array, group: Array) -> Array:
    """The index of the first value in a sorted group whose cumulative mass is above `mass`."""
    if ordered.weights is not None:
        mass = search(ordered.like(_running(ordered.like(ordered.weights))), mass, group)
    index: Array = ordered.offsets[group] + mass
    return index


def guess(pilot: Segments, levels: Array, budget: int) -> HistogramRequest | None:
    """A histogram that finds these quantiles in one pass, if all rows are like the sorted pilot."""
    if len(pilot.values) < 1000:
        return None
    zeros, ones = np.zeros(len(levels), int), np.ones(len(levels))
    targets = _Targets(zeros, zeros, levels, zeros, -np.inf * ones, np.nan * ones)
    return replace(
        _narrow(HistogramRequest.first(1, budget), pilot, targets, budget), is_first=True
    )


def has_found(request: HistogramRequest, histogram: Histogram, ranks: Array) -> bool:
    """Whether a histogram of one group holds each rank in a sampled bin, or one of one value."""
    home = histogram.counts.cumsum()[:-1].searchsorted(ranks, "right")
    return bool((request.wanted | _holds_one_value(*_bounds(request.edges)))[home].all())


async def select(
    ask: Callable[[HistogramRequest], Awaitable[Histogram]],
    request: HistogramRequest,
    histogram: Histogram,
    positions: Segments,
    budget: int,
) -> Array:
    """The value at each position (a rank from 0, or a mass), starting from a first histogram."""
    results = np.full(len(positions.values), np.nan)
    budget = max(budget, 4 * len(results))
    totals = Segments(histogram.counts, bin_offsets(request.edges)).reduce(np.add)
    unsolved = np.flatnonzero(totals[positions.groups] > 0)
    position, group = positions.values[unsolved], positions.groups[unsolved]
    targets = None
    while len(unsolved):
        starts = bin_offsets(request.edges)
        masses = Segments(histogram.masses, starts)
        if not np.array_equal(Segments(histogram.counts, starts).reduce(np.add), totals):
            raise DataError(SOURCE_CHANGED)
        through = _running(masses)
        home = starts[group] + search(masses.like(through), position, group)
        inside = position - (through - histogram.masses)[home]
        low, high = (bound[home] for bound in _bounds(request.edges))
        if targets and ((low < targets.low) | (low >= targets.high)).any():
            raise DataError(SOURCE_CHANGED)  # The search would never end.
        sampled = split(Segments.pooled(histogram.subsamples), request.edges)

        solved = _holds_one_value(low, high)
        results[unsolved[solved]] = low[solved]
        whole = request.wanted[home] & (histogram.rate == 1) & ~solved
        results[unsolved[whole]] = sampled.values[index_at(sampled, inside[whole], home[whole])]

        left = ~(solved | whole)
        unsolved, position, group = unsolved[left], position[left], group[left]
        if len(unsolved):
            home = home[left]
            share = inside[left] / histogram.masses[home]
            targets = _Targets(group, home, share, histogram.counts[home], low[left], high[left])
            request = _narrow(request, sampled, targets, budget)
            del histogram, sampled
            histogram = await ask(request)
    return results


class _Targets(NamedTuple):
    """Unsolved positions: each one's group and bin, and its share of the way through it."""

    group: Array
    home: Array
    share: Array
    n: Array
    low: Array
    high: Array


def _narrow(
    request: HistogramRequest, sampled: Segments, to: _Targets, budget: int
) -> HistogramRequest:
    """The next pass's request: bins that are confidence intervals for the wanted positions."""
    size, start = sampled.lengths[to.home], sampled.offsets[to.home]
    centre = to.share * size
    if sampled.weights is not None:
        mass = (to.share * sampled.like(sampled.weights).reduce(np.add)[to.home]).astype(np.int64)
        centre = index_at(sampled, mass, to.home) - start
    reach = _SIGMAS * np.sqrt(size * to.share * (1 - to.share)) + 2
    first = np.maximum(np.floor(centre - reach), -1).astype(np.int64)
    last = np.minimum(np.ceil(centre + reach), size).astype(np.int64)
    padded = np.append(sampled.values, np.nan)
    low = np.where(first < 0, to.low, padded[start + first])
    high = np.where(last == size, to.high, padded[start + last])

    # Windows overlap: count each sampled value once, to know how many values they hold.
    order = np.lexsort((first, to.home))
    begin, end = (start + to.home + first)[order], (start + to.home + last)[order]
    fresh = np.empty_like(end)
    fresh[order] = end - np.maximum(begin, np.maximum.accumulate(np.append(-1, end[:-1])))
    fresh = np.maximum(fresh, 0)
    per_sampled = to.n / (size + 1)
    expected = float((fresh * per_sampled).sum())

    mark = np.concatenate([(start + first)[first >= 0], (start + last)[last < size]])
    owner = np.concatenate([to.group[first >= 0], to.group[last < size]])
    fits = expected <= 0.9 * budget
    if not fits:  # Cut the windows into bins that the next pass can keep whole.
        stride = np.maximum(0.7 * budget / (np.count_nonzero(fresh) * per_sampled) - 1, 1)
        n_cuts = np.ceil(np.maximum(fresh - (first < 0), 0) / stride).astype(np.int64)
        back = (ranges(np.zeros_like(n_cuts), n_cuts) * np.repeat(stride, n_cuts)).astype(np.int64)
        mark = np.append(mark, np.repeat(start + last - 1, n_cuts) - back)
        owner = np.append(owner, np.repeat(to.group, n_cuts))
    if sampled.weights is not None and not request.is_first:
        # A heavy row outside the subsample misleads the window. Even cuts still narrow the search.
        homes, one = np.unique(to.home, return_index=True)
        n_cuts = np.minimum(sampled.lengths[homes] // 8, _EVEN_CUTS)
        cut = Segments(np.empty(0), offsets_of(n_cuts))
        own = one[cut.groups]
        mark = np.append(mark, start[own] + cut.positions * size[own] // n_cuts[cut.groups])
        owner = np.append(owner, to.group[own])
    value = padded[mark]
    tied = (value == padded[mark + 1]) | (value == padded[mark - 1])  # It gets its own bin.

    cuts = np.concatenate([to.low, to.high, value, np.nextafter(value[tied], np.inf)])
    cut_groups = np.concatenate([to.group, to.group, owner, owner[tied]])
    inner = cuts > -np.inf
    edges = Segments.from_groups(cuts[inner], cut_groups[inner], request.edges.n_groups)
    edges = edges.sorted.distinct()

    starts = bin_offsets(edges)
    top = np.where(np.isnan(high), edges.lengths[to.group], search(edges, high, to.group, "left"))
    cover = np.zeros(starts[-1] + 1, np.int64)
    np.add.at(cover, starts[to.group] + search(edges, low, to.group), 1)
    np.add.at(cover, starts[to.group] + top + 1, -1)
    wanted = (np.cumsum(cover)[:-1] > 0) & ~_holds_one_value(*_bounds(edges))
    return HistogramRequest(
        edges, wanted, budget, 1 if fits else budget / expected / 2, request.unit
    )


def _bounds(edges: Segments) -> tuple[Array, Array]:
    """The ends of every bin. The last of a group ends in NaN, since it may hold infinity."""
    return (
        np.insert(edges.values, edges.offsets[:-1], -np.inf),
        np.insert(edges.values, edges.offsets[1:], np.nan),
    )


def _holds_one_value(low: Array, high: Array) -> Array:
    single: Array = (np.nextafter(low, np.inf) == high) | (low == np.inf)
    return single


def _running(masses: Segments) -> Array:
    """Cumulative sums within groups. The sum across groups may wrap: differences stay exact."""
    through = offsets_of(masses.values)
    running: Array = through[1:] - np.repeat(through[masses.offsets[:-1]], masses.lengths)
    return running


def _thin(subsample: Segments, share: float) -> Segments:
    """A stratified subsample, with one value from each run of 1 / `share` values."""
    if share >= 1:
        return subsample
    if share == 0.5:
        return subsample.keep(np.arange(len(subsample.values) // 2 % 2, len(subsample.values), 2))
    random = np.random.default_rng(len(subsample.values))
    n_stretches = int(np.ceil(len(subsample.values) * share))
    rows = ((np.arange(n_stretches) + random.random(n_stretches)) / share).astype(np.int64)
    fresh = np.diff(rows, prepend=-1) > 0
    return subsample.keep(rows[fresh & (rows < len(subsample.values))])
