"""A fitted scaler on columns in memory: NumPy straight on the data, with no query to plan."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge.columns import (
    cut_into,
    end_to_end,
    frame_of,
    picked,
    side_by_side,
    types_of,
    with_replaced,
)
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


def transform_frame(
    route: Route,
    groups: Groups | None,
    suffix: str,
    frame: pl.DataFrame,
    as_text: Collection[str] = (),
) -> pl.DataFrame:
    """The frame with the route's outputs. The keys in `as_text` are a file's text."""
    route.require(frame.columns, groups.by if groups else [], suffix)
    keys = [frame.get_column(name) for name in groups.by] if groups else []
    results = scale_columns(route, groups, frame, groups and groups.find(keys, as_text=as_text))
    if suffix:
        results.columns = [name + suffix for name in route.outputs]
    return with_replaced(frame, results)


def scale_columns(
    route: Route, groups: Groups | None, frame: pl.DataFrame, group: Grouping | None
) -> pl.DataFrame:
    """The outputs that the route scales, given each row's group."""
    frame, rules = picked(frame, route.inputs), rules_of(groups)
    types = types_of(frame)
    if len(types) > 1 and frame.height <= SHORT:
        # On an error, retry each column by itself, so that the message can name it.
        with suppress(DataError):
            stacks = route.cached("stacks", types, partial(_stacks, route, types, rules))
            parts = [part for stack in stacks for part in _of_stack(*stack, frame, group)]
            return side_by_side(parts, route.scaled)
    schema = dict(zip(route.inputs, types, strict=True))
    chains = route.cached("chains", types, partial(route.chains, schema, **rules))
    parts = in_parallel(lambda chain: _of_chain(chain, frame, group), chains)
    return side_by_side(parts, route.scaled)


def _stacks(
    route: Route, types: list[pl.DataType], rules: dict[str, object]
) -> list[tuple[list[str], Chain]]:
    schema = dict(zip(route.inputs, types, strict=True))
    stacks = [(names, route.stack(names, schema, **rules)) for names in route.alike(types)]
    return stacks + [(chain.names, chain) for chain in route.tied_chains(schema, **rules)]


def _of_chain(chain: Chain, frame: pl.DataFrame, group: Grouping | None) -> pl.DataFrame:
    results = chain.apply([frame.get_column(name) for name in chain.names], group)
    return frame_of(map(pl.Series.alias, results, chain.names))


def _of_stack(
    names: list[str], chain: Chain, frame: pl.DataFrame, group: Grouping | None
) -> list[pl.DataFrame]:
    if len(names) == len(chain.names):
        return [_of_chain(chain, frame, group)]
    size = chain.n_groups // len(names)
    group = (group or Grouping.whole(frame.height)).stacked(len(names), size) if size else None
    (result,) = chain.apply([end_to_end(picked(frame, names))], group)
    return cut_into(result, names)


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
