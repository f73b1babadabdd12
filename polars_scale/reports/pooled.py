"""`report`, for a frame and for the partitions of a table."""

import polars as pl

from polars_scale.bridge.expressions import column
from polars_scale.key_index import indexed
from polars_scale.reports.batches import Needed, collected, schema_for
from polars_scale.reports.in_passes import in_passes
from polars_scale.reports.layout import key
from polars_scale.reports.models import given_in
from polars_scale.reports.report import Options, Report
from polars_scale.reports.unit_sums import with_intervals
from polars_scale.scheduler.table import Table
from polars_scale.scores.aggregates import QueryAggregates


def pooled_in_frame(frame: pl.DataFrame | pl.LazyFrame, report: Report) -> pl.LazyFrame:
    """The report as a query. With intervals, it scans the frame twice when it is collected."""
    layout = report.layout
    if report.comparison.confidence is None:
        return layout.long(report.wide(frame.lazy()).with_columns(report.differences))

    # An expression such as a mean belongs to its group, so it is computed before rows are dealt.
    inputs, report = report.on_columns()
    by = [column(name) for name in report.by]
    frame = frame.with_columns(
        (expr.over(by) if by and not expr.meta.is_column_selection() else expr).alias(name)
        for name, expr in inputs.items()
    )
    query = report.wide(frame.lazy()).with_columns(report.differences)

    def run() -> pl.DataFrame:
        wide, needed = collected(query, frame), Needed(list(inputs), [])
        wide = wide.sort(map(key, range(len(by)))) if by else wide  # so that rounding repeats
        keys = pl.DataFrame({name: wide[key(i)] for i, name in enumerate(report.by)})
        with Table("report", frame, progress=False) as table:
            wide = with_intervals(table, indexed(keys) if by else None, report, needed, wide)
        return layout.long(wide.lazy()).collect()

    schema = frame.collect_schema()
    return pl.defer(run, schema=layout.schema([schema[name] for name in report.by]))


def pooled_in_table(table: Table, options: Options, weights: str | pl.Expr | None) -> pl.DataFrame:
    """The report, from passes in bounded memory."""
    given = [options.truth, weights, *given_in(options.predictions)]
    schema = schema_for(table, given, [options.by, options.resample])
    report = Report.of("score", schema, options, weights, table.never_selected)
    if (frame := table.in_memory) is not None:
        return pooled_in_frame(frame, report).collect()

    layout, needed = report.layout, Needed.by(table, report.inputs, schema)
    with table.partitions[0].scan(needed.numbers) as first:  # integers in text stay integers
        report = report.retyped(pl.Schema({**schema, **first.collect_schema()}))
    report.cells(QueryAggregates())  # refuses bad metrics before any pass
    index = table.index(report.by) if report.by else None
    wide = in_passes(table, index, report, needed).with_columns(report.differences)
    if report.comparison.confidence is not None:
        wide = with_intervals(table, index, report, needed, wide)
    keys = [] if index is None else [k.alias(key(i)) for i, k in enumerate(index.columns)]
    return layout.long(wide.with_columns(keys).lazy()).collect()
