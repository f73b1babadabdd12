"""Indices that lay out rows in consecutive groups."""

import numpy as np

from polars_scale.kernels import buffers
from polars_scale.kernels.rows import Array, Runs
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel


def offsets_of(lengths: Array) -> Array:
    """Where each run starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return indices


def runs_in(offsets: Array, lengths: Array, block: slice) -> int | Runs:
    """The runs that a block of rows lies in, cut to the block, or the number of the only one."""
    if len(lengths) == 1:
        return 0
    if block.stop - block.start == offsets[-1] and lengths.all():
        return Runs(0, lengths)
    first, last = offsets.searchsorted((block.start, block.stop - 1), "right") - 1
    if first == last:
        return int(first)
    inside = lengths[first : last + 1].copy()
    inside[0] -= block.start - offsets[first]
    inside[-1] -= offsets[last + 1] - block.stop
    return Runs(int(first), inside)


def places_by_group(group: Array, n_groups: int) -> tuple[Array, Array]:
    """Where each row goes if rows are sorted stably by group, and the size of each group."""
    n_groups = int(n_groups)
    pieces = blocks(len(group), max(BLOCK, 2 * n_groups))
    counts = np.array(
        [np.bincount(group[block], minlength=n_groups) for block in pieces], np.int64
    ).reshape(len(pieces), n_groups)
    sizes, places = counts.sum(axis=0), buffers.empty(len(group), np.intp)
    starts = offsets_of(sizes)[:-1] + counts.cumsum(axis=0) - counts

    def fill(i: int) -> None:
        own = group[pieces[i]]
        # Sorting numbers that hold the group and then the row is far quicker than `argsort`.
        bits = (len(own) - 1).bit_length()
        order: Array = own.astype(np.uint32 if n_groups << bits <= 1 << 32 else np.uint64)
        order <<= bits
        order |= np.arange(len(own), dtype=order.dtype)
        order.sort()
        order &= (1 << bits) - 1
        places[pieces[i]][order.astype(np.intp)] = ranges(starts[i], counts[i])

    in_parallel(fill, range(len(pieces)))
    return places, sizes


def scattered(values: Array, places: Array) -> Array:
    """Each value at its place. With few groups this is kinder to the cache than gathering."""
    result = buffers.empty(len(values), values.dtype)
    result[places] = values
    return result
