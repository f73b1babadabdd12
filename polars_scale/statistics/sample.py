"""The statistics of one column, per group, wherever the column lives.

A scaler learns by awaiting statistics. In memory the answer is at hand, so `finish` runs the
coroutine straight through. On files, each `await` suspends it until the next pass, which it
shares with every other column.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from polars_scale.errors import DataError
from polars_scale.kernels.interleaved import Interleaved
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.ranks import Candidates, around, at_masses, at_ranks
from polars_scale.kernels.rows import Array, Rows, Term
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import in_parallel
from polars_scale.statistics import selection
from polars_scale.statistics.requests import (
    Both,
    Extremes,
    ExtremesRequest,
    Moments,
    MomentsRequest,
    Request,
    Sizes,
    SizesRequest,
    Summary,
    Sums,
    TotalWeight,
)
from polars_scale.statistics.selection import Unit

Result = TypeVar("Result")
Formula = Callable[[Rows], Array]
Task = Callable[["Sample"], Coroutine[Any, Any, Any]]

_TOTAL_MASS = 2**61
_LONG_GROUP = 10_000
_SLACK = 2.0**-45
"""The share of their total by which weights such as 0.1 may fail to add up."""


def finish(task: Coroutine[Any, Any, Result]) -> Result:
    """The result of a coroutine whose statistics are all in memory."""
    with np.errstate(all="ignore"):
        try:
            task.send(None)
        except StopIteration as done:
            result: Result = done.value
            return result
    raise AssertionError("a statistic in memory waited for a pass")


class BasicSample(ABC):
    """The statistics that trailing windows can supply too. Missing values are left out."""

    wide = False
    """Whether the values may be integers beyond 2**53."""
    noise = 0.0
    """The relative spread that rounding can cause. It is 0 for every type but Float64."""

    @abstractmethod
    async def count(self) -> Array:
        """How many values each group has."""

    @abstractmethod
    async def extremes(self) -> Extremes:
        """The minimum and maximum."""

    @abstractmethod
    async def moments(self) -> Moments:
        """The weighted mean and standard deviation."""

    @abstractmethod
    async def order_statistics(self, ranks: Segments) -> Array:
        """The value at each rank, counted in rows from 0 in its group. NaN in an empty group."""

    @abstractmethod
    def minus(self, origin: Array) -> BasicSample:
        """The values less a per-group origin, with nothing lost on wide integers."""

    def expect_extremes(self) -> None:  # noqa: B027
        """A hint that the extremes will be needed, so that they take no pass of their own."""

    async def finite_extremes(self) -> Extremes:
        """The extremes of the finite values, or 0 where all values are infinite."""
        return await self.extremes()

    async def size(self) -> Array:
        """How many rows each group stands for, if weights count rows."""
        return await self.count()

    async def at_ranks(self, ranks: Segments) -> Array:
        """The value at each whole rank below `size`: the first whose cumulative weight is more."""
        return await self.order_statistics(ranks.like(ranks.values.astype(np.int64)))

    def denoised(self, spread: Array, centre: Array) -> Array:
        """The spread, or 0 where it is only rounding noise."""
        return np.where(is_noise(spread, centre, self.noise), 0, spread)

    async def is_constant(self) -> Array:
        """Whether each group has one value, apart from rounding noise."""
        _, low, high = await self.extremes()
        return is_noise(high - low, np.maximum(-low, high), self.noise)

    async def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """Exact, linearly interpolated quantiles: a row for each level, a column for each group."""
        places = np.multiply.outer(np.maximum(await self.size() - 1, 0), levels)
        values = await self.interpolate(Segments.from_matrix(places))
        return values.reshape(places.shape).T

    async def interpolate(self, places: Segments) -> Array:
        """The value at each fractional rank."""
        nearest = np.rint(places.values)
        place = np.where(np.abs(places.values - nearest) <= 4e-16 * nearest, nearest, places.values)
        ranks = np.stack([np.floor(place), np.ceil(place)], axis=1)
        pairs = await self.at_ranks(Segments(ranks.ravel(), 2 * places.offsets))
        return between(pairs[::2], pairs[1::2], place - ranks[:, 0])


def between(low: Array, high: Array, share: Any) -> Array:
    """The point at a share of the way from `low` to `high`, also where their gap overflows."""
    point: Array = low + (high - low) * share
    if not np.isfinite(point).all():
        spread = np.where(share == 0, low, low * (1 - share) + high * share)
        return np.where(np.isfinite(point), point, spread)
    return point


class Sample(BasicSample):
    """A column that can answer any mergeable request."""

    precision: type[np.floating[Any]] = np.float64
    weighted = False

    def __init__(self, n_groups: int) -> None:
        self.n_groups = n_groups
        self._extremes: Extremes | None = None
        self._weight: Array | None = None
        self._sizes: Sizes | None = None

    @abstractmethod
    async def ask(self, request: Request[Summary]) -> Summary:
        """The answer over all rows."""

    @abstractmethod
    def map(self, formula: Formula) -> Sample:
        """The sample of a formula's results. Where it gives NaN, the row is left out."""

    @abstractmethod
    def only(self, groups: Array) -> Sample:
        """The same column, in which every group outside a mask is empty."""

    @abstractmethod
    async def select(self, positions: Segments, unit: Unit | None) -> Array:
        """The value at each rank or, with a `unit` of weight, at each mass."""

    def expect_bin_totals(self) -> None:
        """A hint that the values will be counted in bins many times."""

    def minus(self, origin: Array) -> Sample:
        return self.map(partial(Rows.minus, origin=origin))

    async def extremes(self) -> Extremes:
        if self._extremes is None:
            self._extremes = await self.ask(ExtremesRequest())
        return self._extremes

    async def moments(self) -> Moments:
        return await self.ask(MomentsRequest())

    async def mean_size(self) -> Array:
        """The weighted mean of |x|."""
        return (await self.sizes()).mean

    async def total_size(self) -> Array:
        """The weighted sum of |x|."""
        return (await self.sizes()).total

    async def sizes(self) -> Sizes:
        """The count, the weight, and the mean and sum of |x|, from one pass."""
        if self._sizes is None:
            self._sizes = await self.ask(SizesRequest())
        return self._sizes

    async def finite_extremes(self) -> Extremes:
        count, low, high = await self.extremes()
        if np.isinf(low).any() or np.isinf(high).any():
            low, high = np.nan_to_num((await self.map(Rows.finite).extremes())[1:])
        return Extremes(count, low, high)

    async def mean(self, formula: Formula) -> Array:
        """The weighted mean of a formula's results, through which NaN spreads."""
        return np.asarray((await self.means(partial(_alone, formula)))[0])

    async def means(
        self, terms: Callable[[Rows], Iterable[Term]], wanted: Array | None = None
    ) -> Array:
        """The weighted mean of each term: a row a term, a column a group. See `Sums`."""
        totals, weight = await self.ask(Both(Sums(terms, wanted), TotalWeight()))
        return np.asarray(totals / weight)

    async def total_weight(self) -> Array:
        """The sum of each group's weights."""
        if self._weight is None:
            self._weight = await self.ask(TotalWeight())
        return self._weight

    async def size(self) -> Array:
        """The total weight, but at least the count, so that shares work as weights too."""
        count = await self.count()
        if not self.weighted:
            return count
        weight = await self.total_weight()
        if np.isinf(weight).any():
            raise DataError("the sum of the weights overflows; divide them by a constant first")
        whole = np.rint(weight)
        return np.maximum(np.where(np.abs(weight - whole) <= _SLACK * whole, whole, weight), count)

    async def at_ranks(self, ranks: Segments) -> Array:
        if not self.weighted:
            return await super().at_ranks(ranks)
        count, size, group = await self.count(), await self.size(), ranks.groups
        # A rank's mass is a power of two, so whole weights are not rounded.
        mass = np.ldexp(float(_TOTAL_MASS), -np.frexp(size)[1])
        unit = Unit(np.minimum(await self.total_weight() / count, 1), mass)
        slack = _SLACK * _TOTAL_MASS
        last = size * mass - 2 * slack - count  # Rounding takes less than 1 from each mass.
        masses = np.minimum(ranks.values * mass[group] + slack, last[group])
        return await self.select(ranks.like(masses.astype(np.int64)), unit)

    async def order_statistics(self, ranks: Segments) -> Array:
        return await self.select(ranks, None)

    async def weighted_quantile(self, level: float) -> Array:
        """The mean of the least and the greatest value that split the weight at `level`."""
        unit, total = None, await self.count()
        if self.weighted:
            total = np.full_like(total, _TOTAL_MASS)
            unit = Unit(await self.total_weight(), total)
        slack = np.maximum(total, 1) * _SLACK
        masses = np.array([level * total - slack, level * total + slack]).clip(0, total - slack)
        pairs = await self.select(Segments.from_matrix(masses.T.astype(np.int64)), unit)
        return between(pairs[::2], pairs[1::2], 0.5)


def _alone(formula: Formula, x: Rows) -> list[Array]:
    return [formula(x)]


class MemorySample(Sample):
    """A column held whole."""

    def __init__(self, data: Segments) -> None:
        super().__init__(data.n_groups)
        self._data = data
        self._candidates: Candidates | None = None
        self.wide, self.precision = data.residual is not None, data.precision
        self.weighted, self.noise = data.weights is not None, data.noise

    @property
    def _present(self) -> Segments:
        is_whole = self._extremes and self._extremes.n.sum() == len(self._data.values)
        return self._data if is_whole else self._data.without_nan()

    def in_groups(self, run: slice) -> MemorySample:
        """A run of groups, renumbered."""
        data = self._data.in_groups(run)
        return self if data is self._data else MemorySample(data)

    async def ask(self, request: Request[Summary]) -> Summary:
        return request.summarize(self._data if request.skips_nan else self._present)

    def map(self, formula: Formula) -> Sample:
        return MemorySample(self._present.map(formula))

    def only(self, groups: Array) -> Sample:
        return MemorySample(self._data.only(groups))

    def expect_bin_totals(self) -> None:
        self._present.sort()

    async def count(self) -> Array:
        if self._sizes:
            return self._sizes.n
        if self._candidates:
            return np.asarray(self._candidates.counts.sum(keepdims=True))
        return self._present.lengths

    async def quantiles(self, levels: Sequence[float] | Array) -> Array:
        """One read of a long column can give both its count and the values near the quantiles."""
        if self.n_groups == 1 and not self.weighted:
            self._candidates = around(self._data.values, np.asarray(levels))
        return await super().quantiles(levels)

    async def select(self, positions: Segments, unit: Unit | None) -> Array:
        near = self._candidates if unit is None else None
        if near and len(near.values) and (found := near.at(positions.values)) is not None:
            return found
        data = self._present
        is_long = len(data.values) > _LONG_GROUP * data.n_groups * (1 if unit is None else 3)
        if is_long and not data.is_sorted:
            of_group = partial(_without_sorting, selection.with_masses(data, unit), positions)
            return np.concatenate(in_parallel(of_group, range(data.n_groups)))
        ordered = selection.with_masses(data.sorted, unit)
        group = positions.groups
        index = selection.index_at(ordered, positions.values, group)
        if not len(data.values):
            return np.full(len(index), np.nan)
        return np.where(data.lengths[group] > 0, ordered.values.take(index, mode="clip"), np.nan)


class InterleavedSample(Sample):
    """A column held whole, which is sorted by group only if a statistic needs that."""

    def __init__(self, data: Interleaved) -> None:
        super().__init__(data.n_groups)
        self._data = data
        self.wide, self.precision, self.noise = (
            data.residual is not None,
            data.precision,
            data.noise,
        )

    async def ask(self, request: Request[Summary]) -> Summary:
        return request.answer(self._data)

    async def count(self) -> Array:
        return self._data.without_nan().lengths

    def map(self, formula: Formula) -> Sample:
        return MemorySample(self._data.grouped).map(formula)

    def only(self, groups: Array) -> Sample:
        return MemorySample(self._data.grouped).only(groups)

    async def select(self, positions: Segments, unit: Unit | None) -> Array:
        return await MemorySample(self._data.grouped).select(positions, unit)


def _without_sorting(data: Segments, positions: Segments, group: int) -> Array:
    """The positions in one long group."""
    rows, wanted = (slice(*part.offsets[group : group + 2]) for part in (data, positions))
    values, ranks = data.values[rows], positions.values[wanted]
    if not len(values) or not len(ranks):
        return np.full(len(ranks), np.nan)
    if data.weights is None:
        return at_ranks(values, ranks)
    return at_masses(values, data.weights[rows], ranks)
