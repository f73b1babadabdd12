"""The statistics that one sum cannot give. Each is learned from a `Sample`, as a scaler's are."""

from functools import partial

import numpy as np

from polars_scale.kernels import losses
from polars_scale.kernels.rows import Array, Rows
from polars_scale.statistics.requests import Both, ExtremesRequest, MomentsRequest
from polars_scale.statistics.sample import Sample


async def median(sample: Sample) -> Array:
    """The weighted median."""
    return await sample.weighted_quantile(0.5)


async def variance(sample: Sample) -> Array:
    """The weighted population variance."""
    mean, correction, std = await _moments(sample)
    if correction is None:
        return np.square(std)
    return await sample.mean(partial(_squared_deviation, mean, correction))


async def least_pinball(alpha: float, truths: Sample) -> Array:
    """The pinball loss of the best constant prediction, which is the quantile `alpha`."""
    best = await truths.weighted_quantile(alpha)
    if truths.wide:  # the first quantile was rounded, so look again from there
        truths = truths.minus(best)
        best = await truths.weighted_quantile(alpha)
    return await truths.mean(partial(_pinball_about, alpha, best))


async def least_deviance(power: float, truths: Sample) -> Array:
    """The Tweedie deviance of the best constant prediction, which is the mean."""
    mean, correction, _ = await _moments(truths)
    correction = np.zeros_like(mean) if correction is None else correction
    positive = np.where(mean > 0, mean, np.nan)
    return await truths.mean(partial(_deviance_about, power, positive, correction))


async def _moments(sample: Sample) -> tuple[Array, Array | None, Array]:
    """The mean, a correction to it if its rounding error matters, and the standard deviation.

    It matters when wide integers, or one huge weight, leave a spread that is tiny beside the
    values. Deviations must then be taken again, as in the corrected two-pass algorithm.
    """
    moments, (_, low, high) = await sample.ask(Both(MomentsRequest(), ExtremesRequest()))
    is_narrow = moments.std < 1e-4 * np.maximum(-low, high)
    if not (is_narrow & (sample.wide | (sample.weighted & (low < high)))).any():
        return moments.mean, None, moments.std
    return moments.mean, await sample.mean(partial(Rows.minus, origin=moments.mean)), moments.std


def _squared_deviation(mean: Array, correction: Array, x: Rows) -> Array:
    deviation: Array = x.minus(mean) - x.at(correction)
    return np.square(deviation)


def _pinball_about(alpha: float, best: Array, truths: Rows) -> Array:
    error = truths.minus(best)
    return np.asarray(error * (alpha - (error < 0)))


def _deviance_about(power: float, mean: Array, correction: Array, truths: Rows) -> Array:
    error = truths.minus(mean) - truths.at(correction)
    return losses.tweedie_deviance(power, truths.values, truths.at(mean), error)
