"""Truths paired with predictions: which rows count, and what happens on bad ones."""

from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import NamedTuple

import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.bridge.unstable import Typed
from polars_scale.kernels.noise import NOISE
from polars_scale.scores import integers
from polars_scale.scores.aggregates import Aggregates
from polars_scale.scores.checks import Checks
from polars_scale.scores.numpy_terms import Above, Loss, RowTerms
from polars_scale.statistics.sample import Task

NAN = float("nan")
_SMALLEST_SQUARE = 1e-308
"""Below this, Float64 has too few digits left to hold a mean of squares."""


class Inputs(NamedTuple):
    """The columns of one score."""

    truth: Typed
    predictions: dict[float, Typed]
    """One for each quantile that the metric reads, in order. A point metric reads one."""
    weights: Typed | None = None
    required: tuple[Typed, ...] = ()
    """A row counts only if it has a value in each of these."""
    scored: pl.Expr | None = None
    """A mask that leaves out the rows of a history."""
    scales: pl.Expr | None = None
    """Stands for the `SCALES` of each group's history."""


class Pairs:
    """Row terms and their statistics, over the rows that count.

    A missing prediction in such a row is NaN, which spreads to the result. A value outside a
    metric's domain raises an error if `strict`, and otherwise is NaN too.

    `known` marks the rows with a truth and a weight, and `counts` those of them that are scored.
    """

    def __init__(
        self, metric: str, inputs: Inputs, aggregates: Aggregates, *, strict: bool
    ) -> None:
        self._metric, self._strict, self.aggregates = metric, strict, aggregates
        self._truth, self._scales = self._number(inputs.truth), inputs.scales
        self._predictions = {q: self._number(typed) for q, typed in inputs.predictions.items()}
        self._prediction = next(iter(self._predictions.values()))
        self._checks = Checks(metric, self._truth.name)
        self.truth = integers.rounded(self._truth)
        self.prediction = integers.rounded(self._prediction).fill_null(NAN)
        self._is_wide = any(columns.is_wide(x.dtype) for x in (self._truth, self._prediction))
        self.errors = {q: _error(self._truth, typed) for q, typed in self._predictions.items()}
        self.error = next(iter(self.errors.values()))

        self.known = _is_present(self._truth)
        self._may_be_scalar = not inputs.truth.expr.meta.undo_aliases().meta.is_column()
        if self._may_be_scalar:  # the mask then gives each term a value for every row
            self.known &= self._prediction.expr.is_null().is_not_null()
        if inputs.scored is not None:
            self.known &= inputs.scored
        weight = None if inputs.weights is None else integers.rounded(self._number(inputs.weights))
        if weight is not None:
            self.known &= (weight <= inf) & (weight != 0)
        self.counts = self.known
        for other in inputs.required:
            self.counts &= _is_present(self._number(other))
        self._skips_more = bool(inputs.weights or inputs.required) or inputs.scored is not None
        self.weight = None if weight is None else self.counted(weight)

    def _number(self, typed: Typed) -> Typed:
        columns.require_numbers(self._metric, typed.name, typed.dtype)
        return integers.with_whole_decimals_as_integers(typed)

    def counted(self, term: pl.Expr) -> pl.Expr:
        """The term, null in the rows that do not count."""
        return pl.when(self.counts).then(term)

    @property
    def n(self) -> pl.Expr:
        """How many rows count."""
        return self.aggregates.sum(self.counts)

    @property
    def n_missing(self) -> pl.Expr:
        """How many known truths lack a prediction."""
        present = (_is_present(typed).fill_null(False) for typed in self._predictions.values())
        return self.aggregates.sum(self.known & ~pl.all_horizontal(present))

    def mean(self, term: pl.Expr, where: pl.Expr | None = None) -> pl.Expr:
        """The weighted mean of a term, which counts as 0 outside `where`."""
        if where is not None:
            term = pl.when(where).then(term)  # Unlike a 0, a null takes no pass over the values.
        if self.weight is None and where is None:
            return self.aggregates.mean(self.counted(term), None)
        if self.weight is None:
            return self.aggregates.sum(self.counted(term)) / pl.when(self.n > 0).then(self.n)
        # The weight is already null in the rows that do not count.
        mean = self.aggregates.mean(
            self.counted(term) if self._may_be_scalar else term, self.weight
        )
        self._checks.refuse_weighted_sums((self._largest_weight > 1e150) & ~mean.is_finite())
        return mean

    def mean_loss(
        self, loss: Loss, domains: tuple[Above | None, Above | None] = (None, None)
    ) -> pl.Expr:
        """The mean of a NumPy row term, given the domains of the truth and the prediction."""
        names = self._truth.name, self._prediction.name
        on_rows = RowTerms(loss, domains, self._metric, names, self._strict)
        inputs = [self._unless_nan(self.truth), self.prediction, *[self.error] * self._is_wide]
        mean = self.aggregates.mean(expressions.per_row(inputs, on_rows, pl.Float64), self.weight)
        # The terms show their own underflow, unless small weights hide it.
        is_checked = mean.is_between(0, inf, closed="none") if self.weight is None else None
        return self.in_range(mean, where=is_checked)

    def mean_in_interval(self, term: Callable[[pl.Expr, pl.Expr, pl.Expr], pl.Expr]) -> pl.Expr:
        """The mean of a term of an interval's lower end, the truth and the upper end."""
        ends = list(self._predictions.values())
        truth, (lower, upper) = self.truth, map(integers.rounded, ends)
        if any(columns.is_wide(typed.dtype) for typed in (self._truth, *ends)):
            truth, (lower, upper) = pl.lit(0.0), (-error for error in self.errors.values())
        if self._strict:
            self._checks.refuse(
                self.aggregates.sum(self.counts & (lower > upper) & (lower <= inf)) > 0,
                f"column {ends[0].name!r} is above column {ends[1].name!r}, so they are no "
                "interval; give the lower end first, or sort the quantiles of each row",
            )
        is_interval = (lower <= upper) & (upper <= inf)
        return self.mean(
            pl.when(is_interval).then(term(lower, truth, upper).cast(pl.Float64)).otherwise(NAN)
        )

    def naive_mae(self) -> pl.Expr:
        """The mean absolute error of the naive forecast on the history. Null in place of 0."""
        assert self._scales is not None
        return self._scales.struct.field("absolute")

    def naive_mse(self) -> pl.Expr:
        """The mean squared error of the naive forecast on the history. Null in place of 0."""
        assert self._scales is not None
        return self.in_range(self._scales.struct.field("squared"), where=self.naive_mae() > 0)

    def of_truth(self, task: Task) -> pl.Expr:
        """What a task finds in the weighted truths."""
        return self.aggregates.learned(task, self.counted(self._exact_truth), self.weight)

    def truth_variance(self) -> pl.Expr:
        """The weighted variance of the truths."""
        return self._variance(self._exact_truth, integers.bits(self._truth), self.truth)

    def error_variance(self) -> pl.Expr:
        """The weighted variance of the errors."""
        pair = self._truth, self._prediction
        if self._is_wide and all(x.dtype.is_integer() for x in pair):
            bits = max(map(integers.bits, pair))
            return self._variance(integers.wrapped_difference(*pair), bits, self.error)
        return self._variance(self.error, 0, self.error)

    def _variance(self, term: pl.Expr, bits: int, rounded: pl.Expr) -> pl.Expr:
        variance = self.aggregates.variance(self.counted(term), self.weight, bits).fill_null(NAN)
        low, high = self._extremes(rounded)
        self._checks.refuse_squares(
            (high - low > 1e100) & (high - low < inf) & ~variance.is_finite()
        )
        return variance

    @property
    def _exact_truth(self) -> pl.Expr:
        return self._truth.expr if columns.is_wide(self._truth.dtype) else self.truth

    def is_constant(self, term: pl.Expr, spread: pl.Expr) -> pl.Expr:
        """Whether the truth or the error has one value, apart from the truth's rounding noise.

        The extremes of wide integers are rounded, so for them an exact `spread` decides.
        """
        low, high = self._extremes(term)
        if columns.is_wide(self._truth.dtype):
            return spread == 0
        return (low == high) | self.is_noise(high - low, low)

    def is_noise(self, difference: pl.Expr, beside: pl.Expr | None = None) -> pl.Expr:
        """Whether rounding a Float64 truth, or a value of size `beside`, explains a difference."""
        low, high = self._extremes(self.truth)
        if self._truth.dtype != pl.Float64:
            return pl.lit(False)
        size = pl.max_horizontal(-low, high, 0 if beside is None else beside.abs())
        return (difference <= NOISE * size) & size.is_finite()

    def _extremes(self, term: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        counted = self._unless_nan(term)
        return self.aggregates.min(counted), self.aggregates.max(counted)

    def _unless_nan(self, term: pl.Expr) -> pl.Expr:
        """A term for `min` or `max`. They skip missing truths anyway, so it may need no mask."""
        return self.counted(term) if self._skips_more or self._may_be_scalar else term

    @cached_property
    def largest_error(self) -> pl.Expr:
        """The size of the largest error that is not NaN, with wide integers rounded."""
        return self.aggregates.max(self._unless_nan((self.truth - self.prediction).abs()))

    @cached_property
    def _largest_weight(self) -> pl.Expr:
        return pl.lit(1.0) if self.weight is None else self.aggregates.max(self.weight)

    def unless_failed(self, score: pl.Expr) -> pl.Expr:
        """The score, or NaN if an error is NaN: for statistics that NaN does not spread through."""
        failures = self.aggregates.sum(self.counts & self.error.is_nan())
        return pl.when(failures > 0).then(NAN).otherwise(score)

    def in_range(self, loss: pl.Expr, where: pl.Expr | None = None) -> pl.Expr:
        """A mean of squares or other powers, which raises if it overflowed or underflowed.

        It is checked `where` it should be positive and finite: by default, where the errors are.
        """
        if where is None:
            where = self.largest_error.is_between(0, inf, closed="none")
        is_small = loss * self._largest_weight.clip(upper_bound=1) < _SMALLEST_SQUARE
        self._checks.refuse_squares(where & (is_small | (loss == inf)))
        return loss

    def checked(self, score: pl.Expr) -> pl.Expr:
        """The final result: null with no rows, and an error if any check on the way failed."""
        if self.weight is not None:
            least, total = self.aggregates.min(self.weight), self.aggregates.sum(self.weight)
            self._checks.require_good_weights(least, self._largest_weight, total)
            score = pl.when(least.is_not_null()).then(score)
        return self._checks.guarding(score)


def _error(truth: Typed, prediction: Typed) -> pl.Expr:
    """The truth less the prediction, or NaN if the prediction is missing."""
    if columns.is_wide(truth.dtype) or columns.is_wide(prediction.dtype):
        return integers.difference(truth, prediction).fill_null(NAN)
    return integers.rounded(truth) - integers.rounded(prediction).fill_null(NAN)


def _is_present(number: Typed) -> pl.Expr:
    """Polars sorts NaN above infinity, and this comparison is quicker than `is_not_nan`."""
    return number.expr <= inf if number.dtype.is_float() else number.expr.is_not_null()
