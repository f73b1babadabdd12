"""The report, for files and clusters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import polars as pl

from polars_scale.bridge.columns import is_number
from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.selection import Columns, columns_read, listed, require_columns
from polars_scale.files.sources import Source
from polars_scale.keys import KeyIndex
from polars_scale.reports.in_passes import in_passes
from polars_scale.reports.report import Metrics, Report, ReportMissing
from polars_scale.scheduler.table import Table


def score(
    source: Source,
    truth: str | pl.Expr,
    predictions: Columns,
    *,
    by: str | Sequence[str] | None = None,
    metrics: Metrics | None = None,
    weights: str | pl.Expr | None = None,
    missing: ReportMissing = "nan",
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """`frame.metrics.report`, in bounded memory, for any source that `fit` takes.

    The other arguments are those of `report` and of `fit`.

    Examples
    --------
    >>> parts = [pl.DataFrame({"y": [1, 2], "p": [2, 2]}), pl.DataFrame({"y": [9], "p": [1]})]
    >>> ps.score(parts, "y", "p", metrics=["mae", "median_ae"]).rows()
    [('p', 3, 0, 3.0, 1.0)]
    """
    with Table("score", source, executor, progress, read_options) as table:
        chosen = listed(predictions)
        given = [item for item in (truth, weights, *chosen) if item is not None]
        schema = table.schema(given, by)
        require_columns("score", schema, (item for item in given if isinstance(item, str)))
        report = Report.of(
            schema, truth, predictions, by, metrics, weights, missing, table.never_selected
        )
        if (frame := table.in_memory) is not None:
            return report.in_query(frame.lazy()).collect()

        keys = table.groups(report.by)[0] if report.by else None
        index = None if keys is None else KeyIndex(keys)
        exprs = [to_expr("column", item) for item in (truth, weights) if item is not None]
        table.require_rowwise(exprs, schema)
        needed = list(dict.fromkeys([*columns_read(exprs, schema), *report.models]))
        numbers = [name for name in needed if is_number(schema[name])]
        with table.partitions[0].scan(numbers) as first:  # a text file's integers stay integers
            report = report.retyped(pl.Schema({**schema, **first.collect_schema()}))
        wide = in_passes(table, index, report, needed, numbers)

    key_columns = [] if keys is None else [key.alias(f"key {i}") for i, key in enumerate(keys)]
    return report.arranged(wide.with_columns(key_columns).lazy()).collect()
