"""An affine scaler fitted anew for each row, on the rows before it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np
import polars as pl

from polars_scale.bridge import columns, expressions, times
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.kernels import buffers
from polars_scale.kernels.indices import offsets_of, scattered
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel
from polars_scale.statistics.sample import finish
from polars_scale.statistics.window import DecayingSample, ExpandingSample, WindowSample
from polars_scale.transforms.affine import Affine, MinMax, Robust
from polars_scale.transforms.base import OR_NULL, Statistics
from polars_scale.transforms.chain import Chain, Link
from polars_scale.transforms.learning import learn_statistics
from polars_scale.transforms.rules import OR_OUTSIDE, Problem
from polars_scale.transforms.window_bounds import Timeline, Window


@dataclass(frozen=True, eq=False)
class Trailing:
    """A scaler on a trailing window. It scales the window's own column, or else `values`."""

    transform: Affine
    window: Window
    values: pl.Expr | None
    inverse: bool

    def on(self, column: pl.Expr) -> pl.Expr:
        """The expression in which the windows of `column` give the statistics."""
        # The first input gives its name to the result.
        roles = {"values": self.values, "column": column, "time": self.window.order_by}
        given = {role: expr for role, expr in roles.items() if expr is not None}
        return with_types(
            list(given.values()), lambda inputs: self._build(dict(zip(given, inputs, strict=True)))
        )

    def _build(self, inputs: dict[str, Typed]) -> pl.Expr:
        column = inputs["column"]
        dtype = self.transform.scaled_type(column.name, column.dtype)
        if values := inputs.get("values"):
            dtype = self._output_type(values.name, values.dtype)
        for duration in self.window.durations:
            time = inputs["time"]
            times.require_clock(self.window.name, time.name, time.dtype, duration)
        kernel = partial(self._kernel, {role: typed.name for role, typed in inputs.items()})
        return expressions.per_group([typed.expr for typed in inputs.values()], kernel, dtype)

    def _output_type(self, name: str, dtype: pl.DataType) -> pl.DataType:
        if not isinstance(dtype, pl.Struct):
            return self.transform.scaled_type(name, dtype)
        return pl.Struct(
            {f.name: self.transform.scaled_type(f.name, f.dtype) for f in dtype.fields}
        )

    def _kernel(
        self, names: dict[str, str], series: list[pl.Series], offsets: Array | None
    ) -> pl.Series:
        inputs = dict(zip(names, series, strict=True))
        timeline, order = Timeline(columns.to_segments(inputs["column"], offsets)), None
        if "time" in inputs:
            time = times.checked(self.transform.name, names["time"], inputs["time"])
            timeline, order = Timeline.of(timeline.data, time, self.window).sorted()
        windows = _Windows(self.window, timeline)

        name, given = names.get("values", names["column"]), series[0]
        is_struct = isinstance(given.dtype, pl.Struct)
        parts = given.struct.unnest().to_dict() if is_struct else {name: given}
        outputs = [_Output(name, columns.unnamed(part)) for name, part in parts.items()]

        def fill(block: slice) -> None:
            if (sample := windows.sample(block)) is None:
                return
            statistics = finish(learn_statistics(self.transform, sample, names["column"]))
            rows = block if order is None else order[block]
            for output in outputs:
                x = output.rows(rows, windows.is_short[block])
                output.put(rows, *self._apply(statistics, output, x, sample.noise))

        in_parallel(fill, windows.blocks(self.transform))
        is_short = windows.is_short if order is None else scattered(windows.is_short, order)
        results = {output.name: output.to_series(is_short) for output in outputs}
        return pl.DataFrame(results).to_struct() if is_struct else results[name]

    def _apply(
        self, statistics: Statistics, output: _Output, x: Rows, noise: float
    ) -> tuple[Array, list[Array | None]]:
        """Each value scaled by its own window's statistics, and masks of those that are null."""
        transform, flat, is_jump = self.transform, self.window.flat, None
        is_flat = statistics[transform.spread_name] == 0
        if flat != "one" and transform.divides and is_flat.any():
            is_flat &= ~np.isnan(x.values)
            if self.inverse:
                scaled_centre = transform.low if isinstance(transform, MinMax) else 0.0
                x = x._replace(values=np.where(is_flat, scaled_centre, x.values))
            else:
                c = transform.coefficients(statistics, x.precision)
                x, is_jump = _after_flat_windows(x, is_flat, c, noise)
        schema = {output.name: output.series.dtype}
        chain = _WindowChain([Link(transform, statistics)], schema, inverse=self.inverse)
        results = np.empty(len(x.values), output.results.dtype)
        return results, [chain.on_rows(x, results), is_jump if flat == "null" else None]


class _Windows:
    """Each row's window, as a range of the values that are not missing."""

    def __init__(self, window: Window, timeline: Timeline) -> None:
        self.window, self.present = window, timeline.data.without_nan()
        self.start, self.end = timeline.bounds(window)
        if window.half_life:
            self.clock, self.half_life = timeline.decay(window.half_life)
        if self.present is not timeline.data:
            is_present = ~np.isnan(timeline.data.values)
            before = offsets_of(is_present)
            self.start, self.end = before[self.start], before[self.end]
            if window.half_life:
                self.clock = self.clock[is_present]
        self.is_short = np.empty(len(self.start), bool)
        for block in blocks(len(self.start)):
            self.is_short[block] = self.end[block] - self.start[block] < window.min_samples
        self.lock = Lock()

    def blocks(self, transform: Affine) -> list[slice]:
        """Blocks of rows, each at least as long as its first window, so that work stays linear.

        Expanding windows that need no sort share their running statistics, so any block will do.
        """
        sorts = isinstance(transform, Robust) or self.present.residual is not None
        if self.window.name == "expanding" and not sorts:
            return blocks(len(self.start))
        size, found, row = BLOCK if self.window.half_life else BLOCK // 2, [], 0
        while row < len(self.start):
            found.append(slice(row, row + max(size, int(self.end[row] - self.start[row]))))
            row = found[-1].stop
        return found

    def sample(self, block: slice) -> WindowSample | None:
        """The windows of a block of rows, or None if all of them hold too few values."""
        start, end, is_short = self.start[block], self.end[block], self.is_short[block]
        if is_short.all():
            return None
        # A short window borrows the nearest full one before it, or else the first. Its result is
        # dropped later, which is quicker than taking its row out of every column.
        if len(short := np.flatnonzero(is_short)):
            lenders = np.maximum.accumulate(np.where(is_short[short - 1], 0, short - 1))
            lenders = lenders.clip(min=is_short.argmin())
            start, end = start.copy(), end.copy()
            start[short], end[short] = start[lenders], end[lenders]

        span = slice(start.min(), end.max())
        ranges = self.present.in_rows(span), start - span.start, end - span.start
        if self.window.half_life:
            return DecayingSample(*ranges, clock=self.clock[span], half_life=self.half_life)
        if self.window.length is None:
            return ExpandingSample(*ranges, whole=self.present, first=span.start, lock=self.lock)
        return WindowSample(*ranges)


class _WindowChain(Chain):
    """Its errors advise `strict`, since a window's inverse has no `outside`."""

    def message(self, problem: Problem, shown: object) -> str:
        return super().message(problem, shown).replace(OR_OUTSIDE, f"clip it first{OR_NULL}")


class _Output:
    """A column to scale and its results, with the rows in the order in which they came."""

    def __init__(self, name: str, series: pl.Series) -> None:
        self.name, self.series, self.data = name, series, columns.to_segments(series)
        dtype = np.float32 if self.data.precision is np.float32 else np.float64
        self.results, self.nulls = buffers.empty(len(series), dtype), np.zeros(len(series), bool)

    def rows(self, rows: slice | Array, is_short: Array) -> Rows:
        """Some rows, each a group of its own. Those whose window is short become missing."""
        data = self.data
        values = data.values[rows].copy()
        values[is_short] = np.nan
        residual = None if data.residual is None else data.residual[rows]
        return Rows(values, slice(None), residual, data.precision)

    def put(self, rows: slice | Array, results: Array, nulls: list[Array | None]) -> None:
        self.results[rows] = results
        for mask in nulls:
            if mask is not None:
                self.nulls[rows] |= mask

    def to_series(self, is_short: Array) -> pl.Series:
        nulls = pl.Series(self.nulls | is_short)
        if self.series.has_nulls():
            nulls |= self.series.is_null()
        return columns.to_series(self.results, nulls)


def _after_flat_windows(x: Rows, is_flat: Array, c: Statistics, noise: float) -> tuple[Rows, Array]:
    """Values to scale in place of `x`, and a mask of those that jump away from a flat window.

    A jump is infinitely many spreads from the centre, so infinity takes its place. A value that
    only rounding noise parts from the centre becomes the centre.
    """
    centre = c.get("centre", np.zeros(len(is_flat)))
    deviation = x.minus(centre) - c.get("residual", 0)
    is_jump = is_flat & ~is_noise(np.abs(deviation), centre, noise)
    values = np.where(is_flat, x.values - deviation, x.values)
    return x._replace(values=np.where(is_jump, np.copysign(np.inf, deviation), values)), is_jump
