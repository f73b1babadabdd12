"""Logarithms and exponentials that keep their digits, built on NumPy's fastest ones."""

from typing import Any

import numpy as np

from polars_scale.kernels.segments import Array


def log1p(x: Array) -> Array:
    """log(1 + x): the plain logarithm, plus what rounding took from the sum."""
    total = x + 1
    lost = x - (total - 1)
    lost /= total
    result: Array = np.log(total)
    result += lost
    if not np.isfinite(lost).all():
        return np.where(np.isfinite(lost), result, np.log(total))
    return result


def log_ratio(a: Array, b: Any, difference: Array) -> Array:
    """log(a / b), given a - b: accurate when they are close, and when the ratio overflows."""
    ratio = a / b
    lost = difference / b - (ratio - 1)
    lost /= np.maximum(ratio, 1)
    result: Array = np.log(ratio)
    result += lost
    if not (np.abs(result) < 700).all():
        extreme = np.flatnonzero(~(np.abs(result) < 700) & (ratio == ratio))
        result[extreme] = np.log(a[extreme]) - np.log(np.broadcast_to(b, a.shape)[extreme])
    return result


def growth(rate: Any, x: Array, *, rough: Any = False) -> Array:
    """expm1(rate * x) / rate, which is x at rate 0.

    Where `rough` holds, an absolute error of 1e-16 / rate is allowed, for twice the speed.
    """
    product = rate * x
    if np.all(rough):
        result: Array = np.exp(product)
        result -= 1
        result /= rate
        return result
    if np.any(rough):
        result = np.exp(product) - 1
        result[~rough] = np.expm1(product[~rough])
    else:
        result = np.expm1(product)
    return _over_rate(result, rate, product, x)


def inverse_growth(rate: Any, y: Array) -> Array:
    """The x whose `growth` is y; NaN if there is none."""
    product = rate * y
    product[product <= -1] = np.nan
    return _over_rate(log1p(product), rate, product, y)


def _over_rate(result: Array, rate: Any, product: Array, limit: Array) -> Array:
    """result / rate, or its `limit` where the product is too small to divide back."""
    result /= rate
    np.copyto(result, limit, where=(np.abs(product) < 1e-200) | (rate == 0))
    return result
