"""An affine scaler fitted anew for each row, on the rows before it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polars_scale.bridge import columns, expressions, times
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.threads import BLOCK, in_parallel
from polars_scale.statistics.sample import finish
from polars_scale.statistics.window import DecayingSample, WindowSample
from polars_scale.transforms.affine import Affine, MinMax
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
        if (time := inputs.get("time")) is not None:
            time = times.checked(self.transform.name, names["time"], time)
            time = times.as_clock(time) if self.window.durations else time
        timeline, order = Timeline(columns.to_segments(inputs["column"], offsets), time).sorted()

        name, given = names.get("values", names["column"]), series[0]
        is_struct = isinstance(given.dtype, pl.Struct)
        parts = given.struct.unnest().to_dict() if is_struct else {name: given}
        outputs = [_Output(self, name, columns.unnamed(part)) for name, part in parts.items()]
        windows = _Windows(self.window, timeline)

        def fill(block: slice) -> None:
            if len(rows := windows.filled(block)):
                statistics = finish(
                    learn_statistics(self.transform, windows.sample(rows), names["column"])
                )
                places = rows if order is None else order.take(rows)
                for output in outputs:
                    output.fill(places, statistics, timeline.data.noise)

        in_parallel(fill, windows.blocks())
        results = {output.name: output.to_series() for output in outputs}
        return pl.DataFrame(results).to_struct() if is_struct else outputs[0].to_series()


class _Windows:
    """Each row's window, as a range of the values that are not missing."""

    def __init__(self, window: Window, timeline: Timeline) -> None:
        self.window, self.present = window, timeline.data.without_nan()
        self.start, self.end = timeline.bounds(window)
        if window.half_life:
            self.clock, self.half_life = timeline.clock(window.half_life)
        if self.present is not timeline.data:
            is_present = ~np.isnan(timeline.data.values)
            before = offsets_of(is_present)
            self.start, self.end = before[self.start], before[self.end]
            if window.half_life:
                self.clock = self.clock[is_present]

    def blocks(self) -> list[slice]:
        """Blocks of rows, each at least as long as its first window, so that work stays linear."""
        blocks, row = [], 0
        while row < len(self.start):
            blocks.append(slice(row, row + max(BLOCK // 2, int(self.end[row] - self.start[row]))))
            row = blocks[-1].stop
        return blocks

    def filled(self, block: slice) -> Array:
        """The rows in a block whose windows hold enough values."""
        counts = self.end[block] - self.start[block]
        return np.flatnonzero(counts >= self.window.min_samples) + int(block.start)

    def sample(self, rows: Array) -> WindowSample:
        """The windows of some rows."""
        start, end = self.start.take(rows), self.end.take(rows)
        span = slice(start.min(), end.max())
        ranges = self.present.in_rows(span), start - span.start, end - span.start
        if self.window.half_life:
            return DecayingSample(*ranges, clock=self.clock[span], half_life=self.half_life)
        return WindowSample(*ranges, expanding=self.window.length is None)


class _WindowChain(Chain):
    """Its errors advise `strict`, since a window's inverse has no `outside`."""

    def message(self, problem: Problem, shown: object) -> str:
        return super().message(problem, shown).replace(OR_OUTSIDE, f"clip it first{OR_NULL}")


class _Output:
    """One column's results, in the order in which its rows came. Each is null until filled."""

    def __init__(self, scaler: Trailing, name: str, series: pl.Series) -> None:
        self.scaler, self.name, self.series = scaler, name, series
        self.data = columns.to_segments(series)
        is_single = self.data.precision is np.float32
        self.results = np.zeros(len(series), np.float32 if is_single else np.float64)
        self.nulls = np.ones(len(series), bool)

    def to_series(self) -> pl.Series:
        return columns.to_series(self.results, pl.Series(self.nulls) | self.series.is_null())

    def fill(self, rows: Array, statistics: Statistics, noise: float) -> None:
        """Scale some rows, each by the statistics of its own window."""
        scaler, data = self.scaler, self.data
        transform, flat = scaler.transform, scaler.window.flat
        residual = None if data.residual is None else data.residual.take(rows)
        x = Rows(data.values.take(rows), slice(None), residual, data.precision)
        links, schema = [Link(transform, statistics)], {self.name: self.series.dtype}
        chain = _WindowChain(links, schema, inverse=scaler.inverse)
        out, nulls = np.empty(len(rows), self.results.dtype), np.zeros(len(rows), bool)

        is_flat = statistics[transform.spread_name] == 0
        if flat != "one" and transform.divides and is_flat.any():
            c = transform.coefficients(statistics, x.precision)
            is_flat &= ~np.isnan(x.values)
            if scaler.inverse:
                x = x._replace(values=np.where(is_flat, _scaled_centre(transform), x.values))
            else:
                x, is_jump = _after_flat_windows(x, is_flat, c, noise)
                nulls = is_jump if flat == "null" else nulls
        lost = chain.on_rows(x, out)
        self.results[rows], self.nulls[rows] = out, nulls if lost is None else nulls | lost


def _scaled_centre(transform: Affine) -> float:
    return transform.low if isinstance(transform, MinMax) else 0.0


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
