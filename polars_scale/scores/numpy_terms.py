"""Row terms that need logarithms, and so run in NumPy, with the checks of their domains."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels import buffers
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.scores.checks import squares_do_not_fit

Loss = Callable[[Array, Array, Array], Array]
"""A row term, from the truth, the prediction and their exact difference."""

_UNDERFLOWED = 1e-309
"""The least term of an error that is not 0, so that a mean of such terms is not taken for 0."""


class Above(NamedTuple):
    """A domain: the values above `limit`, and `limit` itself if it is `closed`."""

    limit: float
    closed: bool = False

    def excludes(self, values: Array) -> Array:
        """A mask of the values outside."""
        return np.less(values, self.limit) if self.closed else np.less_equal(values, self.limit)


@dataclass(frozen=True)
class RowTerms:
    """The loss of each row, or null if it has no truth.

    A value outside its domain raises an error if `strict`, and otherwise gives NaN.
    """

    loss: Loss
    domains: tuple[Above | None, Above | None]
    metric: str
    names: tuple[str, str]
    strict: bool

    def __call__(self, inputs: list[pl.Series]) -> pl.Series:
        """`inputs` are the truths and the predictions, and may also hold the exact errors."""
        arrays = [columns.to_floats(series) for series in inputs]
        terms = buffers.empty(len(inputs[0]))
        has_nan = in_parallel(
            lambda block: self._fill(terms[block], *(array[block] for array in arrays)),
            blocks(len(terms)),
        )
        return columns.to_series(terms, np.isnan(arrays[0]) if any(has_nan) else None)

    def _fill(self, out: Array, truth: Array, prediction: Array, *exact: Array) -> bool:
        """Write the terms of one block. Returns whether any of them is NaN."""
        error = exact[0].copy() if exact else np.subtract(truth, prediction, out=out)
        terms = self.loss(truth, prediction, error)
        for values, domain, name in zip((truth, prediction), self.domains, self.names, strict=True):
            if domain is not None and domain.excludes(np.fmin.reduce(values)):
                outside = domain.excludes(values) & (truth == truth)
                if self.strict and outside.any():
                    rule = f"{'below' if domain.closed else 'not above'} {domain.limit:g}"
                    problem = f"is {rule}; clip it, or use a metric such as rmse"
                    raise bad_value(self.metric, name, values[outside][0], problem)
                terms[outside] = np.nan
        highest = terms.max()
        if not highest < inf and ((terms == inf) & np.isfinite(truth - prediction)).any():
            raise DataError(f"{self.metric}: {squares_do_not_fit(self.names[0])}")
        if not terms.min() >= _UNDERFLOWED:
            terms[(terms < _UNDERFLOWED) & (truth != prediction)] = _UNDERFLOWED
        if terms is not out:
            out[:] = terms
        return bool(np.isnan(highest))
