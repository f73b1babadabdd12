"""Row terms of the metrics that need logarithms. Inputs are inside their domains, or NaN."""

from math import factorial
from typing import Any

import numpy as np

from polars_scale.kernels.logs import growth, log1p, log_ratio
from polars_scale.kernels.segments import Array


def squared_log_error(truth: Array, prediction: Array) -> Array:
    """(log1p(truth) - log1p(prediction))², with one logarithm."""
    error = log_ratio(1 + truth, 1 + prediction, truth - prediction)
    error *= error
    return error


def log_cosh(truth: Array, prediction: Array) -> Array:
    """log(cosh(error)). Past 30 it grows as the error does, to the last digit."""
    size = np.abs(truth - prediction)
    capped = np.minimum(size, 30)
    grown = np.expm1(capped)
    term: Array = log1p(grown * grown / (2 * grown + 2)) + (size - capped)
    return term


def tweedie_deviance(power: float, truth: Array, prediction: Array) -> Array:
    """The unit deviance, in a form with no pole at the nearer of the powers 1 and 2."""
    a, b = 2 - power, 1 - power
    error = truth - prediction
    zero_or_less = truth <= 0
    log = log_ratio(np.where(zero_or_less, prediction, truth), prediction, error * ~zero_or_less)
    unit = 1.0 if b == 0 else prediction**b
    if power < 1.5:
        half = (truth * (growth(b, log) if b else log) - error) / a
    else:
        half = (prediction * (growth(a, log) if a else log) - error) / b

    # The two terms cancel when the prediction is close: there, a series in the logarithm.
    close = np.flatnonzero(np.abs(log) < 0.003 / max(1, abs(a)))
    series: Any = 0.0
    for k in range(7, 1, -1):
        series = series * log[close] + sum(a**j for j in range(k - 1)) / factorial(k)
    half[close] = prediction[close] * series * log[close] ** 2

    if zero_or_less.any():
        np.copyto(half, prediction / a - (truth / b if b > 1 else 0), where=zero_or_less)
    half *= 2 * unit
    return np.asarray(half)
