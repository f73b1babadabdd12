"""Work along each group of an array. Groups of one length are the rows of one matrix."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel

Kernel = Callable[[list[Array], list[Array]], None]
"""Fills some matrices from others of the same shape."""


def along_groups(
    kernel: Kernel, offsets: Array, inputs: list[Array], outputs: list[Array]
) -> list[Array]:
    """Fill `outputs` by a kernel that gets a whole group in each row."""
    inputs, lengths = [np.ascontiguousarray(array) for array in inputs], offsets[1:] - offsets[:-1]

    def fill(groups: Array) -> None:
        starts, length = offsets[groups], int(lengths[groups[0]])
        if starts[-1] - starts[0] == length * (len(starts) - 1):  # Neighbours need no copy.
            run = slice(starts[0], starts[-1] + length)
            kernel(*([a[run].reshape(-1, length) for a in side] for side in (inputs, outputs)))
            return
        results = [np.empty((len(starts), length), array.dtype) for array in outputs]
        kernel([_windows(array, length)[starts] for array in inputs], results)
        for array, result in zip(outputs, results, strict=True):
            _windows(array, length)[starts] = result

    in_parallel(fill, _of_one_length(lengths))
    return outputs


def sort_rows(inputs: list[Array], outputs: list[Array]) -> None:
    """Sort each row of the first matrix. Any others follow its order."""
    if not inputs[1:]:
        outputs[0][:] = inputs[0]
        outputs[0].sort()
        return
    order = inputs[0].argsort()
    order += np.arange(0, order.size, order.shape[1])[:, None]
    for matrix, out in zip(inputs, outputs, strict=True):
        matrix.take(order, out=out, mode="clip")


def _of_one_length(lengths: Array) -> list[Array]:
    """The groups that hold values, in sets of one length and at most about a block in all."""
    # NumPy has a radix sort for small integers.
    order = lengths.astype(np.min_scalar_type(lengths.max(initial=0))).argsort(kind="stable")
    lengths = lengths[order]
    starts = np.flatnonzero(lengths != np.append(0, lengths[:-1])).tolist()
    return [
        order[start:end][block]
        for start, end in pairwise([*starts, len(order)])
        for block in blocks(end - start, max(1, BLOCK // int(lengths[start])))
    ]


def _windows(array: Array, length: int) -> Array:
    """A view with a row for each start. NumPy's own `sliding_window_view` is slow to make."""
    return np.ndarray((len(array) - length + 1, length), array.dtype, array, 0, array.strides * 2)
