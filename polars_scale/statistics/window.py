"""Statistics over trailing windows: each row is a group of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Self, TypeVar, cast

import numpy as np

from polars_scale.kernels import prefixes, windows
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.recurrence import Chunks
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes, Moments
from polars_scale.statistics.sample import BasicSample

Result = TypeVar("Result")

_TINY, _HUGE = 1e-140, 1e140
"""Between these sizes, a sum of squares neither underflows nor overflows."""
_RESCALE = 2.0**600
"""Brings huge or tiny values to where their squares fit. A power of two changes no digit."""
_HALF_LIVES_REMEMBERED = 96
"""A value this old adds about 2⁻⁴⁸ of its distance to the std, which is rounding noise."""


@dataclass(eq=False)
class WindowSample(BasicSample):
    """Group `g` is `column.values[start[g]:end[g]]`. No window is empty and no value is missing."""

    column: Segments
    start: Array
    end: Array
    origin: Array | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.values, self.residual = self.column.values, self.column.residual
        self.noise, self.wide = self.column.noise, self.residual is not None
        self.length: Array = self.end - self.start

    def minus(self, origin: Array) -> Self:
        return replace(self, origin=origin)

    async def count(self) -> Array:
        return self.length

    async def extremes(self) -> Extremes:
        if self.origin is None:
            low, high = self._extremes()
        else:
            low, high = await self.quantiles([0, 1])
        return Extremes(self.length, low, high)

    async def moments(self) -> Moments:
        mean, std = self._moments(1.0)
        # Where the squares overflowed or underflowed, use those of rescaled values.
        if not std.max() < np.inf:
            mean, std = np.where(std < np.inf, (mean, std), self._moments(1 / _RESCALE))
        if not std.min() > _TINY and self._has_tiny_values():
            is_exact = np.maximum(std, np.abs(mean)) > _TINY
            mean, std = np.where(is_exact, (mean, std), self._moments(_RESCALE))
        return Moments(self.length, self.length, mean, std)

    async def mean_size(self) -> Array:
        mean: Array = self._total_size(1.0) / self.length
        if (overflowed := mean == np.inf).any():
            rescaled = self._total_size(1 / _RESCALE) / self.length
            return np.where(overflowed, rescaled * _RESCALE, mean)
        return mean

    async def order_statistics(self, ranks: Segments) -> Array:
        # Complex numbers sort by their real part, and then by their imaginary part.
        keys = self.values if self.residual is None else self.values + 1j * self.residual
        by_level = np.ascontiguousarray(ranks.values.reshape(len(self.start), -1).T)
        index = windows.nth_smallest(np.argsort(keys), self.start, self.end, by_level)
        values = self.values[index]
        if self.origin is not None and self.residual is not None:
            values = (values - self.origin) + self.residual[index]
        return np.asarray(values.T.ravel())

    def _moments(self, scale: float) -> tuple[Array, Array]:
        first, offset, squares = self._centred(scale)
        if self.origin is not None:
            first -= self.origin
        first += offset
        squares /= self.length
        std = np.sqrt(squares, out=squares)
        return (first, std) if scale == 1 else (first / scale, std / scale)

    def _centred(self, scale: float) -> list[Array]:
        """The first value, the mean less that value, and the sum of squares about the mean."""
        zeros = np.zeros_like(self.values)
        leaves = [self.values * scale, zeros if self.residual is None else self.residual, zeros]
        return windows.fold(leaves, windows.merge_moments, self.start, self.length)

    def _extremes(self) -> list[Array]:
        return windows.fold([self.values] * 2, windows.merge_extremes, self.start, self.length)

    def _total_size(self, scale: float) -> Array:
        leaves = [np.abs(self.values) * scale]
        return windows.fold(leaves, windows.merge_sums, self.start, self.length)[0]

    def _has_tiny_values(self) -> bool:
        return _has_tiny_values(self.column)


def _has_tiny_values(column: Segments) -> bool:
    size = np.abs(column.values)
    return bool(((size < _TINY) & (size > 0)).any())


@dataclass(eq=False, kw_only=True)
class ExpandingSample(WindowSample):
    """Windows that start where a group of `whole` does. `column` is its rows from `first` on.

    The running statistics of `whole` are worked out once, for all blocks of windows.
    """

    whole: Segments
    first: int
    lock: Lock

    def _shared(self, statistic: Callable[..., Result], *arguments: float) -> Result:
        with self.lock:
            if (key := (statistic, *arguments)) not in self.whole.cache:
                self.whole.cache[key] = statistic(self.whole, *arguments)
        return cast(Result, self.whole.cache[key])

    def _at_ends(self, statistics: Callable[..., list[Array]], *arguments: float) -> list[Array]:
        last = self.end + (self.first - 1)
        return [running.take(last, mode="clip") for running in self._shared(statistics, *arguments)]

    def _centred(self, scale: float) -> list[Array]:
        first = self.values.take(self.start, mode="clip")
        first *= scale
        return [first, *self._at_ends(prefixes.moments, scale)]

    def _extremes(self) -> list[Array]:
        return self._at_ends(prefixes.extremes)

    def _total_size(self, scale: float) -> Array:
        return self._at_ends(prefixes.sums, scale)[0]

    def _has_tiny_values(self) -> bool:
        return self._shared(_has_tiny_values)


@dataclass(eq=False, kw_only=True)
class DecayingSample(WindowSample):
    """Expanding windows in which a value's weight halves with every `half_life` on the `clock`."""

    clock: Array
    half_life: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._last = self.end - 1
        self._chunks = chunks = Chunks(windows.groups_of(self.start, len(self.values)))
        self._cells = chunks.cells(self._last)
        decay = np.exp2(chunks.matrix(_steps(self.clock)) * (-1 / self.half_life))
        decay[0, chunks.firsts] = 0
        earlier = chunks.solve(decay, decay.copy())
        # A value weighs 1 at its own time. These are the shares of it and of all earlier values.
        self._new = 1 / (earlier + 1)
        self._old = earlier * self._new

    async def moments(self) -> Moments:
        """Welford's update, on each value's deviation from the mean, so that no level cancels."""
        chunks, old, last = self._chunks, self._old, self._last
        steps = _steps(self.values)
        if self.residual is not None:
            steps += _steps(self.residual)
        terms = chunks.matrix(steps)
        terms[0, chunks.firsts] = 0
        terms *= old
        deviations = chunks.solve(old, terms)
        gain = self._new / old.clip(min=1e-300)
        deviation = deviations.take(self._cells)
        std = np.sqrt(chunks.solve(old, deviations * gain * deviations).take(self._cells))

        is_doubtful = ~((std > _TINY) & (std < _HUGE))
        # Only a window whose last value lies very near the mean can have faded.
        faded = self._faded(np.flatnonzero(is_doubtful | (np.abs(deviation) < 2.0**-30 * std)))
        deviation[faded], std[faded], is_doubtful[faded] = 0, 0, False
        if is_doubtful.any():  # `hypot` is slow, but it takes no squares.
            roots = chunks.solve(np.sqrt(old), np.abs(deviations) * np.sqrt(gain), np.hypot)
            std = np.where(is_doubtful, roots.take(self._cells), std)

        latest = self.values.take(last)
        if self.origin is not None and self.residual is not None:
            latest = (latest - self.origin) + self.residual.take(last)
        return Moments(self.length, self.length, latest - deviation, std)

    async def mean_size(self) -> Array:
        terms = self._chunks.matrix(np.abs(self.values)) * self._new
        mean = self._chunks.solve(self._old, terms).take(self._cells)
        mean[self._faded(np.flatnonzero(self.values.take(self._last) == 0))] = 0
        return mean

    async def is_constant(self) -> Array:
        """The extremes never fade, so this uses two lower bounds of the range that do."""
        _, _, mean, std = await self.moments()
        spread = np.maximum(2 * std, np.abs(self.values.take(self._last) - mean))
        return is_noise(spread, mean, self.noise)

    def _faded(self, groups: Array) -> Array:
        """Those of some windows whose values have all been equal for as long as they remember.

        Their spread would otherwise shrink until it underflows, or until a result overflows.
        """
        if not len(groups):
            return groups
        changes = self.values[1:] != self.values[:-1]
        if self.residual is not None:
            changes |= self.residual[1:] != self.residual[:-1]
        last, run_ends = self._last[groups], np.append(-1, np.flatnonzero(changes))
        different = run_ends[run_ends.searchsorted(last) - 1]
        is_old = self.clock[last] - self.clock[different] > _HALF_LIVES_REMEMBERED * self.half_life
        return np.asarray(groups[is_old | (different < self.start[groups])])


def _steps(values: Array) -> Array:
    """Each value less the one before it, and 0 for the first."""
    steps = np.zeros_like(values)
    np.subtract(values[1:], values[:-1], out=steps[1:])
    return steps
