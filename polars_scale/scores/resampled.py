"""The statistics that metrics need, as functions of sums that a bootstrap can resample."""

from copy import copy
from typing import NoReturn, Self

import polars as pl

from polars_scale.bridge.unstable import Typed
from polars_scale.scores import integers
from polars_scale.scores.aggregates import Aggregates, Names
from polars_scale.statistics.sample import Task


class NotASumError(Exception):
    """A metric needs a statistic that sums do not give."""


class ResampledAggregates:
    """`Aggregates` that stand for the sums of `terms` in one resample.

    Extremes and origins are the same in every resample. They are taken from `whole`, the
    aggregates of the data itself, and listed in `constants`. A term may refer to them by name.
    """

    def __init__(self, whole: Aggregates) -> None:
        self._whole, self._names, self._constants = whole, Names("sum"), Names("constant")
        self._rows: pl.Expr | None = None

    def of_rows(self, rows: pl.Expr) -> Self:
        """A view for terms that are null exactly outside a mask, so that one count serves all."""
        view = copy(self)
        view._rows = rows
        return view

    @property
    def constants(self) -> list[pl.Expr]:
        """The statistics of the whole data, each named as its column."""
        return [value.alias(name) for name, (value,) in self._constants.inputs.items()]

    @property
    def terms(self) -> dict[str, pl.Expr]:
        """The row term of each sum, by the name of its column."""
        return {name: term for name, (term,) in self._names.inputs.items()}

    def sum(self, term: pl.Expr) -> pl.Expr:
        return pl.col(self._names.of(pl.Expr.sum, [term]))

    def mean(self, term: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
        if weight is None:
            return self.sum(term) / self.sum(
                term.is_not_null() if self._rows is None else self._rows
            )
        return self.sum(term * weight) / self.sum(weight)

    def min(self, term: pl.Expr) -> pl.Expr:
        return self._constant(self._whole.min(term))

    def max(self, term: pl.Expr) -> pl.Expr:
        return self._constant(self._whole.max(term))

    def variance(self, term: pl.Expr, weight: pl.Expr | None, bits: int) -> pl.Expr:
        origin = self._constant(self._whole.mean(term.cast(pl.Float64), weight))
        exact = term.cast(pl.Int128 if bits else pl.Float64)
        deviation = integers.difference(
            Typed(exact, pl.Int128() if bits else pl.Float64(), ""), Typed(origin, pl.Float64(), "")
        )
        square = self.mean(deviation**2, weight)
        variance = square - self.mean(deviation, weight) ** 2
        return pl.when(variance < 1e-13 * square).then(0.0).otherwise(variance)  # drew one value

    def _constant(self, statistic: pl.Expr) -> pl.Expr:
        """The column that holds a statistic of the whole data."""
        return pl.col(self._constants.of(pl.lit, [statistic]))

    def nan_max(self, term: pl.Expr) -> NoReturn:
        raise NotASumError

    def median(self, term: pl.Expr, weight: pl.Expr | None) -> NoReturn:
        raise NotASumError

    def learned(self, task: Task, term: pl.Expr, weight: pl.Expr | None) -> NoReturn:
        raise NotASumError
