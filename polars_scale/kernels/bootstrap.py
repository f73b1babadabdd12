"""Efron's bootstrap, for statistics that are functions of sums."""

import numpy as np

from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks


def resampled_sums(sums: Array, n_resamples: int, seed: int) -> Array:
    """The sums over units drawn with replacement. The last axis turns from units to resamples.

    The draws depend only on the seed and the number of units, so all statistics share them.
    """
    n_units, random = sums.shape[-1], np.random.default_rng(seed)
    rows, parts = sums.reshape(-1, n_units), []
    for block in blocks(n_resamples, max(1, (1 << 16) // n_units)):
        size = block.stop - block.start
        draws = random.integers(0, n_units, (size, n_units))
        draws += np.arange(size)[:, None] * n_units
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        parts.append(_product(rows, counts.T.astype(float)))
    return np.hstack(parts).reshape(*sums.shape[:-1], n_resamples)


def _product(sums: Array, counts: Array) -> Array:
    """A matrix product in which an infinite or NaN sum matters only if its unit was drawn."""
    is_finite = np.isfinite(sums)
    totals: Array = np.where(is_finite, sums, 0) @ counts
    if not is_finite.all():
        with np.errstate(invalid="ignore"):
            for marked, value in ((~(sums < np.inf), np.inf), (~(sums > -np.inf), -np.inf)):
                totals[marked @ counts > 0] += value
    return totals


def percentile_interval(scores: Array, confidence: float) -> list[Array]:
    """The lower and the upper end for each row of resampled scores. NaN scores are left out."""
    ordered, rows = np.sort(scores), np.arange(len(scores))
    last = np.maximum(np.count_nonzero(scores == scores, axis=1) - 1, 0)
    ends = []
    for level in ((1 - confidence) / 2, (1 + confidence) / 2):
        place = last * level
        low, high = (ordered[rows, side(place).astype(int)] for side in (np.floor, np.ceil))
        with np.errstate(invalid="ignore"):
            ends.append(np.where(low == high, low, low * (1 - place % 1) + high * (place % 1)))
    return ends
