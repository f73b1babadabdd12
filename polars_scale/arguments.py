"""Checks of the arguments that users pass, and calls written as text."""

import ast
import math
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError(f"{name} must be a number, not {value!r}")
    # NumPy prints a Float32 as it was typed: 0.1, where float() gives 0.10000000149.
    result = float(str(value)) if isinstance(value, np.floating) else float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, not {value}")
    if not low <= result <= high:
        limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {limits}, not {value}")
    return result


def positive(name: str, value: object) -> float:
    """`value` as a finite float above zero."""
    result = number(name, value)
    if result <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return result


def integer(name: str, value: object, low: int, high: int = 2**53) -> int:
    """`value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        limit = f"at least {low}" if int(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, not {value}")
    return int(value)


def flag(name: str, value: object) -> bool:
    """`value` as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """`value`, if it is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def sequence(name: str, values: object) -> tuple[Any, ...]:
    """`values` as a tuple. Text is not taken for a sequence of letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a sequence, not {values!r}")
    return tuple(values)


def interval(
    name: str, pair: object, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """`pair` as two increasing floats from `low` to `high`."""
    ends = [number(name, end, low, high) for end in sequence(name, pair)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"{name} must be two numbers, the smaller first, not {pair!r}")
    return ends[0], ends[1]


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Split `"pinball(alpha=0.9)"` into a name and literal arguments. Nothing is evaluated."""

    def literal(node: ast.expr) -> Any:
        return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)

    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name(name):
                return name, [], {}
            case ast.Call(ast.Name(name), args, keywords):
                options = {str(keyword.arg): literal(keyword.value) for keyword in keywords}
                return name, [literal(arg) for arg in args], options
    except (SyntaxError, ValueError):
        pass
    raise ValueError(f"cannot read {text!r}: write a name, or name(option=value, ...)")


def suffix(value: object) -> str:
    """The suffix for the names of results, which is empty for None."""
    if not (value is None or isinstance(value, str)):
        raise TypeError(f"suffix must be text, not {value!r}")
    return value or ""
