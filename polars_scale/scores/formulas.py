"""The formula of each metric: terms for each row, and arithmetic on their statistics."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_scale.kernels import losses
from polars_scale.scores import tasks
from polars_scale.scores.numpy_terms import Above
from polars_scale.scores.pairs import NAN, Pairs

Score = Callable[..., pl.Expr]


class Formula(NamedTuple):
    """A function of `Pairs` and of the metric's parameters, and what reports must know of it."""

    score: Score
    reads: Literal["point", "interval", "quantiles"] = "point"
    is_skill: bool = False
    """Whether greater is better."""
    nullable: bool = False
    """Whether it can be undefined, although there are rows to score."""


FORMULAS: dict[str, Formula] = {}


def formula(**traits: Any) -> Callable[[Score], Score]:
    """Register a metric under its function's name."""

    def register(score: Score) -> Score:
        FORMULAS[score.__name__] = Formula(score, **traits)
        return score

    return register


@formula()
def mse(pairs: Pairs) -> pl.Expr:
    return pairs.in_range(pairs.mean(pairs.error**2))


@formula()
def rmse(pairs: Pairs) -> pl.Expr:
    return mse(pairs).sqrt()


@formula()
def mae(pairs: Pairs) -> pl.Expr:
    return pairs.mean(pairs.error.abs())


@formula()
def msle(pairs: Pairs) -> pl.Expr:
    return pairs.mean_loss(losses.squared_log_error, (Above(-1), Above(-1)))


@formula()
def rmsle(pairs: Pairs) -> pl.Expr:
    return msle(pairs).sqrt()


@formula(is_skill=True, nullable=True)
def r2(pairs: Pairs) -> pl.Expr:
    return _skill(pairs, mse(pairs), pairs.truth_variance())


@formula(is_skill=True, nullable=True)
def adjusted_r2(pairs: Pairs, n_features: int) -> pl.Expr:
    score, n = r2(pairs), pairs.n.cast(pl.Float64)
    adjusted = 1 - (1 - score) * (n - 1) / (n - n_features - 1)
    return pl.when((n > n_features + 1) | score.is_nan()).then(adjusted)


@formula(is_skill=True)
def explained_variance(pairs: Pairs) -> pl.Expr:
    unexplained, total = pairs.error_variance(), pairs.truth_variance()
    is_flat = pairs.is_constant(pairs.truth, total)
    is_offset = pairs.is_constant(pairs.error, unexplained) | (unexplained == 0)
    score = 1 - unexplained / pairs.in_range(total, where=~is_flat)
    score = pl.when(is_flat | (total == 0)).then(is_offset.cast(pl.Float64)).otherwise(score)
    return pairs.unless_failed(pl.when(pairs.n > 0).then(score))


@formula()
def median_ae(pairs: Pairs) -> pl.Expr:
    median = pairs.aggregates.median(pairs.counted(pairs.error.abs()), pairs.weight)
    return pairs.unless_failed(median)


@formula()
def max_error(pairs: Pairs) -> pl.Expr:
    return pairs.aggregates.nan_max(pairs.counted(pairs.error.abs()))


@formula()
def mape(pairs: Pairs) -> pl.Expr:
    return pairs.mean((pairs.error / pairs.truth).abs(), where=_is_not_both_zero(pairs))


@formula()
def smape(pairs: Pairs) -> pl.Expr:
    share = pairs.error.abs() / (pairs.truth.abs() + pairs.prediction.abs())
    return 2 * pairs.mean(share, where=_is_not_both_zero(pairs))


@formula()
def wape(pairs: Pairs) -> pl.Expr:
    return mae(pairs) / (pairs.mean(pairs.truth.abs()) + (mae(pairs) == 0))


@formula()
def bias(pairs: Pairs) -> pl.Expr:
    return 0 - pairs.mean(pairs.error)


@formula()
def pinball(pairs: Pairs, alpha: float = 0.5) -> pl.Expr:
    return pairs.mean(_pinball(alpha, pairs.error))


@formula()
def huber(pairs: Pairs, delta: float = 1.0) -> pl.Expr:
    inside = pairs.mean(pairs.error.clip(-delta, delta) ** 2) / 2
    beyond = pairs.mean((pairs.error.abs() - delta).clip(lower_bound=0))
    has_errors = pairs.aggregates.sum(pairs.counts & (pairs.truth != pairs.prediction)) > 0
    return pairs.in_range(inside + delta * beyond, where=has_errors & beyond.is_finite())


@formula()
def log_cosh(pairs: Pairs) -> pl.Expr:
    return pairs.mean_loss(losses.log_cosh)


@formula()
def poisson_deviance(pairs: Pairs) -> pl.Expr:
    return tweedie_deviance(pairs, 1)


@formula()
def gamma_deviance(pairs: Pairs) -> pl.Expr:
    return tweedie_deviance(pairs, 2)


@formula()
def tweedie_deviance(pairs: Pairs, power: float = 0) -> pl.Expr:
    if power == 0:
        return mse(pairs)
    domains = (None if power < 0 else Above(0, closed=power < 2), Above(0))
    return pairs.mean_loss(partial(losses.tweedie_deviance, power), domains)


@formula(is_skill=True, nullable=True)
def d2_absolute_error(pairs: Pairs) -> pl.Expr:
    return d2_pinball(pairs, 0.5)


@formula(is_skill=True, nullable=True)
def d2_pinball(pairs: Pairs, alpha: float = 0.5) -> pl.Expr:
    baseline = pairs.of_truth(partial(tasks.least_pinball, alpha))
    return _skill(pairs, pinball(pairs, alpha), baseline, no_baseline=alpha in (0, 1))


@formula(is_skill=True, nullable=True)
def d2_tweedie(pairs: Pairs, power: float = 0) -> pl.Expr:
    if power == 0:
        return r2(pairs)
    baseline = pairs.of_truth(partial(tasks.least_deviance, power))
    return _skill(pairs, tweedie_deviance(pairs, power), baseline)


# The parameters of a scaled metric choose the naive forecast that `pairs` is given.


@formula(nullable=True)
def mase(pairs: Pairs, season: int = 1, skip_leading_zeros: bool = False) -> pl.Expr:
    return mae(pairs) / pairs.naive_mae()


@formula(nullable=True)
def rmsse(pairs: Pairs, season: int = 1, skip_leading_zeros: bool = False) -> pl.Expr:
    return rmse(pairs) / pairs.naive_mse().sqrt()


@formula(reads="quantiles", nullable=True)
def scaled_pinball(pairs: Pairs, season: int = 1, skip_leading_zeros: bool = False) -> pl.Expr:
    return crps(pairs) / 2 / pairs.naive_mae()


@formula(reads="interval")
def coverage(pairs: Pairs, level: float) -> pl.Expr:
    return pairs.mean_in_interval(lambda low, y, high: (low <= y) & (y <= high))


@formula(reads="interval")
def interval_score(pairs: Pairs, level: float) -> pl.Expr:
    def winkler(low: pl.Expr, y: pl.Expr, high: pl.Expr) -> pl.Expr:
        outside = (low - y).clip(lower_bound=0) + (y - high).clip(lower_bound=0)
        return high - low + 2 / (1 - level) * outside

    return pairs.mean_in_interval(winkler)


@formula(reads="quantiles")
def crps(pairs: Pairs) -> pl.Expr:
    means = [pairs.mean(_pinball(q, error)) for q, error in pairs.errors.items()]
    return pl.sum_horizontal(means, ignore_nulls=False) * (2 / len(means))


@formula(reads="quantiles", nullable=True)
def scaled_crps(pairs: Pairs) -> pl.Expr:
    size = pairs.mean(pairs.truth.abs())
    return crps(pairs) / pl.when(size > 0).then(size)


def _pinball(alpha: float, error: pl.Expr) -> pl.Expr:
    return error * pl.when(error < 0).then(alpha - 1.0).otherwise(float(alpha))


def _is_not_both_zero(pairs: Pairs) -> pl.Expr:
    """In the other rows, a percentage is 0 / 0, which counts as 0."""
    return (pairs.truth != 0) | (pairs.prediction != 0)


def _skill(pairs: Pairs, loss: pl.Expr, baseline: pl.Expr, *, no_baseline: bool = False) -> pl.Expr:
    """1 - loss / baseline, where the baseline is the loss of the best constant prediction.

    A constant truth has no baseline. The score is then 1 for a perfect prediction, and else 0.
    """
    is_flat = pairs.is_constant(pairs.truth, baseline)
    is_perfect = (loss == 0) | (is_flat & pairs.is_noise(pairs.largest_error))
    is_flat |= no_baseline
    baseline = pairs.in_range(baseline.fill_null(NAN), where=~is_flat & loss.is_finite())
    is_flat |= baseline == 0  # a bootstrap resample can be constant when the data is not
    score = pl.when(is_flat).then(is_perfect.cast(pl.Float64)).otherwise(1 - loss / baseline)
    return pl.when((pairs.n > 0) & loss.is_nan()).then(NAN).when(pairs.n > 1).then(score)
