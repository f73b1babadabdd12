"""Logarithms and exponentials that keep their digits, built on NumPy's fastest ones."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from polars_scale.kernels.rows import Array

_SHIFT = 40  # a table entry for each pattern of an exponent and 12 top bits
_LOWEST, _HIGHEST = np.array([2.0**-4, 2.0**48]).view(np.int64).tolist()
_HAS_FAST_LOG1P = any(
    not targets["dd"]["current"].startswith("baseline")
    for targets in np.lib.introspect.opt_func_info("^log1p$", "float64").values()
)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Horner's rule, with the highest power first."""
    total = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= x
    total += coefficients[-1]
    return total


def log1p(x: Array, out: Array | None = None, dtype: type = float) -> Array:
    """`np.log1p`, or a table on processors for which NumPy has no vectorized version of it."""
    if _HAS_FAST_LOG1P or not x.ndim:
        result: Array = np.log1p(x, out=out, dtype=dtype)
        return result
    return log1p_by_table(x.astype(dtype, copy=False), None if out is x else out)


def log1p_by_table(x: Array, out: Array | None = None) -> Array:
    """The logarithm of a table's nearest point c, plus 2 artanh((1 + x - c) / (1 + x + c))."""
    total = x + 1
    bits = total.view(np.int64) + ((1 << (_SHIFT - 1)) - _LOWEST)
    bits >>= _SHIFT
    result: Array = _log_table().take(bits, out=out, mode="clip")
    bits <<= _SHIFT
    bits += _LOWEST
    point = bits.view(np.float64)
    total += point
    point -= 1
    ratio = np.subtract(x, point, out=point)
    ratio /= total
    series = np.multiply(ratio, ratio, out=total)
    series *= 2 / 3
    series += 2
    series *= ratio
    result += series
    if np.isnan(result.min(initial=0)):
        outside = np.isnan(result).nonzero()[0]
        result[outside] = np.log1p(x[outside])
    return result


@cache
def _log_table() -> Array:
    """Its ends, where all else is clipped to, are NaN."""
    table: Array = np.log(np.arange(_LOWEST, _HIGHEST, 1 << _SHIFT).view(np.float64))
    table[[0, -1]] = np.nan
    return table


def quick_log_ratio(a: Array, b: Any) -> Array:
    """log(a / b), with an absolute error of about 3e-16. The C library is slower near 1."""
    result: Array = a / b
    result *= 4
    np.log(result, out=result)
    result -= math.log(4)
    return result


def growth(rate: float, x: Array, *, rough: bool = False) -> Array:
    """expm1(rate * x) / rate, for a rate that is not 0.

    If it is `rough`, an absolute error of 1e-16 / rate is allowed, for twice the speed.
    """
    if rough:
        result: Array = rate * x
        np.exp(result, out=result)
        result -= 1
        result /= rate
        return result
    product = rate * x
    return np.where(np.abs(product) < 1e-200, x, np.expm1(product) / rate)
