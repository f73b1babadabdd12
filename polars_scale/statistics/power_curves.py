"""Box-Cox and Yeo-Johnson about a pivot, where they neither overflow nor lose digits.

Both are the integral of exp(rate * s) over a logarithmic distance from the pivot. For Yeo-Johnson,
the rate drops by 2 past zero (the kink), and a negative pivot mirrors the data. About the origin
(1 for Box-Cox, 0 for Yeo-Johnson) they are the textbook formulas.

The transforms and the search for λ both use these formulas.
"""

from functools import lru_cache
from math import factorial
from typing import Any

import numpy as np

from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Value, where
from polars_scale.kernels.logs import polynomial
from polars_scale.kernels.rows import Array

_ONE = np.float64(1).view(np.int64)
_NO_RATE = 1e-20  # Below this rate, the curve is the distance itself to the last digit.


class BoxCoxFamily:
    """Distances are logarithms of x + shift. A pivot is a value of x + shift."""

    origin = 1.0

    def __init__(self, shift: float = 0) -> None:
        self.shift = shift

    def about(self, pivot: Array) -> dict[str, Array]:
        """The coefficients that each group's pivot settles.

        "side" is -1 where the data is mirrored, "kink" is the distance at which the rate changes,
        and "base" is the number whose logarithm distances are measured from.
        """
        side, kink = np.ones_like(pivot), np.full_like(pivot, -np.inf)
        return {"side": side, "kink": kink, "base": pivot}

    def distance(self, x: Value, c: Coefficients) -> Value:
        """From the pivot to x."""
        total = x + self.shift
        difference = total - c.base
        if self.shift:  # Add back what the sum rounded away (Knuth's TwoSum).
            kept = total - self.shift
            difference += (x - kept) + (self.shift - (total - kept))
        return _log_ratio(total, c.base, difference)

    def locate(self, distance: Value, c: Coefficients) -> Value:
        """The x at a distance from the pivot."""
        half = ops.exp(distance * 0.5)  # The whole factor could overflow where x does not.
        x = c.base * half * half - self.shift
        if not self.shift:
            return x
        return where(abs(distance) < 0.5, (c.base - self.shift) + c.base * ops.expm1(distance), x)

    def curve(self, distance: Value, c: Coefficients) -> Value:
        """The transform, with value 0 and slope 1 at the pivot."""
        return _growth(c.rate, distance)

    def piece(self, y: Value, c: Coefficients) -> tuple[ops.Operand, Value, Value]:
        """The part of the curve that reaches y: where it starts, its rate, and its growth to y."""
        return 0, c.rate, y

    def inverse_curve(self, y: Value, c: Coefficients) -> Value:
        """The distance whose `curve` is y."""
        start, rate, growth = self.piece(y, c)
        return start + where(abs(rate) < _NO_RATE, growth, ops.log1p(rate * growth) / rate)

    def reaches(self, y: Value, c: Coefficients) -> Value:
        """Whether the curve reaches y."""
        _, rate, growth = self.piece(y, c)
        return (abs(rate) < _NO_RATE) | (rate * growth > -1)

    def to_bits(self, x: Array) -> Array:
        """Integers that grow about as the distance does, and linearly in x within an octave."""
        return (x + self.shift if self.shift else x).view(np.int64)

    def from_bits(self, bits: Array) -> Array:
        """The inverse of `to_bits`."""
        return bits.view(np.float64) - self.shift


class YeoJohnsonFamily(BoxCoxFamily):
    """Distances are logarithms of 1 + |x|, with the sign of x."""

    origin = 0.0

    def about(self, pivot: Array) -> dict[str, Array]:
        side, size = np.where(pivot < 0, -1.0, 1.0), np.abs(pivot)
        return {"side": side, "kink": 0 - np.log1p(size), "base": 1 + size, "size": size}

    def distance(self, x: Value, c: Coefficients) -> Value:
        distance = _log_ratio(1 + abs(x), c.base, abs(x) - c.size)
        # Past zero, the logarithms of 1 + |x| and 1 + |pivot| add up.
        return where(x * c.side < 0, 2 * c.kink - distance, distance)

    def locate(self, distance: Value, c: Coefficients) -> Value:
        from_zero = distance - c.kink
        return ops.expm1(abs(from_zero)) * where(from_zero < 0, -c.side, c.side)

    def curve(self, distance: Value, c: Coefficients) -> Value:
        beyond = ops.exp(c.rate * c.kink) * _growth(c.rate - 2, distance - c.kink)
        return where(distance < c.kink, _growth(c.rate, c.kink) + beyond, _growth(c.rate, distance))

    def piece(self, y: Value, c: Coefficients) -> tuple[ops.Operand, Value, Value]:
        at_kink = _growth(c.rate, c.kink)
        is_past = y < at_kink
        beyond = (y - at_kink) * ops.exp(-c.rate * c.kink)
        return (
            where(is_past, c.kink, 0),
            where(is_past, c.rate - 2, c.rate),
            where(is_past, beyond, y),
        )

    def to_bits(self, x: Array) -> Array:
        bits: Array = ((1 + np.abs(x)).view(np.int64) - _ONE) * ((x.view(np.int64) >> 63) | 1)
        return bits

    def from_bits(self, bits: Array) -> Array:
        x: Array = np.copysign((np.abs(bits) + _ONE).view(np.float64) - 1, bits)
        return x


YEO_JOHNSON = YeoJohnsonFamily()
box_cox_family = lru_cache(16)(BoxCoxFamily)
"""One family for each shift, so that its formulas are compiled once."""


def _log_ratio(a: Value, b: Value, difference: Value) -> Value:
    """log(a / b), given a - b: accurate when they are close, and when the ratio overflows."""
    change = difference / b
    return where((change > -0.99) & (change < 1e300), ops.log1p(change), ops.log(a) - ops.log(b))


def _growth(rate: Value, distance: Value) -> Value:
    return where(abs(rate) < _NO_RATE, distance, ops.expm1(rate * distance) / rate)


def rate_of(lmbda: Array, side: Array) -> Array:
    """The rate on the pivot's side. The same map gives λ from a rate."""
    return np.where(side < 0, 2 - lmbda, lmbda)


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
