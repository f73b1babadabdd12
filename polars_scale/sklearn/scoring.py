"""Metrics as scikit-learn scorers."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import make_scorer

from polars_scale.namespaces.metrics import SeriesMetrics, as_series
from polars_scale.scores.metric import Metric


def scorer(metric: str) -> Any:
    """A scorer for `scoring=`, from any point metric. Greater is always better.

    So a loss is negated, and `bias` gives minus its size. An undefined score is NaN.

    Parameters
    ----------
    metric
        A name, with any parameters as in `"pinball(alpha=0.9)"`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[0], [0]], [2, 6]
    >>> ps.sklearn.scorer("wape")(DummyRegressor().fit(X, y), X, y)
    -0.5
    """
    parsed = Metric.parse(metric)
    if parsed.formula.reads != "point" or parsed.naive is not None:
        raise ValueError(
            f"{parsed.name} needs quantiles or a history, which a scorer is not given; "
            "use forecast_report"
        )
    return make_scorer(_score, greater_is_better=parsed.formula.is_skill, metric=metric)


def _score(y_true: Any, y_pred: Any, *, metric: str, sample_weight: Any = None) -> float:
    name, parameters = parsed = Metric.parse(metric)
    truth = as_series("truth", y_true)
    assert isinstance(truth, pl.Series)
    score = getattr(SeriesMetrics(truth), name)(y_pred, weights=sample_weight, **parameters)
    return np.nan if score is None else float(score if parsed.formula.is_skill else abs(score))
