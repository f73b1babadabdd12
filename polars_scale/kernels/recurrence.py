"""Linear recurrences, `y[i] = decay[i] * y[i - 1] + term[i]`, that start anew in each group."""

import numpy as np

from polars_scale.kernels.indices import offsets_of, ranges
from polars_scale.kernels.rows import Array

_CHUNK = 16


class Chunks:
    """Each group cut into chunks, which are the columns of a matrix.

    One step of a recurrence is then one operation on a row of the matrix. The cuts depend only on
    a value's place in its group, so neither later values nor other groups change its result.
    """

    def __init__(self, offsets: Array) -> None:
        lengths = np.diff(offsets)
        counts = -(-lengths // _CHUNK)
        self.numbers = ranges(np.zeros_like(counts), counts)
        """The place of each chunk in its group."""
        self.firsts = offsets_of(counts)[:-1]
        """The first chunk of each group. No group may be empty."""
        starts = np.repeat(offsets[:-1], counts) + _CHUNK * self.numbers
        self._sources = starts + np.arange(_CHUNK)[:, None]
        self._padding = np.repeat(_CHUNK * self.firsts - offsets[:-1], lengths)

    def matrix(self, values: Array) -> Array:
        """The values in chunks. Whatever follows a group fills its last chunk."""
        return np.asarray(values.take(self._sources, mode="clip"))

    def cells(self, rows: Array) -> Array:
        """Where the given values are in the flattened matrix."""
        place = rows + self._padding.take(rows)
        chunk = place // _CHUNK
        return np.asarray((place - chunk * _CHUNK) * len(self.numbers) + chunk)

    def solve(self, decay: Array, terms: Array, add: np.ufunc = np.add) -> Array:
        """Overwrite `terms` with `y`, by a chunked scan: within chunks, across them, and back."""
        product = decay.copy()
        for row in range(1, _CHUNK):
            add(terms[row], decay[row] * terms[row - 1], out=terms[row])
            product[row] *= product[row - 1]

        # A Hillis-Steele scan gives the result at the end of each chunk.
        ends, factor = terms[-1].copy(), product[-1].copy()
        for bit in range(int(self.numbers.max()).bit_length()):
            step = 1 << bit
            joined = add(ends[step:], factor[step:] * ends[:-step])
            np.copyto(ends[step:], joined, where=self.numbers[step:] >= step)
            factor[step:] = factor[step:] * factor[:-step]

        carried = np.append(0, ends[:-1])
        carried[self.firsts] = 0
        product *= carried
        add(terms, product, out=terms)
        return terms
