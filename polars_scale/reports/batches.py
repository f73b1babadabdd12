"""Reading a table for a report: its columns, its rows in batches, and the group of each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.columns import is_number
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import columns_read, listed, require_columns
from polars_scale.bridge.unstable import Typed
from polars_scale.files.sources import FramePartition, Partition
from polars_scale.kernels.rows import Array
from polars_scale.key_index import KeyIndex
from polars_scale.scheduler.table import Table

_BATCH_ROWS = 1 << 19


class Needed(NamedTuple):
    """The columns that some expressions read, and which are numbers, even if stored as text."""

    names: list[str]
    numbers: list[str]

    @classmethod
    def by(cls, table: Table, inputs: Sequence[Typed], schema: pl.Schema) -> Needed:
        """Refuses an expression that would be wrong on a batch of rows."""
        exprs = [typed.expr for typed in inputs]
        table.require_rowwise((expr for expr in exprs if not expr.meta.is_column()), schema)
        names = columns_read(exprs, schema)
        return cls(names, [name for name in names if is_number(schema[name])])


def schema_for(
    table: Table, given: Sequence[str | pl.Expr | None], keys: Sequence[str | Sequence[str] | None]
) -> pl.Schema:
    """The table's columns, for the arguments that stand for numbers and those that name keys."""
    used = [item for item in given if item is not None]
    schema = table.schema(
        used, [name for some in keys if some is not None for name in listed(some)]
    )
    require_columns(table.operation, schema, (item for item in used if isinstance(item, str)))
    return schema


def batches_of(
    operation: str, partition: Partition, needed: Needed, keys: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """At least one batch of some columns and keys. A DataFrame comes whole."""
    names = list(dict.fromkeys([*needed.names, *keys]))
    with partition.scan(needed.numbers) as frame:
        require_columns(operation, frame.collect_schema(), names)
        frame = frame.select(column(name) for name in names)
        if isinstance(partition, FramePartition) and isinstance(partition.frame, pl.DataFrame):
            yield partition.frame[names]
            return
        yield pl.DataFrame(schema=frame.collect_schema())
        yield from unstable.batches(frame, _BATCH_ROWS)


def collected(query: pl.LazyFrame, source: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """A query's result. On a short source, every run gives the same last digits.

    The streaming engine adds in an order that varies, but is much the faster on long columns.
    """
    is_short = isinstance(source, pl.DataFrame) and source.height <= _BATCH_ROWS
    return query.collect(engine="in-memory" if is_short else "auto")


def groups_of(index: KeyIndex, batch: pl.DataFrame, partition: Partition | None = None) -> Array:
    """The group of each row of a batch."""
    as_text = index.names if partition is not None and partition.is_csv else ()
    keys = [batch.get_column(name) for name in index.names]
    return index.grouping(keys, as_text=as_text).each_row
