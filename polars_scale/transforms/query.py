"""A scaler as an expression."""

from functools import lru_cache, partial
from typing import NamedTuple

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

_CHAIN = "polars_scale chain"
"""Where a scaler's expression notes its source and links. Any method of Polars makes a new one."""


def training_exprs(fit_on: object, weights: object) -> dict[str, pl.Expr]:
    """The arguments that say which rows a scaler learns from, and how much."""
    given = {"fit_on": fit_on, "weights": weights}
    return {role: expressions.to_expr(role, v) for role, v in given.items() if v is not None}


class _Link(NamedTuple):
    """One scaler of a chain, with the expressions that it learns by."""

    transform: Transform
    training: dict[str, pl.Expr]


def scaled(expr: pl.Expr, transform: Transform, training: dict[str, pl.Expr]) -> pl.Expr:
    """The expression, once for each column of a selector.

    A scaler that directly follows others joins their kernel. The time that Polars takes to plan
    nested kernels grows with the cube of their depth.
    """
    source, links = vars(expr).get(_CHAIN, (expr, ()))
    links = (*links, _Link(transform, training if transform.learns else {}))
    extras = [own for link in links for own in link.training.values()]
    result = with_types([source, *extras], partial(_built, links))
    vars(result)[_CHAIN] = source, links
    return result


def _built(links: tuple[_Link, ...], inputs: list[Typed]) -> pl.Expr:
    """One kernel of whole groups up to the last scaler that learns, and one of rows after it."""
    (result, dtype, name), *extras = inputs
    types, typed = [], iter(extras)
    for transform, training in links:
        types.append(dtype := transform.output_type(name, dtype))
        for role, extra in zip(training, typed, strict=False):
            check_role(transform, role, extra.name, extra.dtype)
    steps = [(transform, tuple(training)) for transform, training in links]
    cut = max((place for place, link in enumerate(links, 1) if link.transform.learns), default=0)
    if cut:
        kernel = partial(_in_turn, steps[:cut], name)
        result = expressions.per_group([own.expr for own in inputs], kernel, types[cut - 1])
    if steps[cut:]:
        result = expressions.per_row([result], partial(_in_turn, steps[cut:], name), dtype)
        return expressions.fallible(result, dtype)
    return result


def scaled_series(series: pl.Series, transform: Transform) -> pl.Series:
    """The same for a Series that is all there is to learn from, with no query to plan."""
    transform.output_type(name := series.name, series.dtype)
    return _in_turn([(transform, ())], name, [columns.unnamed(series)]).alias(name)


def check_role(transform: Transform, role: str, name: str, dtype: pl.DataType) -> None:
    """`fit_on` must be Boolean, and `weights` numeric."""
    if role == "weights":
        columns.require_numbers(transform.name, name, dtype)
    elif dtype not in (pl.Boolean, pl.Null):
        raise DataError(
            f"{transform.name}: fit_on must be Boolean, but {name!r} has type {dtype}; "
            "compare it with a value"
        )


def _in_turn(
    steps: list[tuple[Transform, tuple[str, ...]]],
    name: str,
    inputs: list[pl.Series],
    offsets: Array | None = None,
) -> pl.Series:
    """Each transform on the result of the last. The other inputs fill their roles, in order."""
    series, extras = inputs[0], iter(inputs[1:])
    for transform, roles in steps:
        if transform.learns:
            training = columns.training_arrays(**dict(zip(roles, extras, strict=False)))
            series = _fit_and_apply(transform, name, series, training, offsets)
        else:
            (series,) = _chain(transform, name, series.dtype).apply([series])
    return series


@lru_cache(64)
def _chain(transform: Transform, name: str, dtype: pl.DataType) -> Chain:
    """Polars calls a kernel for each batch of rows, and they share this."""
    return Chain.of(transform, {}, name, dtype)


def _fit_and_apply(
    transform: Transform,
    name: str,
    series: pl.Series,
    training: list[Array | None],
    offsets: Array | None,
) -> pl.Series:
    data = columns.to_segments(series, offsets)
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
