"""The rows that a fit learns from."""

import numpy as np

from polars_scale.bridge.columns import bad_weight
from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import total_weight


def counted_rows(
    operation: str,
    column: str,
    data: Segments,
    used: Array | None = None,
    weights: Array | None = None,
) -> Segments:
    """The `used` rows of positive weight. If one quick read finds no bad weight, that is all."""
    if weights is None:
        return data if used is None else data.keep(used)
    rows = data.weighted(weights)
    lowest, totals = rows.weighed()
    if lowest >= 0 and np.isfinite(totals).all():
        if lowest == 0:
            used = weights > 0 if used is None else used & (weights > 0)
        return rows if used is None else rows.keep(used)
    rows = _checked_rows(operation, column, data, used, weights)
    if np.isinf(total_weight(rows)).any():
        raise DataError(
            f"{operation}: the sum of the weights of column {column!r} overflows; "
            "divide them by a constant first"
        )
    return rows


def _checked_rows(
    operation: str, column: str, data: Segments, used: Array | None, weights: Array
) -> Segments:
    """The same, where weights may be missing. Only a row that counts can have a bad weight."""
    counted = (data.values == data.values) & (np.abs(weights) > 0)
    used = counted if used is None else used & counted
    if (bad := used & ((weights < 0) | (weights == np.inf))).any():
        raise bad_weight(operation, column, weights[bad][0])
    return data.weighted(weights).keep(used)
