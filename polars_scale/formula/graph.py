"""What back ends do to a formula before they translate it: order, simplify and name its parts."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from polars_scale.formula.definitions import DEFINITIONS
from polars_scale.formula.operations import Value, as_value

Rule = Callable[[Value], Value]
"""Gives a value to use in place of another, or the value itself."""

LEAVES = ("constant", "input", "table", "lookup")
"""The operations whose results a back end has at hand for each row."""

_DEEPEST = 12
_FOLDS: dict[str, Callable[..., Any]] = {
    **{
        op: getattr(np, op) for op in ("add", "subtract", "multiply", "divide", "abs", "log", "exp")
    },
    **{op: getattr(np, op) for op in ("less", "less_equal", "equal", "expm1", "floor", "clip")},
    "not": operator.not_,
}
# The constant that changes nothing as the second operand.
_IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "and": True, "or": False}
_SPREADING = {
    *("add", "subtract", "multiply", "divide", "abs", "floor", "sqrt", "rounded"),
    *("log", "log_base", "log1p", "asinh", "exp", "power", "expm1"),
}


def in_order(outputs: Iterable[Value], known: Collection[Value] = ()) -> list[Value]:
    """Every value that the outputs need, each after its operands, less those already `known`."""
    order: dict[Value, None] = {}
    pending = [(output, False) for output in reversed(list(outputs))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            order[value] = None
        elif value not in order and value not in known:
            pending += [(value, True), *((operand, False) for operand in reversed(value.operands))]
    return list(order)


def rewritten(outputs: Sequence[Value], rule: Rule = lambda value: value) -> list[Value]:
    """The outputs with a rule applied throughout, constants folded and equal parts merged."""
    done: dict[Value, Value] = {}
    merged: dict[Hashable, Value] = {}

    def rewrite(output: Value) -> Value:
        for old in in_order([output], done):
            operands = tuple(done[operand] for operand in old.operands)
            key = old.op, operands, _identity(old)
            if key not in merged:
                new = Value(old.op, *operands, option=old.option)
                result = folded if (folded := _folded(new)) is not new else rule(new)
                done[new] = merged[key] = new  # The replacement may be built on it.
                merged[key] = new if result is new else rewrite(result)
            done[old] = done[merged[key]] = merged[key]
        return done[output]

    return [rewrite(output) for output in outputs]


def _identity(value: Value) -> Hashable:
    if value.op == "table":
        return id(value.option)
    return repr(value.option) if value.op == "constant" else value.option


def _folded(value: Value) -> Value:
    """The value with what its constant operands settle worked out."""
    op, operands = value.op, value.operands
    constants = [operand.option if operand.op == "constant" else None for operand in operands]
    if op == "same":
        return operands[0]
    if op in _FOLDS and None not in constants:
        with np.errstate(all="ignore"):
            return as_value(_FOLDS[op](*constants))
    if op == "lookup" and operands[0].op == "table" and len(operands[0].option) == 1:
        return as_value(float(operands[0].option[0]))
    if op == "where" and (constants[0] is not None or operands[1] is operands[2]):
        return operands[1 if constants[0] else 2]
    if op == "overflows" and _stays_finite(*operands[:2]):
        return as_value(False)
    if op == "check" and constants[1] is False:
        return operands[0]
    if op in _IDENTITIES:
        if constants[1] == _IDENTITIES[op]:
            return operands[0]
        if constants[0] == _IDENTITIES[op] and op not in ("subtract", "divide"):
            return operands[1]
    return value


def _stays_finite(x: Value, result: Value) -> bool:
    """Whether the result only shifts a finite `x` by a little, or shrinks it."""
    while result is not x and result.op in ("add", "subtract", "multiply", "divide"):
        least, greatest = size_range(result.operands[1])
        # Less than 1e291 is under half the gap between the largest floats.
        if not {"multiply": greatest <= 1, "divide": least >= 1}.get(result.op, greatest < 1e291):
            return False
        result = result.operands[0]
    return result is x


def lowered(
    outputs: Sequence[Value], supplied: Collection[str], rule: Rule | None = None
) -> list[Value]:
    """The outputs in the operations that a back end supplies, after its own rule."""

    def lower(value: Value) -> Value:
        result = rule(value) if rule else value
        if result is not value or value.op in supplied or value.op in LEAVES:
            return result
        return defined(value)

    return rewritten(outputs, lower)


def defined(value: Value) -> Value:
    """The value by the shared definition of its operation."""
    options = {} if value.option is None else {"option": value.option}
    return DEFINITIONS[value.op](*value.operands, **options)


def spreads(missing: Value, output: Value) -> bool:
    """Whether the output is sure to be missing wherever `missing` is."""

    @cache
    def is_sure(value: Value) -> bool:
        if value is missing or value.op == "constant":
            return value is missing or math.isnan(value.option)
        if value.op == "same":  # An input of the step: nothing before it need be searched.
            return value.operands[0] is missing
        if value.op == "where":
            return all(map(is_sure, value.operands[1:]))
        if value.op == "clip":
            return is_sure(value.operands[0])
        return value.op in _SPREADING and any(map(is_sure, value.operands))

    return is_sure(output)


def stages(outputs: Sequence[Value], needs_name: Collection[Value] = ()) -> list[list[Value]]:
    """The values to compute under a name, in stages that each read only the ones before.

    An expression copies its operands, so one that used a value twice would double in size with
    every step. All other values are written inline, up to a depth that every parser takes.
    """
    order = in_order(outputs)
    uses = Counter([*outputs, *(operand for value in order for operand in value.operands)])
    stage: dict[Value, int] = {}  # The first stage that can read the value.
    depth: dict[Value, int] = {}
    result: list[list[Value]] = []
    for value in order:
        stage[value] = max((stage[operand] for operand in value.operands), default=0)
        depth[value] = 1 + max((depth[operand] for operand in value.operands), default=0)
        if value.op in LEAVES:
            depth[value] = 0
        elif uses[value] > 1 or depth[value] > _DEEPEST or value in needs_name:
            if stage[value] == len(result):
                result.append([])
            result[stage[value]].append(value)
            stage[value], depth[value] = stage[value] + 1, 0
    return result


def lookups(outputs: Sequence[Value]) -> list[Value]:
    """The coefficients that differ between groups. A back end fetches them for each row at once."""
    return [value for value in in_order(outputs) if value.op == "lookup"]


def size_range(value: Value) -> tuple[float, float]:
    """The least and the greatest size that a value can have."""
    if value.op == "constant":
        return abs(value.option), abs(value.option)
    if value.op == "lookup" and value.operands[0].op == "table":
        sizes = np.abs(value.operands[0].option, dtype=float)
        return np.fmin.reduce(sizes, initial=math.inf), np.fmax.reduce(sizes, initial=0)
    return 0, math.inf
