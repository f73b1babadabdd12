"""Histogram cells numbered by the top bits of a float. They save a search or a sort."""

from typing import NamedTuple

import numpy as np

from polars_scale.kernels.rows import Array

_LARGEST = np.finfo(float).max / 4


class Cells(NamedTuple):
    """A grid, even near its low end and logarithmic beyond. A larger value never has a lower cell.

    Cell 0 and the last one are for all that lies outside, and their numbers need clipping.
    """

    origin: float
    shift: int
    first: int
    size: int

    @classmethod
    def spanning(cls, ordered: Array, size: int) -> "Cells":
        """At most about `size` cells, from the first of some sorted values to the last."""
        low, near, high = ordered[[0, len(ordered) // 100, -1]].clip(-_LARGEST, _LARGEST)
        origin = low - (near - low or (high - low) / size or 1)
        start, end = (np.array([low, high]) - origin + 0.0).view(np.int64).tolist()
        shift = max(((end - start) // size).bit_length(), 1)
        first = (start >> shift) - 1
        return cls(origin, shift, max(first, 0), (end >> shift) - first + 2)

    def of(self, values: Array) -> Array:
        """The cell of each value, not yet clipped."""
        cells: Array = (values - self.origin).view(np.int64)
        cells >>= self.shift
        cells -= self.first
        return cells

    def clipped(self, values: Array) -> Array:
        """The cell of each value."""
        cells = self.of(values)
        return cells.clip(0, self.size - 1, out=cells)
