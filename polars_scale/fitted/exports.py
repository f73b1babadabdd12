"""A fitted scaler as SQL or as an ONNX model. Neither can raise, so an error becomes missing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.errors import DataError, missing_extra
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.routes import Route
from polars_scale.formula import graph
from polars_scale.formula.operations import GROUP, Value
from polars_scale.kernels.segments import Segments

if TYPE_CHECKING:
    from onnx import ModelProto

DIALECTS = ("duckdb", "postgres", "sqlite")
MAX_NUMBERS = {"SQL": 500_000, "ONNX": 100_000_000}

_KINDS = {pl.Float64: float, pl.Int32: int, pl.Boolean: bool}


class _Column(NamedTuple):
    """One input of the route: its result, and the labels that it holds or becomes."""

    value: Value
    kind: type
    labels_in: list[str]
    labels_out: list[str]


def to_sql(
    route: Route, groups: Groups | None, by: list[str], table: str, dialect: str, keep: list[str]
) -> str:
    """One query for the keys, the kept columns and the route's outputs."""
    try:
        from polars_scale.formula.sql_backend import Input, Output, Query
    except ImportError as error:
        raise missing_extra("to_sql", "sql") from error
    kept = list(dict.fromkeys([*by, *keep]))
    if both := set(kept) & set(route.outputs):
        raise ValueError(f"column {both.pop()!r} is scaled, so keep cannot have it too")
    names = list(dict.fromkeys([*kept, *route.inputs]))
    if dialect != "postgres" and len({name.lower() for name in names}) < len(names):
        raise _refusal(dialect, "columns whose names differ only in letter case; rename one")
    columns = _columns("SQL", route, groups)
    keys = _keys("SQL", groups, (pl.Boolean, pl.Date))
    labels = (label for own in columns.values() for label in own.labels_in + own.labels_out)
    texts = [table, *labels, *(value for key in keys.values() for value in key)]
    if "" in names or any(isinstance(text, str) and "\0" in text for text in texts + names):
        raise _refusal("SQL", "an empty name, or text with a NUL character")
    inputs: dict[Hashable, Input] = {
        ("value", name): Input(name, own.labels_in) for name, own in columns.items()
    }
    outputs = {name: Output(*columns[name][:2], columns[name].labels_out) for name in route.outputs}
    return Query(dialect).text(table, kept, keys, inputs, outputs)


def to_onnx(route: Route, groups: Groups | None) -> ModelProto:
    """A model with an input for each key and column, and an output for each of the route's."""
    try:
        from polars_scale.formula.onnx_backend import Model
    except ImportError as error:
        raise missing_extra("to_onnx", "onnx") from error
    columns, keys = _columns("ONNX", route, groups), _keys("ONNX", groups, ())
    dtypes = groups.known.keys.dtypes if groups else []
    kinds: dict[str, type] = {
        n: str if t == pl.String else int for n, t in zip(keys, dtypes, strict=True)
    }
    kinds |= {name: str if own.labels_in else float for name, own in columns.items()}
    if "" in kinds or any(f"{name}_scaled" in kinds for name in route.outputs):
        raise _refusal("ONNX", "an empty name, or an input with the name of an output")
    model = Model(kinds)
    inputs: dict[Hashable, str] = {
        ("value", name): model.label_number(name, own.labels_in) if own.labels_in else name
        for name, own in columns.items()
    }
    if keys:
        inputs[GROUP.option] = model.group_number(keys)
    results = model.formulas([columns[name].value for name in route.outputs], inputs)
    outputs: dict[str, tuple[str, type]] = {}
    for name, result in zip(route.outputs, results, strict=True):
        labels = columns[name].labels_out
        outputs[f"{name}_scaled"] = (
            (model.label(result, labels), str) if labels else (result, float)
        )
    return model.finished(outputs)


def _refusal(target: str, what: str) -> DataError:
    return DataError(f"{target} cannot express {what}")


def _columns(target: str, route: Route, groups: Groups | None) -> dict[str, _Column]:
    """The formula of each column on Float64 input. Refuses what the target cannot do exactly."""
    if route.nested:
        raise _refusal(
            target, f"the vectors in column {route.nested[0]!r}; leave it out with columns="
        )
    for step, names in route.steps:
        for name in names if "residual" in step.statistics else ():
            if any((np.abs(v) >= 2**52).any() for v in step.statistics_of([name]).values()):
                remedy = "subtract an offset before the fit, or leave it out with columns="
                raise _refusal(target, f"the integers beyond 2⁵³ of column {name!r}; {remedy}")
    schema = dict.fromkeys(route.inputs, pl.Float64()) | dict.fromkeys(
        route.label_inputs, pl.String()
    )
    # An error must void the other columns of a row norm, where a null is merely left out.
    refuse = groups.unfitted_error if groups and groups.unseen == "raise" and route.tied else None
    columns = {}
    for chain in route.chains(schema, refuse_unfitted=refuse):
        values, _ = chain.bound()
        for place, name in enumerate(chain.names):
            labels = []
            if place in chain.labels:
                if (texts := chain.labels[place].texts) is None:
                    remedy = "give bin_width a lower and an upper end"
                    raise _refusal(target, f"the endless labels of column {name!r}; {remedy}")
                labels = texts.to_list()
            pair = (labels, []) if route.inverse else ([], labels)
            columns[name] = _Column(values[place], _KINDS.get(type(chain.types[place]), str), *pair)

    order = graph.in_order(own.value for own in columns.values())
    tables = (value.option for value in order if value.op == "table")
    size = sum(len(table.values if isinstance(table, Segments) else table) for table in tables)
    if size > MAX_NUMBERS[target]:
        remedy = "export fewer columns, or fit fewer quantiles or bins"
        raise _refusal(
            target, f"{size:,} statistics, above its limit of {MAX_NUMBERS[target]:,}; {remedy}"
        )
    return columns


def _keys(target: str, groups: Groups | None, more_types: Sequence[Any]) -> dict[str, list[Any]]:
    """The values of each key column, which must be text, 64-bit integers or one of `more_types`."""
    keys = {}
    for name, key in zip(groups.by, groups.known.columns, strict=True) if groups else ():
        fits = key.dtype.is_integer() and key.cast(pl.Int64, strict=False).count() == key.count()
        if not (fits or key.dtype in (pl.String, *more_types)):
            raise _refusal(
                target, f"the {key.dtype} keys of column {name!r}; fit with them as text"
            )
        keys[name] = key.to_list()
    return keys
