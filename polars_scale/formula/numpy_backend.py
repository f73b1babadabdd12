"""Formulas on blocks of NumPy arrays. A missing value is NaN.

All the tuning is here: results overwrite operands that are no longer needed, the last one is
built in its destination, the rarer branch of a `where` runs on its own rows only, and the
processor's floating-point flags save a search for overflows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import numpy as np

from polars_scale.formula import graph
from polars_scale.formula.operations import GROUP, CoefficientName, Coefficients, Value, named
from polars_scale.kernels import logs, normal
from polars_scale.kernels.rows import Array, Group, Rows, Runs, at
from polars_scale.kernels.search import search
from polars_scale.kernels.segments import Segments

Scope = tuple[tuple[Value, int], ...]
"""The branches that a value is needed in, from the outermost `where` inwards."""

_FLAGS = named("floating-point flags")


class CheckError(Exception):
    """A check failed. Its arguments are the problem and the value to show."""


def _item(lists: Segments, group: Group, index: Any) -> Any:
    if not len(lists.values):
        return np.float64(np.nan)
    place = index.astype(np.intp, copy=False)
    if lists.n_groups > 1:
        place = place + at(lists.offsets[:-1], group)
    return lists.values.take(place, mode="clip")


def _search(lists: Segments, group: Group, x: Array) -> Array:
    own = group if lists.n_groups > 1 else 0
    return (
        _of_arrays(partial(search, lists, group=own), x)
        if isinstance(own, int)
        else search(lists, x, own)
    )


def _of_arrays(kernel: Callable[[Array], Array], x: Any) -> Any:
    """A kernel that takes only arrays of Float64. A constant may be a scalar."""
    result = kernel(np.atleast_1d(x).astype(float, copy=False))
    return result if x.ndim else result[0]


def _check(result: Any, failed: Any, shown: Any, option: Hashable) -> Any:
    if failed is not np.False_ and failed.any():
        raise CheckError(option, np.broadcast_to(shown, failed.shape)[failed][0])
    return result


def _overflows(x: Any, result: Any, flags: list[str]) -> Any:
    """Look at the results only if the processor has flagged an overflow or an invalid operation."""
    return np.isfinite(x) & ~np.isfinite(result) if flags else np.False_


def _with_flags(value: Value) -> Value:
    needs_flags = value.op == "overflows" and len(value.operands) == 2
    return Value("overflows", *value.operands, _FLAGS) if needs_flags else value


def _log_base(x: Array, option: float) -> Any:
    exact = {2: np.log2, 10: np.log10}.get(option)  # type: ignore[call-overload]
    return exact(x, dtype=float) if exact else np.log(x, dtype=float) / np.log(option)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    op: getattr(np, op)
    for op in (
        *("add", "subtract", "multiply", "divide", "abs", "floor", "sqrt"),
        *("log", "exp", "power", "expm1", "clip"),
    )
} | {"log1p": logs.log1p, "asinh": np.arcsinh}
_OTHERS: dict[str, Callable[..., Any]] = {
    **{op: getattr(np, op) for op in ("less", "less_equal", "equal")},
    **{"and": np.logical_and, "or": np.logical_or, "not": np.logical_not},
    "is_missing": np.isnan,
    "is_finite": np.isfinite,
    "number": lambda condition: condition,
    "rounded": lambda x, option: x.astype(option),
    "log_base": _log_base,
    "tail_area": partial(_of_arrays, normal.tail_area),
    "tail_quantile": partial(_of_arrays, normal.tail_quantile),
    "lookup": lambda table, group: at(table, group if len(table) > 1 else 0),
    "item": _item,
    "search": _search,
    "overflows": _overflows,
    "check": _check,
}
_ALIASING = ("check", "where")
"""The operations whose result may be the very array of an operand."""


class Program:
    """A formula, scheduled once to run on any number of blocks."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        self._outputs = graph.lowered(outputs, {*_ARITHMETIC, *_OTHERS, "where"}, _with_flags)
        order = graph.in_order(self._outputs)
        self.inputs = {value.option: value for value in order if value.op == "input"}
        self.n_passes = sum(value.op in _ARITHMETIC or value.op == "search" for value in order)
        self._fixed = {
            value: value.option if value.op == "table" else np.asarray(value.option)[()]
            for value in order
            if value.op in ("constant", "table")
        }
        members: dict[Scope, list[Value]] = {}
        for value, scope in reversed(_scopes(order, self._outputs).items()):
            if value.operands:
                members.setdefault(scope, []).append(value)
        self._body = _Branch(members, (), self._outputs)

    def run(self, inputs: Mapping[Hashable, Any], out: Array | None = None) -> list[Any]:
        """The outputs, each an array or a scalar. The first is built in `out` if it can be."""
        flags: list[str] = []
        given = {**inputs, _FLAGS.option: flags}
        known = self._fixed | {value: given[name] for name, value in self.inputs.items()}
        with np.errstate(all="call", under="ignore", call=lambda flag, _: flags.append(flag)):
            self._body.run(known, out)
        return [known[output] for output in self._outputs]


def _scopes(order: list[Value], outputs: Sequence[Value]) -> dict[Value, Scope]:
    """The innermost scope that holds every use of each value, with the last value first."""
    found: dict[Value, Scope] = dict.fromkeys(outputs, ())
    for value in reversed(order):
        for place, operand in enumerate(value.operands):
            use = (*found[value], (value, place)) if value.op == "where" and place else found[value]
            pairs = zip(found.get(operand, use), use, strict=False)
            found[operand] = tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return {value: found[value] for value in reversed(order)}


class _Branch:
    """The values that only one scope needs, in order."""

    borrowed: list[Value]
    """What it reads of the scopes around it."""

    def __init__(
        self, members: dict[Scope, list[Value]], scope: Scope, results: Sequence[Value]
    ) -> None:
        self.values, self.result = members.get(scope, []), results[0]
        self.branches = {
            value: [_Branch(members, (*scope, (value, i)), [value.operands[i]]) for i in (1, 2)]
            for value in self.values
            if value.op == "where"
        }
        reads = {value: list(value.operands) for value in self.values}
        for value, (a, b) in self.branches.items():
            reads[value] = [value.operands[0], *a.borrowed, *b.borrowed]
        last_reader = {read: value for value in self.values for read in reads[value]}
        self.borrowed = [read for read in {*last_reader, *results} if read not in reads]

        shared = {read for value in self.values if value.op in _ALIASING for read in reads[value]}
        dead: dict[Value, list[Value]] = {value: [] for value in self.values}
        reused: dict[Value, Value] = {}
        for read, value in last_reader.items():
            if read in reads and read not in results:
                dead[value].append(read)
                if read.op in _ARITHMETIC and value.op in _ARITHMETIC and read not in shared:
                    reused[value] = read
        self._steps: list[Any] = [(v, _function(v), reused.get(v), dead[v]) for v in self.values]
        # Each step of the first result overwrites the one before, so the first goes in `out`.
        self._first_step = self.result
        while self._first_step.op == "check":
            self._first_step = self._first_step.operands[0]
        while self._first_step in reused:
            self._first_step = reused[self._first_step]

    def run(self, known: dict[Value, Any], out: Array | None = None) -> Any:
        """Add this scope's results to `known`, and return the first."""
        for value, function, reused, dead in self._steps:
            if value.op == "where":
                known[value] = _where(known, known[value.operands[0]], *self.branches[value])
            elif value.op in _ARITHMETIC:
                target = out if value is self._first_step else known.get(reused)
                target = target if type(target) is np.ndarray else None
                known[value] = function(*map(known.get, value.operands), out=target, dtype=float)
            else:
                known[value] = function(*map(known.get, value.operands))
            for operand in dead:
                del known[operand]
        return known[self.result]

    def run_on(self, known: dict[Value, Any], rows: Array) -> Any:
        """The result for some of the rows."""
        return self.run({value: _some_rows(value, known[value], rows) for value in self.borrowed})


def _function(value: Value) -> Any:
    function: Any = _ARITHMETIC.get(value.op) or _OTHERS.get(value.op)
    return function if value.option is None else partial(function, option=value.option)


def _where(known: dict[Value, Any], condition: Any, a: _Branch, b: _Branch) -> Any:
    n_true = np.count_nonzero(condition)
    if n_true in (0, condition.size):
        return (a if n_true else b).run(known)
    common, rare = (a, b) if 2 * n_true > condition.size else (b, a)
    if not a.values and not b.values and 0.1 < n_true / condition.size < 0.9:
        return np.where(condition, known[a.result], known[b.result])
    rows = np.flatnonzero(condition if rare is a else ~condition)
    part, whole = rare.run_on(known, rows), common.run(known)
    if not (common.values and common.result.op in _ARITHMETIC and whole.ndim):
        dtype = bool if whole.dtype == part.dtype == bool else float
        whole = np.broadcast_to(whole, condition.shape).astype(dtype)
    whole[rows] = part
    return whole


def _some_rows(value: Value, data: Any, rows: Array) -> Any:
    if isinstance(data, Runs):
        return data.first + data.lengths.cumsum().searchsorted(rows, "right")
    if isinstance(data, slice):  # Each row is a group of its own.
        return rows
    is_table = value.op == "table" or isinstance(value.option, CoefficientName)
    return data.take(rows) if isinstance(data, np.ndarray) and not is_table else data


def on_rows(
    formula: Callable[[Value, Coefficients], Value], coefficients: Mapping[str, Array], x: Rows
) -> Array:
    """A formula's results for a block of rows, with an array of each coefficient by group."""
    inputs: dict[Hashable, Any] = {CoefficientName(None, n): v for n, v in coefficients.items()}
    inputs |= {"x": x.values, GROUP.option: x.group}
    (result,) = _compiled(formula, frozenset(coefficients)).run(inputs)
    return np.asarray(result)


@lru_cache(64)
def _compiled(formula: Callable[[Value, Coefficients], Value], names: frozenset[str]) -> Program:
    return Program([formula(named("x"), Coefficients(names))])
