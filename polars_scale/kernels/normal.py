"""The standard normal distribution function and its inverse."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from polars_scale.kernels.rows import Array

_STEPS, _REACH = 1024, 9
_SHIFT = 42  # a table entry for each pattern of an area's exponent and top 10 bits
_FIRST, _LAST = (np.array([2.0**-64, 0.5]).view(np.int64) >> _SHIFT).tolist()

quantile = NormalDist().inv_cdf


def tail_quantile(area: Array) -> Array:
    """The z ≥ 0 with `area`, from 2⁻⁶⁴ to ½, in the upper tail: a table, and a Taylor series."""
    points, slopes = _quantile_table()
    bits = area.view(np.int64) + (1 << (_SHIFT - 1))
    bits >>= _SHIFT
    index = bits - _FIRST
    bits <<= _SHIFT
    step = bits.view(np.float64)
    step -= area
    step *= slopes.take(index, mode="clip")
    near = points.take(index, mode="clip")
    bend = near * step
    z: Array = bend * (1 / 3)  # near + step * (1 + bend / 2 + bend² / 3 + step² / 6)
    z += 0.5
    z *= bend
    np.multiply(step, step, out=bend)
    bend *= 1 / 6
    z += bend
    z *= step
    z += step
    z += near
    return z


@cache
def _quantile_table() -> tuple[Array, Array]:
    areas = (np.arange(_FIRST, _LAST + 1) << _SHIFT).view(np.float64)
    points = 0 - np.array(list(map(quantile, areas.tolist())))
    return points, 1 / _density(points)


def tail_area(z: Array) -> Array:
    """1 - Φ(z) for z ≥ 0: a table, and a Taylor series from its nearest point."""
    z = np.minimum(z, _REACH)
    steps = np.rint(z * _STEPS)
    near = steps / _STEPS
    h = z - near
    series = 1 - h * (near / 2 - h * ((near**2 - 1) / 6 - h * near * (near**2 - 3) / 24))
    areas, densities = _area_table()
    index = steps.astype(np.intp)
    area: Array = areas.take(index, mode="clip") - densities.take(index, mode="clip") * h * series
    return area


@cache
def _area_table() -> tuple[Array, Array]:
    grid = np.arange(_REACH * _STEPS + 1) / _STEPS
    areas = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in grid])
    return areas, _density(grid)


def _density(z: Array) -> Array:
    density: Array = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return density
