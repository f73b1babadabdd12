"""The standard normal distribution function and its inverse."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from polars_scale.kernels.logs import polynomial
from polars_scale.kernels.segments import Array

# Wichura's rational approximations (algorithm AS 241), highest power first. Good to 1e-16.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080e0),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1,
     1.27045825245236838258e0, 3.64784832476320460504e0, 5.76949722146069140550e0,
     4.63033784615654529590e0, 1.42343711074968357734e0),
    (1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2,
     1.48103976427480074590e-1, 6.89767334985100004550e-1, 1.67638483018380384940e0,
     2.05319162663775882187e0, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3,
     2.65321895265761230930e-2, 2.96560571828504891230e-1, 1.78482653991729133580e0,
     5.46378491116411436990e0, 6.65790464350110377720e0),
    (2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5,
     7.86869131145613259100e-4, 1.48753612908506148525e-2, 1.36929880922735805310e-1,
     5.99832206555887937690e-1, 1.0),
)
# fmt: on
_STEPS, _REACH = 1024, 9


def tail_quantile(area: Array) -> Array:
    """The z ≥ 0 that leaves `area` (at most ½) in the upper tail."""
    distance = 0.5 - area
    z = _rational(_CENTRE, 0.180625 - distance * distance)
    z *= distance
    tail = np.flatnonzero(area < 0.075)
    root = np.sqrt(-np.log(area[tail]))
    z[tail] = _rational(_TAIL, root - 1.6)
    if (far := root > 5).any():
        z[tail[far]] = _rational(_FAR_TAIL, root[far] - 5)
    return z


def quantile(p: float) -> float:
    """Φ⁻¹(p)."""
    return math.copysign(tail_quantile(np.array([min(p, 1 - p)]))[0], p - 0.5)


def tail_area(z: Array) -> Array:
    """1 - Φ(z) for z ≥ 0: a table, and a Taylor series from its nearest point."""
    z = np.minimum(z, _REACH)
    steps = np.rint(z * _STEPS)
    near = steps / _STEPS
    h = z - near
    series = 1 - h * (near / 2 - h * ((near**2 - 1) / 6 - h * near * (near**2 - 3) / 24))
    areas, densities = _table()
    index = steps.astype(np.intp)
    area: Array = areas.take(index, mode="clip") - densities.take(index, mode="clip") * h * series
    return area


@cache
def _table() -> tuple[Array, Array]:
    grid = np.arange(_REACH * _STEPS + 1) / _STEPS
    areas = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in grid])
    return areas, np.exp(-(grid**2) / 2) / math.sqrt(2 * math.pi)


def _rational(coefficients: Sequence[Sequence[float]], x: Array) -> Array:
    numerator, denominator = (polynomial(part, x) for part in coefficients)
    numerator /= denominator
    return numerator
