"""Row terms of metrics, in NumPy. Inputs are inside their domains, or NaN.

`error` is the truth less the prediction. It is given because wide integers are subtracted before
they are rounded to Float64.
"""

from math import factorial
from typing import Any

import numpy as np

from polars_scale.kernels.logs import growth, log1p, log_ratio, polynomial, quick_log_ratio
from polars_scale.kernels.rows import Array


def pinball(alpha: float, error: Any) -> Any:
    """The quantile loss of an array of errors. A Polars expression works too."""
    return error.clip(0, None) * alpha + error.clip(None, 0) * (alpha - 1)


def squared_log_error(truth: Array, prediction: Array, error: Array) -> Array:
    """(log1p(truth) - log1p(prediction))², with one logarithm."""
    term = quick_log_ratio(1 + truth, 1 + prediction)
    term *= term
    # Redo the rows whose values are nearly equal, or whose ratio overflows.
    if len(rows := np.flatnonzero((term < 1e-6) | (term > 4e5))):
        term[rows] = log_ratio(1 + truth[rows], 1 + prediction[rows], error[rows]) ** 2
    return term


def log_cosh(truth: Array, prediction: Array, error: Array) -> Array:
    """log(cosh(error)): from |error| when it is large, and by its series when it is small."""
    size = np.abs(error)
    term: Array = np.log(0.5 + 0.5 * np.exp(-2 * np.minimum(size, 30)))
    term += size
    small = np.flatnonzero(size < 0.05)
    square = size[small] ** 2
    term[small] = square * polynomial((31 / 14175, -17 / 2520, 1 / 45, -1 / 12, 1 / 2), square)
    return term


def tweedie_deviance(power: float, truth: Array, prediction: Array, error: Array) -> Array:
    """The unit deviance.

    The textbook formula divides by 0 at the powers 1 and 2. This one is rearranged so that it
    stays accurate at whichever of them is nearer.
    """
    a, b = 2 - power, 1 - power
    log = quick_log_ratio(truth, prediction)
    size = np.abs(log)
    extreme = np.flatnonzero(size > 690)  # a zero truth, or a ratio that overflows
    log[extreme] = np.log(truth[extreme]) - np.log(prediction[extreme])
    rate, factor, divisor = (b, truth, a) if power < 1.5 else (a, prediction, b)
    half: Array = factor * (growth(rate, log, rough=abs(rate) >= 0.25) if rate else log)
    half -= error
    half /= divisor

    # The two terms cancel when the prediction is close, so use a Taylor series there.
    close = np.flatnonzero(size < 0.01 / max(1, abs(a)))
    near = log1p(error[close] / prediction[close])
    terms = [sum(a**j for j in range(k - 1)) / factorial(k) for k in range(7, 1, -1)]
    half[close] = prediction[close] * near * near * polynomial(terms, near)

    if len(rows := np.flatnonzero(truth <= 0)):
        half[rows] = prediction[rows] / a - (truth[rows] / b if b > 1 else 0)
    half *= 2 if b == 0 else 2 * prediction**b
    return half
