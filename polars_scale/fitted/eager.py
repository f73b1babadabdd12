"""A fitted scaler on columns in memory: NumPy straight on the data, with no query to plan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge.columns import end_to_end, frame_of
from polars_scale.bridge.expressions import column, fallible, flatten, per_row, regroup
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.errors import DataError
from polars_scale.fitted.groups import Groups, rules_of
from polars_scale.fitted.routes import Route
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.threads import in_parallel
from polars_scale.transforms.chain import Chain

SHORT = 10_000
"""Columns of up to so many rows cost less as one long column, each of them a group of it."""

Columns = Mapping[str, pl.Series]


def scale_columns(
    route: Route,
    groups: Groups | None,
    data: Columns,
    types: Mapping[str, pl.DataType],
    group: Grouping | None,
) -> dict[str, pl.Series]:
    """The route's outputs, with no names, given each row's group."""
    schema = {name: types[name] for name in route.inputs}
    rules = rules_of(groups)
    if len(schema) > 1 and len(data[route.inputs[0]]) <= SHORT:
        # On an error, retry each column by itself, so that the message can name it.
        with suppress(DataError):
            stacks = route.cached("stacks", schema, partial(_stacks, route, schema, rules))
            return {
                name: result
                for names, chain in stacks
                for name, result in zip(names, _apply(chain, names, data, group), strict=True)
            }
    chains = route.cached("chains", schema, partial(route.chains, schema, **rules))
    results = in_parallel(lambda chain: _apply(chain, chain.names, data, group), chains)
    return {
        name: result
        for chain, own in zip(chains, results, strict=True)
        for name, result in zip(chain.names, own, strict=True)
    }


def _stacks(
    route: Route, schema: dict[str, pl.DataType], rules: dict[str, object]
) -> list[tuple[list[str], Chain]]:
    stacks = [(names, route.stack(names, schema, **rules)) for names in route.alike(schema)]
    return stacks + [(chain.names, chain) for chain in route.tied_chains(schema, **rules)]


def _apply(
    chain: Chain, names: list[str], data: Columns, group: Grouping | None
) -> list[pl.Series]:
    inputs = [data[name] for name in names]
    if len(names) == len(chain.names):
        return chain.apply(inputs, group)
    height, size = len(inputs[0]), chain.n_groups // len(names)
    group = (group or Grouping.whole(height)).stacked(len(names), size) if size else None
    (result,) = chain.apply([end_to_end(inputs)], group)
    return [result.slice(place * height, height) for place in range(len(names))]


def transform_frame(
    route: Route,
    groups: Groups | None,
    suffix: str,
    frame: pl.DataFrame,
    as_text: Collection[str] = (),
) -> pl.DataFrame:
    """The frame with the route's outputs. The keys in `as_text` are a file's text."""
    route.require(dict.fromkeys(frame.columns), groups.by if groups else [], suffix)
    keys = [frame.get_column(name) for name in groups.by] if groups else []
    return with_results(route, groups, suffix, frame, groups and groups.find(keys, as_text=as_text))


def with_results(
    route: Route, groups: Groups | None, suffix: str, frame: pl.DataFrame, group: Grouping | None
) -> pl.DataFrame:
    """`transform_frame`, given each row's group."""
    names = frame.columns
    data = dict(zip(names, frame.get_columns(), strict=True))
    scaled = scale_columns(route, groups, data, dict(zip(names, frame.dtypes, strict=True)), group)
    data |= {name + suffix: scaled[name].alias(name + suffix) for name in route.outputs}
    return frame_of(data.values())


def as_expression(route: Route, groups: Groups | None, values: pl.Expr | None) -> pl.Expr:
    """The route of one output, on its own column or on `values`.

    One expression cannot name intermediate results, so this is a NumPy kernel inside the plan.
    """
    own, *others = route.inputs

    def build(typed: list[Typed]) -> pl.Expr:
        schema = {name: given.dtype for name, given in zip(route.inputs, typed, strict=False)}
        if by_element := not (route.nested or route.tied):
            schema[own] = _element_type(schema[own])
        (chain,) = route.chains(schema, **rules_of(groups), aliases={own: typed[0].name})
        if groups:
            groups.check([key.dtype for key in typed[len(schema) :]])
        kernel = partial(_first_output, chain, groups)
        dtype = _with_elements(typed[0].dtype, chain.types[0]) if by_element else chain.types[0]
        return guarded([given.expr for given in typed], kernel, dtype)

    keys = groups.by if groups else []
    return with_types(
        [column(own) if values is None else values, *map(column, others + keys)], build
    )


def guarded(
    inputs: list[pl.Expr], kernel: Callable[[list[pl.Series]], pl.Series], dtype: pl.DataType
) -> pl.Expr:
    """A kernel of single rows that may raise, and so must not see rows that a filter removed."""
    return fallible(per_row(inputs, kernel, dtype), dtype)


def _first_output(chain: Chain, groups: Groups | None, inputs: list[pl.Series]) -> pl.Series:
    """Under `when`, Polars hands over the rows that it rules out as nulls, keys and all."""
    own, keys = inputs[: len(chain.names)], inputs[len(chain.names) :]
    group = groups.find(keys, values=own[0]) if groups else None
    return chain.apply(own, group)[0] if own[1:] else _by_element(chain, own[0], group)


def _by_element(chain: Chain, values: pl.Series, group: Grouping | None) -> pl.Series:
    """The chain on a column, or on each element of its lists."""
    if chain.is_nested or not values.dtype.is_nested():
        return chain.apply([values], group)[0]
    lists, _, offsets = flatten(values.arr.to_list() if values.dtype == pl.Array else values)
    flat = lists.explode(empty_as_null=False, keep_nulls=False)  # Inner lists stay whole.
    groups = group and Grouping(group.each_row.repeat(np.diff(offsets)), group.n_groups)
    result = regroup(lists, _by_element(chain, flat, groups))
    return result.cast(_with_elements(values.dtype, chain.types[0]))


def _element_type(dtype: Any) -> Any:
    return _element_type(dtype.inner) if dtype in (pl.List, pl.Array) else dtype


def _with_elements(dtype: Any, element: pl.DataType) -> pl.DataType:
    """The same lists or arrays, of another type."""
    if dtype == pl.Array:
        return pl.Array(_with_elements(dtype.inner, element), dtype.size)
    return pl.List(_with_elements(dtype.inner, element)) if dtype == pl.List else element
