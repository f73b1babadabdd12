"""The predictions that a report scores: a column for each model, or one for each quantile."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import polars as pl

from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import Columns, listed, one_column, require_columns, resolve
from polars_scale.bridge.unstable import Typed
from polars_scale.scores.metric import Metric, by_quantile
from polars_scale.scores.query import to_prediction

Prediction = str | pl.Expr | float
Predictions = Columns | Mapping[str, Prediction | Mapping[float, Prediction]]


class Model(NamedTuple):
    """One model's predictions, by quantile. A point prediction has one, under 0.5."""

    columns: dict[float, Typed]
    is_point: bool

    def read_by(self, metric: Metric) -> dict[float, Typed] | None:
        """The columns that a metric scores, or None if this model lacks them."""
        if self.is_point:
            return self.columns if metric.formula.reads == "point" else None
        wanted = metric.quantiles_read(list(self.columns))
        return {q: self.columns[q] for q in wanted} if set(wanted) <= set(self.columns) else None


def models_of(
    operation: str, schema: pl.Schema, predictions: Predictions, never: Collection[str] = ()
) -> dict[str, Model]:
    """The models, sorted by name. A selector skips the columns in `never`."""
    if not isinstance(predictions, Mapping):
        names = sorted(resolve(operation, schema, predictions, never))
        return {name: Model({0.5: Typed(column(name), schema[name], name)}, True) for name in names}
    require_columns(operation, schema, (c for c in given_in(predictions) if isinstance(c, str)))
    models = {}
    for name, value in sorted(predictions.items()):
        role = f"prediction {name!r}"
        given = by_quantile(role, value) if isinstance(value, Mapping) else {0.5: value}
        columns = {q: one_column(role, to_prediction(item), schema) for q, item in given.items()}
        models[name] = Model(columns, is_point=not isinstance(value, Mapping))
    return models


def require_same_quantiles(models: Mapping[str, Model], metrics: Iterable[Metric]) -> None:
    """A mean over quantiles depends on which they are: outer ones have the smaller losses."""
    given = {name: tuple(model.columns) for name, model in models.items() if not model.is_point}
    for metric in metrics:
        if metric.formula.reads == "quantiles" and len(set(given.values())) > 1:
            raise ValueError(
                f"{metric.name} compares models only on the same quantiles, but they have {given}; "
                "pass those that all of them share"
            )


def given_in(predictions: Predictions) -> list[str | pl.Expr]:
    """The column names and expressions in an argument."""
    if not isinstance(predictions, Mapping):
        return listed(predictions)
    if not predictions or not all(isinstance(name, str) for name in predictions):
        raise TypeError(
            "predictions must map each model's name to its columns, as in "
            f"{{'a': 'mean', 'b': {{0.1: 'q10', 0.9: 'q90'}}}}, not {predictions!r}"
        )
    parts = (v.values() if isinstance(v, Mapping) else [v] for v in predictions.values())
    return [item for part in parts for item in part if isinstance(item, str | pl.Expr)]
