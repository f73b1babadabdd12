"""Many metrics for many predictions, as one long table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import column, to_expr
from polars_scale.bridge.selection import Columns, key_names, one_column, resolve
from polars_scale.bridge.unstable import Typed
from polars_scale.scores.aggregates import Aggregates, QueryAggregates
from polars_scale.scores.metric import Metric
from polars_scale.scores.pairs import NAN, Inputs, Pairs

DEFAULT_METRICS = ("rmse", "mae", "rmsle", "r2", "wape", "bias")
ReportMissing = Literal["nan", "drop", "common"]
REPORT_MISSING: tuple[str, ...] = get_args(ReportMissing)
Metrics = str | Sequence[str] | Mapping[str, str]


class Report(NamedTuple):
    """A report whose columns are resolved."""

    by: list[str]
    models: dict[str, Inputs]
    metrics: dict[str, Metric]
    missing: str

    @classmethod
    def of(
        cls,
        schema: pl.Schema,
        truth: str | pl.Expr,
        predictions: Columns,
        by: str | Sequence[str] | None,
        metrics: Metrics | None,
        weights: str | pl.Expr | None,
        missing: str,
        never_selected: Collection[str] = (),
    ) -> Report:
        """Check the arguments against a schema."""
        arguments.choice("missing", missing, REPORT_MISSING)
        keys, parsed = key_names("report", schema, by), _parsed(metrics)
        names = [*keys, "prediction", "n", "n_missing", *parsed]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"the report would have two columns named {repeated[0]!r}; rename one")
        actual = one_column("truth", to_expr("truth", truth), schema)
        weight = (
            None if weights is None else one_column("weights", to_expr("weights", weights), schema)
        )
        taken = [*never_selected, *keys, actual.name, *([weight.name] if weight else [])]
        models = {
            name: Inputs(actual, Typed(column(name), schema[name], name), weight)
            for name in sorted(resolve("report", schema, predictions, never=taken))
        }
        return cls(keys, models, parsed, missing)

    def retyped(self, schema: pl.Schema) -> Report:
        """For rows whose types may differ from those that the report was made for."""
        truth, _, weights, _ = next(iter(self.models.values()))
        truth = one_column("truth", truth.expr, schema)
        weights = weights and one_column("weights", weights.expr, schema)
        models = {
            name: Inputs(truth, inputs.prediction._replace(dtype=schema[name]), weights)
            for name, inputs in self.models.items()
        }
        return self._replace(models=models)

    def cells(self, aggregates: Aggregates) -> list[list[pl.Expr]]:
        """For each model: its counts, then its metrics."""
        rows = []
        every = tuple(inputs.prediction for inputs in self.models.values())
        for inputs in self.models.values():
            required = {"nan": (), "drop": (inputs.prediction,), "common": every}[self.missing]
            inputs = inputs._replace(required=required)
            pairs = Pairs("report", inputs, aggregates, strict=False)
            scores = [m.score(inputs, aggregates, strict=False) for m in self.metrics.values()]
            rows.append([pairs.n, pairs.n_missing, *scores])
        return rows

    def in_query(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The report, from one scan."""
        aggregates = QueryAggregates()
        cells = self.cells(aggregates)
        keys = [column(name).alias(f"key {i}") for i, name in enumerate(self.by)]
        return self.arranged(aggregates.of(frame, keys).with_columns(self.named(cells)))

    @staticmethod
    def named(cells: list[list[pl.Expr]]) -> list[pl.Expr]:
        """The cells as the columns of a wide table."""
        return [cell.alias(f"{i} {j}") for i, row in enumerate(cells) for j, cell in enumerate(row)]

    def arranged(self, wide: pl.LazyFrame) -> pl.LazyFrame:
        """From a row a group (columns "key 0", ... and the named cells) to the long table."""
        rows = []
        for i, model in enumerate(self.models):
            n, n_missing = (pl.col(f"{i} {j}").cast(pl.Int64) for j in (0, 1))
            # Null sorts first, so a model that predicted nothing gets NaN, which sorts last.
            failed = (n == 0) & (n_missing > 0)
            scores = [
                pl.when(failed).then(NAN).otherwise(pl.col(f"{i} {j}")).alias(f"score {j}")
                for j in range(2, 2 + len(self.metrics))
            ]
            rows.append(
                pl.struct(pl.lit(model).alias("model"), n.alias("n"), n_missing.alias("m"), *scores)
            )
        keys = [f"key {i}" for i in range(len(self.by))]
        long = (wide.sort(keys) if keys else wide).select(*keys, row=pl.concat_list(rows))
        long = long.explode("row").unnest("row")
        names = [*self.by, "prediction", "n", "n_missing", *self.metrics]
        return long.select(pl.nth(i).alias(name) for i, name in enumerate(names))


def _parsed(metrics: Metrics | None) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping):
        texts = [metrics] if isinstance(metrics, str) else metrics
        texts = DEFAULT_METRICS if texts is None else arguments.sequence("metrics", texts)
        return _non_empty([(text, Metric.parse(text)) for text in texts])
    return _non_empty([(name, Metric.parse(text)) for name, text in metrics.items()])


def _non_empty(metrics: list[tuple[str, Metric]]) -> dict[str, Metric]:
    if not metrics:
        raise ValueError("metrics must name at least one metric")
    return dict(metrics)
