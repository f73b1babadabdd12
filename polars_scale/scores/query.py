"""A metric as an aggregate expression."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Literal, NamedTuple, get_args

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.scores.aggregates import QueryAggregates, as_one_expression
from polars_scale.scores.history import query_scales
from polars_scale.scores.metric import Metric
from polars_scale.scores.pairs import Inputs

Missing = Literal["nan", "drop"]


class Call(NamedTuple):
    """The arguments of a metric's method. `predictions` has one for each quantile that it reads."""

    metric: Metric
    predictions: Mapping[float, object]
    weights: object
    missing: str
    history: object = None
    order_by: object = None


def scored(truth: pl.Expr, call: Call) -> pl.Expr:
    """The metric as an aggregate expression, one for each column of a selector."""
    metric, naive = call.metric, call.metric.naive
    arguments.choice("missing", call.missing, get_args(Missing))
    if isinstance(call.history, pl.DataFrame | pl.LazyFrame):
        raise TypeError(
            "history marks rows of the same frame, as pl.col('day') <= cutoff does; "
            "for a history in another table, use forecast_report"
        )
    given: dict[str | float, pl.Expr] = {"truth": truth}
    given |= {quantile: to_prediction(value) for quantile, value in call.predictions.items()}
    for role in ("weights", "history", "order_by"):
        if (value := getattr(call, role)) is not None or (role == "history" and naive):
            given[role] = to_expr(role, value)
    first = next(iter(call.predictions))
    # A struct of an expression has a field for each of its outputs, which shows how many it has.
    probed: list[str | float] = ["truth", first] if given[first].meta.has_multiple_outputs() else []

    def build(resolved: list[Typed]) -> pl.Expr:
        typed, probes = dict(zip(given, resolved, strict=False)), resolved[len(given) :]
        actual, predictions = typed["truth"], {q: typed[q] for q in call.predictions}
        required = tuple(predictions.values()) if call.missing == "drop" else ()
        inputs = Inputs(actual, predictions, typed.get("weights"), required)

        def formula(aggregates: QueryAggregates) -> pl.Expr:
            if naive is None:
                return metric.score(inputs, aggregates, strict=True)
            history, time = typed["history"], typed.get("order_by")
            scales = aggregates.hold(query_scales(metric.name, naive, actual, history, time))
            ahead = inputs._replace(scored=~history.expr.fill_null(False), scales=scales)
            return metric.score(ahead, aggregates, strict=True)

        selects = [
            _selects_columns(given[role], typed[role], probe)
            for role, probe in zip(probed, probes, strict=True)
        ]
        named, score = (
            typed[first] if selects == [False, True] else actual,
            as_one_expression(formula),
        )
        if named.name:
            return score.alias(named.name)
        # Only Polars knows the name of a struct's field, and it names a result by its first input.
        return pl.coalesce(named.expr.head(0).first().cast(pl.Float64), score)

    return with_types([*given.values(), *(pl.struct(given[role]) for role in probed)], build)


def to_prediction(value: object) -> pl.Expr:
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
