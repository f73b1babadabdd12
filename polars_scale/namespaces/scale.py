"""The `.scale` namespace of expressions, Series and frames."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Literal, overload

import polars as pl

from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.bridge.selection import Columns
from polars_scale.namespaces.scale_methods import ScaleMethods
from polars_scale.namespaces.window_methods import AffineMethods, Result
from polars_scale.reports.profile import profile
from polars_scale.transforms.affine import Affine, Robust
from polars_scale.transforms.base import Transform
from polars_scale.transforms.query import scaled, scaled_series, training_exprs
from polars_scale.transforms.windows import Window, trailing

Build = Callable[[pl.Expr], pl.Expr]
Flat = Literal["inf", "null", "one"]


class WindowScale(AffineMethods[Result]):
    """`standard`, `min_max`, `max_abs` and `robust`, each row fitted on its own window."""

    def __init__(self, run: Callable[[Build], Result], window: Window) -> None:
        self._run, self._window = run, window

    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> Result:
        if fit_on is not None or weights is not None:
            raise TypeError("a trailing window takes neither fit_on nor weights")
        if isinstance(transform, Robust) and transform.spread != "iqr":
            raise ValueError('a trailing window offers robust with spread="iqr" only')
        assert isinstance(transform, Affine)
        return self._run(partial(trailing, transform=transform, window=self._window))


class QueryScale(ScaleMethods[Result]):
    """The scalers of a column in a query, trailing windows included."""

    @abstractmethod
    def _run(self, build: Build) -> Result:
        """The result of building on this column."""

    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> Result:
        return self._run(
            partial(scaled, transform=transform, training=training_exprs(fit_on, weights))
        )

    def rolling(
        self,
        window: int | str | timedelta,
        *,
        order_by: Column | None,
        min_samples: int | None = None,
        include_current: bool = True,
        flat: Flat = "inf",
    ) -> WindowScale[Result]:
        """Scale each row by a trailing window, with `standard`, `min_max`, `max_abs` or `robust`.

        Use it on time series whose level drifts. Rows come back in the order they came in.

        Parameters
        ----------
        window
            A count of rows, or a duration such as "7d" (or "7i" for an integer `order_by`).
            A duration covers `(t - window, t]`, so rows of equal time share it.
        order_by
            The time column. None says that the rows are in time order. Text must be ISO 8601. In
            a count of rows, those of equal time keep their order.
        min_samples
            The fewest values that a window needs, or the result is null. The default is
            `window` for a count, and 2 for a duration.
        include_current
            If False, the window ends before the first row of the current time. A duration then
            covers `[t - window, t)`.
        flat
            What a value off the centre gives when its window has no spread: signed infinity,
            null, or with "one" its distance from the centre, which suits sparse counts.

        Examples
        --------
        >>> pl.Series([1, 5, 3, 4]).scale.rolling(3, order_by=None).min_max().to_list()
        [None, None, 0.5, 0.5]
        """
        if window is None:
            raise TypeError("window must be a count or a duration; for all rows, use expanding")
        spec = Window.of(window, order_by, min_samples, include_current=include_current, flat=flat)
        return WindowScale(self._run, spec)

    def expanding(
        self,
        *,
        order_by: Column | None,
        min_samples: int = 2,
        include_current: bool = True,
        flat: Flat = "inf",
    ) -> WindowScale[Result]:
        """Scale each row by all rows so far, with `standard`, `min_max`, `max_abs` or `robust`.

        Use it in backtests, where no row may see its future. Rows of one time share a window, so
        their order does not matter. The options are those of `rolling`.

        Examples
        --------
        >>> pl.Series([2, 4, 1, 8]).scale.expanding(order_by=None).max_abs().to_list()
        [None, 1.0, 0.25, 1.0]
        """
        spec = Window.of(None, order_by, min_samples, include_current=include_current, flat=flat)
        return WindowScale(self._run, spec)


class ExprScale(QueryScale[pl.Expr]):
    """`expr.scale`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = to_expr("column", expr)

    def _run(self, build: Build) -> pl.Expr:
        return build(self._expr)


class SeriesScale(QueryScale[pl.Series]):
    """`series.scale`."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> pl.Series:
        if fit_on is None and weights is None:
            return scaled_series(self._series, transform)
        return super()._apply(transform, fit_on, weights)

    def _run(self, build: Build) -> pl.Series:
        return self._series.to_frame().select(build(pl.nth(0))).to_series()


class FrameScale:
    """`frame.scale`."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame

    def profile(self, columns: Columns | None = None) -> pl.DataFrame:
        """Describe each numeric column, and suggest a scaler for it.

        A LazyFrame is read in a few passes, in bounded memory.

        Parameters
        ----------
        columns
            Names or selectors. By default, all numeric columns.

        Examples
        --------
        >>> frame = pl.DataFrame({"stars": [1, 5, 4, 4, 2, 5, 3, 5, 1, 4], "same": [7] * 10})
        >>> frame.scale.profile().select("column", "suggestion").rows()
        [('stars', 'min_max'), ('same', None)]
        """
        return profile(self._frame, columns)


@overload
def scale(column: str | list[str] | pl.Expr) -> ExprScale: ...
@overload
def scale(column: pl.Series) -> SeriesScale: ...
@overload
def scale(column: pl.DataFrame | pl.LazyFrame) -> FrameScale: ...
def scale(column: object) -> ExprScale | SeriesScale | FrameScale:
    """The `.scale` namespace, in a form that type checkers can see.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 3]}).select(ps.scale("x").standard())["x"].to_list()
    [-1.0, 1.0]
    """
    if isinstance(column, pl.DataFrame | pl.LazyFrame):
        return FrameScale(column)
    if isinstance(column, pl.Series):
        return SeriesScale(column)
    return ExprScale(to_expr("column", column))
