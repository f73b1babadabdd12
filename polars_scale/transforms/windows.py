"""An affine scaler fitted anew for each row, on the rows before it."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge import columns, expressions, times
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import Side, search_each
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, in_parallel
from polars_scale.statistics.sample import finish
from polars_scale.statistics.window import WindowSample
from polars_scale.transforms.affine import Affine
from polars_scale.transforms.base import Statistics
from polars_scale.transforms.chain import Chain
from polars_scale.transforms.learning import learn_statistics

_DURATION = re.compile(r"(\d+(ns|us|ms|s|mo|m|h|d|w|q|y))+|\d+i")


@dataclass(frozen=True, eq=False)
class Window:
    """Which rows a row learns from: the last `size` rows, a `duration`, or all so far."""

    order_by: pl.Expr | None
    min_samples: int
    include_current: bool
    flat: str
    size: int | None = None
    duration: str | None = None

    @property
    def expands(self) -> bool:
        """Whether it holds all rows so far."""
        return self.size is None and self.duration is None

    @classmethod
    def of(
        cls,
        length: object,
        order_by: object,
        min_samples: int | None,
        *,
        include_current: bool,
        flat: str,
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
        least = (size or 2) if min_samples is None else min_samples
        least = arguments.integer("min_samples", least, 1, size or 2**53)
        include_current = arguments.flag("include_current", include_current)
        flat = arguments.choice("flat", flat, ("inf", "null", "one"))
        return cls(order, least, include_current, flat, size, duration)


def trailing(expr: pl.Expr, transform: Affine, window: Window) -> pl.Expr:
    """Each row scaled by the statistics of its own window."""

    def build(inputs: list[Typed]) -> pl.Expr:
        name = inputs[0].name
        dtype = transform.output_type(name, inputs[0].dtype)
        if window.duration is not None:
            times.require_clock(inputs[1].name, inputs[1].dtype, window.duration)
        kernel = partial(_scale, transform, window, name, inputs[-1].name)
        return expressions.per_group([typed.expr for typed in inputs], kernel, dtype)

    return with_types([expr] if window.order_by is None else [expr, window.order_by], build)


def _scale(
    transform: Affine,
    window: Window,
    name: str,
    time_name: str,
    inputs: list[pl.Series],
    offsets: Array | None,
) -> pl.Series:
    series, *order_by = inputs
    data = columns.to_segments(series, offsets)
    keys = (
        times.sort_keys(transform.name, time_name, order_by[0], window.duration) if order_by else []
    )
    order = _time_order(data, keys[0]) if keys else None
    if order is not None:
        data, keys = data.take(order, data.offsets), [key[order] for key in keys]
    result, nulls = _scale_in_order(
        transform, window, name, series.dtype, data, *_ranges(window, data, keys)
    )
    if order is not None:
        result[order], nulls[order] = result.copy(), nulls.copy()
    return columns.to_series(result, pl.Series(nulls) | series.is_null())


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
        if keys and (window.expands or not window.include_current):
            end = _past_ties(data, keys[0], end, include_current=window.include_current)
        return (first if window.size is None else np.maximum(first, end - window.size)), end
    ordered, (now, opens) = data.like(keys[0]), keys
    side: Side = "right" if window.include_current else "left"
    return first + search_each(ordered, opens, side), first + search_each(ordered, now, side)


def _past_ties(data: Segments, time: Array, end: Array, *, include_current: bool) -> Array:
    """Window ends moved so that each holds all the rows of the current time, or none of them."""
    is_first = np.append(True, time[1:] != time[:-1])
    is_first[data.offsets[:-1][data.lengths > 0]] = True
    if is_first.all():
        return end
    bounds = np.append(np.flatnonzero(is_first), len(time))
    return np.repeat(bounds[1:] if include_current else bounds[:-1], np.diff(bounds))


def _scale_in_order(
    transform: Affine,
    window: Window,
    name: str,
    dtype: pl.DataType,
    data: Segments,
    start: Array,
    end: Array,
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
        column = present.in_rows(span)
        sample = WindowSample(
            column, first - span.start, last - span.start, expanding=window.expands
        )
        statistics = finish(learn_statistics(transform, sample, name))
        residual = None if data.residual is None else data.residual[rows]
        out = np.empty(len(rows), result.dtype)
        x = Rows(data.values[rows], slice(None), residual, data.precision)
        is_jump = None
        if window.flat != "one":
            x, is_jump = _after_flat_windows(transform, statistics, x, data.noise)
        if (lost := Chain.of(transform, statistics, name, dtype).on_rows(x, out)) is not None:
            nulls[rows] = lost
        if window.flat == "null" and is_jump is not None:
            nulls[rows] |= is_jump
        result[rows] = out

    in_parallel(fill, _blocks(end - start))
    return result, nulls


def _after_flat_windows(
    transform: Affine, statistics: Statistics, x: Rows, noise: float
) -> tuple[Rows, Array | None]:
    """Values to scale in place of `x`, and a mask of those that leave a window with no spread.

    Such a value is infinitely many spreads from the centre, so infinity takes its place.
    """
    if not transform.divides or not (is_flat := statistics[transform.spread_name] == 0).any():
        return x, None
    c = transform.coefficients(statistics, x.precision)
    centre = c.get("centre", np.zeros(len(is_flat)))
    deviation = x.minus(centre) - c.get("residual", 0)
    at_centre = is_flat & is_noise(np.abs(deviation), centre, noise)
    is_jump = is_flat & ~at_centre & (deviation == deviation)
    values = np.where(is_jump, np.copysign(np.inf, deviation), x.values)
    return x._replace(values=np.where(at_centre, centre, values) if noise else values), is_jump


def _blocks(lengths: Array) -> list[slice]:
    """Blocks at least as long as the window that they start with, so that work stays linear."""
    bounds = [0]
    while bounds[-1] < len(lengths):
        bounds.append(bounds[-1] + max(BLOCK // 2, int(lengths[bounds[-1]])))
    return [slice(*bounds[i : i + 2]) for i in range(len(bounds) - 1)]
