"""An axis of cells on which the bulk of a column is visible, however heavy its tails."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import polars as pl

from polars_scale.bridge.unstable import count_at_or_below
from polars_scale.kernels.rows import Array, Rows
from polars_scale.reports.markers import without
from polars_scale.statistics.sample import Sample

_ENOUGH = 0.08
"""The share of an axis that the middle half of the values should cover."""
_MOST_TICKS = 7


class Scale(NamedTuple):
    """Vega's "linear", "log" or "symlog", which is about linear within `constant` of 0."""

    kind: str
    constant: float = 1

    def position(self, x: Any) -> Any:
        """Where values lie on the page, in no particular unit."""
        if self.kind == "symlog":
            return np.sign(x) * (np.log(np.abs(x) + self.constant) - np.log(self.constant))
        return np.log(x) if self.kind == "log" else x

    def value(self, position: Any) -> Any:
        """The inverse of `position`."""
        if self.kind == "symlog":
            return np.sign(position) * np.expm1(np.abs(position)) * self.constant
        return np.exp(position) if self.kind == "log" else position


_LINEAR, _LOG = Scale("linear"), Scale("log")


class Axis(NamedTuple):
    """The edges of some cells, and the extremes of the values, which may lie beyond them."""

    scale: Scale
    edges: list[float]
    least: float
    greatest: float

    @property
    def n_cells(self) -> int:
        """How many cells lie between the edges."""
        return len(self.edges) - 1

    def cells(self, values: Array) -> Array:
        """The cell of each value: -1 below the axis, and `n_cells` above it."""
        starts = [*self.edges[:-1], math.nextafter(self.edges[-1], math.inf)]
        counts = pl.Series(values).to_frame().select(count_at_or_below(starts, pl.first()))
        return counts.to_series().to_numpy().astype(np.int32) - 1

    def encoding(self, title: str | None) -> dict[str, Any]:
        """The arguments of `alt.X` or `alt.Y`."""
        kind, constant = self.scale
        scale: dict[str, Any] = {"domain": [self.edges[0], self.edges[-1]], "nice": False}
        scale |= {"constant": constant} if kind == "symlog" else {"zero": False}
        ticks: dict[str, Any] = (
            {"tickCount": 6} if kind == "linear" else {"values": self._ticks(), "format": ",.6~g"}
        )
        axis = alt.Axis(**ticks, labelOverlap="greedy", labelSeparation=4, labelFlush=False)
        return {"title": title, "scale": scale | {"type": kind}, "axis": axis}

    def _ticks(self) -> list[float]:
        """Powers of ten, and on a short axis their multiples by 2 and 5."""
        (kind, constant), low, high = self.scale, self.edges[0], self.edges[-1]
        first = math.floor(math.log10(low if kind == "log" else constant))
        last = math.floor(math.log10(max(-low, high)))
        decades = sum(max(0, math.log10(end) - first) for end in (-low, high) if end > 0)
        powers = range(first, last + 1, max(1, math.ceil(decades / _MOST_TICKS)))
        factors = (1, 2, 5) if decades < 2.5 else (1,)
        sizes = [float(f"{factor}e{power}") for power in powers for factor in factors]
        if kind == "symlog":  # The label of 0 needs room.
            span = self.scale.position(high) - self.scale.position(low)
            sizes = [size for size in sizes if self.scale.position(size) > span / 14]
        ticks = sorted([0.0, *sizes, *(-size for size in sizes)])
        return [tick for tick in ticks if low <= tick <= high]


async def choose_axis(n_cells: int, prefer: str, sample: Sample) -> Axis:
    """An axis for some finite values. `prefer` is "trim", "log", or "linear" for no remedy."""
    (count,), (least,), (greatest,) = await sample.extremes()
    if not count:
        least = greatest = 0
    scale, low, high = _LINEAR, least, greatest
    if least < greatest and prefer != "linear":
        scale, (low, high) = await _roomy_range(sample, np.array([least, greatest]), prefer)
        if (low, high) != (least, greatest):
            _, (low,), (high,) = await sample.map(partial(_within, low, high)).extremes()

    if low == high:
        edges = low + (np.arange(n_cells) - (n_cells - 1) // 2 - 0.5) * max(1, abs(low) * 1e-6)
    elif scale == _LINEAR and await _is_whole(sample, low, high):
        # Each cell gets equally many whole numbers, or the bars would form a comb.
        width = math.ceil((high + 1 - low) / n_cells)
        edges = np.arange(low, high + 1 + width, width) - 0.5
    else:
        halves = np.linspace(scale.position(low) / 2, scale.position(high) / 2, n_cells + 1)
        edges = np.array([low, *scale.value(2 * halves[1:-1]), high])  # Halves cannot overflow.
    return Axis(scale, np.unique(edges).tolist(), float(least), float(greatest))


async def _roomy_range(sample: Sample, ends: Array, prefer: str) -> tuple[Scale, Array]:
    """The first scale and range that give the middle half of the values enough room.

    After the whole linear range comes what is preferred: a trim keeps the shape, and a
    logarithm keeps every row.
    """
    tails, deciles, quartiles = await _central_ranges(sample)
    log = _LOG if ends[0] > 0 else Scale("symlog", await _typical_size(sample))

    def around(scale: Scale, core: Array, share: float) -> tuple[Scale, Array]:
        inner = scale.position(core)
        return scale, scale.value(inner + np.array([-share, share]) * np.diff(inner)).clip(*ends)

    def room(candidate: tuple[Scale, Array]) -> float:
        bulk, whole = (np.ptp(candidate[0].position(x)) for x in (quartiles, candidate[1]))
        return min(float(bulk / whole), _ENOUGH) if whole > 0 else -1

    light, deep = around(_LINEAR, tails, 0.5), around(_LINEAR, deciles, 1)
    logs = [(log, ends), around(log, tails, 0.5)]
    if prefer == "log":
        remedies = [logs[0], light, logs[1], deep]
    else:  # On both sides of 0, a log scale would split one hump of a histogram in two.
        remedies = [light, deep, *logs] if ends[0] < 0 < ends[1] else [light, *logs, deep]
    return max([(_LINEAR, ends), *remedies], key=room)


async def _central_ranges(sample: Sample) -> Array:
    """The ends of the middle 98%, 80% and 50%. If that half is one value, of the other values."""

    async def ranges_of(values: Sample) -> Array:
        (count,) = await values.count()
        shares = np.array([0.01, 0.1, 0.25])
        # Whole ranks, so that one outlier among few rows cannot pull an end towards itself.
        levels = np.ceil(shares * (count - 1)) / (count - 1) if count >= 10 else shares * 0
        return (await values.quantiles([*levels, *1 - levels])).reshape(2, 3).T

    ranges = await ranges_of(sample)
    if (common := ranges[2, 0]) == ranges[2, 1]:
        ranges = await ranges_of(sample.map(partial(without, common)))
        ranges[:, 0], ranges[:, 1] = np.fmin(ranges[:, 0], common), np.fmax(ranges[:, 1], common)
    return ranges


async def _typical_size(sample: Sample) -> float:
    """The power of ten nearest the median size of the values that are not 0."""
    ((median,),) = await sample.map(_size).quantiles([0.5])
    return float(10 ** np.clip(np.ceil(np.log10(median / 3)), -300, 300))


async def _is_whole(sample: Sample, *ends: float) -> bool:
    """Whether all values are whole, and small enough for an edge to lie between two of them."""
    may_be = all(end.is_integer() and abs(end) < 2**52 for end in ends)
    return may_be and not await sample.mean(_is_fraction)


def _within(low: float, high: float, x: Rows) -> Array:
    return np.where((low <= x.values) & (x.values <= high), x.values, np.nan)


def _size(x: Rows) -> Array:
    return np.abs(without(0, x))


def _is_fraction(x: Rows) -> Array:
    return np.asarray(x.values != np.floor(x.values))
