"""Every use of a Polars API that is marked unstable, or whose answer is not promised."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source


class Typed(NamedTuple):
    """One input of an expression, once the plan is resolved."""

    expr: pl.Expr
    dtype: pl.DataType
    name: str


def with_types(inputs: Sequence[pl.Expr], build: Callable[[list[Typed]], pl.Expr]) -> pl.Expr:
    """Build an expression at plan time, once for each column of a selector."""

    def on_types(pairs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        return build([Typed(expr, dtype, _name(expr)) for expr, dtype in pairs])

    return pl.pipe_with_dtype(inputs, on_types)


def _name(expr: pl.Expr) -> str:
    """The name for error messages. Polars tells none for `pl.element()` and `pl.field(name)`."""
    return expr.meta.output_name(raise_if_undetermined=False) or ""


def is_scalar(expr: pl.Expr) -> bool:
    """Whether an expression gives one value, which Polars repeats for every row."""
    try:
        return not expr.meta.is_column() and expr.meta.is_scalar()
    except pl.exceptions.PolarsError:  # It cannot tell without the schema, as for `pl.field`.
        return False


def parquet_metadata(file: IO[bytes]) -> dict[str, str]:
    """A Parquet file's own metadata."""
    return pl.read_parquet_metadata(file)


def read_avro(
    path: Path, *, columns: list[str] | None = None, n_rows: int | None = None
) -> pl.DataFrame:
    """An Avro file."""
    return pl.read_avro(path, columns=columns, n_rows=n_rows)


def outputs_of(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> pl.Schema:
    """The columns that an expression gives. An empty frame would cost far more to make."""
    return pl.defer(pl.DataFrame, schema=schema).select(expr).collect_schema()


def needs_other_rows(expr: pl.Expr, schema: pl.Schema) -> bool:
    """Whether a row's result depends on others: the optimizer then keeps a filter after it.

    The filter reads every column, because one on a window's keys alone could pass the window.
    """
    rows = pl.defer(schema.to_frame, schema=schema).with_columns(expr.alias("polars_scale probe"))
    return (
        rows.filter(pl.any_horizontal(cs.by_name(schema).is_null())).explain().startswith("FILTER")
    )


def count_at_or_below(edges: list[float], x: pl.Expr) -> pl.Expr:
    """How many of some increasing edges are at or below each value. Filters can pass it."""
    return x.bin_intervals(edges, labels=False)


def batches(frame: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
    """The rows of a query in batches, without holding them all."""
    return iter(frame.collect_batches(chunk_size=size, engine="streaming"))


def from_batches(batches: Callable[[], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """A query whose rows are these batches."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        for rows in batches():
            if n_rows is not None:
                rows, n_rows = rows.head(n_rows), max(n_rows - rows.height, 0)
            rows = rows if predicate is None else rows.filter(predicate)
            yield rows if columns is None else rows.select(cs.by_name(columns))
            if n_rows == 0:
                return

    return register_io_source(source, schema=schema)
