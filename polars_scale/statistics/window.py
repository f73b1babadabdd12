"""Statistics over trailing windows: each row is a group of its own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from polars_scale.kernels import windows
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes, Moments
from polars_scale.statistics.sample import BasicSample

_RESCALE = 2.0**600
"""Brings huge or tiny values to where their squares fit. A power of two changes no digit."""
_HALF_LIVES_REMEMBERED = 96
"""A value this old adds about 2⁻⁴⁸ of its distance to the std, which is rounding noise."""


@dataclass(eq=False)
class WindowSample(BasicSample):
    """Group `g` is `column.values[start[g]:end[g]]`. No window is empty and no value is missing.

    If it is `expanding`, any two windows either share their start or do not overlap.
    """

    column: Segments
    start: Array
    end: Array
    expanding: bool = True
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
            low, high = self._summarize([self.values, self.values], windows.merge_extremes)
        else:
            low, high = await self.quantiles([0, 1])
        return Extremes(self.length, low, high)

    async def moments(self) -> Moments:
        mean, std = self._moments(1.0)
        # Where the squares overflowed or underflowed, use those of rescaled values.
        size = np.abs(self.values)
        if size.max() > windows.HUGE:
            mean, std = np.where(std < np.inf, (mean, std), self._moments(1 / _RESCALE))
        if ((size < windows.TINY) & (size > 0)).any():
            is_exact = np.maximum(std, np.abs(mean)) > windows.TINY
            mean, std = np.where(is_exact, (mean, std), self._moments(_RESCALE))
        return Moments(self.length, self.length, mean, std)

    async def mean_size(self) -> Array:
        size = np.abs(self.values)
        mean: Array = self._summarize([size], windows.merge_sums)[0] / self.length
        if (overflowed := mean == np.inf).any():
            (total,) = self._summarize([size / _RESCALE], windows.merge_sums)
            return np.where(overflowed, total / self.length * _RESCALE, mean)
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

    def _summarize(self, leaves: list[Array], merge: windows.Merge) -> list[Array]:
        summarize = windows.scan if self.expanding else windows.fold
        return summarize(leaves, merge, self.start, self.length)

    def _moments(self, scale: float) -> tuple[Array, Array]:
        zeros = np.zeros_like(self.values)
        leaves = [self.values * scale, zeros if self.residual is None else self.residual, zeros]
        first, offset, squares = self._summarize(leaves, windows.merge_moments)
        if self.origin is not None:
            first -= self.origin
        return (first + offset) / scale, np.sqrt(squares / self.length) / scale


@dataclass(eq=False, kw_only=True)
class DecayingSample(WindowSample):
    """Expanding windows in which a value's weight halves with every `half_life` on the `clock`."""

    clock: Array
    half_life: float

    async def moments(self) -> Moments:
        zeros = np.zeros_like(self.values)
        residual = zeros if self.residual is None else self.residual
        _, last, weight, offset, std = self._summarize(
            [self.clock, self.values, np.ones_like(zeros), residual, zeros],
            partial(windows.merge_decaying, self.half_life),
        )
        if len(faded := self._faded()):
            offset[faded], std[faded] = residual[self.end[faded] - 1], 0
        if self.origin is not None:
            last -= self.origin
        return Moments(self.length, weight, last + offset, std)

    async def mean_size(self) -> Array:
        return (await replace(self, column=Segments(np.abs(self.values))).moments()).mean

    async def is_constant(self) -> Array:
        """The extremes never fade, so this uses two lower bounds of the range that do."""
        _, _, mean, std = await self.moments()
        spread = np.maximum(2 * std, np.abs(self.values[self.end - 1] - mean))
        return is_noise(spread, mean, self.noise)

    def _faded(self) -> Array:
        """The windows whose values have all been equal for as long as they remember.

        Their std would otherwise shrink until it underflows, or until a z-score overflows.
        """
        changes = self.values[1:] != self.values[:-1]
        if self.residual is not None:
            changes |= self.residual[1:] != self.residual[:-1]
        last_different = np.maximum.accumulate(np.append(0, changes * np.arange(len(changes))))
        last = self.end - 1
        age = self.clock.take(last) - self.clock.take(last_different.take(last))
        return np.flatnonzero(age > _HALF_LIVES_REMEMBERED * self.half_life)
