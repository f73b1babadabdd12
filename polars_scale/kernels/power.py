"""Box-Cox and Yeo-Johnson about a pivot, where they neither overflow nor lose digits.

Both are the integral of exp(rate * s) over a logarithmic `distance` from the pivot. For
Yeo-Johnson, the rate drops by 2 past zero (the `kink`), and a negative pivot mirrors the data.
About the origin (1 for Box-Cox, 0 for Yeo-Johnson) they are the textbook formulas.
"""

from math import factorial
from typing import Any

import numpy as np

from polars_scale.kernels.logs import growth, inverse_growth, log1p, log_ratio, polynomial
from polars_scale.kernels.rows import Array

_ONE = np.float64(1).view(np.int64)


class BoxCoxFamily:
    """Distances are logarithms of x + shift. A pivot is a value of x + shift."""

    origin = 1.0

    def __init__(self, shift: float = 0) -> None:
        self.shift = shift

    def side(self, pivot: Array) -> Array:
        """-1 where the data is mirrored, else 1."""
        return np.ones_like(pivot)

    def kink(self, pivot: Array) -> Array:
        """The distance at which the rate changes."""
        return np.full_like(pivot, -np.inf)

    def base(self, x: Array) -> Array:
        """The number whose logarithm is taken."""
        return x

    def from_origin(self, x: Array) -> Array:
        """The distance from the origin."""
        return np.log(x + self.shift if self.shift else x)

    def distance(self, x: Array, pivot: Any) -> Array:
        """From the pivot to x; NaN outside the domain."""
        total = x + self.shift if self.shift else x
        distance = log_ratio(total, pivot, total - pivot)
        if self.shift:  # Add back what the sum rounded away (Knuth's TwoSum).
            kept = total - self.shift
            lost = (x - kept) + (self.shift - (total - kept))
            distance += np.nan_to_num(lost / total)
        if not total.min(initial=1) > 0:
            distance[total <= 0] = np.nan
        return distance

    def locate(self, distance: Array, pivot: Any) -> Array:
        """The x at a distance from the pivot."""
        half = np.exp(distance / 2)
        x: Array = pivot * half * half
        if self.shift:
            near = (pivot - self.shift) + pivot * np.expm1(distance)
            return np.where(np.abs(distance) < 0.5, near, x - self.shift)
        return x

    def to_bits(self, x: Array) -> Array:
        """Integers that grow about as the distance does, and linearly in x within an octave."""
        return (x + self.shift if self.shift else x).view(np.int64)

    def from_bits(self, bits: Array) -> Array:
        """The inverse of `to_bits`."""
        return bits.view(np.float64) - self.shift


class YeoJohnsonFamily(BoxCoxFamily):
    """Distances are logarithms of 1 + |x|, with the sign of x."""

    origin = 0.0

    def side(self, pivot: Array) -> Array:
        return np.where(pivot < 0, -1.0, 1.0)

    def kink(self, pivot: Array) -> Array:
        return 0 - np.log1p(np.abs(pivot))

    def base(self, x: Array) -> Array:
        base: Array = 1 + np.abs(x)
        return base

    def from_origin(self, x: Array) -> Array:
        return np.copysign(log1p(np.abs(x)), x)

    def distance(self, x: Array, pivot: Any) -> Array:
        mirrored, pivot = x * self.side(pivot), np.abs(pivot)
        size = np.abs(mirrored)
        distance = log_ratio(1 + size, 1 + pivot, size - pivot)
        if not mirrored.min(initial=0) >= 0:
            # Past zero, the logarithms of 1 + |x| and 1 + pivot add up.
            return np.where(mirrored < 0, 2 * self.kink(pivot) - distance, distance)
        return distance

    def locate(self, distance: Array, pivot: Any) -> Array:
        from_zero = distance - self.kink(pivot)
        x: Array = np.copysign(np.expm1(np.abs(from_zero)), from_zero) * self.side(pivot)
        return x

    def to_bits(self, x: Array) -> Array:
        bits: Array = (self.base(x).view(np.int64) - _ONE) * ((x.view(np.int64) >> 63) | 1)
        return bits

    def from_bits(self, bits: Array) -> Array:
        x: Array = np.copysign((np.abs(bits) + _ONE).view(np.float64) - 1, bits)
        return x


def rate_of(lmbda: Array, side: Array) -> Array:
    """The rate on the pivot's side. The same map gives λ from a rate."""
    return np.where(side < 0, 2 - lmbda, lmbda)


def curve(distance: Array, rate: Any, kink: Any, *, rough: Any = False) -> Array:
    """The transform, with value 0 and slope 1 at the pivot."""
    past = np.flatnonzero(distance < kink)
    if not len(past):
        return growth(rate, distance, rough=rough)
    result = growth(rate, np.maximum(distance, kink), rough=rough)
    rate, kink = (np.asarray(term)[past] if np.ndim(term) else term for term in (rate, kink))
    result[past] += np.exp(rate * kink) * growth(rate - 2, distance[past] - kink)
    return result


def inverse_curve(y: Array, rate: Any, kink: Any) -> Array:
    """The distance whose `curve` is y; NaN if there is none."""
    at_kink = growth(rate, np.atleast_1d(kink))
    past = np.flatnonzero((y < at_kink) & np.isfinite(kink))
    distance = inverse_growth(rate, y)
    if len(past):
        beyond = ((y - at_kink) * np.exp(-rate * kink))[past]
        rate, kink = (np.asarray(term)[past] if np.ndim(term) else term for term in (rate, kink))
        distance[past] = kink + inverse_growth(rate - 2, beyond)
    return distance


def curve_derivatives(distance: Array, rate: Any, kink: Any, drop: Any) -> list[Array]:
    """The curve and two derivatives by its rate, for distances of at most 1.

    In these units the rate falls by `drop` past the kink.
    """
    past = np.flatnonzero(distance < kink)
    if not len(past):
        return integrals(distance, rate)
    results = integrals(np.maximum(distance, kink), rate)
    rate, kink, drop = (term[past] if np.ndim(term) else term for term in (rate, kink, drop))
    plain, first, second = integrals(distance[past] - kink, rate - drop)
    slope = np.exp(rate * kink)
    results[0][past] += slope * plain
    results[1][past] += slope * (first + kink * plain)
    results[2][past] += slope * (second + kink * (2 * first + kink * plain))
    return results


def integrals(end: Array, rate: Any) -> list[Array]:
    """The integrals of s**j * exp(rate * s) from 0 to `end`, for j = 0, 1, 2."""
    slow = np.abs(rate) < 0.01
    if np.all(slow):
        return _integral_series(end, rate)
    exponential, inverse = rate * end, 1 / rate
    np.exp(exponential, out=exponential)
    plain = exponential - 1
    plain *= inverse
    exponential *= end
    first = exponential - plain
    first *= inverse
    exponential *= end
    exponential -= first
    exponential -= first
    exponential *= inverse
    results = [plain, first, exponential]
    if len(rows := np.flatnonzero(slow)):
        for result, series in zip(results, _integral_series(end[rows], rate[rows]), strict=True):
            result[rows] = series
    return results


def _integral_series(end: Array, rate: Any) -> list[Array]:
    if not np.any(rate):
        square = end * end
        return [end.copy(), square / 2, square * end / 3]
    product, power, results = rate * end, end, []
    for j in range(3):
        terms = [1 / (factorial(k) * (j + k + 1)) for k in reversed(range(6))]
        results.append(power * polynomial(terms, product))
        power = power * end
    return results
