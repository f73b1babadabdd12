"""A scaler as an expression."""

from functools import partial

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import in_parallel
from polars_scale.scalers.base import Scaling
from polars_scale.scalers.model import Model, chunks_of_groups, learn_statistics
from polars_scale.statistics.sample import MemorySample, finish


def row_selection(fit_on: object, weights: object) -> dict[str, pl.Expr]:
    """The arguments that say which rows a scaler learns from, and how much."""
    given = {"fit_on": fit_on, "weights": weights}
    return {role: expressions.to_expr(role, v) for role, v in given.items() if v is not None}


def scaled(expr: pl.Expr, scaling: Scaling, selection: dict[str, pl.Expr]) -> pl.Expr:
    """The expression, once for each column of a selector."""
    roles = tuple(selection) if scaling.learns else ()

    def build(inputs: list[Typed]) -> pl.Expr:
        name = inputs[0].name
        dtype = scaling.output_type(name, inputs[0].dtype)
        for role, extra in zip(roles, inputs[1:], strict=True):
            check_role(scaling, role, extra.name, extra.dtype)
        exprs = [typed.expr for typed in inputs]
        if scaling.learns:
            kernel = partial(_fit_and_apply, scaling, name, roles)
            return expressions.per_group(exprs, kernel, dtype)
        result = expressions.per_row(exprs, partial(_apply, Model(scaling, {}), name), dtype)
        return expressions.fallible(result, dtype)

    return with_types([expr, *(selection[role] for role in roles)], build)


def scaled_series(series: pl.Series, scaling: Scaling) -> pl.Series:
    """The same for a Series that is all there is to learn from, with no query to plan."""
    name, inputs = series.name, [columns.unnamed(series)]
    scaling.output_type(name, series.dtype)
    if scaling.learns:
        return _fit_and_apply(scaling, name, (), inputs, None).alias(name)
    return _apply(Model(scaling, {}), name, inputs).alias(name)


def check_role(scaling: Scaling, role: str, name: str, dtype: pl.DataType) -> None:
    """`fit_on` must be Boolean, and `weights` numeric."""
    if role == "weights":
        columns.require_numbers(scaling.name, name, dtype)
    elif dtype not in (pl.Boolean, pl.Null):
        raise DataError(
            f"{scaling.name}: fit_on must be Boolean, but {name!r} has type {dtype}; "
            "compare it with a value"
        )


def _apply(model: Model, name: str, inputs: list[pl.Series]) -> pl.Series:
    return model.apply(inputs[0], name)


def _fit_and_apply(
    scaling: Scaling,
    name: str,
    roles: tuple[str, ...],
    inputs: list[pl.Series],
    offsets: Array | None,
) -> pl.Series:
    series = inputs[0]
    data = columns.to_segments(series, offsets)
    selection = columns.selection_arrays(**dict(zip(roles, inputs[1:], strict=True)))
    sample = MemorySample(columns.training_rows(scaling.name, name, data, *selection))

    def scale(groups: slice) -> pl.Series:
        model = Model(scaling, finish(learn_statistics(scaling, sample.in_groups(groups), name)))
        rows = data.in_groups(groups)
        return model.apply(series.slice(data.offsets[groups.start], len(rows.values)), name, rows)

    # A chunk's statistics are dropped once it is scaled, so memory follows the rows alone.
    return pl.concat(in_parallel(scale, chunks_of_groups(scaling, data.n_groups)))
