"""A fitted scaler in a lazy query, as native Polars: a join for the groups, then expressions."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_scale.bridge.columns import is_number, residual_of
from polars_scale.bridge.expressions import column
from polars_scale.files.keys import are_comparable
from polars_scale.fitted.eager import guarded
from polars_scale.fitted.groups import Groups, rules_of
from polars_scale.fitted.routes import Route
from polars_scale.formula import graph, polars_backend
from polars_scale.formula.operations import GROUP, Value
from polars_scale.transforms.chain import Chain
from polars_scale.transforms.rules import Problem

_OWN = "polars_scale"
"""The start of the names of helper columns."""
_NUMBER, _UNSEEN, _CHECKED = f"{_OWN} group", f"{_OWN} unseen", f"{_OWN} checked"
_VALUE = "\0"  # It holds the place of a value in a message.


class _Join(NamedTuple):
    """The table of each group's coefficients, and the frame's keys in the same types."""

    table: pl.DataFrame
    keys: list[pl.Expr]


class _Query(NamedTuple):
    """What turns a frame with one schema into the result."""

    join: _Join | None
    stages: list[dict[str, pl.Expr]]
    outputs: list[pl.Expr]


def transform_query(
    route: Route, groups: Groups | None, suffix: str, frame: pl.LazyFrame
) -> pl.LazyFrame:
    """The frame with the route's outputs."""
    schema, by = frame.collect_schema(), groups.by if groups else []
    route.require(schema, by, suffix)
    types = {name: schema[name] for name in [*route.inputs, *by]}
    build = partial(_query, route, groups, suffix, types)
    join, stages, outputs = route.cached(f"query {suffix}", types, build)
    helpers = [name for stage in stages for name in stage]
    if join and groups:
        names = join.table.columns[: len(join.keys)]
        frame = frame.join(
            join.table.lazy(),
            left_on=join.keys,
            right_on=names,
            how="left",
            nulls_equal=True,
            coalesce=False,
            maintain_order="left",
        )
        helpers += join.table.columns
    for stage in stages:
        frame = frame.with_columns(**stage)
    return frame.with_columns(outputs).drop(cs.by_name(helpers))


def _query(
    route: Route, groups: Groups | None, suffix: str, schema: dict[str, pl.DataType]
) -> _Query:
    chains = route.chains(schema, **rules_of(groups))
    outputs, wanted = {}, set(route.outputs)
    inputs: dict[str, pl.Expr] = {}
    leaves: dict[Hashable, pl.Expr] = {}
    formulas: dict[str, tuple[Chain, int, Value, Value]] = {}
    for chain in chains:
        if chain.is_nested:
            kernel = partial(_on_nested, chain)
            outputs[chain.names[0]] = guarded([column(chain.names[0])], kernel, chain.types[0])
            continue
        values, masks = chain.bound()
        for place, name in enumerate(chain.names):
            leaves["value", name] = _as_floats(chain, place, inputs)
            leaves["residual", name] = _residual(name, schema[name])
            if name in wanted:
                formulas[name] = chain, place, values[place], masks[place]

    lowered = polars_backend.lowered([v for formula in formulas.values() for v in formula[2:]])
    join = None
    if groups:
        coefficients = {f"{_OWN} coefficient {i}": v for i, v in enumerate(graph.lookups(lowered))}
        join = _join(groups, schema, coefficients)
        leaves |= {value: _coefficient(name, value) for name, value in coefficients.items()}
        leaves[GROUP.option] = pl.col(_NUMBER)

    translation = polars_backend.Translation(leaves, partial(_message, groups))
    results = list(zip(lowered[::2], lowered[1::2], strict=True))
    # Inside the `when` that gives null, a value's checks would not see the rows that get it.
    masked = {value for value, lost in results if lost.op != "constant"}
    checks = _unseen_check(groups) if groups and groups.unseen == "raise" else []
    stages = [*checks, inputs, *translation.staged(lowered, _OWN, masked)]
    for (name, (chain, place, *_)), (value, lost) in zip(formulas.items(), results, strict=True):
        result = translation.inline(value)
        if lost.op != "constant":
            result = pl.when(translation.inline(lost)).then(None).otherwise(result)
        if checks and chain.n_groups:  # This makes the check run if the result is used.
            result = result.fill_null(pl.col(_CHECKED))
        if place in chain.labels and not chain.inverse:
            result = chain.labels[place].text(result)
        outputs[name] = (
            result if chain.types[place] == pl.Float64 else result.cast(chain.types[place])
        )
    named = [outputs[name].alias(name + suffix) for name in route.outputs]
    return _Query(join, [stage for stage in stages if stage], named)


def _on_nested(chain: Chain, inputs: list[pl.Series]) -> pl.Series:
    return chain.apply(inputs)[0]


def _as_floats(chain: Chain, place: int, converted: dict[str, pl.Expr]) -> pl.Expr:
    """A Float64 column for an input. If it must be converted first, it is added to `converted`."""
    given, dtype = column(chain.names[place]), chain.input_types[place]
    if dtype == pl.Float64:
        return given
    name = f"{_OWN} input {len(converted)}"
    converted[name] = (
        given.cast(pl.Float64) if is_number(dtype) else chain.labels[place].number(given)
    )
    return pl.col(name)


def _residual(name: str, dtype: pl.DataType) -> pl.Expr:
    return residual_of(column(name), dtype) if dtype.is_integer() else pl.lit(0.0)


def _coefficient(name: str, lookup: Value) -> pl.Expr:
    """A row that the join did not match takes the last entry, which is for unseen groups."""
    unseen = float(lookup.operands[0].option[-1])
    return pl.col(name) if np.isnan(unseen) else pl.col(name).fill_null(unseen)


def _join(groups: Groups, schema: dict[str, pl.DataType], coefficients: dict[str, Value]) -> _Join:
    types = [schema[name] for name in groups.by]
    groups.check(types)
    index, numbers = groups.known, np.arange(groups.known.n_groups)
    pairs = list(map(_in_one_type, map(column, groups.by), types, index.columns))
    if None in pairs:  # Only a kernel reads times from text, so it numbers the groups first.
        keys, known = (
            [guarded(list(map(column, groups.by)), partial(_find, groups), pl.Int64())],
            [pl.Series(numbers)],
        )
        is_kept = np.ones(len(numbers), bool)
    else:
        keys, known = map(list, zip(*filter(None, pairs), strict=True))
        is_kept = index.find(known) == numbers  # The cast to the frame's type may change a key.
    table = {f"{_OWN} key {i}": key for i, key in enumerate(known)} | {_NUMBER: pl.Series(numbers)}
    for name, lookup in coefficients.items():
        table[name] = pl.Series(lookup.operands[0].option[:-1].astype(float), nan_to_null=True)
    return _Join(pl.DataFrame(table).filter(is_kept), keys)


def _in_one_type(
    given: pl.Expr, dtype: pl.DataType, known: pl.Series
) -> tuple[pl.Expr, pl.Series] | None:
    """A key column and its fitted values in one type, if a cast can do that."""
    if dtype == pl.Null or (dtype == pl.Categorical and known.dtype == pl.String):
        return given.cast(known.dtype), known
    is_text = dtype == pl.Enum and known.dtype == pl.String
    if dtype == known.dtype or is_text or are_comparable(dtype, known.dtype):
        return given, known.cast(dtype, strict=False)
    return None


def _find(groups: Groups, keys: list[pl.Series]) -> pl.Series:
    return pl.Series(groups.known.find(keys), dtype=pl.Int64)


def _unseen_check(groups: Groups) -> list[dict[str, pl.Expr]]:
    """Stages that raise if the join did not match a row. They leave a column of nulls."""
    is_unseen = pl.col(_UNSEEN)
    error = _group_message(groups, is_unseen).cast(pl.Float64)
    return [{_UNSEEN: pl.col(_NUMBER).is_null()}, {_CHECKED: pl.when(is_unseen).then(error)}]


def _group_message(groups: Groups, failed: pl.Expr, name: str | None = None) -> pl.Expr:
    """Outside the branch that fails, every column is null. Only `failed` tells that from a key."""
    parts = groups.refusal_text([_VALUE] * len(groups.by), name).split(_VALUE)
    types = groups.known.keys.dtypes
    keys = [_shown(column(key), dtype) for key, dtype in zip(groups.by, types, strict=True)]
    return pl.when(failed).then(_interleaved(parts, [key.fill_null("None") for key in keys]))


def _shown(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return values.cast(dtype, strict=False).dt.to_string("polars")
    text = values.cast(pl.String)
    return "'" + text + "'" if dtype == pl.String else text


def _interleaved(parts: list[str], values: list[pl.Expr]) -> pl.Expr:
    return pl.format("{}".join(p.replace("{", "{{").replace("}", "}}") for p in parts), *values)


def _message(groups: Groups | None, owned: tuple[Chain, Problem], shown: pl.Expr) -> pl.Expr:
    chain, problem = owned
    name = chain.names[problem.place]
    if problem.text is None:
        assert groups is not None
        return _group_message(groups, shown.is_not_null(), name)
    if chain.shows_label(problem):
        shown = pl.when(shown.is_not_null()).then(_shown(column(name), pl.String()))
    elif problem.precision is np.float32:
        shown = shown.cast(pl.Float32)
    return _interleaved(chain.message(problem, _VALUE).split(_VALUE, 1), [shown])
