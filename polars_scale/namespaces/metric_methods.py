"""Every metric's method: those for forecasts, added to those for regression."""

from collections.abc import Mapping

from polars_scale.namespaces.metrics_regression import (
    Prediction,
    RegressionMethods,
    Result,
    Values,
    Weights,
)
from polars_scale.scores.metric import Metric, by_quantile
from polars_scale.scores.query import Call, Missing

Quantiles = Mapping[float, Prediction]


class MetricMethods(RegressionMethods[Result]):
    """The metrics of a truth `y` against a prediction `p`, with the error `e = y - p`.

    Parameters
    ----------
    prediction
        A column name, an expression, a Series or a constant. A selector or a list of names
        gives a result for each, named after it. A Series' metrics also take NumPy arrays and
        lists of numbers.
    weights
        How much each row counts. Rows with a missing truth, or a missing or zero weight, are
        left out.
    missing
        What a missing prediction for a known truth does. "nan" makes the result NaN, and "drop"
        leaves the row out.
    """

    def mase(
        self,
        prediction: Prediction,
        *,
        history: Values,
        order_by: Values | None,
        season: int = 1,
        skip_leading_zeros: bool = False,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The mean absolute scaled error: `mae / mean(abs(d))` (Hyndman and Koehler, 2006).

        Use it to compare forecasts across series of different sizes. `d` is the history's
        `y[t] - y[t - season]`, the error of the seasonal naive forecast. A `d` with a missing end
        is left out. With no `d`, or a scale of 0, the result is null.

        Parameters
        ----------
        history
            A Boolean column or expression. Its rows give the scale, whatever their weights, and
            the other rows are scored.
        order_by
            The time, or None if the rows are in time order. The history must not repeat a time.
        season
            The length of a season, in rows.
        skip_leading_zeros
            Start the history at its first value that is not 0, as the M5 competition does.

        Examples
        --------
        >>> frame = pl.DataFrame({"day": [1, 2, 3, 4], "y": [2, 6, 4, 9], "p": [None] * 3 + [3]})
        >>> score = pl.col("y").metrics.mase("p", history=pl.col("day") <= 3, order_by="day")
        >>> frame.select(score).item()
        2.0
        """
        metric = Metric.of("mase", season=season, skip_leading_zeros=skip_leading_zeros)
        return self._score(Call(metric, {0.5: prediction}, weights, missing, history, order_by))

    def rmsse(
        self,
        prediction: Prediction,
        *,
        history: Values,
        order_by: Values | None,
        season: int = 1,
        skip_leading_zeros: bool = False,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The root mean squared scaled error: `sqrt(mse / mean(d**2))`, with `d` as in `mase`.

        Use it in place of `mase` for sparse demand, where the median forecast is 0.

        Examples
        --------
        >>> past = [True, True, True, False]
        >>> pl.Series([2, 4, 2, 9]).metrics.rmsse(3, history=past, order_by=None)
        3.0
        """
        metric = Metric.of("rmsse", season=season, skip_leading_zeros=skip_leading_zeros)
        return self._score(Call(metric, {0.5: prediction}, weights, missing, history, order_by))

    def coverage(
        self,
        lower: Prediction,
        upper: Prediction,
        *,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The share of truths in an interval, ends included: `mean(lower <= y <= upper)`.

        Use it to check that an 80% interval holds about 80% of the truths. It needs
        `lower <= upper`.

        Examples
        --------
        >>> pl.Series([2, 4, 10, 5]).metrics.coverage([1, 4, 5, 3], [3, 6, 9, 8])
        0.75
        """
        metric = Metric("coverage", {"level": None})  # only a report needs it, to find the ends
        return self._score(Call(metric, {0: lower, 1: upper}, weights, missing))

    def interval_score(
        self,
        lower: Prediction,
        upper: Prediction,
        *,
        level: float,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The Winkler score: `mean(upper - lower + 2 / (1 - level) * distance outside)`.

        Use it to compare central intervals of the same `level`, such as 0.8. Unlike `coverage`,
        it cannot be improved by widening them. It needs `lower <= upper`.

        Examples
        --------
        >>> pl.Series([2, 10]).metrics.interval_score([1, 5], [3, 9], level=0.5)
        5.0
        """
        metric = Metric.of("interval_score", level=level)
        return self._score(Call(metric, {0: lower, 1: upper}, weights, missing))

    def crps(
        self, quantiles: Quantiles, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The continuous ranked probability score: twice the mean `pinball` over the quantiles.

        Use it to score a whole forecast distribution, in the truth's units. It nears the true
        CRPS as evenly spaced quantiles are added, so compare models on the same quantiles.

        Parameters
        ----------
        quantiles
            The prediction of each quantile, as in `{0.1: "q10", 0.5: "q50", 0.9: "q90"}`.

        Examples
        --------
        >>> pl.Series([2, 10]).metrics.crps({0.25: [1, 5], 0.75: [3, 9]})
        1.25
        """
        metric = Metric.of("crps")
        return self._score(Call(metric, by_quantile("quantiles", quantiles), weights, missing))

    def scaled_crps(
        self, quantiles: Quantiles, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The CRPS as a share of the truth's size: `crps / mean(abs(y))`.

        Use it as `wape` for quantile forecasts. If every truth is 0, the result is null.

        Examples
        --------
        >>> pl.Series([2, 10]).metrics.scaled_crps({0.25: [1, 5], 0.75: [3, 9]})
        0.2083...
        """
        metric = Metric.of("scaled_crps")
        return self._score(Call(metric, by_quantile("quantiles", quantiles), weights, missing))

    def scaled_pinball(
        self,
        quantiles: Quantiles,
        *,
        history: Values,
        order_by: Values | None,
        season: int = 1,
        skip_leading_zeros: bool = False,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The mean `pinball` over the quantiles, divided by `mean(abs(d))` as in `mase`.

        Use it as `mase` for quantile forecasts, as the M5 competition does.

        Examples
        --------
        >>> past = [True, True, True, False]
        >>> y = pl.Series([2, 4, 2, 9])
        >>> y.metrics.scaled_pinball({0.25: 1, 0.75: 5}, history=past, order_by=None)
        1.25
        """
        metric = Metric.of("scaled_pinball", season=season, skip_leading_zeros=skip_leading_zeros)
        predictions = by_quantile("quantiles", quantiles)
        return self._score(Call(metric, predictions, weights, missing, history, order_by))
