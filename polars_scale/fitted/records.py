"""A fitted scaler on one record, in plain Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from decimal import Decimal
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from polars_scale.fitted.eager import transform_frame
from polars_scale.fitted.groups import Groups, rules_of
from polars_scale.fitted.routes import Route
from polars_scale.formula import python_backend
from polars_scale.formula.python_backend import NotHandledError, Read, Write

Record = Mapping[str, Any]

_NUMBERS = (float, int, np.integer, np.bool_, Decimal)


def record_function(route: Route, groups: Groups | None) -> Callable[[Record], dict[str, Any]]:
    """A function that transforms one record.

    Generated code takes plain numbers and keys. A frame of one row takes whatever it leaves, such
    as a vector or a key in another type, and raises every error, so the errors are `transform`'s.
    """
    as_frame = partial(_through_a_frame, route, groups)
    if route.nested:
        return as_frame
    run = _generated(route, groups)
    group_of = _group_finder(groups) if groups else None

    def transform(record: Record) -> dict[str, Any]:
        try:
            return run(record, group_of(record) if group_of else 0)
        except (NotHandledError, KeyError, TypeError):
            pass
        return as_frame(record)

    return transform


def _generated(route: Route, groups: Groups | None) -> Callable[[Record, int], dict[str, Any]]:
    schema = dict.fromkeys(route.inputs, pl.Int128()) | dict.fromkeys(
        route.label_inputs, pl.String()
    )
    reads: dict[Hashable, Read] = {}
    writes, wanted = [], set(route.outputs)
    for chain in route.chains(schema, **rules_of(groups)):
        values, lost = chain.bound()
        for place, name in enumerate(chain.names):
            labels = chain.labels.get(place)
            reads["value", name] = Read(name, _as_float)
            reads["residual", name] = Read(name, _residual, converts_floats=True)
            convert = {pl.Int32: int, pl.Boolean: bool}.get(type(chain.types[place]))
            if labels and chain.inverse:
                reads["value", name] = Read(name, partial(_label, labels.number_of()), True)
            if name in wanted:
                text_of = labels.text_of() if labels and not chain.inverse else None
                writes.append(Write(name, values[place], lost[place], text_of or convert))
    return python_backend.function(reads, writes)


def _as_float(value: object) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, _NUMBERS):
        raise NotHandledError
    return float(value)


def _residual(value: Any) -> float:
    is_integer = isinstance(value, int | np.integer)
    return float(int(value) - int(_as_float(value))) if is_integer else 0.0


def _label(number_of: Callable[[str], float], value: object) -> float:
    if value is not None and not isinstance(value, str):
        raise NotHandledError
    return math.nan if value is None else number_of(value)


def _group_finder(groups: Groups) -> Callable[[Record], int]:
    """A function from a record to the number of its group, by a dict of the keys."""
    columns, last = groups.known.columns, groups.known.n_groups
    # In a local zone, Python takes the two times of a repeated hour for one.
    in_utc = (
        key.dt.convert_time_zone("UTC") if getattr(key.dtype, "time_zone", None) else key
        for key in columns
    )
    values = [key.to_list() for key in in_utc]
    # Python's times stop at microseconds, so a finer key would pass for another.
    as_seen = [pl.Series(own, dtype=key.dtype) for own, key in zip(values, columns, strict=True)]
    is_exact = groups.known.find(as_seen) == np.arange(last)
    keys = zip(*values, strict=True) if len(values) > 1 else values[0]
    numbers = {key: number for number, key in enumerate(keys) if is_exact[number]}
    key_of = itemgetter(*groups.by)
    plain = [
        str if key.dtype == pl.String else int if key.dtype.is_integer() else None
        for key in columns
    ]

    def group_of(record: Record) -> int:
        number = numbers.get(key_of(record))
        if number is not None:
            return number
        if groups.unseen == "raise" or [type(record[name]) for name in groups.by] != plain:
            raise NotHandledError
        return last

    return group_of


def _through_a_frame(route: Route, groups: Groups | None, record: Record) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise TypeError(f"a record is a mapping, such as a dict, not {type(record).__name__}")
    by = groups.by if groups else []
    route.require(record, by, "")
    row = {name: pl.Series([record[name]], strict=False) for name in [*route.inputs, *by]}
    for name in route.inputs:  # A missing vector has no type of its own.
        if record[name] is None and name in route.nested:
            row[name] = row[name].cast(pl.List(pl.Float64))
    result = transform_frame(route, groups, "", pl.DataFrame(row)).row(0, named=True)
    return {**record, **{name: result[name] for name in route.outputs}}
