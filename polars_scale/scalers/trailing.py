"""An affine scaler fitted anew for each row, on the rows before it."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge import columns, expressions
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import Side, search_each
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, in_parallel
from polars_scale.scalers.base import Scaling
from polars_scale.scalers.model import Model, learn_statistics
from polars_scale.statistics.sample import finish
from polars_scale.statistics.window import WindowSample

_DURATION = re.compile(r"(\d+(ns|us|ms|s|mo|m|h|d|w|q|y))+|\d+i")


@dataclass(frozen=True, eq=False)
class Window:
    """Which rows a row learns from: the last `size` rows, a `duration`, or all so far."""

    order_by: pl.Expr | None
    min_samples: int
    include_current: bool
    size: int | None = None
    duration: str | None = None

    @property
    def expands(self) -> bool:
        """Whether it holds all rows so far."""
        return self.size is None and self.duration is None

    @classmethod
    def of(
        cls, length: object, order_by: object, min_samples: int | None, *, include_current: bool
    ) -> "Window":
        """From a user's arguments. A `length` of None is an expanding window."""
        order = None if order_by is None else expressions.to_expr("order_by", order_by)
        if order is not None and isinstance(order_by, list | tuple) and len(order_by) > 1:
            order = pl.struct(order)
        size = duration = None
        if isinstance(length, timedelta):
            length = f"{length // timedelta(microseconds=1)}us"
        if isinstance(length, str):
            if not _DURATION.fullmatch(length) or not re.search("[1-9]", length):
                raise ValueError(f"window must be a positive duration such as '7d', not {length!r}")
            if order is None:
                raise ValueError("a duration window needs order_by to name the time column")
            duration = length
        elif length is not None:
            size = arguments.integer("window", length, 1)
        least = (size or 1) if min_samples is None else min_samples
        least = arguments.integer("min_samples", least, 1, size or 2**53)
        return cls(order, least, arguments.flag("include_current", include_current), size, duration)


def trailing(expr: pl.Expr, scaling: Scaling, window: Window) -> pl.Expr:
    """Each row scaled by the statistics of its own window."""

    def build(inputs: list[Typed]) -> pl.Expr:
        name = inputs[0].name
        dtype = scaling.output_type(name, inputs[0].dtype)
        times = _times(inputs[1], window.duration) if window.order_by is not None else []
        kernel = partial(_scale, scaling, window, name, inputs[-1].name)
        return expressions.per_group([inputs[0].expr, *times], kernel, dtype).alias(name)

    return with_types([expr] if window.order_by is None else [expr, window.order_by], build)


def _times(order: Typed, duration: str | None) -> list[pl.Expr]:
    """Each row's time and, for a duration, the time at which its window opens."""
    time = order.expr
    if duration is None:
        return [time]
    if duration.endswith("i") and order.dtype.is_integer():
        time = time.cast(pl.Int64)
        return [time, time - int(duration[:-1])]
    if not duration.endswith("i") and order.dtype in (pl.Date, pl.Datetime):
        time = time.cast(pl.Datetime("us")) if order.dtype == pl.Date else time
        return [time, time.dt.offset_by(f"-{duration}")]
    raise DataError(
        f"rolling: order_by column {order.name!r} has type {order.dtype}, which does not fit the "
        f"window {duration!r}; use dates or datetimes with '7d', and integers with '7i'"
    )


def _scale(
    scaling: Scaling,
    window: Window,
    name: str,
    time_name: str,
    inputs: list[pl.Series],
    offsets: Array | None,
) -> pl.Series:
    series, *times = inputs
    data = columns.to_segments(series, offsets)
    keys = [_sort_key(scaling, time_name, time) for time in times]
    order = _time_order(data, keys[0]) if keys else None
    if order is not None:
        data, keys = data.take(order, data.offsets), [key[order] for key in keys]
    result, nulls = _scale_in_order(scaling, window, name, data, *_ranges(window, data, keys))
    if order is not None:
        result[order], nulls[order] = result.copy(), nulls.copy()
    return columns.to_series(result, pl.Series(nulls) | series.is_null())


def _sort_key(scaling: Scaling, name: str, time: pl.Series) -> Array:
    if time.has_nulls() or (time.dtype.is_float() and time.is_nan().any()):
        problem = "is no place in time; fill it or filter those rows out"
        raise bad_value(scaling.name, name, "null" if time.has_nulls() else "NaN", problem)
    is_plain = time.dtype.is_temporal() or time.dtype in (pl.Int64, pl.Int32, pl.Float64)
    return (time.to_physical() if is_plain else time.rank("dense")).to_numpy()


def _time_order(data: Segments, time: Array) -> Array | None:
    """The rows of each group by time, ties as they came. None if they already are."""
    steps_back = np.flatnonzero(time[1:] < time[:-1]) + 1
    if len(steps_back) < data.n_groups and np.isin(steps_back, data.offsets).all():
        return None
    frame = pl.DataFrame({"group": data.groups, "time": time})
    by = ["time"] if data.n_groups == 1 else ["group", "time"]
    return frame.select(pl.arg_sort_by(by, maintain_order=True)).to_series().to_numpy()


def _ranges(window: Window, data: Segments, keys: list[Array]) -> tuple[Array, Array]:
    """The first row of each row's window, and the row after its last."""
    first = np.repeat(data.offsets[:-1], data.lengths)
    if window.duration is None:
        end = np.arange(len(first)) + window.include_current
        return (first if window.size is None else np.maximum(first, end - window.size)), end
    times, (now, opens) = data.like(keys[0]), keys
    side: Side = "right" if window.include_current else "left"
    return first + search_each(times, opens, side), first + search_each(times, now, side)


def _scale_in_order(
    scaling: Scaling, window: Window, name: str, data: Segments, start: Array, end: Array
) -> tuple[Array, Array]:
    present = data.without_nan()
    if present is not data:
        before = offsets_of(data.values == data.values)
        start, end = before[start], before[end]
    nulls = end - start < window.min_samples
    result = np.zeros(len(start), np.float32 if data.precision is np.float32 else np.float64)

    def fill(block: slice) -> None:
        rows = np.flatnonzero(~nulls[block]) + block.start
        if not len(rows):
            return
        first, last = start[rows], end[rows]
        span = slice(first.min(), last.max())
        values = present.rows(span)
        sample = WindowSample(
            values.values,
            values.residual,
            first - span.start,
            last - span.start,
            expanding=window.expands,
        )
        model = Model(scaling, finish(learn_statistics(scaling, sample, name)))
        residual = None if data.residual is None else data.residual[rows]
        out = np.empty(len(rows), result.dtype)
        x = Rows(data.values[rows], slice(None), residual, data.precision)
        if (lost := model.evaluate(x, out, name)) is not None:
            nulls[rows] = lost
        result[rows] = out

    in_parallel(fill, _blocks(end - start))
    return result, nulls


def _blocks(lengths: Array) -> list[slice]:
    """Blocks at least as long as the window that they start with, so that work stays linear."""
    bounds = [0]
    while bounds[-1] < len(lengths):
        bounds.append(bounds[-1] + max(BLOCK // 2, int(lengths[bounds[-1]])))
    return [slice(*bounds[i : i + 2]) for i in range(len(bounds) - 1)]
