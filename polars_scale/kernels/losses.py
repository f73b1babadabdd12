"""Row terms of metrics, in NumPy. Inputs are inside their domains, or NaN.

`error` is the truth less the prediction. It is given because wide integers are subtracted before
they are rounded to Float64. A loss may overwrite it with the result.
"""

from math import factorial

import numpy as np

from polars_scale.kernels.logs import growth, log1p, polynomial, quick_log_ratio
from polars_scale.kernels.rows import Array


def squared_log_error(truth: Array, prediction: Array, error: Array) -> Array:
    """(log1p(truth) - log1p(prediction))², with one logarithm that keeps small differences."""
    error /= prediction + 1
    term = log1p(error, out=error)
    term *= term
    if not term.max(initial=0) < 50:  # Far apart, the ratio loses digits and the difference none.
        rows = np.flatnonzero(~(term < 50))
        term[rows] = (np.log1p(truth[rows]) - np.log1p(prediction[rows])) ** 2
    return term


def log_cosh(truth: Array, prediction: Array, error: Array) -> Array:
    """log(1 + 2 sinh²(error / 2)), which keeps the digits of small errors."""
    excess: Array = error * 0.5
    np.sinh(excess, out=excess)
    excess *= excess
    excess += excess
    if excess.max(initial=0) < np.inf:
        return log1p(excess, out=error)
    return np.where(excess == np.inf, np.abs(error) - np.log(2), log1p(excess))


def tweedie_deviance(power: float, truth: Array, prediction: Array, error: Array) -> Array:
    """The unit deviance. The prediction may be a single number.

    The textbook formula divides by 0 at the powers 1 and 2. This one is rearranged so that it
    stays accurate at whichever of them is nearer.
    """
    a, b = 2 - power, 1 - power
    unit, prediction = 2 * prediction**b if b else 2, np.broadcast_to(prediction, truth.shape)
    log = quick_log_ratio(truth, prediction)
    size = np.abs(log)
    # These rows have a truth that is not positive, or a ratio that overflows.
    extreme = np.flatnonzero([] if size.max(initial=0) <= 690 else ~(size <= 690))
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

    if len(rows := extreme[truth[extreme] <= 0]):
        half[rows] = prediction[rows] / a - (truth[rows] / b if b > 1 else 0)
    half *= unit
    return half
