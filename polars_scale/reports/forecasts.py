"""`forecast_report`: a score for each series at each cutoff, and then the mean of those scores."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_scale import arguments
from polars_scale.bridge import unstable
from polars_scale.bridge.columns import require_numbers
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import key_names, require_columns
from polars_scale.errors import DataError
from polars_scale.files.keys import in_one_type, typed_keys
from polars_scale.files.sources import Partition, Source
from polars_scale.kernels.naive import Naive
from polars_scale.reports.batches import Needed, batches_of, collected, schema_for
from polars_scale.reports.comparison import Resampled
from polars_scale.reports.layout import Layout, cell, key, unless_absent
from polars_scale.reports.models import given_in
from polars_scale.reports.report import Keys, Options, Report, scales_column
from polars_scale.reports.scales import read_scales
from polars_scale.reports.series import Level, Timeline, alias, bottom_level, summed_level
from polars_scale.scheduler.table import Table
from polars_scale.scores.aggregates import Aggregates, QueryAggregates
from polars_scale.scores.resampled import ResampledAggregates

_SCALED_METRICS, _PLAIN_METRICS = ("mase", "rmsse"), ("mae", "rmse", "smape")
Opener = Callable[[Source], Table]


class ForecastOptions(NamedTuple):
    """The arguments that only forecasts take, as they were given."""

    series: Keys = None
    order_by: str | None = None
    history: Source | None = None
    season: int = 1
    skip_leading_zeros: bool = False
    cutoff: str | None = None
    series_weights: str | pl.Expr | None = None
    levels: Sequence[Sequence[str]] | None = None


class ForecastReport:
    """The arguments of a forecast report, checked and resolved against a schema."""

    def __init__(
        self,
        operation: str,
        schema: pl.Schema,
        options: Options,
        forecast: ForecastOptions,
        never_selected: Collection[str] = (),
    ) -> None:
        self._operation, self._truth, self._history = operation, options.truth, forecast.history
        self._series = key_names(operation, schema, forecast.series)
        if not self._series or not isinstance(forecast.order_by, str):
            raise TypeError("series must name the key columns, and order_by the column of times")
        if not isinstance(forecast.cutoff, str | None):
            raise TypeError(
                f"cutoff must name a column, not {forecast.cutoff!r}; without one, each series' "
                "history ends before its first forecast"
            )
        self._order_by, self._cutoff = forecast.order_by, forecast.cutoff
        times = [self._order_by, *([] if self._cutoff is None else [self._cutoff])]
        require_columns(operation, schema, times)
        self._levels = _levels(operation, schema, forecast.levels)
        level_keys = [name for level in self._levels or [] for name in level]

        naive = Naive(
            arguments.integer("season", forecast.season, 1),
            arguments.flag("skip_leading_zeros", forecast.skip_leading_zeros),
        )
        has_history = forecast.history is not None
        if options.metrics is None:
            options = options._replace(metrics=_SCALED_METRICS * has_history + _PLAIN_METRICS)
        taken = [*never_selected, *self._series, *times, *level_keys]
        weights = forecast.series_weights
        report = Report.of(
            operation, schema, options, weights, taken, naive if has_history else None
        )
        for typed in report.inputs:
            require_numbers(operation, typed.name, typed.dtype)
        is_scaled = any(metric.naive for metric in report.metrics.values())
        if is_scaled and unstable.needs_other_rows(report.truth.expr, schema):
            raise ValueError(
                f"the truth {options.truth} depends on other rows, so it would differ between the "
                "forecasts and the history; add it to both as a column"
            )
        for name, model in report.models.items():
            if self._levels is not None and not model.is_point:
                raise ValueError(
                    f"levels add up predictions, but the quantiles of {name!r} do not add"
                )

        self.report = report
        self._segments = list(dict.fromkeys([*report.by, *report.comparison.resample, *level_keys]))
        self.keys = list(dict.fromkeys([*self._series, *times, *self._segments]))
        nullable = [name for name, metric in report.metrics.items() if metric.formula.nullable]
        by = ["level"] * (self._levels is not None) + report.by
        self._layout = Layout(
            by,
            list(report.models),
            ["n_series"],
            list(report.metrics),
            report.comparison.suffixes,
            nullable,
        )

    def of_frame(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """The report as a query, which reads the frame and the history when it is collected."""
        inputs, report = self.report.on_columns()
        rows = frame.with_columns(**inputs).select(*map(column, self.keys), *inputs)
        types = rows.collect_schema()
        key_types = [pl.String()] * (self._levels is not None) + [types[name] for name in report.by]
        opened = partial(Table, self._operation, progress=False)
        return pl.defer(
            lambda: self.of_rows(rows.collect(), report, opened),
            schema=self._layout.schema(key_types),
        )

    def of_rows(self, frame: pl.DataFrame, report: Report, opened: Opener) -> pl.DataFrame:
        """The report of forecasts in memory. `report` says how to read them."""
        timeline = Timeline.of(self._operation, frame, self._series, self._order_by, self._cutoff)
        levels = [bottom := bottom_level(timeline, frame, report, self._segments)]
        if self._levels is not None:
            levels = [summed_level(timeline, bottom, keys) for keys in self._levels]

        naives = list(dict.fromkeys(m.naive for m in report.metrics.values() if m.naive))
        scales: list[list[pl.Series]] = [[] for _ in levels]
        if naives and self._history is not None:
            with opened(self._history) as table:
                scales = read_scales(table, self._truth, timeline, levels, naives)

        parts = []
        for i, (level, own) in enumerate(zip(levels, scales, strict=True)):
            named = (s.alias(scales_column(naive)) for naive, s in zip(naives, own, strict=True))
            level = level._replace(origins=level.origins.with_columns(named))
            name = [] if self._levels is None else ["/".join(self._levels[i]) or "total"]
            parts.append(self._layout.long(self._wide(level, name).lazy()))
        return pl.concat(parts).collect()

    def _wide(self, level: Level, name: list[str]) -> pl.DataFrame:
        """The wide form for one level, whose `name` is its first key."""
        report, comparison = level.report, level.report.comparison
        scores = self._scores(level)
        by = [*map(pl.lit, name), *(pl.col(alias(column)) for column in report.by)]
        keys = [key(i) for i in range(len(by))]
        scores = scores.with_columns(**dict(zip(keys, by, strict=True)))

        cells = _means(report, aggregates := QueryAggregates())
        wide = aggregates.of(scores.lazy(), [pl.col(k) for k in keys]).with_columns(**cells)
        result = collected(wide.with_columns(report.differences), scores)
        result = result.sort(keys) if keys else result
        if comparison.confidence is None:
            return result

        sums = ResampledAggregates(aggregates)
        resampled = {
            (i, metric): Resampled(_mean(i, metric, sums), sums.sum(_weight(i, metric)))
            for i in range(len(report.models))
            for metric in report.metrics
        }
        unit = [alias(column) for column in comparison.resample] or ["series"]
        groups = result.select(keys).with_row_index("group")
        scores = (
            scores.join(groups, keys, nulls_equal=True, maintain_order="left")
            if keys
            else scores.with_columns(group=0)
        )
        units = (
            scores.lazy()
            .filter(pl.any_horizontal(_is_scored(i) for i in range(len(report.models))))
            .group_by("group", *unit)
            .agg(term.sum().alias(column) for column, term in sums.terms.items())
            .sort("group", *unit)
            .drop(unit)
        )
        return comparison.with_intervals(result, collected(units, scores), resampled)

    def _scores(self, level: Level) -> pl.DataFrame:
        """A row of cells for each origin and segment, with the origin's series and weight."""
        report, resample = level.report, level.report.comparison.resample
        plain = report._replace(comparison=report.comparison._replace(confidence=None))
        cells = plain.cells(aggregates := QueryAggregates())
        scored = ["origin", *map(alias, report.by)]
        keys = [pl.col(name) for name in dict.fromkeys([*scored, *map(alias, resample)])]
        statistics = collected(aggregates.of(level.rows.lazy(), keys).sort(keys), level.rows)
        if resample and statistics.select(scored).is_duplicated().any():
            raise DataError(
                f"{self._operation}: resample={resample} varies within a series at one cutoff; "
                "name columns that hold whole series or cutoffs"
            )
        origins = level.origins[statistics["origin"]]
        if "weight" not in origins:
            cells.append(pl.lit(1.0).alias("weight"))
        return statistics.hstack(origins).lazy().with_columns(cells).collect()


def _is_scored(model: int) -> pl.Expr:
    return (pl.col(cell(model, "n")) > 0) & (pl.col("weight") > 0)


def _weight(model: int, metric: str) -> pl.Expr:
    """The weight of each score in the mean, which is null for a score that is left out."""
    return pl.when(_is_scored(model) & pl.col(cell(model, metric)).is_not_null()).then("weight")


def _mean(model: int, metric: str, aggregates: Aggregates) -> pl.Expr:
    weight = _weight(model, metric)
    mean = aggregates.mean(pl.col(cell(model, metric)), weight)
    return pl.when(aggregates.sum(weight) > 0).then(mean)


def _means(report: Report, aggregates: Aggregates) -> dict[str, pl.Expr]:
    """The cells of the report, from the cells of each origin."""
    cells = {}
    for i in range(len(report.models)):
        n = cells[cell(i, "n_series")] = aggregates.sum(_is_scored(i))
        n_missing = aggregates.sum(pl.col(cell(i, "n_missing")) * pl.col("weight"))
        for name in report.metrics:
            cells[cell(i, name)] = unless_absent(_mean(i, name, aggregates), n, n_missing)
            is_undefined = _is_scored(i) & pl.col(cell(i, name)).is_null()
            cells[cell(i, name, "_n_undefined")] = aggregates.sum(is_undefined)
    return cells


def _levels(operation: str, schema: pl.Schema, levels: object) -> list[list[str]] | None:
    if levels is None:
        return None
    keys = [
        arguments.sequence("each level", level) for level in arguments.sequence("levels", levels)
    ]
    if not keys or len(set(map(frozenset, keys))) < len(keys):
        raise ValueError(f"levels must be distinct lists of keys, as [[], ['state']], not {levels}")
    return [key_names(operation, schema, level) for level in keys]


def forecasts_in_table(
    table: Table, options: Options, forecast: ForecastOptions, opened: Opener
) -> pl.DataFrame:
    """The report of forecasts in files. Only the columns that it reads are gathered."""
    given = [options.truth, forecast.series_weights, *given_in(options.predictions)]
    named = [forecast.series, forecast.order_by, forecast.cutoff, options.by, options.resample]
    schema = schema_for(table, given, [*named, *(forecast.levels or [])])
    report = ForecastReport(table.operation, schema, options, forecast, table.never_selected)
    needed = Needed.by(table, report.report.inputs, schema)
    parts = list(table.map(partial(_whole, table.operation, needed, report.keys), table.partitions))
    has_text = any(partition.is_csv for partition in table.partitions)
    keys = [_key(name, parts, has_text=has_text) for name in report.keys]
    frame = pl.DataFrame(keys).with_columns(
        pl.concat((part[needed.names] for part in parts), how="vertical_relaxed").get_columns()
    )
    return report.of_rows(frame, report.report.retyped(frame.schema), opened)


def _whole(operation: str, needed: Needed, keys: list[str], partition: Partition) -> pl.DataFrame:
    return pl.concat(batches_of(operation, partition, needed, keys))


def _key(name: str, parts: list[pl.DataFrame], *, has_text: bool) -> pl.Series:
    """A key column of all partitions. Text from CSV files gets the type that it spells."""
    keys = pl.concat(in_one_type(name, [part[name].alias("") for part in parts], has_text=has_text))
    if has_text and keys.dtype == pl.String:
        distinct = keys.unique()
        keys = keys.replace_strict(distinct, typed_keys(distinct))
    return keys.alias(name)
