"""The scalers that trailing windows offer too."""

from abc import ABC, abstractmethod
from typing import Generic, Literal, TypeVar

from polars_scale.bridge.expressions import Column
from polars_scale.transforms.affine import MaxAbs, MinMax, Robust, Standard
from polars_scale.transforms.base import Transform

Result = TypeVar("Result")


class AffineMethods(ABC, Generic[Result]):
    """Each method makes a scaler's definition and hands it to `_apply`."""

    @abstractmethod
    def _apply(
        self, transform: Transform, fit_on: Column | None = None, weights: Column | None = None
    ) -> Result:
        """An expression, a Series or a step."""

    def standard(
        self,
        *,
        center: bool = True,
        scale: bool = True,
        ddof: int = 0,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """The z-score: `(x - mean) / std`.

        Use it on roughly normal columns, for linear models, neural networks and PCA.

        Parameters
        ----------
        center, scale
            Whether to subtract the mean, and whether to divide by the standard deviation.
        ddof
            The variance divides by the count (or total weight) less this.

        Examples
        --------
        >>> pl.Series([2, 4, 4, 4, 5, 5, 7, 9]).scale.standard().to_list()
        [-1.5, -0.5, -0.5, -0.5, 0.0, 0.0, 1.0, 2.0]
        """
        return self._apply(Standard(center, scale, ddof, strict=strict), fit_on, weights)

    def min_max(
        self,
        low: float = 0,
        high: float = 1,
        *,
        clip: bool = False,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """Rescale to a range: `low + (high - low) * (x - min) / (max - min)`.

        Use it on bounded columns, such as ratings. One outlier squeezes all other values.

        Parameters
        ----------
        low, high
            The exact results for the fitted minimum and maximum.
        clip
            Whether values beyond the fitted extremes stop at `low` and `high`.

        Examples
        --------
        >>> pl.Series([10, 15, 30]).scale.min_max().to_list()
        [0.0, 0.25, 1.0]
        """
        return self._apply(MinMax(low, high, clip, strict=strict), fit_on, weights)

    def max_abs(
        self,
        *,
        clip: bool = False,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """Divide by the largest size: `x / max(abs(x))`.

        Use it on sparse columns: zeros stay zero and signs stay.

        Parameters
        ----------
        clip
            Whether larger values than any fitted stop at -1 and 1.

        Examples
        --------
        >>> pl.Series([-8, 0, 2]).scale.max_abs().to_list()
        [-1.0, 0.0, 0.25]
        """
        return self._apply(MaxAbs(clip, strict=strict), fit_on, weights)

    def robust(
        self,
        *,
        quantiles: tuple[float, float] = (0.25, 0.75),
        spread: Literal["iqr", "mad"] = "iqr",
        center: bool = True,
        scale: bool = True,
        unit_variance: bool = False,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """Scale by quantiles: `(x - median) / spread`.

        Use it where outliers would distort a mean and a standard deviation.

        Parameters
        ----------
        quantiles
            The ends of the range that `spread="iqr"` measures.
        spread
            That range, or "mad" for the median absolute deviation from the median.
        center, scale
            Whether to subtract the median, and whether to divide by the spread.
        unit_variance
            Whether to adjust the spread so that normal data gets a variance of 1.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 4, 100]).scale.robust().to_list()
        [-1.0, -0.5, 0.0, 0.5, 48.5]
        """
        transform = Robust(quantiles, spread, center, scale, unit_variance, strict=strict)
        return self._apply(transform, fit_on, weights)
