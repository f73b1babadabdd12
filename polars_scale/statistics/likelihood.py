"""The λ of a power transform, by maximum likelihood, for all groups at once."""

from functools import partial
from typing import Any, cast

import numpy as np

from polars_scale.kernels import power
from polars_scale.kernels.power import BoxCoxFamily
from polars_scale.kernels.segments import Array, Rows, Runs, Segments
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.statistics.requests import Additive, Extremes, Sums
from polars_scale.statistics.sample import MemorySample, Sample

_BINS, _MAX_GROUPS = 2048, 512
# How far, as a logarithm, the slope may fall at an extreme before its output no longer inverts.
_MAX_FALL = {True: 23.0, False: 12.0}


async def condense(sample: Sample, family: BoxCoxFamily, extremes: Extremes) -> Sample:
    """A few thousand weighted points a group with the same likelihood, if that is fewer."""
    filled = extremes.n > 0
    if sample.n_groups > _MAX_GROUPS or extremes.n.sum() < 8 * _BINS * sample.n_groups:
        return sample
    low, high = (np.where(filled, end, family.origin) for end in (extremes.min, extremes.max))
    low_bits, high_bits = family.to_bits(low), family.to_bits(high)
    span = (high_bits >> 1) - (low_bits >> 1)
    shift = np.frexp(span / (_BINS / 2 - 1))[1].clip(0).astype(np.int64)
    too_narrow = (low < high) & (span < 2**31)
    if too_narrow.any() or shift.max() > 49 or family.base(low).min() < 1e-300:
        return sample
    sketch = _Sketch(family, low_bits >> shift, shift)
    return MemorySample(sketch.points(await sample.ask(sketch)))


class _Sketch(Additive):
    """The count and three moments of the values in each bin of float bits."""

    def __init__(self, family: BoxCoxFamily, first_bin: Array, shift: Array) -> None:
        self.family, self.first_bin, self.shift = family, first_bin, shift

    def summarize(self, batch: Segments) -> Array:
        base = np.arange(batch.n_groups) * _BINS - self.first_bin
        mask, width = (1 << self.shift) - 1, 0.5**self.shift

        def add(block: slice) -> tuple[int, list[Array]]:
            x = batch.rows(block)
            bits = self.family.to_bits(x.values)
            start = (x.group.first if isinstance(x.group, Runs) else cast(int, x.group)) * _BINS
            bins = bits >> x.at(self.shift)
            bins += x.at(base - start)
            place = (bits & x.at(mask)) * x.at(width)
            square = place * place
            return start, [
                np.bincount(bins, term) for term in (None, place, square, square * place)
            ]

        totals = np.zeros((4, batch.n_groups * _BINS))
        for start, part in in_parallel(add, blocks(len(batch.values))):
            totals[:, start : start + len(part[0])] += part
        return totals

    def points(self, totals: Array) -> Segments:
        """The two Gauss points of each bin: they share its count and three moments."""
        used = np.flatnonzero(totals[0])
        count, group = totals[0, used], used // _BINS
        mean, square, cube = totals[1:, used] / count
        variance = np.maximum(square - mean**2, 0)
        third = cube - 3 * mean * variance - mean**3
        lean = np.where(variance > 1e-12, third / variance, 0).clip(-1, 1) / 2
        reach = np.sqrt(lean**2 + variance)
        upper_share = np.where(reach > 0, 0.5 - lean / (2 * reach), 0.5)
        bins = used % _BINS + self.first_bin[group]
        low, high = (self.family.from_bits((bins + i) << self.shift[group]) for i in (0, 1))
        values = low + (high - low) * (mean + lean + np.array([-reach, reach]))
        weights = count * np.array([1 - upper_share, upper_share])
        offsets = 2 * np.searchsorted(group, np.arange(len(self.shift) + 1))
        return Segments(values.T.ravel(), offsets, weights.T.ravel())


async def find_pivot(sample: Sample, family: BoxCoxFamily, extremes: Extremes) -> Array:
    """The point at the mean logarithmic distance: the geometric mean, for Box-Cox."""
    origin = np.float64(family.origin)
    total = await sample.ask(Sums(partial(_from_origin, family)))
    pivot: Array = family.locate(total[0] / extremes.n, origin).clip(extremes.min, extremes.max)
    return pivot


def _from_origin(family: BoxCoxFamily, x: Rows) -> list[Array]:
    return [family.from_origin(x.values)]


def invertible_range(
    family: BoxCoxFamily, pivot: Array, extremes: Extremes, precision: type[np.floating[Any]]
) -> tuple[Array, Array]:
    """The least and greatest λ at which both extremes still invert, measured from `pivot`."""
    below, above = _reach(family, pivot, extremes)
    fall = _MAX_FALL[precision is np.float64] - np.log(np.maximum(np.maximum(below, above), 1))
    past_kink = np.maximum(below + family.kink(pivot), 0)
    rates = -fall / above, (fall + 2 * past_kink) / below
    one, other = (power.rate_of(rate, family.side(pivot)) for rate in rates)
    return np.minimum(one, other), np.maximum(one, other)


def _reach(family: BoxCoxFamily, pivot: Array, extremes: Extremes) -> tuple[Array, Array]:
    """How far the data goes below and above the pivot."""
    ends = [family.distance(end, pivot) for end in (extremes.min, extremes.max)]
    return np.abs(np.minimum(np.minimum(*ends), 0)), np.abs(np.maximum(np.maximum(*ends), 0))


async def best_lambda(
    distances: Sample,
    family: BoxCoxFamily,
    pivot: Array,
    extremes: Extremes,
    limits: tuple[Array, Array],
) -> Array:
    """The maximiser within `limits`. The likelihood is concave: Newton's method in a bracket.

    Distances are scaled to at most 1, and rates inversely, so that every magnitude looks alike.
    """
    below, above = _reach(family, pivot, extremes)
    reach, side = np.maximum(below, above), family.side(pivot)
    top, bottom, kink, drop = above / reach, -below / reach, family.kink(pivot) / reach, 2 * reach
    crosses = bottom < kink
    low, high = np.sort([power.rate_of(limit, side) * reach for limit in limits], axis=0)
    # Keep the exponential finite at the end that it stretches.
    high = np.minimum(high, 700 / top)
    low = np.maximum(low, (700 + drop * np.minimum(bottom - kink, 0)) / (bottom - 1e-300))
    rate = np.where(crosses, reach, 0).clip(low, high)
    low_tried, high_tried = np.zeros((2, len(rate)), bool)
    active = (extremes.min < extremes.max) & (low < high)

    for _ in range(200):
        if not active.any():
            break
        stretch = np.maximum(rate * top, rate * bottom - drop * np.minimum(bottom - kink, 0))
        shrink = np.exp(-stretch) if (stretch > 100).any() else None
        terms = partial(
            _terms, 1 / reach, np.where(active, rate, rate[active][0]), kink, drop, shrink
        )
        slope, curvature = _derivatives(await distances.ask(Sums(terms, active)) / extremes.n)
        rising = slope > 0
        low, low_tried = np.where(rising, low, rate), low_tried | ~rising
        high, high_tried = np.where(rising, rate, high), high_tried | rising

        step = -slope / curvature
        inside = (curvature > 0) & (rate + step >= low) & (rate + step <= high)
        limit = np.where(rising, low, high)
        untried = ~np.where(rising, low_tried, high_tried) & np.isfinite(limit)
        fallback = np.where(untried, limit, (low + high) / 2)
        scale = np.maximum(np.minimum(reach, 1), np.abs(rate))
        rate = np.where(active, np.where(inside, rate + step, fallback), rate)
        active &= ~(inside & (step**2 <= 1e-7 * scale + 1e-28))
        active &= high - low > 1e-10 * scale + 1e-15
    lmbda = power.rate_of(rate / reach, side).clip(*limits)
    return np.where(extremes.min == extremes.max, 1.0, lmbda)


def _terms(
    unit: Array, rate: Array, kink: Array, drop: Array, shrink: Array | None, x: Rows
) -> list[Array]:
    distance = x.values * x.at(unit)
    curves = power.curve_derivatives(distance, x.at(rate), x.at(kink), x.at(drop))
    y, dy, ddy = curves if shrink is None else (curve * x.at(shrink) for curve in curves)
    return [distance, y, dy, ddy, y * y, y * dy, dy * dy + y * ddy]


def _derivatives(means: Array) -> tuple[Array, Array]:
    """Of the negative log-likelihood a value, ½ log var(y) - rate * mean(distance)."""
    distance, y, dy, ddy, y_y, y_dy, second = means
    variance = y_y - y * y
    slope = (y_dy - y * dy) / variance
    return slope - distance, (second - dy * dy - y * ddy) / variance - 2 * slope**2
