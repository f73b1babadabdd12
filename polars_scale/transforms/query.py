"""A scaler as an expression."""

from functools import lru_cache, partial

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import in_parallel
from polars_scale.statistics.sample import MemorySample, finish
from polars_scale.statistics.training import counted_rows
from polars_scale.transforms.base import Transform
from polars_scale.transforms.chain import Chain
from polars_scale.transforms.learning import chunks_of_groups, learn_statistics


def training_exprs(fit_on: object, weights: object) -> dict[str, pl.Expr]:
    """The arguments that say which rows a scaler learns from, and how much."""
    given = {"fit_on": fit_on, "weights": weights}
    return {role: expressions.to_expr(role, v) for role, v in given.items() if v is not None}


def scaled(expr: pl.Expr, transform: Transform, training: dict[str, pl.Expr]) -> pl.Expr:
    """The expression, once for each column of a selector."""
    roles = tuple(training) if transform.learns else ()

    def build(inputs: list[Typed]) -> pl.Expr:
        name = inputs[0].name
        dtype = transform.output_type(name, inputs[0].dtype)
        for role, extra in zip(roles, inputs[1:], strict=True):
            check_role(transform, role, extra.name, extra.dtype)
        exprs = [typed.expr for typed in inputs]
        if transform.learns:
            kernel = partial(_fit_and_apply, transform, name, roles)
            return expressions.per_group(exprs, kernel, dtype)
        result = expressions.per_row(exprs, partial(_apply, transform, name), dtype)
        return expressions.fallible(result, dtype)

    return with_types([expr, *(training[role] for role in roles)], build)


def scaled_series(series: pl.Series, transform: Transform) -> pl.Series:
    """The same for a Series that is all there is to learn from, with no query to plan."""
    name, inputs = series.name, [columns.unnamed(series)]
    transform.output_type(name, series.dtype)
    if transform.learns:
        return _fit_and_apply(transform, name, (), inputs, None).alias(name)
    return _apply(transform, name, inputs).alias(name)


def check_role(transform: Transform, role: str, name: str, dtype: pl.DataType) -> None:
    """`fit_on` must be Boolean, and `weights` numeric."""
    if role == "weights":
        columns.require_numbers(transform.name, name, dtype)
    elif dtype not in (pl.Boolean, pl.Null):
        raise DataError(
            f"{transform.name}: fit_on must be Boolean, but {name!r} has type {dtype}; "
            "compare it with a value"
        )


def _apply(transform: Transform, name: str, inputs: list[pl.Series]) -> pl.Series:
    return _chain(transform, name, inputs[0].dtype).apply(inputs)[0]


@lru_cache(64)
def _chain(transform: Transform, name: str, dtype: pl.DataType) -> Chain:
    """Polars calls a kernel for each batch of rows, and they share this."""
    return Chain.of(transform, {}, name, dtype)


def _fit_and_apply(
    transform: Transform,
    name: str,
    roles: tuple[str, ...],
    inputs: list[pl.Series],
    offsets: Array | None,
) -> pl.Series:
    series = inputs[0]
    data = columns.to_segments(series, offsets)
    training = columns.training_arrays(**dict(zip(roles, inputs[1:], strict=True)))
    sample = MemorySample(counted_rows(transform.name, name, data, *training))

    def scale(groups: slice) -> pl.Series:
        statistics = finish(learn_statistics(transform, sample.in_groups(groups), name))
        rows = data.in_groups(groups)
        own = series if rows is data else series.slice(data.offsets[groups.start], len(rows.values))
        return Chain.of(transform, statistics, name, series.dtype).apply([own], rows)[0]

    # A chunk's statistics are dropped once it is scaled, so memory follows the rows alone.
    table_size = transform.weighted_table_size if sample.weighted else transform.table_size
    chunks = chunks_of_groups(table_size, data.n_groups)
    return pl.concat(in_parallel(scale, chunks)) if chunks[1:] else scale(chunks[0])
