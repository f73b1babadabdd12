"""Row terms that need logarithms, and so run in NumPy, with the checks of their domains."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns
from polars_scale.errors import bad_value
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel

Loss = Callable[[Array, Array, Array], Array]
"""A row term, from the truth, the prediction and their exact difference."""


class Above(NamedTuple):
    """A domain: the values above `limit`, and `limit` itself if it is `closed`."""

    limit: float
    closed: bool = False

    def excludes(self, values: Array) -> Array:
        """A mask of the values outside."""
        return np.less(values, self.limit) if self.closed else np.less_equal(values, self.limit)


def row_terms(
    loss: Loss,
    domains: tuple[Above | None, Above | None],
    strict_metric: str | None,
    names: tuple[str, str],
    inputs: list[pl.Series],
) -> pl.Series:
    """The loss of the truths and predictions in `inputs`, which may also hold the exact errors.

    Outside a domain it raises an error for `strict_metric`, or gives NaN if that is None.
    """
    truths, predictions, *errors = (columns.to_floats(series) for series in inputs)

    def terms_of(block: slice) -> Array:
        truth, prediction = truths[block], predictions[block]
        terms = loss(truth, prediction, errors[0][block] if errors else truth - prediction)
        for values, domain, name in zip((truth, prediction), domains, names, strict=True):
            if domain is not None and domain.excludes(np.fmin.reduce(values, initial=inf)):
                outside = domain.excludes(values) & (truth == truth)
                if strict_metric and outside.any():
                    rule = f"{'below' if domain.closed else 'not above'} {domain.limit:g}"
                    problem = f"is {rule}; clip it, or use a metric such as rmse"
                    raise bad_value(strict_metric, name, values[outside][0], problem)
                terms[outside] = np.nan
        return terms

    parts = in_parallel(terms_of, blocks(len(truths)) or [slice(0)])
    terms = np.concatenate(parts) if parts[1:] else parts[0]
    return columns.to_series(terms, inputs[0].is_null() if inputs[0].has_nulls() else None)
