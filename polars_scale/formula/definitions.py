"""Operations in terms of others, for the back ends that do not supply them."""

import math
from collections.abc import Callable
from functools import cache, reduce
from statistics import NormalDist

import numpy as np

from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Value, where
from polars_scale.kernels.segments import Segments

_FEW_ITEMS = 16


def _log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, corrected by what the sum lost."""
    total = 1 + x
    plain = ops.log(total)
    return where(abs(x) < 1, plain - ((total - 1) - x) / total, plain)


def _expm1(x: Value) -> Value:
    """Kahan's method: the rounding errors of exp(x) - 1 and of log(exp(x)) cancel."""
    grown = ops.exp(x)
    near_zero = where(ops.equal(grown, 1), x, (grown - 1) * x / ops.log(grown))
    return where(abs(x) < 1, near_zero, grown - 1)


def _asinh(x: Value) -> Value:
    """log(|x| + √(1 + x²)), in a form that keeps small values and does not square large ones."""
    size = abs(x)
    moderate = ops.log1p(size + size * size / (1 + ops.sqrt(1 + size * size)))
    result = where(size < 1e9, moderate, ops.log(size) + math.log(2))
    return where(x < 0, -result, result)


def _log_base(x: Value, option: float) -> Value:
    z = ops.log(x) / math.log(option)
    if option not in (2, 10):
        return z
    whole = ops.floor(z + 0.5)
    return where(ops.equal(ops.exp(whole, option), x), whole, z)


def _polynomial(x: Value, option: tuple[float, ...]) -> Value:
    """Horner's rule."""
    return reduce(lambda total, term: total * x + term, option[1:], ops.as_value(option[0]))


def _tail_area(z: Value) -> Value:
    """The ratio of the area to the density is smooth in z / (z + 4), so a polynomial fits it."""
    z = ops.clip(z, high=9)
    return ops.exp(-0.5 * z * z) * _interpolated(_area_over_density, 0, 9 / 13, z / (z + 4))


def _area_over_density(share: float) -> float:
    z = 4 * share / (1 - share)
    return math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2)


def _tail_quantile(area: Value) -> Value:
    """The quantile is smooth in log(-log(area)), so a polynomial fits it."""
    ends = math.log(math.log(2)), math.log(64 * math.log(2))
    return _interpolated(_quantile_at, *ends, ops.log(-ops.log(area)))


def _quantile_at(log_log: float) -> float:
    return -NormalDist().inv_cdf(math.exp(-math.exp(log_log)))


def _interpolated(function: Callable[[float], float], low: float, high: float, x: Value) -> Value:
    terms = _chebyshev_interpolant(function, low, high)
    return ops.polynomial(terms, (x - (low + high) / 2) * (2 / (high - low)))


@cache
def _chebyshev_interpolant(
    function: Callable[[float], float], low: float, high: float
) -> list[float]:
    """The polynomial through a function's values at the Chebyshev points, mapped to [-1, 1]."""
    chebyshev = np.polynomial.chebyshev
    points = chebyshev.chebpts1(23)
    values = [function((low + high) / 2 + (high - low) / 2 * point) for point in points]
    terms: list[float] = chebyshev.cheb2poly(chebyshev.chebfit(points, values, 22))[::-1].tolist()
    return terms


def _take(values: object, index: Value) -> Value:
    """The item of a flat array. Any index is safe, and one outside gives no meaningful result."""
    return Value("take", Value("table", option=values), index)


def _per_group(values: object, group: Value) -> Value:
    return Value("lookup", Value("table", option=values), group)


def _item(table: Value, group: Value, index: Value) -> Value:
    lists: Segments = table.option
    return _take(lists.values, index + _per_group(_starts(lists), group))


def _search(table: Value, group: Value, x: Value) -> Value:
    """Count the items of one short list. Otherwise, unroll a binary search."""
    lists: Segments = table.option
    count = ops.as_value(0)
    if lists.n_groups == 1 and len(lists.values) <= _FEW_ITEMS:
        return sum((ops.number(x >= item) for item in lists.values), count)
    length = _per_group(lists.lengths, group)
    for bit in reversed(range(int(lists.lengths.max()).bit_length())):
        # Each round has a table of just the items that it can reach, so none is written twice.
        if bit not in lists.cache:
            lists.cache[bit] = lists.keep((lists.positions + 1) % 2 ** (bit + 1) == 2**bit)
        item = _item(Value("table", option=lists.cache[bit]), group, count / 2 ** (bit + 1))
        count = where((count + 2**bit <= length) & (item <= x), count + 2**bit, count)
    return count


def _starts(lists: Segments) -> object:
    """The same array on every call, so that equal lookups are merged."""
    return lists.cache.setdefault("starts", lists.offsets[:-1])


DEFINITIONS: dict[str, Callable[..., Value]] = {
    "number": lambda condition: where(condition, 1, 0),
    "clip": lambda x, low, high: where(x < low, low, where(x > high, high, x)),
    "log1p": _log1p,
    "expm1": _expm1,
    "asinh": _asinh,
    "log_base": _log_base,
    "polynomial": _polynomial,
    "tail_area": _tail_area,
    "tail_quantile": _tail_quantile,
    "is_finite": lambda x: abs(x) < math.inf,
    "overflows": lambda x, result: where(ops.is_finite(result), False, ops.is_finite(x)),
    "check": lambda result, failed, _shown, option: where(failed, math.nan, result),
    "item": _item,
    "search": _search,
}
"""Each takes an operation's operands, and its `option` if it has one."""
