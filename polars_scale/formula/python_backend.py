"""Formulas as one generated Python function of a record. A missing value is NaN.

Nothing of the user's enters the source: names, keys and tables reach it as variables.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from polars_scale.formula import graph
from polars_scale.formula.operations import Value


class NotHandledError(Exception):
    """A check failed, or the record holds something that the function does not take."""


class Read(NamedTuple):
    """An input: the record's field, and what turns any value but a float into one."""

    field: str
    convert: Callable[[Any], float]
    converts_floats: bool = False


class Write(NamedTuple):
    """An output. It is None if `lost` holds or the field was None, and else `convert` of it."""

    field: str
    value: Value
    lost: Value
    convert: Callable[[float], Any] | None


def _fail() -> float:
    raise NotHandledError


def _unless_overflow(function: Callable[..., float]) -> Callable[..., float]:
    def safe(*operands: float) -> float:
        try:
            return function(*operands)
        except OverflowError:
            return math.inf

    return safe


def _item(lists: tuple[list[float], list[int]], group: int, index: float) -> float:
    values, offsets = lists
    place = offsets[group] + index
    return values[int(place)] if 0 <= place < len(values) else math.nan


def _search(lists: tuple[list[float], list[int]], group: int, x: float) -> float:
    values, offsets = lists
    return float(bisect_right(values, x, offsets[group], offsets[group + 1]) - offsets[group])


_quantile = NormalDist().inv_cdf
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "is_finite": math.isfinite,
    "is_missing": math.isnan,
    "number": float,
    "divide": lambda a, b: a / b if b else math.nan,
    "clip": lambda x, low, high: low if x < low else high if x > high else x,
    "floor": lambda x: x // 1 if math.isfinite(x) else x,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "log": lambda x: math.log(x) if x > 0 else math.nan,
    "log1p": lambda x: math.log1p(x) if x > -1 else math.nan,
    "exp": _unless_overflow(math.exp),
    "expm1": _unless_overflow(math.expm1),
    "power": _unless_overflow(math.pow),
    "tail_area": lambda z: math.erfc(min(z, 9) / math.sqrt(2)) / 2,
    "tail_quantile": lambda area: -_quantile(area) if 0 < area < 1 else math.nan,
    "item": _item,
    "search": _search,
}
_TEMPLATES = {
    **{"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "divide": "{} / {}"},
    **{"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}"},
    **{"and": "{} and {}", "or": "{} or {}", "not": "not {}"},
    "where": "{1} if {0} else {2}",
    "check": "fail() if {1} else {0}",
}


def function(
    reads: Mapping[Hashable, Read], writes: Sequence[Write]
) -> Callable[[Mapping[str, Any], int], dict[str, Any]]:
    """A function from a record and its group's number to a new record."""
    outputs = [value for write in writes for value in (write.value, write.lost)]
    outputs = graph.lowered(outputs, {*_FUNCTIONS, *_TEMPLATES})
    scope: dict[str, Any] = {**_FUNCTIONS, "fail": _fail, "inf": math.inf, "nan": math.nan}

    def variable(content: object) -> str:
        name = f"given_{len(scope)}"
        scope[name] = content
        return name

    lookups = graph.lookups(outputs)
    code = {lookup: f"c{i}" for i, lookup in enumerate(lookups)}
    lines = []
    if lookups:  # A group's coefficients lie side by side, so they take few reads of memory.
        rows = variable(np.column_stack([v.operands[0].option for v in lookups]).astype(float))
        lines.append(f"{', '.join(code.values())}, = {rows}[group].tolist()")
    fields = {field: f"f{i}" for i, field in enumerate({read.field for read in reads.values()})}
    lines += [f"{name} = record[{variable(field)}]" for field, name in fields.items()]

    named = {value for stage in graph.stages(outputs) for value in stage}
    for place, value in enumerate(graph.in_order(outputs, code)):
        if value.op == "constant":
            code[value] = f"({value.option!r})"
        elif value.op == "table":
            code[value] = variable((value.option.values.tolist(), value.option.offsets.tolist()))
        elif value.op == "input" and value.option not in reads:
            code[value] = "group"
        elif value.op == "input":
            read = reads[value.option]
            raw = fields[read.field]
            shortcut = "" if read.converts_floats else f"{raw} if type({raw}) is float else "
            code[value] = f"v{place}"
            lines.append(f"v{place} = {shortcut}{variable(read.convert)}({raw})")
        else:
            code[value] = _expression(value, [code[operand] for operand in value.operands])
            if value in named:
                lines.append(f"v{place} = {code[value]}")
                code[value] = f"v{place}"

    lines.append("result = dict(record)")
    for write, value, lost in zip(writes, outputs[::2], outputs[1::2], strict=True):
        is_none = f"{fields[write.field]} is None or {code[lost]}"
        lines.append(f"value = {code[value]}")  # Its checks run even if the result is None.
        final = f"{variable(write.convert)}(value)" if write.convert else "value"
        lines.append(f"result[{variable(write.field)}] = None if {is_none} else {final}")
    exec("\n    ".join(["def run(record, group):", *lines, "return result"]), scope)
    run: Callable[[Mapping[str, Any], int], dict[str, Any]] = scope["run"]
    return run


def _expression(value: Value, operands: list[str]) -> str:
    if value.op in ("item", "search") and value.operands[0].option.n_groups == 1:
        operands[1] = "0"
    may_divide_by_zero = value.op == "divide" and not graph.size_range(value.operands[1])[0]
    if value.op in _TEMPLATES and not may_divide_by_zero:
        return f"({_TEMPLATES[value.op].format(*operands)})"
    return f"{value.op}({', '.join(operands)})"
