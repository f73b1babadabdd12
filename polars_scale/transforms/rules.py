"""The rules that all transforms share, as one formula for a chain of them.

Missing values pass through, a group without statistics gives null, a value with no result is an
error or null, and a Float32 column is rounded after every step.
"""

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np

from polars_scale.formula import graph
from polars_scale.formula import operations as ops
from polars_scale.formula.numpy_backend import Program
from polars_scale.formula.operations import GROUP, Coefficients, Precision, Value, where
from polars_scale.transforms.base import Input, Transform

OR_OUTSIDE = "pass outside='clip' or outside='null'"
ENDS = "ends"
"""The owner of the coefficients that a clipping inverse takes."""

_NO_INVERSE = f"is outside the range of the transform and has no inverse; {OR_OUTSIDE}"
_NEVER = ops.as_value(False)


class Stage(NamedTuple):
    """All that the formula of one step depends on. The statistics themselves are inputs."""

    transform: Transform
    places: tuple[int, ...]
    """The chain's columns that it replaces: one, or those of a vector."""
    coefficients: frozenset[str]
    precisions: tuple[Precision, ...]
    gives_floats: bool


class Problem(NamedTuple):
    """Why a check failed. With no `text`, the value's group has no statistics."""

    place: int
    operation: str
    text: str | None
    precision: Precision = np.float64


class _Column(NamedTuple):
    """One column, between two steps."""

    value: Value
    residual: ops.Operand
    low: Value
    high: Value
    lost: Value = _NEVER
    """Where the result is null although the input was not."""
    raised: Value = _NEVER
    """Where a check has failed. Only a back end that cannot raise goes on after that."""


class Formula:
    """For each column of a chain: its value at the end, and where that must be null.

    The inputs are `("value", place)` and `("residual", place)` for each column, the group, and the
    coefficients of each stage, owned by its number.
    """

    def __init__(self, values: list[Value], lost: list[Value]) -> None:
        self.values, self.lost = values, lost

    @cached_property
    def program(self) -> Program:
        """The values and then the masks, for NumPy."""
        return Program([*self.values, *self.lost])


@lru_cache(256)
def formula_of(
    stages: tuple[Stage, ...],
    wide: tuple[bool, ...],
    *,
    inverse: bool,
    unfitted_raises: bool,
    clips: bool,
) -> Formula:
    """The formula of a chain. `wide` says of each column whether it may have a residual."""
    columns = []
    for place, is_wide in enumerate(wide):
        value = ops.named(("value", place))
        columns.append(
            _Column(value, ops.named(("residual", place)) if is_wide else 0, value, value)
        )
    if clips:
        columns = [_clipping_inverse(stages, columns[0], unfitted_raises=unfitted_raises)]
    else:
        columns = _through(stages, columns, inverse=inverse, unfitted_raises=unfitted_raises)
    return Formula([column.value for column in columns], [column.lost for column in columns])


def _through(
    stages: Iterable[Stage], columns: list[_Column], *, inverse: bool, unfitted_raises: bool
) -> list[_Column]:
    columns = list(columns)
    for number, stage in enumerate(stages):
        c = Coefficients(stage.coefficients, number)
        before = [columns[place] for place in stage.places]
        if "unfitted" in c:
            before = [_unless_unfitted(before[0], c.unfitted > 0, stage, raises=unfitted_raises)]
        after = [_inverse(stage, before[0], c)] if inverse else _forward(stage, before, c)
        for place, column in zip(stage.places, after, strict=True):
            columns[place] = column
    return columns


def _clipping_inverse(stages: tuple[Stage, ...], z: _Column, *, unfitted_raises: bool) -> _Column:
    """The inverse, or a fitted extreme for a value that lies beyond it and has no inverse."""
    c = Coefficients(("bottom", "top", "lowest", "highest"), ENDS)
    lenient = (stage._replace(transform=replace(stage.transform, strict=False)) for stage in stages)
    (tried,) = _through(lenient, [z], inverse=True, unfitted_raises=False)
    is_low, is_high = z.value < c.lowest, (z.value > c.highest) & ~ops.is_missing(z.value)
    is_clipped = where(is_low | is_high, ops.is_missing(tried.value), False)
    rest = z._replace(value=where(is_clipped, math.nan, z.value))
    (result,) = _through(stages, [rest], inverse=True, unfitted_raises=unfitted_raises)
    end = ops.rounded(where(is_low, c.bottom, c.top), _output_precision(stages[-1], 0))
    return result._replace(value=where(is_clipped, end, result.value))


def _unless_unfitted(column: _Column, unfitted: Value, stage: Stage, *, raises: bool) -> _Column:
    value, raised = where(unfitted, math.nan, column.value), column.raised
    if raises:
        failed = unfitted & ~ops.is_missing(column.value)
        problem = Problem(stage.places[0], stage.transform.name, None)
        value, raised = ops.check(value, failed, GROUP, problem), raised | failed
    return column._replace(value=value, lost=column.lost | unfitted, raised=raised)


def _inputs(stage: Stage, columns: list[_Column], values: list[Value]) -> list[Input]:
    return [
        Input(value, precision, column.residual, (column.low, column.high))
        for column, value, precision in zip(columns, values, stage.precisions, strict=True)
    ]


def _forward(stage: Stage, columns: list[_Column], c: Coefficients) -> list[_Column]:
    transform, columns = stage.transform, list(columns)
    for i, x in enumerate(_inputs(stage, columns, [column.value for column in columns])):
        if domain := transform.domain(x, c):
            columns[i] = _within(stage, i, columns[i], *domain)

    def results_for(values: list[Value]) -> list[Value]:
        return transform.forward_together(_inputs(stage, columns, values), c)

    exact = lower = upper = results_for([column.value for column in columns])
    is_vector, first = len(columns) > 1, columns[0]
    if not is_vector and first.low is not first.high:
        ends = (first.low, first.high) if transform.increases else (first.high, first.low)
        lower, upper = (results_for([end]) for end in ends)
    raised = reduce(operator.or_, (column.raised for column in columns))
    results = []
    for i, column in enumerate(columns):
        z, low, high = exact[i], lower[i], upper[i]
        if is_vector:  # One column's error voids the whole row, and no column's order is kept.
            z = low = high = where(raised, math.nan, z)
        elif column.low is not column.high:  # A bound may lie just outside the domain.
            low, high = (where(ops.is_finite(bound), bound, z) for bound in (low, high))
        result = _finished(stage, i, column._replace(raised=raised), z, transform.overflow)
        error = transform.rounding_error(ops.clip(z, -1e300, 1e300))
        if isinstance(error, Value) or error or column.low is not column.high:
            precision = _output_precision(stage, i)
            low, high = (ops.rounded(bound, precision) for bound in (low - error, high + error))
            result = result._replace(low=low, high=high)
        results.append(result)
    return results


def _inverse(stage: Stage, column: _Column, c: Coefficients) -> _Column:
    (z,) = _inputs(stage, [column], [column.value])
    if (has_inverse := stage.transform.inverse_domain(z, c)) is not None:
        column = _within(stage, 0, column, has_inverse, _NO_INVERSE)
    (z,) = _inputs(stage, [column], [column.value])
    return _finished(stage, 0, column, stage.transform.inverse(z, c), _NO_INVERSE)


def _within(stage: Stage, i: int, column: _Column, inside: Value, problem: str) -> _Column:
    """The column, without the values outside a domain."""
    failed = where(inside, False, ~ops.is_missing(column.value))
    return _unless_failed(stage, i, column, column.value, failed, problem)


def _finished(
    stage: Stage, i: int, column: _Column, result: Value, overflow: str | None
) -> _Column:
    """The column after a step: missing where it was, in its own precision, and not overflowed."""
    x = column.value
    if not graph.spreads(x, result):
        result = where(ops.is_missing(x), x, result)
    result = ops.rounded(result, _output_precision(stage, i))
    if overflow is None:
        column = column._replace(value=result)
    else:
        column = _unless_failed(stage, i, column, result, ops.overflows(x, result), overflow)
    lost = column.lost if stage.gives_floats else ops.is_missing(column.value)
    return _Column(column.value, 0, column.value, column.value, lost, column.raised)


def _unless_failed(
    stage: Stage, i: int, column: _Column, result: Value, failed: Value, text: str
) -> _Column:
    if not stage.transform.strict:
        return column._replace(value=where(failed, math.nan, result), lost=column.lost | failed)
    problem = Problem(stage.places[i], stage.transform.name, text, stage.precisions[i])
    checked = ops.check(result, failed, column.value, problem)
    return column._replace(value=checked, raised=column.raised | failed)


def _output_precision(stage: Stage, i: int) -> Precision:
    return np.float32 if stage.gives_floats and stage.precisions[i] is np.float32 else np.float64
