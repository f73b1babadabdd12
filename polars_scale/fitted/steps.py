"""Steps as users write them, and as a fit leaves them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from polars_scale.statistics.running import Running
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.learning import of_groups
from polars_scale.transforms.query import training_exprs

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

ENDS = ("min", "max")


@dataclass(frozen=True, eq=False)
class Step:
    """One scaler on some columns, not yet fitted. Make it with `ps.step(...)`."""

    columns: tuple[str | pl.Expr, ...]
    transform: Transform
    training: dict[str, pl.Expr]

    def __repr__(self) -> str:
        columns = (repr(item) if isinstance(item, str) else str(item) for item in self.columns)
        return f"step({', '.join(columns)}).{self.transform!r}"


def step_training(fit_on: object, weights: object) -> dict[str, pl.Expr]:
    """A step's `fit_on` and `weights`. They read the source, so neither can be a Series."""
    if isinstance(fit_on, pl.Series) or isinstance(weights, pl.Series):
        raise TypeError("in a fit, fit_on and weights are column names or expressions")
    return training_exprs(fit_on, weights)


def flattened(operation: str, steps: tuple[Step | Sequence[Step], ...]) -> list[Step]:
    """Steps and lists of steps as one list."""
    flat = [step for item in steps for step in (item if isinstance(item, list | tuple) else [item])]
    if not flat:
        raise ValueError(f"{operation} needs at least one step, such as ps.step('x').standard()")
    for step in flat:
        if not isinstance(step, Step):
            raise TypeError(f"a step looks like ps.step('x').standard(), not {step!r}")
    return flat  # type: ignore[return-value]


def with_training(steps: list[Step], fit_on: object, weights: object) -> list[Step]:
    """The steps with this `fit_on` and these `weights`, unless they have their own."""
    shared = step_training(fit_on, weights)
    return [replace(step, training=shared | step.training) for step in steps]


@dataclass(frozen=True, eq=False)
class FittedStep:
    """A transform on named columns. Its statistics hold the groups of each column in turn.

    `vector` lists the plain columns that a row norm takes together.
    """

    transform: Transform
    columns: list[str]
    vector: list[str]
    statistics: Statistics
    summaries: Statistics = field(default_factory=dict)
    """The `ENDS` of the values that each entry was fitted on, if an inverse may clip to them."""
    running: Running = field(default_factory=dict)
    """If it can be updated: the summary of each group's own rows, with no entry for unseen ones."""
    training: dict[str, int] = field(default_factory=dict)
    """Whether it had "fit_on" and "weights". Steps with the same number had the same expression."""

    @property
    def n_groups(self) -> int:
        """How many entries each column has in the statistics."""
        return len(self.statistics["count"]) // len(self.columns) if self.statistics else 0

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each column."""
        return {name: place for place, name in enumerate(self.columns)}

    def statistics_of(self, names: list[str]) -> Statistics:
        """The statistics of some columns, each column's groups in turn."""
        return self._of_columns(self.statistics, names)

    def summaries_of(self, names: list[str]) -> Statistics:
        """The summaries of some columns, laid out as their statistics are."""
        return self._of_columns(self.summaries, names)

    def _of_columns(self, table: Statistics, names: list[str]) -> Statistics:
        size = self.n_groups
        if names == self.columns or not size:
            return table
        starts = [self.places[name] * size for name in names]
        if len(names) == 1:
            return of_groups(table, slice(starts[0], starts[0] + size))
        return of_groups(table, np.add.outer(starts, np.arange(size)).ravel())
