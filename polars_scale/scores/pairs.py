"""Truths paired with predictions: which rows count, and what happens on bad ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.bridge.unstable import Typed
from polars_scale.errors import bad_value
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.scores.aggregates import Aggregates
from polars_scale.statistics.sample import Task

MISSING = ("nan", "drop")
NAN = float("nan")


class Above(NamedTuple):
    """A domain: the values above `limit`, and `limit` itself if it is `closed`."""

    limit: float
    closed: bool = False

    def excludes(self, values: Array) -> Array:
        """A mask of the values outside."""
        return np.less(values, self.limit) if self.closed else np.less_equal(values, self.limit)


class Inputs(NamedTuple):
    """The columns of one score."""

    truth: Typed
    prediction: Typed
    weights: Typed | None


class Pairs:
    """Row terms and their statistics, over the rows that count.

    A missing prediction in such a row is NaN, which spreads to the result. Outside a domain,
    `strict` raises; otherwise the term is NaN too.
    """

    def __init__(
        self, metric: str, inputs: Inputs, missing: str, aggregates: Aggregates, *, strict: bool
    ) -> None:
        self._metric, self._inputs, self._strict = metric, inputs, strict
        self.aggregates = aggregates
        truth, prediction = self._floats(inputs.truth), self._floats(inputs.prediction)
        weight = None if inputs.weights is None else self._floats(inputs.weights)
        self.truth, self.prediction = truth, prediction.fill_null(NAN)
        self.error = self.truth - self.prediction
        if all(typed.dtype in (pl.Int64, pl.UInt64) for typed in inputs[:2]):
            exact = inputs.truth.expr.cast(pl.Int128) - inputs.prediction.expr.cast(pl.Int128)
            self.error = exact.cast(pl.Float64).fill_null(NAN)

        self._known = truth.is_not_nan()
        self._may_be_scalar = not inputs.truth.expr.meta.undo_aliases().meta.is_column()
        if self._may_be_scalar:  # the mask then gives each term a value for every row
            self._known &= prediction.is_null().is_not_null()
        if weight is not None:
            self._known &= weight.is_not_nan() & (weight != 0)
        self._counts = self._known & prediction.is_not_nan() if missing == "drop" else self._known
        self.weight = None if weight is None else self.counted(weight)

    def _floats(self, typed: Typed) -> pl.Expr:
        columns.require_numbers(self._metric, typed.name, typed.dtype)
        return typed.expr if typed.dtype == pl.Float64 else typed.expr.cast(pl.Float64)

    def counted(self, term: pl.Expr) -> pl.Expr:
        """The term, null in the rows that do not count."""
        return pl.when(self._counts).then(term)

    def _unless_weighted(self, term: pl.Expr) -> pl.Expr:
        """The weight carries the mask already, and Polars would work it out again."""
        return self.counted(term) if self.weight is None or self._may_be_scalar else term

    def mean(self, term: pl.Expr) -> pl.Expr:
        """The weighted mean of a term."""
        return self.aggregates.mean(self._unless_weighted(term), self.weight)

    def variance(self, term: pl.Expr) -> pl.Expr:
        """The weighted variance of a term."""
        return self.aggregates.variance(self._unless_weighted(term), self.weight)

    def of_truth(self, task: Task) -> pl.Expr:
        """What a task finds in the weighted truths."""
        return self.aggregates.learned(task, self.counted(self.truth), self.weight)

    def is_constant(self, term: pl.Expr) -> pl.Expr:
        """Whether a term has one value."""
        least, greatest = self.aggregates.extremes(self.counted(term))
        return least == greatest

    @property
    def n(self) -> pl.Expr:
        """How many rows count."""
        return self.aggregates.sum(self._counts)

    @property
    def n_missing(self) -> pl.Expr:
        """How many known truths have no prediction."""
        return self.aggregates.sum(self._known & self.prediction.is_nan())

    def unless_failed(self, score: pl.Expr) -> pl.Expr:
        """The score, or NaN if an error is NaN: for statistics that NaN does not spread through."""
        failures = self.aggregates.sum(self._counts & self.error.is_nan())
        return pl.when(failures > 0).then(NAN).otherwise(score)

    def loss(
        self,
        kernel: Callable[[Array, Array], Array],
        domains: tuple[Above | None, Above | None] = (None, None),
    ) -> pl.Expr:
        """The mean of a NumPy row term of the truth and the prediction."""
        names = self._inputs.truth.name, self._inputs.prediction.name
        on_rows = partial(
            _row_terms, kernel, domains, self._metric if self._strict else None, names
        )
        inputs = [self.counted(self.truth), self.prediction]
        return self.aggregates.mean(expressions.per_row(inputs, on_rows, pl.Float64), self.weight)

    def closed(self, score: pl.Expr) -> pl.Expr:
        """The final result: null with no rows, and an error on a bad weight."""
        if self.weight is None:
            return score
        ends = self.aggregates.extremes(self.weight)
        check = partial(_if_weighed, self._metric, self._inputs.truth.name)
        return expressions.per_row([score, *ends], check, pl.Float64)


def _if_weighed(metric: str, column: str, inputs: list[pl.Series]) -> pl.Series:
    score, lightest, heaviest = inputs
    for bad in (lightest.filter(lightest < 0), heaviest.filter(heaviest == np.inf)):
        if len(bad):
            raise columns.bad_weight(metric, column, bad[0])
    return score.set(lightest.is_null(), None) if lightest.has_nulls() else score


def _row_terms(
    kernel: Callable[[Array, Array], Array],
    domains: tuple[Above | None, Above | None],
    strict_metric: str | None,
    names: tuple[str, str],
    inputs: list[pl.Series],
) -> pl.Series:
    arrays = [columns.to_floats(series) for series in inputs]
    terms = np.empty(len(arrays[0]))

    def fill(block: slice) -> None:
        pair = [array[block] for array in arrays]
        terms[block] = kernel(*pair)
        for values, domain, name in zip(pair, domains, names, strict=True):
            if domain is not None and (outside := domain.excludes(values)).any():
                outside &= pair[0] == pair[0]
                if strict_metric and outside.any():
                    rule = f"{'below' if domain.closed else 'not above'} {domain.limit:g}"
                    problem = f"is {rule}; clip it, or use a metric such as rmse"
                    raise bad_value(strict_metric, name, values[outside][0], problem)
                terms[block][outside] = np.nan

    in_parallel(fill, blocks(len(terms)))
    return columns.to_series(terms, inputs[0].is_null() if inputs[0].has_nulls() else None)
