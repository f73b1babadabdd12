"""Each metric by scikit-learn, or by NumPy and SciPy where it has none."""

import numpy as np
from scipy import special
from sklearn import metrics as sk


def average(term):
    return lambda y, p, sample_weight, **options: np.average(
        term(y, p, **options), weights=sample_weight
    )


def counted(weights, n):
    return np.ones(n, bool) if weights is None else weights > 0


def adjusted_r2(y, p, sample_weight, n_features):
    n = counted(sample_weight, len(y)).sum()
    return 1 - (1 - sk.r2_score(y, p, sample_weight=sample_weight)) * (n - 1) / (n - n_features - 1)


PEERS = {
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "r2": sk.r2_score,
    "adjusted_r2": adjusted_r2,
    "explained_variance": sk.explained_variance_score,
    "median_ae": sk.median_absolute_error,
    "max_error": lambda y, p, sample_weight: sk.max_error(
        *(v[counted(sample_weight, len(y))] for v in (y, p))
    ),
    "mape": sk.mean_absolute_percentage_error,
    "smape": average(lambda y, p: abs(y - p) / ((abs(y) + abs(p)) / 2)),
    "wape": lambda y, p, sample_weight: (
        sk.mean_absolute_error(y, p, sample_weight=sample_weight)
        / np.average(abs(y), weights=sample_weight)
    ),
    "bias": average(lambda y, p: p - y),
    "pinball": sk.mean_pinball_loss,
    "huber": average(lambda y, p, delta: special.huber(delta, y - p)),
    "log_cosh": average(lambda y, p: np.log(np.cosh(y - p))),
    "poisson_deviance": sk.mean_poisson_deviance,
    "gamma_deviance": sk.mean_gamma_deviance,
    "tweedie_deviance": sk.mean_tweedie_deviance,
    "d2_absolute_error": sk.d2_absolute_error_score,
    "d2_pinball": sk.d2_pinball_score,
    "d2_tweedie": sk.d2_tweedie_score,
}
