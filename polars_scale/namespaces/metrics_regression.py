"""The methods of the regression metrics, shared by expressions and Series."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from polars_scale.bridge.expressions import Column
from polars_scale.kernels.rows import Array
from polars_scale.scores.metric import Metric
from polars_scale.scores.query import Call, Missing

Result = TypeVar("Result")
Values = Column | Array | Sequence[float | None]
Prediction = Values | list[str] | float
Weights = Values | None


class RegressionMethods(ABC, Generic[Result]):
    """The metrics of one prediction against a truth. `MetricMethods` documents the arguments."""

    @abstractmethod
    def _score(self, call: Call) -> Result:
        """An expression or a number."""

    def mse(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The mean squared error: `mean(e**2)`.

        Use it as the loss whose best prediction is the mean.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.mse(pl.Series([3, 4, 7]))
        3.3333...
        """
        return self._score(Call(Metric.of("mse"), {0.5: prediction}, weights, missing))

    def rmse(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The root mean squared error: `sqrt(mean(e**2))`.

        Use it when large errors cost more than in proportion. It is in the truth's units.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.rmse(pl.Series([3, 4, 7]))
        1.8257...
        """
        return self._score(Call(Metric.of("rmse"), {0.5: prediction}, weights, missing))

    def mae(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The mean absolute error: `mean(abs(e))`.

        Use it when each unit of error costs the same. Its best prediction is the median.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.mae(pl.Series([3, 4, 7]))
        1.3333...
        """
        return self._score(Call(Metric.of("mae"), {0.5: prediction}, weights, missing))

    def msle(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The mean squared logarithmic error: `mean((log1p(y) - log1p(p))**2)`.

        Use it as the loss behind `rmsle`. Values must be above -1.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.msle(pl.Series([3, 4, 7]))
        0.0613...
        """
        return self._score(Call(Metric.of("msle"), {0.5: prediction}, weights, missing))

    def rmsle(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The root mean squared logarithmic error: `sqrt(msle)`.

        Use it when ratios matter, across magnitudes. Values must be above -1.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.rmsle(pl.Series([3, 4, 7]))
        0.2477...
        """
        return self._score(Call(Metric.of("rmsle"), {0.5: prediction}, weights, missing))

    def r2(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The coefficient of determination: `1 - mse / var(y)`.

        Use it to compare a model with predicting the mean, which scores 0.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.r2(pl.Series([3, 4, 7]))
        0.7115...
        """
        return self._score(Call(Metric.of("r2"), {0.5: prediction}, weights, missing))

    def adjusted_r2(
        self,
        prediction: Prediction,
        *,
        n_features: int,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """R² less a charge for features: `1 - (1 - r2) * (n - 1) / (n - n_features - 1)`.

        Use it to compare linear models of different sizes on their training rows. `n` counts
        rows, whatever their weights. The result is null unless `n > n_features + 1`.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.adjusted_r2(pl.Series([3, 4, 7]), n_features=1)
        0.4230...
        """
        return self._score(
            Call(
                Metric.of("adjusted_r2", n_features=n_features), {0.5: prediction}, weights, missing
            )
        )

    def explained_variance(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The share of variance explained: `1 - var(e) / var(y)`.

        Use it in place of `r2` when a constant offset does no harm.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.explained_variance(pl.Series([3, 4, 7]))
        0.75
        """
        return self._score(
            Call(Metric.of("explained_variance"), {0.5: prediction}, weights, missing)
        )

    def median_ae(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The median absolute error: `median(abs(e))`.

        Use it for the typical error, whatever the outliers do.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.median_ae(pl.Series([3, 4, 7]))
        1.0
        """
        return self._score(Call(Metric.of("median_ae"), {0.5: prediction}, weights, missing))

    def max_error(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The worst error: `max(abs(e))`.

        Use it when there is a tolerance to keep. Weights only decide which rows count.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.max_error(pl.Series([3, 4, 7]))
        3.0
        """
        return self._score(Call(Metric.of("max_error"), {0.5: prediction}, weights, missing))

    def mape(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The mean absolute percentage error, as a fraction: `mean(abs(e) / abs(y))`.

        Use it on truths far from zero. A zero truth gives inf, unless its error is zero too.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.mape(pl.Series([3, 4, 7]))
        0.2666...
        """
        return self._score(Call(Metric.of("mape"), {0.5: prediction}, weights, missing))

    def smape(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The symmetric MAPE, from 0 to 2: `mean(2 * abs(e) / (abs(y) + abs(p)))`.

        Use it for a relative error that stays finite at zero. 0 / 0 counts as 0.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.smape(pl.Series([3, 4, 7]))
        0.2509...
        """
        return self._score(Call(Metric.of("smape"), {0.5: prediction}, weights, missing))

    def wape(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The weighted absolute percentage error: `sum(abs(e)) / sum(abs(y))`.

        Use it for demand with zeros: it is the error as a share of the volume.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.wape(pl.Series([3, 4, 7]))
        0.25
        """
        return self._score(Call(Metric.of("wape"), {0.5: prediction}, weights, missing))

    def bias(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The mean over-prediction: `mean(p - y)`.

        Use it to see whether a model runs high (above 0) or low.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.bias(pl.Series([3, 4, 7]))
        -0.6666...
        """
        return self._score(Call(Metric.of("bias"), {0.5: prediction}, weights, missing))

    def pinball(
        self,
        prediction: Prediction,
        *,
        alpha: float = 0.5,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The quantile loss: `mean(max(alpha * e, (alpha - 1) * e))`.

        Use it to score a forecast of the quantile `alpha`, from 0 to 1.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.pinball(pl.Series([3, 4, 7]), alpha=0.9)
        0.9333...
        """
        return self._score(
            Call(Metric.of("pinball", alpha=alpha), {0.5: prediction}, weights, missing)
        )

    def huber(
        self,
        prediction: Prediction,
        *,
        delta: float = 1.0,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The mean Huber loss: `e**2 / 2` up to `delta`, then `delta * (abs(e) - delta / 2)`.

        Use it for a squared error that outliers do not dominate.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.huber(pl.Series([3, 4, 7]), delta=2)
        1.5
        """
        return self._score(
            Call(Metric.of("huber", delta=delta), {0.5: prediction}, weights, missing)
        )

    def log_cosh(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """A smooth Huber loss: `mean(log(cosh(e)))`.

        Use it to score a model that was trained on this loss.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.log_cosh(pl.Series([3, 4, 7]))
        0.9143...
        """
        return self._score(Call(Metric.of("log_cosh"), {0.5: prediction}, weights, missing))

    def poisson_deviance(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The Poisson deviance: `mean(2 * (y * log(y / p) - y + p))`.

        Use it for counts. It needs `y >= 0` and `p > 0`.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.poisson_deviance(pl.Series([3, 4, 7]))
        0.5038...
        """
        return self._score(Call(Metric.of("poisson_deviance"), {0.5: prediction}, weights, missing))

    def gamma_deviance(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The Gamma deviance: `mean(2 * (log(p / y) + y / p - 1))`.

        Use it for positive amounts whose errors grow with their size. It needs `y, p > 0`.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.gamma_deviance(pl.Series([3, 4, 7]))
        0.0960...
        """
        return self._score(Call(Metric.of("gamma_deviance"), {0.5: prediction}, weights, missing))

    def tweedie_deviance(
        self,
        prediction: Prediction,
        *,
        power: float = 0,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The Tweedie deviance: `mean(2 * integral of (y - t) / t**power from p to y)`.

        Use a power between 1 and 2 for amounts with many zeros, such as claims. Power 0 is `mse`,
        1 is Poisson and 2 is Gamma; there is none between 0 and 1. Any power but 0 needs `p > 0`.
        From 1 it needs `y >= 0`, and from 2 `y > 0`.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.tweedie_deviance(pl.Series([3, 4, 7]), power=1.5)
        0.2122...
        """
        return self._score(
            Call(Metric.of("tweedie_deviance", power=power), {0.5: prediction}, weights, missing)
        )

    def d2_absolute_error(
        self, prediction: Prediction, *, weights: Weights = None, missing: Missing = "nan"
    ) -> Result:
        """The share of absolute error explained: `1 - mae / mae(median(y))`.

        Use it as `r2` for a model of the median.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.d2_absolute_error(pl.Series([3, 4, 7]))
        0.5
        """
        return self._score(
            Call(Metric.of("d2_absolute_error"), {0.5: prediction}, weights, missing)
        )

    def d2_pinball(
        self,
        prediction: Prediction,
        *,
        alpha: float = 0.5,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The share of quantile loss explained: `1 - pinball / pinball(quantile(y, alpha))`.

        Use it as `r2` for a model of the quantile `alpha`.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.d2_pinball(pl.Series([3, 4, 7]), alpha=0.9)
        -1.0000...
        """
        return self._score(
            Call(Metric.of("d2_pinball", alpha=alpha), {0.5: prediction}, weights, missing)
        )

    def d2_tweedie(
        self,
        prediction: Prediction,
        *,
        power: float = 0,
        weights: Weights = None,
        missing: Missing = "nan",
    ) -> Result:
        """The share of deviance explained: `1 - deviance / deviance(mean(y))`.

        Use it as `r2` for a Poisson, Gamma or Tweedie model.

        Examples
        --------
        >>> pl.Series([2, 4, 10]).metrics.d2_tweedie(pl.Series([3, 4, 7]), power=1)
        0.7618...
        """
        return self._score(
            Call(Metric.of("d2_tweedie", power=power), {0.5: prediction}, weights, missing)
        )
