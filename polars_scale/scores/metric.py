"""A metric with its parameters, and its expression."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.scores.aggregates import Aggregates, as_one_expression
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
        if not isinstance(text, str):
            raise TypeError(f"a metric is text such as 'pinball(alpha=0.9)', not {text!r}")
        name, args, options = arguments.parse_call(text)
        formula = FORMULAS[arguments.choice("a metric", name, FORMULAS)]
        try:
            _, *parameters = signature(formula).bind(None, *args, **options).arguments.items()
        except TypeError as error:
            raise TypeError(f"metric {text!r}: {error}") from None
        return cls.of(name, **dict(parameters))

    def score(self, inputs: Inputs, aggregates: Aggregates, *, strict: bool) -> pl.Expr:
        """The metric as an expression of `aggregates`."""
        pairs = Pairs(self.name, inputs, aggregates, strict=strict)
        return pairs.checked(FORMULAS[self.name](pairs, **self.parameters))


def scored(
    truth: pl.Expr, metric: Metric, prediction: object, weights: object, missing: str
) -> pl.Expr:
    """The metric as an aggregate expression, one for each column of a selector."""
    arguments.choice("missing", missing, MISSING)
    given = [truth, _to_prediction(prediction)]
    given += [] if weights is None else [to_expr("weights", weights)]
    # A struct of an expression has a field for each of its outputs, which shows how many it has.
    probes = [pl.struct(expr) for expr in given[:2] if given[1].meta.has_multiple_outputs()]

    def build(typed: list[Typed]) -> pl.Expr:
        actual, predicted = typed[:2]
        weight = None if weights is None else typed[2]
        inputs = Inputs(actual, predicted, weight, (predicted,) if missing == "drop" else ())
        selects = list(map(_selects_columns, given, typed, typed[len(given) :]))
        name = predicted.name if selects == [False, True] else actual.name
        return as_one_expression(partial(metric.score, inputs, strict=True)).alias(name)

    return with_types([*given, *probes], build)


def _to_prediction(value: object) -> pl.Expr:
    """A column, or a constant. An integer that Float64 would round stays an integer."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return to_expr("prediction", value)
    if isinstance(value, Integral) and 2**53 < abs(int(value)) < 2**127:
        return pl.lit(int(value))
    return pl.lit(float(value), pl.Float64)


def _selects_columns(given: pl.Expr, resolved: Typed, probe: Typed) -> bool:
    """Whether an expression has an output for each column of a selector.

    `sum_horizontal(selector)` has not: it folds many columns into one output.
    """
    if not given.meta.has_multiple_outputs():
        return False
    assert isinstance(probe.dtype, pl.Struct)
    selected = set(resolved.expr.meta.root_names()) - set(given.meta.root_names())
    return len(probe.dtype.fields) > 1 or len(selected) <= 1
