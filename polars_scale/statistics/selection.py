"""Exact order statistics in bounded memory.

Each pass counts the values in a few classes, and keeps a bounded random draw from the classes
that are expected to hold the wanted positions. The draw sets the next, narrower classes. It
only steers: a result is read from a class that was kept whole, or that holds a single value.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polars_scale.errors import DataError
from polars_scale.kernels.indices import offsets_of, ranges
from polars_scale.kernels.ranks import few_of, sift
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import class_offsets, search, split
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Request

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


class Census(NamedTuple):
    """The count and mass of each class, and values drawn from the wanted classes at `rate`."""

    counts: Array
    masses: Array
    draws: list[Segments]
    rate: float


@dataclass(frozen=True)
class CensusRequest(Request[Census]):
    """A census of the classes between `edges`, with at most `budget` values drawn."""

    edges: Segments
    wanted: Array
    budget: int
    rate: float = 1.0
    unit: Unit | None = None
    """Without it, each value has mass 1."""
    is_first: bool = False
    frugal: bool = False
    """Whether to draw far fewer values than there are, even if all would fit the budget."""

    @classmethod
    def first(cls, n_groups: int, budget: int, unit: Unit | None = None) -> CensusRequest:
        """One class a group."""
        no_edges = Segments(np.empty(0), np.zeros(n_groups + 1, np.int64))
        return cls(no_edges, np.ones(n_groups, bool), budget, unit=unit, is_first=True)

    def summarize(self, batch: Segments) -> Census:
        batch = with_masses(batch, self.unit)
        if not len(self.edges.values):
            classes = batch
        elif batch.n_groups == 1 and len(self.edges.values) <= _FEW_EDGES:
            counts, masses, values, weights = sift(
                batch.values, self.edges.values, self.wanted, batch.weights
            )
            drawn = Segments(values, None, weights)
            return self._bounded(counts, masses, [_thin(drawn, self.rate)], self.rate)
        else:
            classes = split(batch, self.edges)
        counts = classes.lengths
        masses = counts if classes.weights is None else classes.like(classes.weights).reduce(np.add)
        drawn = Segments(classes.values, batch.offsets, classes.weights)
        drawn = drawn if self.wanted.all() else drawn.keep(np.repeat(self.wanted, counts))
        return self._bounded(counts, masses, [_thin(drawn, self.rate)], self.rate)

    def merge(self, a: Census, b: Census) -> Census:
        rate = min(a.rate, b.rate)
        draws = [_thin(draw, rate / part.rate) for part in (a, b) for draw in part.draws]
        if len(draws) > 64 or len(draws) * self.edges.n_groups > self.budget:
            draws = [Segments.pooled(draws)]
        return self._bounded(a.counts + b.counts, a.masses + b.masses, draws, rate)

    def for_one_of(self, n_partitions: int) -> CensusRequest:
        return (
            replace(self, budget=max(self.budget // n_partitions, 256)) if self.is_first else self
        )

    def _bounded(self, counts: Array, masses: Array, draws: list[Segments], rate: float) -> Census:
        size = sum(len(draw.values) for draw in draws)
        limit = min(self.budget, few_of(int(counts.sum()))) if self.frugal else self.budget
        if size > limit:
            share = 0.5 ** np.ceil(np.log2(size / limit))
            draws, rate = [_thin(draw, share) for draw in draws], rate * share
        return Census(counts, masses, draws, rate)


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


def guess(pilot: Census, levels: Array, budget: int) -> CensusRequest | None:
    """A census that finds these quantiles in one pass, if all rows are like the first ones."""
    drawn = Segments.pooled(pilot.draws).sorted
    if len(drawn.values) < 1000:
        return None
    zeros, ones = np.zeros(len(levels), int), np.ones(len(levels))
    targets = _Targets(zeros, zeros, levels, zeros, -np.inf * ones, np.nan * ones)
    return replace(_narrow(CensusRequest.first(1, budget), drawn, targets, budget), is_first=True)


def has_found(request: CensusRequest, census: Census, ranks: Array) -> bool:
    """Whether a census of one group holds each rank in a class that it drew from or solved."""
    home = census.counts.cumsum()[:-1].searchsorted(ranks, "right")
    return bool((request.wanted | _holds_one_value(*_bounds(request.edges)))[home].all())


async def select(
    ask: Callable[[CensusRequest], Awaitable[Census]],
    request: CensusRequest,
    census: Census,
    positions: Segments,
    budget: int,
) -> Array:
    """The value at each position (a rank from 0, or a mass), starting from a first census."""
    results = np.full(len(positions.values), np.nan)
    budget = max(budget, 4 * len(results))
    totals = Segments(census.counts, class_offsets(request.edges)).reduce(np.add)
    unsolved = np.flatnonzero(totals[positions.groups] > 0)
    position, group = positions.values[unsolved], positions.groups[unsolved]
    while len(unsolved):
        starts = class_offsets(request.edges)
        masses = Segments(census.masses, starts)
        if not np.array_equal(Segments(census.counts, starts).reduce(np.add), totals):
            raise DataError("the source changed between two passes: collect it, or fit again")
        through = _running(masses)
        home = starts[group] + search(masses.like(through), position, group)
        inside = position - (through - census.masses)[home]
        low, high = (bound[home] for bound in _bounds(request.edges))
        drawn = split(Segments.pooled(census.draws), request.edges)

        solved = _holds_one_value(low, high)
        results[unsolved[solved]] = low[solved]
        whole = request.wanted[home] & (census.rate == 1) & ~solved
        results[unsolved[whole]] = drawn.values[index_at(drawn, inside[whole], home[whole])]

        left = ~(solved | whole)
        unsolved, position, group = unsolved[left], position[left], group[left]
        if len(unsolved):
            home = home[left]
            share = inside[left] / census.masses[home]
            targets = _Targets(group, home, share, census.counts[home], low[left], high[left])
            request = _narrow(request, drawn, targets, budget)
            del census, drawn
            census = await ask(request)
    return results


class _Targets(NamedTuple):
    """Unsolved positions: each one's group and class, and its share of the way through it."""

    group: Array
    home: Array
    share: Array
    n: Array
    low: Array
    high: Array


def _narrow(request: CensusRequest, drawn: Segments, to: _Targets, budget: int) -> CensusRequest:
    """The next census: a window of drawn values about each position."""
    size, start = drawn.lengths[to.home], drawn.offsets[to.home]
    centre = to.share * size
    if drawn.weights is not None:
        mass = (to.share * drawn.like(drawn.weights).reduce(np.add)[to.home]).astype(np.int64)
        centre = index_at(drawn, mass, to.home) - start
    reach = _SIGMAS * np.sqrt(size * to.share * (1 - to.share)) + 2
    first = np.maximum(np.floor(centre - reach), -1).astype(np.int64)
    last = np.minimum(np.ceil(centre + reach), size).astype(np.int64)
    padded = np.append(drawn.values, np.nan)
    low = np.where(first < 0, to.low, padded[start + first])
    high = np.where(last == size, to.high, padded[start + last])

    # Windows overlap: count each drawn value once, to know how many values they hold.
    order = np.lexsort((first, to.home))
    begin, end = (start + to.home + first)[order], (start + to.home + last)[order]
    fresh = np.empty_like(end)
    fresh[order] = end - np.maximum(begin, np.maximum.accumulate(np.append(-1, end[:-1])))
    fresh = np.maximum(fresh, 0)
    per_draw = to.n / (size + 1)
    expected = float((fresh * per_draw).sum())

    mark = np.concatenate([(start + first)[first >= 0], (start + last)[last < size]])
    owner = np.concatenate([to.group[first >= 0], to.group[last < size]])
    fits = expected <= 0.9 * budget
    if not fits:  # cut the windows into classes small enough for the next pass to keep
        stride = np.maximum(0.7 * budget / (np.count_nonzero(fresh) * per_draw) - 1, 1)
        n_cuts = np.ceil(np.maximum(fresh - (first < 0), 0) / stride).astype(np.int64)
        back = (ranges(np.zeros_like(n_cuts), n_cuts) * np.repeat(stride, n_cuts)).astype(np.int64)
        mark = np.append(mark, np.repeat(start + last - 1, n_cuts) - back)
        owner = np.append(owner, np.repeat(to.group, n_cuts))
    if drawn.weights is not None and not request.is_first:
        # A heavy row outside the subsample misleads the window. Even cuts still narrow the search.
        homes, one = np.unique(to.home, return_index=True)
        n_cuts = np.minimum(drawn.lengths[homes] // 8, _EVEN_CUTS)
        cut = Segments(np.empty(0), offsets_of(n_cuts))
        own = one[cut.groups]
        mark = np.append(mark, start[own] + cut.positions * size[own] // n_cuts[cut.groups])
        owner = np.append(owner, to.group[own])
    value = padded[mark]
    tied = (value == padded[mark + 1]) | (value == padded[mark - 1])  # gets a class of its own

    cuts = np.concatenate([to.low, to.high, value, np.nextafter(value[tied], np.inf)])
    cut_groups = np.concatenate([to.group, to.group, owner, owner[tied]])
    inner = cuts > -np.inf
    edges = Segments.from_groups(cuts[inner], cut_groups[inner], request.edges.n_groups)
    edges = edges.sorted.distinct()

    starts = class_offsets(edges)
    top = np.where(np.isnan(high), edges.lengths[to.group], search(edges, high, to.group, "left"))
    cover = np.zeros(starts[-1] + 1, np.int64)
    np.add.at(cover, starts[to.group] + search(edges, low, to.group), 1)
    np.add.at(cover, starts[to.group] + top + 1, -1)
    wanted = (np.cumsum(cover)[:-1] > 0) & ~_holds_one_value(*_bounds(edges))
    return CensusRequest(edges, wanted, budget, 1 if fits else budget / expected / 2, request.unit)


def _bounds(edges: Segments) -> tuple[Array, Array]:
    """The ends of every class. The last of a group ends in NaN, since it may hold infinity."""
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


def _thin(draw: Segments, share: float) -> Segments:
    """One value from each stretch of 1 / `share` values."""
    if share >= 1:
        return draw
    if share == 0.5:
        return draw.keep(np.arange(len(draw.values) // 2 % 2, len(draw.values), 2))
    random = np.random.default_rng(len(draw.values))
    n_stretches = int(np.ceil(len(draw.values) * share))
    rows = ((np.arange(n_stretches) + random.random(n_stretches)) / share).astype(np.int64)
    fresh = np.diff(rows, prepend=-1) > 0
    return draw.keep(rows[fresh & (rows < len(draw.values))])
