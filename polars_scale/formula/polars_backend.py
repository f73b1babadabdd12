"""Formulas as native Polars expressions. A missing value is null or NaN."""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge import unstable
from polars_scale.formula import graph
from polars_scale.formula.operations import Value, clip

Message = Callable[[Any, pl.Expr], pl.Expr]
"""The text of an error, from a check's problem and the value that it shows."""


def take(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """The items at some indices. Unlike `gather`, a list streams and lets filters pass."""
    items = pl.lit(values.to_list(), pl.List(values.dtype))
    return items.list.get(index.cast(pl.Int64, strict=False), null_on_oob=True)


def _search(lists: Any, _group: object, x: pl.Expr) -> pl.Expr:
    distinct, counts = np.unique(lists.values, return_counts=True)
    rank = unstable.count_at_or_below(distinct.tolist(), x)
    if len(distinct) == len(lists.values):
        return rank.cast(pl.Float64)
    return take(pl.Series(np.append(0.0, counts.cumsum())), rank)


def _rounded(x: pl.Expr, option: type) -> pl.Expr:
    return x.cast(pl.Float32 if option is np.float32 else pl.Float16).cast(pl.Float64)


_OPERATIONS: dict[str, Callable[..., pl.Expr]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"divide": operator.truediv, "power": operator.pow},
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert},
    **{
        op: getattr(pl.Expr, op)
        for op in ("abs", "floor", "sqrt", "log", "log1p", "exp", "clip", "is_finite")
    },
    "is_missing": lambda x: x.is_nan().fill_null(True),
    "overflows": lambda x, result: result.is_finite() < x.is_finite(),
    "where": lambda condition, a, b: pl.when(condition).then(a).otherwise(b),
    "tail_area": lambda z: (z.clip(upper_bound=9) * math.sqrt(0.5)).erfc() * 0.5,
    "rounded": _rounded,
    "take": lambda values, index: take(pl.Series(values, dtype=pl.Float64), index).fill_null(
        math.nan
    ),
    "search": _search,
}


def lowered(outputs: Sequence[Value]) -> list[Value]:
    """The outputs in the operations that Polars has."""
    return graph.lowered(outputs, {*_OPERATIONS, "check"}, _adapted)


def _adapted(value: Value) -> Value:
    if value.op == "search":
        lists = value.operands[0].option
        return value if lists.n_groups == 1 and len(lists.values) else graph.defined(value)
    if value.op == "divide" and value.operands[1].op == "constant":
        # Polars would multiply by the reciprocal, and so miss exact results such as 1. It divides
        # properly by a column, and clipping any column to the divisor makes one.
        dividend, divisor = value.operands
        if abs(math.frexp(divisor.option)[0]) != 0.5 and math.isfinite(divisor.option):
            return dividend / clip(_source(dividend), divisor, divisor)
    return value


def _source(value: Value) -> Value:
    """The value before any arithmetic with constants: it is missing in the same rows."""
    while value.op in ("add", "subtract") and value.operands[1].op == "constant":
        value = value.operands[0]
    return value


class Translation:
    """Expressions for values that are `lowered`, given those for the inputs and the lookups."""

    def __init__(self, leaves: Mapping[Hashable, pl.Expr], message: Message | None = None) -> None:
        self._leaves, self._message = leaves, message
        self._exprs: dict[Value, Any] = {}

    def inline(self, output: Value) -> pl.Expr:
        """One expression. It repeats each part that it uses twice, unless `staged` named it."""
        for value in graph.in_order([output], self._exprs):
            self._exprs[value] = self._translated(value)
        expr: pl.Expr = self._exprs[output]
        return expr

    def staged(
        self, outputs: Sequence[Value], prefix: str, needs_name: Collection[Value]
    ) -> list[dict[str, pl.Expr]]:
        """The intermediate columns that the outputs need, for one `with_columns` after another."""
        result = []
        for number, stage in enumerate(graph.stages(outputs, needs_name)):
            names = [f"{prefix} {number}.{place}" for place in range(len(stage))]
            result.append(dict(zip(names, map(self.inline, stage), strict=True)))
            self._exprs.update(zip(stage, map(pl.col, names), strict=True))
        return result

    def _translated(self, value: Value) -> Any:
        operands = [self._exprs[operand] for operand in value.operands]
        match value.op:
            case "constant":
                return pl.lit(
                    value.option, pl.Boolean if type(value.option) is bool else pl.Float64
                )
            case "table":
                return value.option
            case "input":
                return self._leaves.get(value.option)
            case "lookup":
                return self._leaves[value]
            case "check":
                # The cast of a message fails, and Polars runs it only on the rows of its branch.
                assert self._message is not None
                result, failed, shown = operands
                error = self._message(value.option, shown).cast(pl.Float64)
                if value.operands[1].op == "overflows":  # Finite results then take one test.
                    error = pl.when(shown.is_finite()).then(error).otherwise(result)
                    return pl.when(result.is_finite()).then(result).otherwise(error)
                return pl.when(failed).then(error).otherwise(result)
        options = {} if value.option is None else {"option": value.option}
        return _OPERATIONS[value.op](*operands, **options)
