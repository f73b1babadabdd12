"""Statistics of many ranges of one array. Each depends on the values in its range alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import QUICK_BLOCK, blocks, in_parallel

_QUERIES_A_BLOCK = 1 << 14
_SHORT_RANGE = 160

Merge = Callable[[Sequence[Array], int | Array, Sequence[Array], int], Sequence[Array]]
"""Joins the summaries of two neighbouring runs, given with their lengths."""


def fold(leaves: Sequence[Array], merge: Merge, start: Array, length: Array) -> list[Array]:
    """Summarize each range by doubling: merge one run of 2ᵏ values for each bit of its length.

    `leaves` are the summaries of single values. Nothing is subtracted, so a value that has left a
    range leaves no rounding error in it. No range may be empty.
    """
    longest = int(length.max())
    shorter = np.flatnonzero(length < longest)
    first, rest = start.take(shorter), length.take(shorter) - 1
    # Most ranges have the full length. Those are computed for every start, with slices.
    runs, full, others = leaves, leaves, [leaf.take(first) for leaf in leaves]
    for bit in range((longest - 1).bit_length()):
        size = 1 << bit
        if bit:
            runs = _with_next(merge, runs, size // 2, runs, size // 2)
        if (longest - 1) & size:
            full = _with_next(merge, full, ((longest - 1) & (size - 1)) + 1, runs, size)
        if len(rows := np.flatnonzero((rest & size) != 0)):
            done = (rest.take(rows) & (size - 1)) + 1
            right = _taken(runs, first.take(rows) + done)
            _put(others, rows, merge(_taken(others, rows), done, right, size))
    totals = _taken(full, start)
    _put(totals, shorter, others)
    return totals


def groups_of(start: Array, n_values: int) -> Array:
    """The offsets of groups that each begin at one of the starts of some ranges."""
    return np.concatenate([start[:1], start[1:][start[1:] != start[:-1]], [n_values]])


def _with_next(
    merge: Merge, a: Sequence[Array], a_count: int, b: Sequence[Array], b_count: int
) -> Sequence[Array]:
    """Merge each run of `a` with the run of `b` that follows it."""
    following = [part[a_count:] for part in b]
    return merge([part[: len(following[0])] for part in a], a_count, following, b_count)


def _taken(summary: Sequence[Array], rows: Array) -> list[Array]:
    return [part.take(rows, mode="clip") for part in summary]


def _put(summary: Sequence[Array], rows: Any, new: Sequence[Array]) -> None:
    for part, values in zip(summary, new, strict=True):
        part[rows] = values


def merge_extremes(a: Sequence[Array], _: object, b: Sequence[Array], __: object) -> list[Array]:
    """A summary is (minimum, maximum)."""
    return [np.minimum(a[0], b[0]), np.maximum(a[1], b[1])]


def merge_sums(a: Sequence[Array], _: object, b: Sequence[Array], __: object) -> list[Array]:
    """A summary is a sum."""
    return [a[0] + b[0]]


def merge_moments(
    a: Sequence[Array], a_count: int | Array, b: Sequence[Array], b_count: int
) -> list[Array]:
    """A summary is (first value, mean less the first value, sum of squares about the mean).

    This is the pairwise update of Chan, Golub and LeVeque.
    """
    gap = b[0] - a[0]
    gap += b[1] - a[1]
    step = gap * (b_count / (a_count + b_count))
    gap *= step
    gap *= a_count
    gap += a[2]
    gap += b[2]
    step += a[1]
    return [a[0], step, gap]


def nth_smallest(order: Array, start: Array, end: Array, ranks: Array) -> Array:
    """The index of the value at each rank in each range.

    `order` sorts the values, and `ranks` has a column for each range.
    """
    keys = np.empty(len(order), np.int32)
    keys[order] = np.arange(len(order), dtype=np.int32)
    find = _by_sorting if (end - start).max() <= _SHORT_RANGE else _by_wavelets
    return order.take(find(keys, start, end, ranks))


def _by_sorting(keys: Array, start: Array, end: Array, ranks: Array) -> Array:
    """Sort each range as a row of a matrix. Short ones are padded with a key above all others."""
    length, found = end - start, np.empty(ranks.shape, keys.dtype)
    width = int(length.max())
    views = sliding_window_view(np.pad(keys, (0, width)), width)
    for block in blocks(len(start), QUICK_BLOCK // width):
        matrix, own = views[start[block]], length[block]
        if len(short := np.flatnonzero(own < width)):
            matrix[short] = np.where(np.arange(width) < own[short, None], matrix[short], len(keys))
        matrix.sort()
        found[:, block] = matrix.take(ranks[:, block] + np.arange(0, matrix.size, width))
    return found


def _by_wavelets(keys: Array, start: Array, end: Array, ranks: Array) -> Array:
    """Answer range quantile queries with a wavelet matrix.

    Each level partitions the keys stably by one bit, and each query descends into one side.
    """
    queries = []
    for block in blocks(len(start), _QUERIES_A_BLOCK):
        rank = ranks[:, block].astype(np.int32)
        bounds = np.empty((2, *rank.shape), np.int32)
        bounds[0], bounds[1] = start[block], end[block]
        queries.append((rank, bounds))
    zeros_before = np.zeros(len(keys) + 1, np.int32)
    for bit in reversed(range((len(keys) - 1).bit_length())):
        is_zero = (keys & (1 << bit)) == 0
        np.cumsum(is_zero, out=zeros_before[1:])
        keys = np.concatenate([keys.compress(is_zero), keys.compress(~is_zero)])
        in_parallel(lambda query: _descend(zeros_before, *query), queries)
    return np.hstack([keys.take(bounds[0]) for _, bounds in queries])


def _descend(zeros_before: Array, rank: Array, bounds: Array) -> None:
    """Move each range, and the rank in it, to the side of the split that holds its answer."""
    before = zeros_before.take(bounds, mode="clip")
    zeros = before[1] - before[0]
    to_ones = (rank >= zeros).astype(np.int32)
    zeros *= to_ones
    rank -= zeros
    # On the side of the zeros, a bound becomes the count of zeros before it. On the other side,
    # it becomes the count of all zeros plus the count of ones before it.
    bounds += zeros_before[-1]
    bounds -= before
    bounds -= before
    bounds *= to_ones
    bounds += before
