"""The rows that a fit learns from."""

import numpy as np

from polars_scale.bridge.columns import training_rows
from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import QUICK_BLOCK, blocks, in_parallel
from polars_scale.statistics.requests import total_weight


def counted_rows(
    operation: str,
    column: str,
    data: Segments,
    used: Array | None = None,
    weights: Array | None = None,
) -> Segments:
    """The `used` rows of positive weight. If two quick reads find no bad weight, that is all."""
    if weights is None:
        return training_rows(operation, column, data, used)
    lowest = np.min(
        [1, *in_parallel(lambda b: weights[b].min(), blocks(len(weights), QUICK_BLOCK))]
    )
    rows = data.weighted(weights)
    if lowest >= 0 and np.isfinite(total_weight(rows)).all():
        if lowest == 0:
            used = weights > 0 if used is None else used & (weights > 0)
        return rows if used is None else rows.keep(used)
    rows = training_rows(operation, column, data, used, weights)
    if np.isinf(total_weight(rows)).any():
        raise DataError(
            f"{operation}: the sum of the weights of column {column!r} overflows; "
            "divide them by a constant first"
        )
    return rows
