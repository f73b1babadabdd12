"""The `.scale` namespace of expressions, Series and frames."""

from __future__ import annotations

from functools import partial
from typing import overload

import polars as pl

from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.bridge.selectors import Columns
from polars_scale.namespaces.scale_methods import ScaleMethods
from polars_scale.namespaces.windows import Build, Result, WindowMethods
from polars_scale.reports.profile import profile
from polars_scale.transforms.base import Transform
from polars_scale.transforms.query import scaled, scaled_series, training_exprs


class QueryScale(WindowMethods[Result], ScaleMethods[Result]):
    """The scalers of a column in a query, trailing windows included."""

    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> Result:
        return self._run(
            partial(scaled, transform=transform, training=training_exprs(fit_on, weights))
        )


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
