"""Many metrics for many models, each over the pooled rows of a group."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import column, to_expr
from polars_scale.bridge.selectors import key_names, one_column
from polars_scale.bridge.unstable import Typed
from polars_scale.kernels.naive import Naive
from polars_scale.reports.comparison import Comparison, Resampled
from polars_scale.reports.layout import Layout, cell, key, unless_absent
from polars_scale.reports.models import Model, Predictions, models_of, require_same_quantiles
from polars_scale.scores.aggregates import Aggregates, QueryAggregates
from polars_scale.scores.metric import Metric
from polars_scale.scores.pairs import NAN, Inputs, Pairs
from polars_scale.scores.resampled import NotASumError, ResampledAggregates

DEFAULT_METRICS = ("rmse", "mae", "rmsle", "r2", "wape", "bias")
ReportMissing = Literal["nan", "drop", "common"]
REPORT_MISSING: tuple[str, ...] = get_args(ReportMissing)
Metrics = str | Sequence[str] | Mapping[str, str]
Keys = str | Sequence[str] | None


class Options(NamedTuple):
    """The arguments that every report takes, as they were given."""

    truth: str | pl.Expr
    predictions: Predictions
    by: Keys
    metrics: Metrics | None
    missing: str
    baseline: str | None
    confidence: float | None
    n_resamples: int
    seed: int
    resample: Keys


class Report(NamedTuple):
    """The arguments of a report, checked and resolved against a schema."""

    by: list[str]
    truth: Typed
    weights: Typed | None
    models: dict[str, Model]
    metrics: dict[str, Metric]
    missing: str
    comparison: Comparison

    @classmethod
    def of(
        cls,
        operation: str,
        schema: pl.Schema,
        options: Options,
        weights: str | pl.Expr | None,
        never_selected: Collection[str] = (),
        naive: Naive | None = None,
    ) -> Report:
        """Scaled metrics are refused unless there is a history, and so a `naive` forecast."""
        arguments.choice("missing", options.missing, REPORT_MISSING)
        by, units = (key_names(operation, schema, keys) for keys in (options.by, options.resample))
        truth = one_column("truth", to_expr("truth", options.truth), schema)
        weight = (
            None if weights is None else one_column("weights", to_expr("weights", weights), schema)
        )
        taken = [*never_selected, *by, *units, truth.name, *([weight.name] if weight else [])]
        models = models_of(operation, schema, options.predictions, taken)
        comparison = Comparison.of(
            list(models),
            options.baseline,
            options.confidence,
            options.n_resamples,
            options.seed,
            units,
        )
        metrics = _parsed(options.metrics, naive)
        if comparison.baseline is not None:
            require_same_quantiles(models, metrics.values())
        return cls(by, truth, weight, models, metrics, options.missing, comparison)

    @property
    def layout(self) -> Layout:
        """Its columns."""
        counts, suffixes = ["n", "n_missing"], self.comparison.suffixes
        return Layout(self.by, list(self.models), counts, list(self.metrics), suffixes)

    @property
    def inputs(self) -> list[Typed]:
        """The truth, the predictions and any weights."""
        predictions = (typed for model in self.models.values() for typed in model.columns.values())
        return [self.truth, *predictions, *([self.weights] if self.weights else [])]

    def with_inputs(self, change: Callable[[Typed], Typed]) -> Report:
        """The report on other columns. `change` is called in the order of `inputs`."""
        truth = change(self.truth)
        models = {
            name: model._replace(columns={q: change(typed) for q, typed in model.columns.items()})
            for name, model in self.models.items()
        }
        weights = change(self.weights) if self.weights else None
        return self._replace(truth=truth, models=models, weights=weights)

    def retyped(self, schema: pl.Schema) -> Report:
        """For rows whose types may differ from those that the report was made for."""
        return self.with_inputs(
            lambda typed: typed._replace(dtype=one_column(typed.name, typed.expr, schema).dtype)
        )

    def on_columns(self) -> tuple[dict[str, pl.Expr], Report]:
        """Each input as a new column, and the report that reads those columns."""
        columns: dict[str, pl.Expr] = {}

        def as_column(typed: Typed) -> Typed:
            columns[name := f"polars_scale input {len(columns)}"] = typed.expr
            return typed._replace(expr=pl.col(name))

        return columns, self.with_inputs(as_column)

    def pairs(self, model: Model, aggregates: Aggregates) -> Pairs:
        """The rows that count for a model."""
        return Pairs("report", self._inputs_of(model), aggregates, strict=False)

    def _inputs_of(self, model: Model) -> Inputs:
        rivals = {"nan": [], "drop": [model], "common": list(self.models.values())}[self.missing]
        required = tuple(typed for rival in rivals for typed in rival.columns.values())
        return Inputs(self.truth, model.columns, self.weights, required)

    def _score(
        self, model: Model, metric: Metric, aggregates: Aggregates, *, checked: bool = True
    ) -> pl.Expr:
        if (predictions := model.read_by(metric)) is None:
            return pl.lit(NAN)
        scales = None if metric.naive is None else pl.col(scales_column(metric.naive))
        inputs = self._inputs_of(model)._replace(predictions=predictions, scales=scales)
        return metric.score(inputs, aggregates, strict=False, checked=checked)

    def cells(self, aggregates: Aggregates) -> list[pl.Expr]:
        """The counts and scores of the wide form, and any constants that resampling needs."""
        cells = []
        for i, model in enumerate(self.models.values()):
            pairs = self.pairs(model, aggregates)
            n, n_missing = pairs.n, pairs.n_missing
            cells += [n.alias(cell(i, "n")), n_missing.alias(cell(i, "n_missing"))]
            for name, metric in self.metrics.items():
                score = unless_absent(self._score(model, metric, aggregates), n, n_missing)
                cells.append(score.alias(cell(i, name)))
        if self.comparison.confidence is not None:
            self.resampled(sums := ResampledAggregates(aggregates))
            cells += sums.constants
        return cells

    def resampled(self, sums: ResampledAggregates) -> dict[tuple[int, str], Resampled]:
        """Each model's scores in one resample. The data itself has already been checked."""
        scores = {}
        for i, model in enumerate(self.models.values()):
            pairs = self.pairs(model, sums)
            own = sums.of_rows(pairs.counts)
            for name, metric in self.metrics.items():
                try:
                    scores[i, name] = Resampled(
                        self._score(model, metric, own, checked=False), pairs.n
                    )
                except NotASumError:
                    raise ValueError(
                        f"{metric.name} is not a function of sums, so it has no confidence "
                        "interval here; leave it out, or report it without confidence="
                    ) from None
        return scores

    def wide(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The wide form, from one scan."""
        cells = self.cells(aggregates := QueryAggregates())
        keys = [column(name).alias(key(i)) for i, name in enumerate(self.by)]
        return aggregates.of(frame, keys).with_columns(cells)

    @property
    def differences(self) -> list[pl.Expr]:
        """The cells that compare each model with the baseline."""
        return self.comparison.differences(len(self.models), self.metrics)


def scales_column(naive: Naive) -> str:
    """The column of the wide form that must hold the scales from a naive forecast."""
    return f"scales {naive.season} {naive.skip_leading_zeros}"


def _parsed(metrics: Metrics | None, naive: Naive | None) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping):
        texts = [metrics] if isinstance(metrics, str) else metrics
        texts = DEFAULT_METRICS if texts is None else arguments.sequence("metrics", texts)
        named = [(text, text) for text in texts]
    else:
        named = list(metrics.items())
    defaults = {} if naive is None else naive._asdict()
    parsed = [(name, Metric.parse(text, **defaults)) for name, text in named]
    if not parsed:
        raise ValueError("metrics must name at least one metric")
    for _, metric in parsed:
        if metric.naive is not None and naive is None:
            raise ValueError(
                f"{metric.name} is scaled by each series' past; pass history=, series= and "
                "order_by= to forecast_report or ps.score"
            )
    return dict(parsed)
