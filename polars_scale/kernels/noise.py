"""Rounding noise: differences between Float64 values that are too small to be data."""

import numpy as np

from polars_scale.kernels.rows import Array

NOISE = 2.0**-48
"""The largest relative difference that counts as noise: 16 to 32 units in the last place."""


def is_noise(spread: Array, centre: Array, noise: float = NOISE) -> Array:
    """Whether a spread is so small beside its centre that only rounding can have made it."""
    return np.asarray((spread <= noise * np.abs(centre)) & np.isfinite(centre))


def noise_about(centre: Array) -> Array:
    """How far from a constant its rounding noise reaches. A step of 1 between integers is data."""
    return np.asarray(np.minimum(NOISE * np.abs(centre), 0.5))
