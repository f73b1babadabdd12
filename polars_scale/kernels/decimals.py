"""Bin edges as people would type them: 0.3, never 0.30000000000000004."""

from decimal import Decimal
from typing import Any

import numpy as np

from polars_scale.kernels.rows import Array


def significant(values: Array, digits: int, magnitude: Array) -> Array:
    """`values` rounded at the place that leaves `magnitude` so many digits."""
    places = digits - 1 - np.floor(np.log10(magnitude))
    power = 10.0 ** np.abs(places)
    rounded = np.where(places < 0, np.rint(values / power) * power, np.rint(values * power) / power)
    return np.where(np.abs(places) <= 22, rounded, values)  # larger powers of ten are inexact


def rounded(values: Array, digits: int) -> Array:
    """`values` rounded to so many significant digits, at any magnitude."""
    result = significant(values, digits, np.abs(values))
    extreme = np.flatnonzero(np.abs(digits - 1 - np.log10(np.abs(values))) > 21)
    result[extreme] = [float(f"{value:.{digits}g}") for value in values[extreme]]
    return result


def as_typed(values: Array, precision: type[np.floating[Any]]) -> Array:
    """The short decimals that Float32 or Float16 values stand for."""
    if precision is np.float64:
        return values
    short = significant(values, np.finfo(precision).precision, np.abs(values))
    return np.where(short.astype(precision) == values.astype(precision), short, values)


def stored(values: Any, precision: type[np.floating[Any]]) -> Any:
    """`values` as a column of that precision would hold them. Those beyond its range stay."""
    if precision is np.float64:
        return values
    rounded = np.asarray(values).astype(precision).astype(np.float64)
    return np.where(np.isinf(rounded) | (rounded == 0), values, rounded)


class Grid:
    """The points origin + k * width, each rounded once from its decimal value."""

    def __init__(self, origin: float, width: float) -> None:
        self.origin, self.width = origin, width
        decimals = Decimal(repr(origin)), Decimal(repr(width))
        places = max(0, *(-int(value.normalize().as_tuple().exponent) for value in decimals))
        whole = [float(value.scaleb(places)) for value in decimals]
        exact = places <= 22 and max(map(abs, whole)) < 2**53
        self._terms = (*whole, 10.0**places) if exact else (origin, width, 1.0)

    def point(self, k: Any) -> Any:
        """The k-th point, for a number or for a value of a formula."""
        origin, width, scale = self._terms
        return (origin + k * width) / scale
