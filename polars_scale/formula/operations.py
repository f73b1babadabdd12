"""The operations that formulas are written in. Calling one records it, and computes nothing.

Every number is a Float64. A back end may hold a missing value as NaN or as null, and back ends
disagree on how those compare, so a formula's result must not rest on such a comparison.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Precision: TypeAlias = type[np.floating[Any]]


class Value:
    """A number or a condition in every row: an operation, its operands, and a fixed option."""

    __slots__ = ("op", "operands", "option")
    __array_ufunc__ = None  # A NumPy scalar on the left of an operator then defers to this class.

    def __init__(self, op: str, *operands: Operand, option: Any = None) -> None:
        self.op, self.option = op, option
        self.operands: tuple[Value, ...] = tuple(map(as_value, operands))

    def __add__(self, other: Operand) -> Value:
        return Value("add", self, other)

    def __radd__(self, other: float) -> Value:
        return Value("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return Value("subtract", self, other)

    def __rsub__(self, other: float) -> Value:
        return Value("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return Value("multiply", self, other)

    def __rmul__(self, other: float) -> Value:
        return Value("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return Value("divide", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return Value("divide", other, self)

    def __neg__(self) -> Value:
        return 0 - self

    def __abs__(self) -> Value:
        return Value("abs", self)

    def __lt__(self, other: Operand) -> Value:
        return Value("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return Value("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return Value("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return Value("less_equal", other, self)

    def __and__(self, other: Operand) -> Value:
        return Value("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return Value("or", self, other)

    def __invert__(self) -> Value:
        return Value("not", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value in Python; use where()")


Operand: TypeAlias = Value | float


def as_value(operand: Operand) -> Value:
    """A number or a bool as a constant."""
    if isinstance(operand, Value):
        return operand
    is_flag = isinstance(operand, bool | np.bool_)
    return Value("constant", option=bool(operand) if is_flag else float(operand))


def named(name: Hashable) -> Value:
    """An input, which is supplied by name when the formula runs."""
    return Value("input", option=name)


GROUP = named("group")
"""The number of each row's group."""


def equal(a: Value, b: Operand) -> Value:
    """a == b. The operator is not overloaded, so that values can be the keys of a dict."""
    return Value("equal", a, b)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, else `b`. The branch that is not taken may have no result."""
    return Value("where", condition, a, b)


def number(condition: Value) -> Value:
    """1 where the condition holds, else 0."""
    return Value("number", condition)


def clip(x: Value, low: Operand = -math.inf, high: Operand = math.inf) -> Value:
    """`x`, or the limit that it passes."""
    return Value("clip", x, low, high)


def floor(x: Value) -> Value:
    """The greatest whole number at or below `x`."""
    return Value("floor", x)


def sqrt(x: Value) -> Value:
    """The square root."""
    return Value("sqrt", x)


def log(x: Value, base: float = math.e) -> Value:
    """The logarithm. To the bases 2 and 10, an exact power gives a whole number."""
    return Value("log", x) if base == math.e else Value("log_base", x, option=base)


def log1p(x: Value) -> Value:
    """log(1 + x), with all its digits for a small `x`."""
    return Value("log1p", x)


def asinh(x: Value) -> Value:
    """The inverse hyperbolic sine."""
    return Value("asinh", x)


def exp(x: Value, base: float = math.e) -> Value:
    """The base to the power `x`."""
    return Value("exp", x) if base == math.e else Value("power", base, x)


def expm1(x: Value) -> Value:
    """exp(x) - 1, with all its digits for a small `x`."""
    return Value("expm1", x)


def polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """With the highest power first, for an `x` between -1 and 1."""
    return Value("polynomial", x, option=tuple(coefficients))


def tail_area(z: Value) -> Value:
    """1 - Φ(z), for z ≥ 0. It stops falling at z = 9."""
    return Value("tail_area", z)


def tail_quantile(area: Value) -> Value:
    """The z whose `tail_area` this is, for areas from 2⁻⁶⁴ to ½."""
    return Value("tail_quantile", area)


def rounded(x: Value, precision: Precision) -> Value:
    """The nearest value of a narrower float type."""
    return x if precision is np.float64 else Value("rounded", x, option=precision)


def is_missing(x: Value) -> Value:
    """Whether `x` is NaN or null."""
    return Value("is_missing", x)


def is_finite(x: Value) -> Value:
    """Whether `x` is neither missing nor infinite."""
    return Value("is_finite", x)


def overflows(x: Value, result: Value) -> Value:
    """Whether a finite `x` has a result that is not finite."""
    return Value("overflows", x, result)


def check(result: Value, failed: Value, shown: Value, problem: object) -> Value:
    """`result`, but an error where `failed` holds. Its message is for `problem` and `shown`."""
    return Value("check", result, failed, shown, option=problem)


class Lists:
    """A list of numbers for each group, such as the edges of its bins."""

    def __init__(
        self,
        table: Value,
    ) -> None:
        self._table = table

    @classmethod
    def shared(cls, segments: Any) -> Lists:
        """One list, known in advance, that serves every group."""
        return cls(Value("table", option=segments))

    def __getitem__(self, index: Value) -> Value:
        """The item at an index from 0. Outside the list, the result means nothing."""
        return Value("item", self._table, GROUP, index)

    def search(self, x: Value) -> Value:
        """How many items of the sorted list are at or below `x`."""
        return Value("search", self._table, GROUP, x)


class CoefficientName(NamedTuple):
    """The name of an input that has an entry for each group, and not for each row."""

    owner: Hashable
    name: str


class Coefficients:
    """What a formula takes from a fit, by name: `c.centre` is the centre of each row's group.

    A coefficient with a single entry serves every group.
    """

    def __init__(self, names: Collection[str], owner: Hashable = None) -> None:
        self._names, self._owner = names, owner

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getattr__(self, name: str) -> Value:
        return Value("lookup", self._table(name), GROUP)

    def lists(self, name: str) -> Lists:
        """A coefficient that is a list."""
        return Lists(self._table(name))

    def _table(self, name: str) -> Value:
        if name not in self._names:
            raise AttributeError(f"the formula uses {name!r}, which is not among its coefficients")
        return named(CoefficientName(self._owner, name))
