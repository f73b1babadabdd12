"""The errors of the seasonal naive forecast on a history. MASE and RMSSE divide by their means."""

from functools import partial
from typing import NamedTuple

import numpy as np

from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, in_parallel


class Naive(NamedTuple):
    """The forecast that repeats the value from `season` rows before."""

    season: int
    skip_leading_zeros: bool


def error_sums(naive: Naive, history: Segments, series: Array, ends: Array) -> Array:
    """Sums over the rows of each `series` that come before its row in `ends`.

    `history` holds each series in time order, and `ends` must not decrease. The result has a
    column for each end. Its rows are the number of errors, the sum of their sizes, the sum of
    their squares, and the size that rounding noise can have.
    Each row is read once, whatever the ends.
    """
    firsts = _first_rows(naive, history)[series]
    follows = np.append(False, series[1:] == series[:-1])[: len(series)]
    ends = np.maximum(ends, firsts)
    starts = np.where(follows, np.roll(ends, 1), firsts)

    # Sum the piece between each end and the one before, in runs of pieces that suit the cache.
    sums, filled = np.zeros((4, len(ends))), np.flatnonzero(starts < ends)
    runs = np.split(filled, np.flatnonzero(np.diff(starts[filled] // BLOCK)) + 1)
    runs = [run for run in runs if len(run)]
    of_run = partial(_piece_sums, naive.season, history, starts, ends)
    for run, part in zip(runs, in_parallel(of_run, runs), strict=True):
        sums[:, run] = part

    # Add up the pieces of each series, with the doubling scan of Hillis and Steele.
    step = 1
    while len(later := np.flatnonzero(series[step:] == series[:-step]) + step):
        sums[:3, later] += sums[:3, later - step]
        sums[3, later] = np.fmax(sums[3, later], sums[3, later - step])
        step *= 2
    return sums


def rows_until(
    history: Segments, time: Array, series: Array, ends: Array, *, inclusive: bool
) -> Array:
    """The row after the last one of each `series` that comes before, or at, its time in `ends`."""
    low, high = history.offsets[series], history.offsets[series + 1]
    while (is_open := low < high).any():  # a binary search of all series at once
        middle = (low + high) // 2
        found = time.take(middle, mode="clip")
        is_early = is_open & (found <= ends if inclusive else found < ends)
        low, high = np.where(is_early, middle + 1, low), np.where(is_early, high, middle)
    return np.asarray(low)


def scales(sums: Array) -> tuple[Array, Array]:
    """The mean absolute and the mean squared error. NaN if there is no error, or only noise."""
    n, sizes, squares, noise = sums
    with np.errstate(all="ignore"):
        n = np.where((sizes / n > noise) | np.isinf(sizes), n, np.nan)
        return sizes / n, squares / n


def _first_rows(naive: Naive, history: Segments) -> Array:
    """The first row of each series that the naive forecast can predict, or the series' end."""
    starts, ends = history.offsets[:-1], history.offsets[1:]
    if naive.skip_leading_zeros:
        is_value = np.abs(history.values) > 0
        rises = np.flatnonzero(is_value[1:] > is_value[:-1]) + 1
        next_rise = np.append(rises, len(is_value))[rises.searchsorted(starts)]
        starts = np.where(np.append(is_value, True)[starts], starts, next_rise)
    first: Array = np.minimum(starts + naive.season, ends)
    return first


def _piece_sums(season: int, history: Segments, starts: Array, ends: Array, run: Array) -> Array:
    starts, ends = starts[run], ends[run]
    now, before = slice(starts[0], ends[-1]), slice(starts[0] - season, ends[-1] - season)
    errors = history.values[now] - history.values[before]
    if history.residual is not None:
        errors += history.residual[now] - history.residual[before]
    bounds = np.ravel([starts, ends], "F")[:-1] - starts[0]  # every second range is a gap
    counts, errors = ends - starts, np.abs(errors, out=errors)
    if np.isnan(errors.min()):
        is_missing = np.isnan(errors)
        errors[is_missing] = 0
        counts -= np.add.reduceat(is_missing, bounds, dtype=np.int64)[::2]
    sizes, squares = (np.add.reduceat(term, bounds)[::2] for term in (errors, errors * errors))
    largest = np.fmax.reduceat(np.abs(history.values[now]), bounds)[::2]
    return np.array([counts, sizes, squares, history.noise * largest])
