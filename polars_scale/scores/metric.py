"""A metric with its parameters, and its expression."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.scores.aggregates import Aggregates, QueryAggregates
from polars_scale.scores.formulas import FORMULAS
from polars_scale.scores.pairs import MISSING, Inputs, Pairs


def _tweedie_power(name: str, value: object) -> float:
    power = arguments.number(name, value)
    if 0 < power < 1:
        raise ValueError(f"{name} must be at most 0 or at least 1, not {value}")
    return power


_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "alpha": partial(arguments.number, low=0, high=1),
    "delta": arguments.positive,
    "power": _tweedie_power,
    "n_features": partial(arguments.integer, low=0),
}


class Metric(NamedTuple):
    """A formula's name and its checked parameters."""

    name: str
    parameters: dict[str, float]

    @classmethod
    def of(cls, name: str, **parameters: object) -> Metric:
        """Check the parameters."""
        return cls(name, {key: _CHECKS[key](key, value) for key, value in parameters.items()})

    @classmethod
    def parse(cls, text: object) -> Metric:
        """From `"rmse"` or `"pinball(alpha=0.9)"`."""
        from inspect import signature

        if not isinstance(text, str):
            raise TypeError(f"a metric is text such as 'pinball(alpha=0.9)', not {text!r}")
        name, args, options = arguments.parse_call(text)
        formula = FORMULAS[arguments.choice("a metric", name, FORMULAS)]
        try:
            _, *parameters = signature(formula).bind(None, *args, **options).arguments.items()
        except TypeError as error:
            raise TypeError(f"metric {text!r}: {error}") from None
        return cls.of(name, **dict(parameters))

    def score(
        self, inputs: Inputs, missing: str, aggregates: Aggregates, *, strict: bool
    ) -> pl.Expr:
        """The metric as an expression of `aggregates`."""
        pairs = Pairs(self.name, inputs, missing, aggregates, strict=strict)
        return pairs.closed(FORMULAS[self.name](pairs, **self.parameters))


def scored(
    truth: pl.Expr, metric: Metric, prediction: object, weights: object, missing: str
) -> pl.Expr:
    """The metric as an aggregate expression, one for each column of a selector."""
    arguments.choice("missing", missing, MISSING)
    is_constant = isinstance(prediction, Real) and not isinstance(prediction, bool)
    predicted = pl.lit(prediction, pl.Float64) if is_constant else to_expr("prediction", prediction)
    extras = [] if weights is None else [to_expr("weights", weights)]
    named_by = int(_selects_columns(predicted) and not _selects_columns(truth))

    def build(typed: list[Typed]) -> pl.Expr:
        inputs = Inputs(typed[0], typed[1], typed[2] if extras else None)
        return metric.score(inputs, missing, QueryAggregates(), strict=True).alias(
            typed[named_by].name
        )

    return with_types([truth, predicted, *extras], build)


def _selects_columns(expr: pl.Expr) -> bool:
    """Whether the expression has an output for each of some columns.

    Polars says so of `sum_horizontal(selector)` too, which folds them into one.
    """
    return expr.meta.has_multiple_outputs() and "_horizontal(" not in str(expr)
