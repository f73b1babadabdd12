"""Statistics of many ranges of one array. Each depends on the values in its range alone."""

from collections.abc import Callable, Sequence

import numpy as np

from polars_scale.kernels.segments import Array
from polars_scale.kernels.threads import blocks, in_parallel

_QUERIES = 1 << 14

Merge = Callable[[Sequence[Array], int | Array, Sequence[Array], int], Sequence[Array]]
"""Joins the summaries of two neighbouring runs, given with their lengths."""


def fold(leaves: Sequence[Array], merge: Merge, start: Array, length: Array) -> list[Array]:
    """Summarize each range from runs of 1, 2, 4, ... values. Nothing is ever subtracted.

    A range starts as its first value, so each needs a length of at least 1.
    """
    totals = [leaf.take(start) for leaf in leaves]
    runs, rest = leaves, length - 1
    for bit in range(int(rest.max(initial=0)).bit_length()):
        size = 1 << bit
        if bit:
            half = size // 2
            runs = merge([run[:-half] for run in runs], half, [run[half:] for run in runs], half)
        rows = np.flatnonzero((rest & size) != 0)
        done = (rest.take(rows) & (size - 1)) + 1
        position = start.take(rows) + done
        left, right = [t.take(rows) for t in totals], [run.take(position) for run in runs]
        for total, merged in zip(totals, merge(left, done, right, size), strict=True):
            total[rows] = merged
    return totals


def merge_extremes(a: Sequence[Array], _: object, b: Sequence[Array], __: object) -> list[Array]:
    """A summary is (minimum, maximum)."""
    return [np.minimum(a[0], b[0]), np.maximum(a[1], b[1])]


def merge_moments(
    a: Sequence[Array], a_count: int | Array, b: Sequence[Array], b_count: int
) -> list[Array]:
    """A summary is (first value, mean less the first value, sum of squares about the mean)."""
    gap = (b[0] - a[0]) + (b[1] - a[1])
    step = gap * (b_count / (a_count + b_count))
    return [a[0], a[1] + step, a[2] + b[2] + gap * step * a_count]


def nth_smallest(order: Array, start: Array, end: Array, ranks: Array) -> Array:
    """The index of the value with each rank (a row of `ranks` each) in each range.

    `order` sorts the values. This descends a wavelet matrix: each level splits the values
    stably on one bit of their overall rank, and every query follows its own side.
    """
    keys = np.empty(len(order), np.int32)
    keys[order] = np.arange(len(order), dtype=np.int32)
    queries = []
    for block in blocks(len(start), _QUERIES):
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
    return np.hstack([order.take(keys.take(bounds[0])) for _, bounds in queries])


def _descend(zeros_before: Array, rank: Array, bounds: Array) -> None:
    """Move each range, and the rank in it, to the side of the split that holds its answer."""
    before = zeros_before.take(bounds, mode="clip")
    zeros = before[1] - before[0]
    to_ones = (rank >= zeros).astype(np.int32)
    zeros *= to_ones
    rank -= zeros
    # Among the zeros a bound moves to `before`; among the ones, to all zeros plus the rest.
    bounds += zeros_before[-1]
    bounds -= before
    bounds -= before
    bounds *= to_ones
    bounds += before
