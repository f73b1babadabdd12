"""Which rows a trailing window holds, and how old each of them is."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import times
from polars_scale.kernels import buffers
from polars_scale.kernels.rows import Array
from polars_scale.kernels.search import Side, search_each
from polars_scale.kernels.segments import Segments


@dataclass(frozen=True, eq=False)
class Window:
    """The rows that each row learns from. A number counts rows, and text is a duration."""

    order_by: pl.Expr | None
    min_samples: int
    include_current: bool
    gap: int | str | None
    flat: str
    length: int | str | None = None
    """None for all rows so far."""
    half_life: float | str | None = None
    """None for equal weights."""

    def __post_init__(self) -> None:
        if self.durations and self.order_by is None:
            raise ValueError(
                f"the duration {self.durations[0]!r} needs order_by to name the time column"
            )

    @property
    def name(self) -> str:
        """The method that makes it."""
        return "rolling" if self.length else "ewm" if self.half_life else "expanding"

    @property
    def durations(self) -> list[str]:
        """Those of its extents that are measured in time."""
        return [span for span in (self.length, self.half_life, self.gap) if isinstance(span, str)]


class Timeline(NamedTuple):
    """The rows of a column and their times. Windows need it `sorted`."""

    data: Segments
    ticks: Array | None = None
    """Numbers that sort as the times do. None if every row is a time of its own."""
    clock: pl.Series | None = None
    """The times themselves, if a duration needs them."""

    @classmethod
    def of(cls, data: Segments, time: pl.Series, window: Window) -> Timeline:
        """The rows with their times, not yet sorted."""
        clock = times.as_clock(time) if window.durations else None
        return cls(data, times.ticks(time if clock is None else clock), clock)

    def sorted(self) -> tuple[Timeline, Array | None]:
        """The rows by time, with ties as they came, and their order. None if nothing moves."""
        data, ticks, clock = self
        if ticks is None:
            return self, None
        steps_back = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
        if len(steps_back) < data.n_groups and np.isin(steps_back, data.offsets).all():
            return self, None
        frame = pl.DataFrame({"group": data.groups, "time": ticks})
        by = ["time"] if data.n_groups == 1 else ["group", "time"]
        order = frame.select(pl.arg_sort_by(by, maintain_order=True)).to_series()
        rows = order.to_numpy()
        clock = None if clock is None else clock.gather(order)
        return Timeline(data.take(rows, data.offsets), ticks.take(rows), clock), rows

    def bounds(self, window: Window) -> tuple[Array, Array]:
        """The first row of each row's window, and the row after its last."""
        data = self.data
        is_one = data.n_groups == 1
        first = (
            np.broadcast_to(0, data.lengths) if is_one else data.offsets[:-1].repeat(data.lengths)
        )
        end = self._ends(window, first)
        if window.length is None:
            return first, end
        if isinstance(window.length, str):
            return self._opens(window, window.length, first, end), end
        start = np.subtract(end, window.length, out=buffers.empty(len(end), np.int64))
        return np.maximum(start, first, out=start), end

    def decay(self, half_life: float | str) -> tuple[Array, float]:
        """Each row's place in time, and the half-life in the same unit."""
        if isinstance(half_life, str):
            assert self.ticks is not None
            assert self.clock is not None
            # Unsigned, the difference of two ticks cannot overflow.
            return self.ticks.view(np.uint64), times.in_ticks(half_life, self.clock)
        return np.arange(len(self.data.values)), half_life

    def _ends(self, window: Window, first: Array) -> Array:
        if window.include_current and window.gap is None:
            if isinstance(window.length or window.half_life, int | float):
                return np.arange(1, len(first) + 1)
            return self._ties("right")
        now = self._ties("left")
        if isinstance(window.gap, str):
            # A gap below the unit of the times rounds to 0, yet must leave the current time out.
            return np.asarray(now.clip(max=first + self._count_until([window.gap], "right")))
        return now if window.gap is None else np.maximum(first, now - (window.gap - 1))

    def _opens(self, window: Window, length: str, first: Array, end: Array) -> Array:
        """Where a window of some duration starts."""
        if isinstance(window.gap, str):
            return first + self._count_until([window.gap, length], "right")
        is_open = window.include_current or window.gap is not None
        start = first + self._count_until([length], "right" if is_open else "left")
        # After a count of rows, the duration runs back from the last row that the window holds.
        return start if window.gap is None else np.where(end > first, start[end - 1], first)

    def _ties(self, side: Side) -> Array:
        """The first row of each row's time ("left"), or the row after its last ("right")."""
        data = self.data
        bounds = np.arange(len(data.values) + 1)
        if (ticks := self.ticks) is not None:
            is_bound = np.ones(len(bounds), bool)
            is_bound[1:-1] = ticks[1:] != ticks[:-1]
            is_bound[data.offsets] = True
            bounds = bounds if is_bound.all() else np.flatnonzero(is_bound)
        ends = bounds[1:] if side == "right" else bounds[:-1]
        return ends if len(ends) == len(data.values) else np.repeat(ends, np.diff(bounds))

    def _count_until(self, durations: list[str], side: Side) -> Array:
        """How many rows of its group come up to the time that lies so far before each row."""
        assert self.ticks is not None
        assert self.clock is not None
        then = times.ticks(reduce(times.before, durations, self.clock))
        return search_each(self.data.like(self.ticks), then, side)
