"""A metric with its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_scale import arguments
from polars_scale.kernels.naive import Naive
from polars_scale.scores.aggregates import Aggregates
from polars_scale.scores.formulas import FORMULAS, Formula
from polars_scale.scores.pairs import Inputs, Pairs

Value = TypeVar("Value")


def _tweedie_power(name: str, value: object) -> float:
    power = arguments.number(name, value)
    if 0 < power < 1:
        raise ValueError(f"{name} must be at most 0 or at least 1, not {value}")
    return power


def probability(name: str, value: object) -> float:
    """`value` as a float strictly between 0 and 1."""
    if not 0 < (result := arguments.number(name, value)) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.9, not {value}")
    return result


def by_quantile(name: str, given: Mapping[Any, Value]) -> dict[float, Value]:
    """A mapping from quantiles, in order. Its keys are rounded, so that 1 - 0.9 is 0.1."""
    if not isinstance(given, Mapping) or not given:
        raise TypeError(f"{name} must map quantiles to columns, as {{0.1: 'q10'}}, not {given!r}")
    result = {round(probability(f"a quantile of {name}", q), 12): given[q] for q in given}
    if len(result) < len(given):
        raise ValueError(f"{name} has the same quantile twice: {list(given)}")
    return dict(sorted(result.items()))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "alpha": partial(arguments.number, low=0, high=1),
    "delta": arguments.positive,
    "power": _tweedie_power,
    "n_features": partial(arguments.integer, low=0),
    "level": probability,
    "season": partial(arguments.integer, low=1),
    "skip_leading_zeros": arguments.flag,
}


class Metric(NamedTuple):
    """A formula's name and its checked parameters."""

    name: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, name: str, **parameters: object) -> Metric:
        """Check the parameters."""
        return cls(name, {key: _CHECKS[key](key, value) for key, value in parameters.items()})

    @classmethod
    def parse(cls, text: object, **defaults: object) -> Metric:
        """From `"rmse"` or `"pinball(alpha=0.9)"`. `defaults` fill what the text leaves out."""
        if not isinstance(text, str):
            raise TypeError(f"a metric is text such as 'pinball(alpha=0.9)', not {text!r}")
        name, args, options = arguments.parse_call(text)
        accepted = signature(FORMULAS[arguments.choice("a metric", name, FORMULAS)].score)
        try:
            bound = accepted.bind(None, *args, **options)
        except TypeError as error:
            raise TypeError(f"metric {text!r}: {error}") from None
        filled = {key: defaults[key] for key in accepted.parameters if key in defaults}
        filled |= bound.arguments
        bound.apply_defaults()
        _, *parameters = (bound.arguments | filled).items()
        return cls.of(name, **dict(parameters))

    @property
    def formula(self) -> Formula:
        """Its definition."""
        return FORMULAS[self.name]

    @property
    def naive(self) -> Naive | None:
        """The forecast whose errors on the history scale this metric, if it is scaled."""
        return Naive(**self.parameters) if "season" in self.parameters else None

    def quantiles_read(self, available: list[float]) -> list[float]:
        """Which quantiles of a probabilistic forecast it scores."""
        if self.formula.reads == "interval":
            return [round((1 + side * self.parameters["level"]) / 2, 12) for side in (-1, 1)]
        if self.formula.reads == "quantiles":
            return available
        return [round(self.parameters.get("alpha", 0.5), 12)]

    def score(
        self, inputs: Inputs, aggregates: Aggregates, *, strict: bool, checked: bool = True
    ) -> pl.Expr:
        """The metric as an expression of `aggregates`."""
        pairs = Pairs(self.name, inputs, aggregates, strict=strict)
        score = self.formula.score(pairs, **self.parameters)
        return pairs.checked(score) if checked else score
