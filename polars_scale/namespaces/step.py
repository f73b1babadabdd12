"""`ps.step`: the scalers as steps of a fit."""

from collections.abc import Iterable

import polars as pl

from polars_scale.bridge.expressions import Column
from polars_scale.bridge.selectors import listed
from polars_scale.fitted.steps import Step, step_training
from polars_scale.namespaces.scale_methods import ScaleMethods
from polars_scale.transforms.base import Transform


class StepScale(ScaleMethods[Step]):
    """The scalers, as steps on some columns."""

    def __init__(self, columns: tuple[str | pl.Expr, ...]) -> None:
        self._columns = columns

    def __repr__(self) -> str:
        return f"step({', '.join(map(repr, self._columns))}) with no scaler"

    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> Step:
        return Step(self._columns, transform, step_training(fit_on, weights))


def step(*columns: str | pl.Expr | Iterable[str | pl.Expr]) -> StepScale:
    """Choose columns by name or selector, then call any scaler on the result to get a step.

    Examples
    --------
    >>> ps.step("sales", "price").robust(spread="mad")
    step('sales', 'price').robust(spread='mad')
    """
    chosen = tuple(item for group in columns for item in listed(group))
    if not chosen:
        raise TypeError("step needs a column name or a selector, such as cs.numeric()")
    return StepScale(chosen)
