"""Every use of a Polars API that is marked unstable."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import polars as pl


class Typed(NamedTuple):
    """One input of an expression, once the plan is resolved."""

    expr: pl.Expr
    dtype: pl.DataType
    name: str


def with_types(inputs: Sequence[pl.Expr], build: Callable[[list[Typed]], pl.Expr]) -> pl.Expr:
    """Build an expression at plan time, once for each column of a selector."""

    def on_types(pairs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        return build([Typed(expr, dtype, expr.meta.output_name()) for expr, dtype in pairs])

    return pl.pipe_with_dtype(inputs, on_types)


def batches(frame: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
    """The rows of a query in batches, without holding them all."""
    return iter(frame.collect_batches(chunk_size=size, engine="streaming"))
