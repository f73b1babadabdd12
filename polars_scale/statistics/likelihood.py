"""The λ of a power transform, by maximum likelihood, for all groups at once."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polars_scale.formula.numpy_backend import on_rows
from polars_scale.kernels.rows import Array, Rows, Term
from polars_scale.statistics import power_curves as power
from polars_scale.statistics.power_curves import BoxCoxFamily
from polars_scale.statistics.requests import Extremes
from polars_scale.statistics.sample import Sample

# How far, as a logarithm, the slope may fall at an extreme before its output no longer inverts.
_MAX_FALL = {True: 23.0, False: 12.0}
_MOST_STEPS, _TOLERANCE = 200, 1e-7


async def find_pivot(sample: Sample, family: BoxCoxFamily, extremes: Extremes) -> Array:
    """The point at the mean logarithmic distance: the geometric mean, for Box-Cox."""
    origin = family.about(np.array([family.origin]))
    distance = await sample.mean(partial(_from_origin, family, origin))
    middle = on_rows(family.locate, origin, Rows(distance))
    return np.asarray(middle.clip(extremes.min, extremes.max) + family.shift)


def _from_origin(family: BoxCoxFamily, origin: dict[str, Array], x: Rows) -> Array:
    return on_rows(family.distance, origin, Rows(x.values))


def invertible_range(
    family: BoxCoxFamily, pivot: Array, extremes: Extremes, precision: type[np.floating[Any]]
) -> tuple[Array, Array]:
    """The least and greatest λ at which both extremes still invert, measured from `pivot`.

    Towards one extreme the curve must not go flat, and towards the other it must not overflow.
    """
    about = family.about(pivot)
    below, above = _reach(family, about, extremes)
    fall = _MAX_FALL[precision is np.float64] - np.log(np.maximum(np.maximum(below, above), 1))
    past_kink = np.maximum(below + about["kink"], 0)
    rise = np.log(np.finfo(np.float32 if precision is np.float32 else np.float64).max) - 1
    rates = (
        np.maximum(-fall / above, (2 * past_kink - rise) / below),
        np.minimum((fall + 2 * past_kink) / below, rise / above),
    )
    one, other = (power.rate_of(rate, about["side"]) for rate in rates)
    return np.minimum(one, other), np.maximum(one, other)


def _reach(
    family: BoxCoxFamily, about: dict[str, Array], extremes: Extremes
) -> tuple[Array, Array]:
    """How far the data goes below and above the pivot."""
    ends = [on_rows(family.distance, about, Rows(end, slice(None))) for end in extremes[1:]]
    return np.abs(np.minimum(np.minimum(*ends), 0)), np.abs(np.maximum(np.maximum(*ends), 0))


async def best_lambda(
    distances: Sample,
    family: BoxCoxFamily,
    pivot: Array,
    extremes: Extremes,
    limits: tuple[Array, Array],
    varies: Array,
) -> tuple[Array, Array]:
    """The maximiser within `limits`, and the mean and std of its curve: NaN where not known."""
    about = family.about(pivot)
    below, above = _reach(family, about, extremes)
    reach, side = np.maximum(below, above), about["side"]
    span = _Span(reach, above / reach, -below / reach, about["kink"] / reach)
    low, high = np.sort([power.rate_of(limit, side) * reach for limit in limits], axis=0)
    # Keep the exponential finite at the end that it stretches.
    high = np.minimum(high, 700 / span.top)
    low = np.maximum(low, (700 + span.relief) / (span.bottom - 1e-300))
    rate = np.where(span.bottom < span.kink, reach, 0).clip(low, high)
    rate, moments = await _climb(distances, span, rate, (low, high), varies)
    lmbda = power.rate_of(rate / reach, side).clip(*limits)
    return np.where(varies, lmbda, 1.0), moments * reach


class _Span(NamedTuple):
    """Each group's extent, with distances divided by `reach` so that the largest is 1."""

    reach: Array
    top: Array
    bottom: Array
    kink: Array

    @property
    def relief(self) -> Array:
        """What the lower rate past the kink takes from the exponent at the bottom."""
        relief: Array = 2 * self.reach * np.minimum(self.bottom - self.kink, 0)
        return relief


async def _climb(
    distances: Sample,
    span: _Span,
    rate: Array,
    bracket: tuple[Array, Array],
    wanted: Array,
) -> tuple[Array, Array]:
    """The best rate in a bracket, by Newton's method: the likelihood is concave."""
    low, high = bracket
    low_tried, high_tried = np.zeros((2, len(rate)), bool)
    moments = np.full((2, len(rate)), np.nan)
    active, relief = wanted & (low < high), span.relief
    kink = span.kink if (relief < 0).any() else None
    for _ in range(_MOST_STEPS):
        if not active.any():
            break
        stretch = np.maximum(rate * span.top, rate * span.bottom - relief)
        shrink = np.exp(-stretch) if (stretch > 100).any() else None
        terms = partial(_terms, span.reach, np.where(active, rate, rate[active][0]), kink, shrink)
        means = await distances.means(terms, active)
        slope, curvature = _derivatives(means)
        rising = slope > 0
        low, low_tried = np.where(rising, low, rate), low_tried | ~rising
        high, high_tried = np.where(rising, rate, high), high_tried | rising

        step = -slope / curvature
        inside = (curvature > 0) & (rate + step >= low) & (rate + step <= high)
        limit = np.where(rising, low, high)
        untried = ~np.where(rising, low_tried, high_tried) & np.isfinite(limit)
        fallback = np.where(untried, limit, (low + high) / 2)
        scale = np.maximum(np.minimum(span.reach, 1), np.abs(rate))
        rate, before = np.where(active, np.where(inside, rate + step, fallback), rate), rate
        np.copyto(
            moments,
            _moments(means, rate - before) / (1 if shrink is None else shrink),
            where=active,
        )
        active &= ~(inside & (step**2 <= _TOLERANCE * scale + 1e-28))
        active &= high - low > 1e-10 * scale + 1e-15
    return rate, moments


def _terms(
    reach: Array, rate: Array, kink: Array | None, shrink: Array | None, x: Rows
) -> list[Term]:
    unit = x.at(reach)
    distance = x.values / unit
    if kink is None:
        curves = power.integrals(distance, x.at(rate))
    else:
        curves = power.curve_derivatives(distance, x.at(rate), x.at(kink), 2 * unit)
    y, dy, ddy = curves if shrink is None else (curve * x.at(shrink) for curve in curves)
    return [distance, y, dy, ddy, (y, y), (y, dy), (dy, dy), (y, ddy)]


def _moments(means: Array, step: Array) -> Array:
    """The curve's mean and std after a step in the rate, by Taylor's series. NaN if it is long."""
    _, y, dy, ddy, y_y, y_dy, dy_dy, y_ddy = means
    mean = y + step * (dy + step / 2 * ddy)
    square = y_y + step * (2 * y_dy + step * (dy_dy + y_ddy))
    return np.where(np.abs(step) < 1e-3, [mean, np.sqrt(square - mean * mean)], np.nan)


def _derivatives(means: Array) -> tuple[Array, Array]:
    """The slope and curvature of the negative log-likelihood per value.

    That is ½ log var(y) - rate * mean(distance), as a function of the rate.
    """
    distance, y, dy, ddy, y_y, y_dy, dy_dy, y_ddy = means
    variance = y_y - y * y
    slope = (y_dy - y * dy) / variance
    return slope - distance, (dy_dy + y_ddy - dy * dy - y * ddy) / variance - 2 * slope**2
