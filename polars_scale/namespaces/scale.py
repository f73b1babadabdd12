"""The `.scale` namespace of expressions, Series and frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Generic, overload

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.bridge.selectors import Columns
from polars_scale.fitted.apply import apply_steps
from polars_scale.fitted.steps import Frame, Step, flattened, with_training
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


class FrameScale(Generic[Frame]):
    """`frame.scale`."""

    def __init__(self, frame: Frame) -> None:
        self._frame: Frame = frame

    def apply(
        self,
        *steps: Step | Sequence[Step],
        by: str | Sequence[str] | None = None,
        fit_on: str | pl.Expr | None = None,
        weights: str | pl.Expr | None = None,
        suffix: str | None = None,
    ) -> Frame:
        """Fit some steps on this frame and apply them to it. A LazyFrame stays lazy.

        It equals the chain of expressions under `over(by)`, and is the fast way for many columns
        or groups. It holds the columns that it reads in memory. To keep the fit, use `ps.fit`.

        Parameters
        ----------
        steps
            Made with `ps.step`. Selectors skip the keys, and the columns that are given as
            `weights` or `fit_on`.
        by
            The columns to group by. A group with no values to fit gives null.
        fit_on, weights
            The rows to learn from, and how many rows each counts as, for every step that does not
            have its own. They read the columns before any step, and within each group.
        suffix
            Keep the originals, and add the results under their names plus this.

        Examples
        --------
        >>> frame = pl.DataFrame({"store": ["a", "a", "b", "b"], "sold": [1, 3, 10, 30]})
        >>> frame.scale.apply(ps.step(cs.numeric()).standard(), by="store").rows()
        [('a', -1.0), ('a', 1.0), ('b', -1.0), ('b', 1.0)]
        """
        chain = with_training(flattened("apply", steps), fit_on, weights)
        return apply_steps(self._frame, chain, by, arguments.suffix(suffix))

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
def scale(column: Frame) -> FrameScale[Frame]: ...
def scale(column: object) -> object:
    """The `.scale` namespace, in a form that type checkers can see.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 3]}).select(ps.scale("x").standard())["x"].to_list()
    [-1.0, 1.0]
    """
    if isinstance(column, pl.DataFrame | pl.LazyFrame):
        return FrameScale(column)  # type: ignore[type-var]
    if isinstance(column, pl.Series):
        return SeriesScale(column)
    return ExprScale(to_expr("column", column))
