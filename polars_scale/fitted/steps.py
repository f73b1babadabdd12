"""Steps as users write them, and as a fit leaves them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale.bridge.columns import end_to_end, float_type, require_numbers
from polars_scale.errors import DataError
from polars_scale.kernels.rows import Group
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.model import Model
from polars_scale.transforms.query import training_exprs
from polars_scale.transforms.vectors import UnitNormRows

SHORT = 10_000
"""Columns of up to so many rows cost less as one long column, each of them a group of it."""


@dataclass(frozen=True, eq=False)
class Step:
    """One scaler on some columns, not yet fitted. Make it with `ps.step(...)`."""

    columns: tuple[str | pl.Expr, ...]
    transform: Transform
    training: dict[str, pl.Expr]

    def __repr__(self) -> str:
        columns = (repr(item) if isinstance(item, str) else str(item) for item in self.columns)
        return f"step({', '.join(columns)}).{self.transform!r}"


def step_rows(fit_on: object, weights: object) -> dict[str, pl.Expr]:
    """A step's `fit_on` and `weights`. They read the source, so neither can be a Series."""
    if isinstance(fit_on, pl.Series) or isinstance(weights, pl.Series):
        raise TypeError("in a fit, fit_on and weights are column names or expressions")
    return training_exprs(fit_on, weights)


def result_type(
    transform: Transform, vector: list[str], name: str, dtype: pl.DataType
) -> pl.DataType:
    """A column's type after a step. Raises if the step cannot take it."""
    if name in vector:
        require_numbers(transform.name, name, dtype)
        return float_type(dtype)
    return transform.output_type(name, dtype)


class FittedStep:
    """A scaler on named columns. Its statistics hold the groups of each column in turn.

    `vector` lists the plain columns that `unit_norm_rows` takes as one vector.
    """

    def __init__(
        self, transform: Transform, columns: list[str], vector: list[str], learned: Statistics
    ) -> None:
        self.transform, self.columns, self.vector = transform, columns, vector
        self.model = Model(transform, learned)
        self.n_groups = len(learned["count"]) // len(columns) if learned else 0
        self.first_row = {name: i * self.n_groups for i, name in enumerate(columns)}

    def apply(
        self,
        data: dict[str, pl.Series],
        names: Sequence[str],
        group: Group,
        label: str | None,
        *,
        inverse: bool,
    ) -> None:
        """Replace some of its columns in `data`. Errors call them `label`, if there is one."""
        if isinstance(self.transform, UnitNormRows):
            if self.vector and self.vector[0] in names:
                parts = self.transform.on_columns([data[name] for name in self.vector], self.vector)
                data.update(zip(self.vector, parts, strict=True))
            names = [name for name in names if name not in self.vector]
        elif len(names) > 1 and len(data[names[0]]) <= SHORT:
            with suppress(DataError):  # alone, the column that fails is named
                return self._apply_together(data, names, group, inverse=inverse)
        for name in names:
            first = self.first_row[name]
            data[name] = self.model.apply(data[name], label or name, group, first, inverse=inverse)
        return None

    def _apply_together(
        self, data: dict[str, pl.Series], names: Sequence[str], group: Group, *, inverse: bool
    ) -> None:
        by_type: dict[object, list[str]] = {}
        for name in names:
            dtype = data[name].dtype  # its class is the quicker key, where that says it all
            by_type.setdefault(dtype if vars(dtype) else type(dtype), []).append(name)
        results: dict[str, pl.Series] = {}
        height = len(data[names[0]])
        for alike in by_type.values():
            rows = np.array([self.first_row[name] for name in alike]).repeat(height)
            if isinstance(group, np.ndarray):
                rows.reshape(len(alike), height)[:] += group
            joined = end_to_end([data[name] for name in alike])
            result = self.model.apply(joined, "", rows, inverse=inverse)
            results |= {name: result.slice(i * height, height) for i, name in enumerate(alike)}
        data.update(results)
