"""Arithmetic on wide integers: those that Float64 rounds, such as times in nanoseconds."""

import polars as pl

from polars_scale.bridge import columns
from polars_scale.bridge.unstable import Typed

_64_BITS = (pl.Int64, pl.UInt64)


def with_whole_decimals_as_integers(number: Typed) -> Typed:
    """Databases keep wide integers as Decimal with no places after the point."""
    dtype = number.dtype
    if isinstance(dtype, pl.Decimal) and dtype.scale == 0 and dtype.precision > 15:
        return Typed(number.expr.cast(pl.Int128), pl.Int128(), number.name)
    return number


def bits(number: Typed) -> int:
    """64 or 128 for a column of wide integers, and 0 for any other."""
    return 0 if not columns.is_wide(number.dtype) else 64 if number.dtype in _64_BITS else 128


def rounded(number: Typed) -> pl.Expr:
    """The nearest Float64 values."""
    return number.expr if number.dtype == pl.Float64 else number.expr.cast(pl.Float64)


def difference(a: Typed, b: Typed) -> pl.Expr:
    """`a - b` in Float64, rounded only after the subtraction."""
    result = rounded(a) - rounded(b)
    if 128 in (bits(a), bits(b)) and a.dtype.is_integer() and b.dtype.is_integer():
        return pl.when(result.abs() < 2.0**126).then(wrapped_difference(a, b)).otherwise(result)
    match columns.is_wide(a.dtype), columns.is_wide(b.dtype):
        case True, True:
            return result + (_residual(a) - _residual(b))
        case True, False:
            return result + _residual(a)
        case False, True:
            return result - _residual(b)
    return result


def wrapped_difference(a: Typed, b: Typed) -> pl.Expr:
    """`a - b` of two integer columns, in Int128. It wraps around beyond 2**127."""
    return _as_int128(a.expr) - _as_int128(b.expr)


def variance(n: pl.Expr, total: pl.Expr, squares: pl.Expr, estimate: pl.Expr) -> pl.Expr:
    """The variance of integers, from their count and their Int128 sum and sum of squares.

    The sum of squares may have wrapped around. Moved to the mean it is exact again, provided that
    the result fits. If not, the spread is so large that the Float64 `estimate` is accurate.
    """
    mean = (total + n // 2) // n
    remainder = total - n * mean
    moved = squares - mean * (total + remainder)
    exact = moved.cast(pl.Float64) / n - (remainder.cast(pl.Float64) / n) ** 2
    return pl.when(estimate * n < 2.0**120).then(exact).otherwise(estimate)


def _residual(number: Typed) -> pl.Expr:
    """What rounding to Float64 takes from a wide integer."""
    x, nearest = number.expr, rounded(number)
    if bits(number) == 128:
        return columns.residual_of(x, number.dtype)
    # A quicker way for 64 bits: Float64 holds both the low 11 bits and the other 53 exactly.
    low = x & 2047
    return ((x ^ low).cast(pl.Float64) - nearest) + low.cast(pl.Float64)


def _as_int128(integers: pl.Expr) -> pl.Expr:
    return integers.cast(pl.Int128, wrap_numerical=True)
