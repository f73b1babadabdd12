"""Statistics over trailing windows: each row is a group of its own."""

from __future__ import annotations

import numpy as np

from polars_scale.kernels import windows
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes, Moments
from polars_scale.statistics.sample import BasicSample

_HUGE, _TINY = 1e140, 1e-140


class WindowSample(BasicSample):
    """Group `g` is `column.values[start[g]:end[g]]`. No window is empty and no value is missing."""

    def __init__(
        self,
        column: Segments,
        start: Array,
        end: Array,
        origin: Array | None = None,
        *,
        expanding: bool,
    ) -> None:
        self.expanding, self._summarize = expanding, windows.scan if expanding else windows.fold
        self.column, self.start, self.end, self.length = column, start, end, end - start
        self.values, self.residual, self.noise = column.values, column.residual, column.noise
        self.origin, self.wide = origin, column.residual is not None

    def minus(self, origin: Array) -> WindowSample:
        return WindowSample(self.column, self.start, self.end, origin, expanding=self.expanding)

    async def count(self) -> Array:
        return np.asarray(self.length)

    async def extremes(self) -> Extremes:
        if self.origin is None:
            leaves = [self.values, self.values]
            low, high = self._summarize(leaves, windows.merge_extremes, self.start, self.length)
        else:
            low, high = await self.quantiles([0, 1])
        return Extremes(self.length, low, high)

    async def moments(self) -> Moments:
        mean, std = self._moments(1.0)
        size = np.abs(self.values)
        if size.max() > _HUGE:  # squares overflow in some windows: redo those, scaled exactly
            mean, std = np.where(std < np.inf, (mean, std), self._moments(2.0**-600))
        if ((size < _TINY) & (size > 0)).any():
            sure = np.maximum(std, np.abs(mean)) > _TINY
            mean, std = np.where(sure, (mean, std), self._moments(2.0**600))
        return Moments(self.length, self.length, mean, std)

    async def order_statistics(self, ranks: Segments) -> Array:
        keys = self.values if self.residual is None else self.values + 1j * self.residual
        by_level = np.ascontiguousarray(ranks.values.reshape(len(self.start), -1).T)
        index = windows.nth_smallest(np.argsort(keys), self.start, self.end, by_level)
        values = self.values[index]
        if self.origin is not None and self.residual is not None:
            values = (values - self.origin) + self.residual[index]
        return np.asarray(values.T.ravel())

    def _moments(self, scale: float) -> tuple[Array, Array]:
        zeros = np.zeros_like(self.values)
        leaves = [self.values * scale, zeros if self.residual is None else self.residual, zeros]
        first, offset, squares = self._summarize(
            leaves, windows.merge_moments, self.start, self.length
        )
        if self.origin is not None:
            first -= self.origin
        return (first + offset) / scale, np.sqrt(squares / self.length) / scale
