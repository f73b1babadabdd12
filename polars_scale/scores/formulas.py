"""Each metric once: its row terms and a closing formula."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge import columns, expressions
from polars_scale.kernels import losses
from polars_scale.kernels.rows import Array, Rows
from polars_scale.scores.pairs import Above, Pairs
from polars_scale.statistics.sample import Sample

FORMULAS: dict[str, Callable[..., pl.Expr]] = {}


def formula(function: Callable[..., pl.Expr]) -> Callable[..., pl.Expr]:
    """Register a metric under its function's name."""
    FORMULAS[function.__name__] = function
    return function


@formula
def mse(pairs: Pairs) -> pl.Expr:
    return pairs.mean(pairs.error**2)


@formula
def rmse(pairs: Pairs) -> pl.Expr:
    return mse(pairs).sqrt()


@formula
def mae(pairs: Pairs) -> pl.Expr:
    return pairs.mean(pairs.error.abs())


@formula
def msle(pairs: Pairs) -> pl.Expr:
    return pairs.loss(losses.squared_log_error, (Above(-1), Above(-1)))


@formula
def rmsle(pairs: Pairs) -> pl.Expr:
    return msle(pairs).sqrt()


@formula
def r2(pairs: Pairs) -> pl.Expr:
    return _skill(pairs, mse(pairs), pairs.variance(pairs.truth))


@formula
def adjusted_r2(pairs: Pairs, n_features: int) -> pl.Expr:
    return expressions.per_row([r2(pairs), pairs.n], partial(_adjust, n_features), pl.Float64)


@formula
def explained_variance(pairs: Pairs) -> pl.Expr:
    score = 1 - pairs.variance(pairs.error) / pairs.variance(pairs.truth)
    on_constant = pairs.is_constant(pairs.error).cast(pl.Float64)
    return pairs.unless_failed(
        pl.when(pairs.is_constant(pairs.truth)).then(on_constant).otherwise(score)
    )


@formula
def median_ae(pairs: Pairs) -> pl.Expr:
    median = pairs.aggregates.median(pairs.counted(pairs.error.abs()), pairs.weight)
    return pairs.unless_failed(median)


@formula
def max_error(pairs: Pairs) -> pl.Expr:
    return pairs.aggregates.max(pairs.counted(pairs.error.abs()))


@formula
def mape(pairs: Pairs) -> pl.Expr:
    return pairs.mean(_share(pairs.error.abs(), pairs.truth.abs()))


@formula
def smape(pairs: Pairs) -> pl.Expr:
    return 2 * pairs.mean(_share(pairs.error.abs(), pairs.truth.abs() + pairs.prediction.abs()))


@formula
def wape(pairs: Pairs) -> pl.Expr:
    return _share(mae(pairs), pairs.mean(pairs.truth.abs()))


@formula
def bias(pairs: Pairs) -> pl.Expr:
    return 0 - pairs.mean(pairs.error)


@formula
def pinball(pairs: Pairs, alpha: float = 0.5) -> pl.Expr:
    return pairs.mean(_pinball_loss(alpha, pairs.error))


@formula
def huber(pairs: Pairs, delta: float = 1.0) -> pl.Expr:
    size = pairs.error.abs()
    quadratic = size.clip(upper_bound=delta)
    return pairs.mean(quadratic * (size - quadratic * 0.5))


@formula
def log_cosh(pairs: Pairs) -> pl.Expr:
    return pairs.loss(losses.log_cosh)


@formula
def poisson_deviance(pairs: Pairs) -> pl.Expr:
    return tweedie_deviance(pairs, 1)


@formula
def gamma_deviance(pairs: Pairs) -> pl.Expr:
    return tweedie_deviance(pairs, 2)


@formula
def tweedie_deviance(pairs: Pairs, power: float = 0) -> pl.Expr:
    return mse(pairs) if power == 0 else pairs.loss(*_deviance(power))


@formula
def d2_absolute_error(pairs: Pairs) -> pl.Expr:
    return d2_pinball(pairs, 0.5)


@formula
def d2_pinball(pairs: Pairs, alpha: float = 0.5) -> pl.Expr:
    baseline = pairs.of_truth(partial(_least_pinball, alpha))
    return _skill(pairs, pinball(pairs, alpha), baseline, no_baseline=alpha in (0, 1))


@formula
def d2_tweedie(pairs: Pairs, power: float = 0) -> pl.Expr:
    if power == 0:
        return r2(pairs)
    baseline = pairs.of_truth(partial(_least_deviance, power))
    return _skill(pairs, tweedie_deviance(pairs, power), baseline)


def _share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """part / whole, where 0 / 0 is 0."""
    return part / (whole + (part == 0))


def _pinball_loss(alpha: float, error: Any) -> Any:
    """Of an expression or an array."""
    return error.clip(0, None) * alpha + error.clip(None, 0) * (alpha - 1)


async def _least_pinball(alpha: float, truths: Sample) -> Array:
    best = await truths.weighted_quantile(alpha)
    return await truths.mean(partial(_pinball_about, alpha, best))


def _pinball_about(alpha: float, best: Array, truths: Rows) -> Any:
    return _pinball_loss(alpha, truths.values - truths.at(best))


async def _least_deviance(power: float, truths: Sample) -> Array:
    mean = (await truths.moments()).mean
    return await truths.mean(partial(_deviance_about, power, np.where(mean > 0, mean, np.nan)))


def _deviance_about(power: float, best: Array, truths: Rows) -> Array:
    prediction = np.broadcast_to(truths.at(best), truths.values.shape)
    return losses.tweedie_deviance(power, truths.values, prediction)


def _deviance(power: float) -> tuple[Any, tuple[Above | None, Above | None]]:
    """The Tweedie row term, and the domains of the truth and the prediction."""
    truth = None if power < 0 else Above(0, closed=power < 2)
    return partial(losses.tweedie_deviance, power), (truth, Above(0))


def _skill(pairs: Pairs, loss: pl.Expr, baseline: pl.Expr, *, no_baseline: bool = False) -> pl.Expr:
    """1 - loss / baseline, where the baseline is the loss of the best constant prediction."""
    flat = pairs.is_constant(pairs.truth) | no_baseline
    return expressions.per_row([loss, baseline, pairs.n, flat], _close_skill, pl.Float64)


def _adjust(n_features: int, parts: list[pl.Series]) -> pl.Series:
    score, n = (columns.to_floats(part) for part in parts)
    has_failed = np.isnan(score) & parts[0].is_not_null().to_numpy()
    with np.errstate(all="ignore"):
        adjusted = 1 - (1 - score) * (n - 1) / (n - n_features - 1)
    return columns.to_series(adjusted, (n <= n_features + 1) & ~has_failed)


def _close_skill(parts: list[pl.Series]) -> pl.Series:
    """Takes the parts as values: as an expression, Polars would compute each use again."""
    loss, baseline, n, flat = (columns.to_floats(part) for part in parts)
    with np.errstate(all="ignore"):
        skill = np.where((flat == 1) & (loss == loss), loss == 0, 1 - loss / baseline)
    return columns.to_series(skill, (n == 0) | ((n == 1) & (loss == loss)))
