"""Names and selectors, resolved against a schema."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

import polars as pl
from polars.exceptions import ColumnNotFoundError

from polars_scale import arguments
from polars_scale.bridge.columns import types_of
from polars_scale.bridge.unstable import Typed, outputs_of
from polars_scale.errors import DataError

Columns = str | pl.Expr | Iterable[str | pl.Expr]


class MissingColumnsError(DataError, ColumnNotFoundError):
    """Columns that an operation needs are not in the data."""


class FrameSchema(pl.Schema):
    """The schema of a DataFrame. Selectors are matched on the frame, which is much quicker."""

    frame: pl.DataFrame | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        """The frame's names and types."""
        schema = cls(zip(frame.columns, types_of(frame), strict=True))
        schema.frame = frame
        return schema


def _selected(selector: pl.Expr, schema: Mapping[str, pl.DataType]) -> list[str]:
    if isinstance(schema, FrameSchema) and schema.frame is not None:
        return schema.frame.select(selector).columns
    return outputs_of(selector, schema).names()


def listed(columns: Columns) -> list[str | pl.Expr]:
    """Names and selectors as a flat list."""
    items = (
        [columns] if isinstance(columns, str | pl.Expr) else arguments.sequence("columns", columns)
    )
    for item in items:
        is_selector = isinstance(item, pl.Expr) and item.meta.is_column_selection()
        if not (isinstance(item, str) or is_selector):
            raise TypeError(f"columns must be names or selectors, not {item!r}")
    return list(items)


def require_columns(operation: str, present: Collection[str], needed: Iterable[str]) -> None:
    """Name all the missing columns in one error."""
    present = present if isinstance(present, Mapping) else dict.fromkeys(present)
    if missing := list(dict.fromkeys(name for name in needed if name not in present)):
        found = [*map(repr, list(present)[:20]), *["..."] * (len(present) > 20)]
        raise MissingColumnsError(
            f"{operation}: missing column{'s' * (len(missing) > 1)} "
            f"{', '.join(map(repr, missing))}; the data has {', '.join(found) or 'none'}"
        )


def resolve(
    operation: str, schema: Mapping[str, pl.DataType], columns: Columns, never: Collection[str] = ()
) -> list[str]:
    """The chosen names, each once. A selector skips those in `never`, and must match something."""
    items = listed(columns)
    require_columns(operation, schema, (item for item in items if isinstance(item, str)))
    names = []
    for item in items:
        if isinstance(item, str):
            names.append(item)
            continue
        matches = [name for name in _selected(item, schema) if name not in never]
        if not matches:
            raise DataError(f"{operation}: {item} matches no column; check the names and types")
        names += matches
    if not names:
        raise ValueError(f"{operation}: no columns were given")
    return list(dict.fromkeys(names))


def columns_read(exprs: Iterable[pl.Expr], schema: Mapping[str, pl.DataType]) -> list[str]:
    """The columns that some expressions need. A selector needs all of them, in their order."""
    exprs = list(exprs)
    if any(expr.meta.has_multiple_outputs() for expr in exprs):
        return list(schema)
    return list(dict.fromkeys(name for expr in exprs for name in expr.meta.root_names()))


def one_column(role: str, expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> Typed:
    """An expression with the name and type of its only output."""
    outputs = outputs_of(expr, schema)
    if len(outputs) != 1:
        raise ValueError(f"{role} must be one column, not {outputs.names()}")
    return Typed(expr, outputs.dtypes()[0], outputs.names()[0])


def key_names(
    operation: str, schema: Mapping[str, pl.DataType], by: str | Sequence[str] | None
) -> list[str]:
    """The names of the grouping columns."""
    return resolve(operation, schema, by) if by is not None and listed(by) else []
