"""A history in time order, and the scales that MASE and its kin take from it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from polars_scale.bridge import columns, expressions, times
from polars_scale.bridge.unstable import Typed
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels import naive
from polars_scale.kernels.naive import Naive
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.scores import integers

SCALES = pl.Struct({"absolute": pl.Float64, "squared": pl.Float64})
"""The mean absolute and the mean squared error of a naive forecast. Null if there is no scale."""


def in_time_order(rows: pl.DataFrame, repeated: Callable[[int, int], Exception]) -> pl.DataFrame:
    """Rows with each "series" in one run, by "time". Most tables need no full sort.

    `repeated` makes the error for a time that a series has twice, from that series and time.
    """
    if _is_in_order(rows) or _is_in_order(rows := nearly_sorted(rows)):
        return rows
    rows = rows.sort("series", "time")
    series, time = rows["series"].to_numpy(), rows["time"].to_numpy()
    if len(twice := np.flatnonzero((series[1:] == series[:-1]) & (time[1:] == time[:-1]))):
        raise repeated(int(series[twice[0]]), time[twice[0]].item())
    return rows


def _is_in_order(rows: pl.DataFrame) -> bool:
    series, time = rows["series"].to_numpy(), rows["time"].to_numpy()
    starts = run_starts(series)
    if len(starts) > series.max(initial=0) + 1:
        return False
    is_late = time[1:] <= time[:-1]
    is_late[starts[1:] - 1] = False
    return not is_late.any() and np.bincount(series[starts]).max(initial=0) <= 1


def nearly_sorted(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows sorted by "series", and by as many digits of their "time" as there is room for.

    The series, the time and the row number share one 64-bit integer. NumPy sorts those several
    times as fast as anything sorts by two keys.
    """
    series, time = rows["series"].to_numpy(), rows["time"].to_numpy()
    row_bits = len(series).bit_length()
    time_bits = min(64 - row_bits - int(series.max()).bit_length(), 50)
    first = float(time.min())
    factor = (2**time_bits - 1) / (float(time.max()) - first or 1)
    packed = np.empty(len(series), np.uint64)

    def pack(block: slice) -> None:
        place = np.fmax((time[block] - first) * factor, 0).astype(np.uint64)
        place |= series[block].astype(np.uint64) << time_bits
        packed[block] = place << row_bits | np.arange(block.start, block.stop, dtype=np.uint64)

    in_parallel(pack, blocks(len(packed)))
    packed.sort()
    order: Array = packed.astype(np.uint32) & (2**row_bits - 1)
    return rows[order]


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts."""
    return np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)[: len(values)]


def scales_of(operation: str, truth: str, sums: Array) -> pl.Series:
    """`SCALES` from the result of `naive.error_sums`."""
    absolute, squared = naive.scales(sums)
    if np.isinf(absolute).any():
        raise bad_value(operation, truth, "inf", "gives its history no scale; make it null")
    return pl.DataFrame({"absolute": absolute, "squared": squared}, nan_to_null=True).to_struct()


def query_scales(
    operation: str, forecast: Naive, truth: Typed, is_history: Typed, time: Typed | None
) -> pl.Expr:
    """An aggregate expression for the `SCALES` of the rows where `is_history` holds."""
    if is_history.dtype != pl.Boolean:
        raise DataError(
            f"{operation}: history must be Boolean, such as pl.col('day') <= cutoff, "
            f"but column {is_history.name!r} has type {is_history.dtype}"
        )
    values = integers.with_whole_decimals_as_integers(truth).expr
    # `when` gives a constant truth, or a constant mask, a value for every row.
    inputs = [
        pl.when(is_history.expr).then(values),
        is_history.expr & values.is_null().is_not_null(),
    ]
    inputs += [] if time is None else [time.expr]
    names = operation, truth.name, "" if time is None else time.name
    return expressions.one_per_group(inputs, partial(_of_groups, forecast, *names), SCALES)


def _of_groups(
    forecast: Naive,
    operation: str,
    truth: str,
    order_by: str,
    inputs: list[pl.Series],
    offsets: Array | None,
) -> pl.Series:
    assert offsets is not None
    values, is_history, *time = inputs
    groups, used = np.arange(len(offsets) - 1), is_history.fill_null(False)
    series = np.repeat(groups, np.diff(offsets))[used.to_numpy()]
    values = values.filter(used)
    if time:
        given = time[0].filter(used)
        ticks = times.ticks(times.checked(operation, order_by, given))

        def repeated(_: int, tick: int) -> Exception:
            problem = "a history has twice; score each series apart, with group_by or over"
            return bad_value(operation, order_by, given.filter(ticks == tick)[0], problem)

        rows = pl.DataFrame({"series": series, "time": ticks, "values": values})
        values = in_time_order(rows, repeated)["values"]
    history = columns.to_segments(values, series.searchsorted(np.arange(len(offsets))))
    sums = naive.error_sums(forecast, history, groups, history.offsets[1:])
    return scales_of(operation, truth, sums)
