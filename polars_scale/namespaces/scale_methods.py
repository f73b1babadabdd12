"""Every scaler's method, shared by expressions, Series and steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

from polars_scale.bridge.expressions import Column
from polars_scale.transforms import fitted_bins, given_bins, power
from polars_scale.transforms.affine import MaxAbs, MeanAbs, MinMax, Robust, Standard, UnitNorm
from polars_scale.transforms.base import Transform
from polars_scale.transforms.distribution import Quantile
from polars_scale.transforms.outliers import ClipOutliers, Winsorize
from polars_scale.transforms.row_norms import UnitNormRows

Result = TypeVar("Result")
Norm = Literal["l1", "l2", "max"]
BinOutput = Literal["index", "label", "value"]


class ScaleMethods(ABC, Generic[Result]):
    """The scalers.

    Parameters
    ----------
    fit_on
        A Boolean column or expression. The scaler learns from the rows where it is true, and
        transforms all rows.
    weights
        How many rows each row counts as: whole weights give the fit on repeated rows. A row of
        zero or missing weight is left out of the fit, and still transformed.
    strict
        Whether a value outside the domain, or an overflow, is an error. If False, it gives null.
    output
        For bins: "index" (Int32), "label" (text such as `[10, 20)`) or "value" (the midpoint,
        with open ends closed by the fitted extremes).
    labels
        For bins: a name for each class. The result is an Enum of them. It is an error if ties
        leave fewer classes than names.
    digits
        For bins that learn: round the edges themselves to so many significant digits, so that the
        labels are short and true. Edges that then meet, or leave the fitted range, are dropped.
    min_count
        For bins: merge the smallest class below this count into its smaller neighbour until
        none is left, then renumber. Ties go to the left. It counts rows, whatever their weights.
    """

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

    def mean_abs(
        self, *, weights: Column | None = None, fit_on: Column | None = None, strict: bool = True
    ) -> Result:
        """Divide by the mean size: `x / mean(abs(x))`.

        Use it on sparse counts, such as daily demand. Zeros stay zero, and one spike moves the
        scale far less than it does in `max_abs`.

        Examples
        --------
        >>> pl.Series([0, 0, 2, 6]).scale.mean_abs().to_list()
        [0.0, 0.0, 1.0, 3.0]
        """
        return self._apply(MeanAbs(strict=strict), fit_on, weights)

    def unit_norm(
        self,
        norm: Norm = "l2",
        *,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """Divide the column by its own norm: `x / norm(x)`.

        Use "l1" for shares of a total, and "l2" to give the column a length of 1.

        Examples
        --------
        >>> pl.Series([1, 3]).scale.unit_norm("l1").to_list()
        [0.25, 0.75]
        """
        return self._apply(UnitNorm(norm, strict=strict), fit_on, weights)

    def unit_norm_rows(self, norm: Norm = "l2") -> Result:
        """Divide each row's vector by its norm: `v / norm(v)`.

        Use it on embeddings and counts, before cosine similarity. The column is an Array, a List
        or a Struct. In a step, several plain columns are taken as one vector.

        Examples
        --------
        >>> pl.Series([[3, 4], [0, 0]]).scale.unit_norm_rows().to_list()
        [[0.6, 0.8], [0.0, 0.0]]
        """
        return self._apply(UnitNormRows(norm))

    def log(self, base: float = math.e, *, shift: float = 0, strict: bool = True) -> Result:
        """The logarithm: `log(x + shift)`, to the given base.

        Use it on positive columns that span orders of magnitude, where ratios matter.

        Examples
        --------
        >>> pl.Series([1, 1000, 0]).scale.log(10, strict=False).to_list()
        [0.0, 3.0, None]
        """
        return self._apply(power.Log(base, shift, strict=strict))

    def log1p(self, *, strict: bool = True) -> Result:
        """The logarithm of one more: `log(1 + x)`.

        Use it on heavy-tailed counts and amounts that include zeros.

        Examples
        --------
        >>> pl.Series([0, 9, 99]).scale.log1p().round(3).to_list()
        [0.0, 2.303, 4.605]
        """
        return self._apply(power.Log1p(strict=strict))

    def asinh(self, scale: float = 1, *, strict: bool = True) -> Result:
        """The inverse hyperbolic sine: `asinh(x / scale)`.

        Use it as a logarithm for values of both signs. It is nearly linear within `scale` of zero.

        Examples
        --------
        >>> pl.Series([-1000, 0, 0.1, 1000], strict=False).scale.asinh().round(3).to_list()
        [-7.601, 0.0, 0.1, 7.601]
        """
        return self._apply(power.Asinh(scale, strict=strict))

    def box_cox(
        self,
        lmbda: float | None = None,
        *,
        shift: float = 0,
        bounds: tuple[float, float] | None = None,
        standardize: bool | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """The Box-Cox transform: `((x + shift)**λ - 1) / λ`, or the logarithm at λ = 0.

        Use it to make a skewed, positive column as nearly normal as a power can.

        Parameters
        ----------
        lmbda
            λ. If None, it is fitted by maximum likelihood.
        shift
            Added first. The sum must be above 0.
        bounds
            The least and greatest λ to fit.
        standardize
            Whether a z-score follows. By default it does after a fitted λ, and not a given one.

        Examples
        --------
        >>> pl.Series([1, 10, 100]).scale.box_cox().round(3).abs().to_list()
        [1.225, 0.0, 1.225]
        >>> pl.Series([1, 4, 9]).scale.box_cox(0.5).round(3).to_list()
        [0.0, 2.0, 4.0]
        """
        return self._apply(
            power.BoxCox(lmbda, bounds, standardize, shift, strict=strict), fit_on, weights
        )

    def yeo_johnson(
        self,
        lmbda: float | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        standardize: bool | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """The Yeo-Johnson transform: Box-Cox of `1 + x`, mirrored with `2 - λ` below zero.

        Use it on skewed columns with zeros or negative values. The options are those of `box_cox`.

        Examples
        --------
        >>> pl.Series([-3, 0, 8]).scale.yeo_johnson(0.5).round(3).to_list()
        [-4.667, 0.0, 4.0]
        """
        return self._apply(
            power.YeoJohnson(lmbda, bounds, standardize, strict=strict), fit_on, weights
        )

    def quantile(
        self,
        output: Literal["uniform", "normal"] = "uniform",
        *,
        n_quantiles: int | None = 1000,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """The position `p`, from 0 to 1, among evenly spaced exact quantiles.

        Use it to force any distribution into shape. It keeps order but not distances. Values
        between quantiles are interpolated, those outside are clipped, and a value equal to
        several quantiles gets their middle position.

        Parameters
        ----------
        output
            "uniform" gives `p`. "normal" gives `Φ⁻¹((p * (n - 1) + 0.5) / n)` for `n` values.
        n_quantiles
            How many quantiles to use, if there are that many values. With None, every fitted value
            is one: that gives exact ranks, and with "normal" the rank-gauss transform.

        Examples
        --------
        >>> pl.Series([1, 2, 2, 50, 9000]).scale.quantile().to_list()
        [0.0, 0.375, 0.375, 0.75, 1.0]
        """
        return self._apply(Quantile(output, n_quantiles), fit_on, weights)

    def winsorize(
        self,
        lower: float = 0.01,
        upper: float = 0.99,
        *,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Clip to two quantiles: `clip(x, quantile(lower), quantile(upper))`.

        Use it to tame outliers and keep the column's units. `lower` is at most 0.5, and `upper`
        at least 0.5.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 4, 100]).scale.winsorize(0, 0.75).to_list()
        [1.0, 2.0, 3.0, 4.0, 4.0]
        """
        transform = Winsorize(lower, upper)
        if not transform.lower <= 0.5 <= transform.upper:
            raise ValueError(
                f"lower={lower} and upper={upper} are on one side of the median. They are "
                "quantiles, not the sizes of the tails: to clip 5% at the top, pass upper=0.95"
            )
        return self._apply(transform, fit_on, weights)

    def clip_outliers(
        self,
        k: float = 3,
        *,
        spread: Literal["std", "mad", "iqr"] = "std",
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Clip to `k` spreads from the centre. With no spread, nothing is clipped.

        Use it where only values far out should move: `winsorize` always clips a fixed share.

        Parameters
        ----------
        spread
            "std" clips to `mean ± k * std`, "mad" to `median ± k * MAD / Φ⁻¹(0.75)`, and "iqr" to
            `k * IQR` beyond the quartiles. An outlier inflates the first, and not the other two.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 4, 100]).scale.clip_outliers(1.5, spread="iqr").to_list()
        [1.0, 2.0, 3.0, 4.0, 7.0]
        """
        return self._apply(ClipOutliers(k, spread), fit_on, weights)

    def binarize(self, threshold: float = 0) -> Result:
        """Whether `x > threshold`.

        Use it where presence matters more than amount, as in "at least one trip".

        Examples
        --------
        >>> pl.Series([0, 1, 12, None]).scale.binarize().to_list()
        [False, True, True, None]
        """
        return self._apply(given_bins.Binarize(threshold))

    def bin_width(
        self,
        width: float,
        *,
        origin: float = 0,
        lower: float | None = None,
        upper: float | None = None,
        output: BinOutput = "index",
        labels: Sequence[str] | None = None,
        min_count: int | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
        strict: bool = True,
    ) -> Result:
        """Classes of a fixed width: `floor((x - origin) / width)`.

        Use it for classes that people know, such as ages by decade.

        Parameters
        ----------
        width, origin
            The edges are `origin + k * width`.
        lower
            All below it is class 0, and the others count from 1.
            Off the grid, it cuts the first of them short.
        upper
            All from it up is the last class.

        Examples
        --------
        >>> ages = pl.Series([3, 19, 104])
        >>> ages.scale.bin_width(10, lower=10, upper=80, output="label").to_list()
        ['(-inf, 10)', '[10, 20)', '[80, inf)']
        """
        options = _bin_options(output, labels, min_count)
        transform = given_bins.BinWidth(width, origin, lower, upper, strict=strict, **options)
        return self._apply(transform, fit_on, weights)

    def bin_edges(
        self,
        edges: Sequence[float],
        *,
        output: BinOutput = "index",
        labels: Sequence[str] | None = None,
        min_count: int | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Classes at given inner edges: the index is the number of edges at or below `x`.

        Use it when the field has its own limits, such as tax bands.

        Examples
        --------
        >>> views = pl.Series([0, 1, 4, 20])
        >>> views.scale.bin_edges([1, 5], labels=["none", "few", "many"]).to_list()
        ['none', 'few', 'few', 'many']
        """
        transform = given_bins.BinEdges(edges, **_bin_options(output, labels, min_count))
        return self._apply(transform, fit_on, weights)

    def bin_uniform(
        self,
        n_bins: int,
        *,
        digits: int | None = None,
        output: BinOutput = "index",
        labels: Sequence[str] | None = None,
        min_count: int | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Classes of equal width, with edges at `min + k * (max - min) / n_bins`.

        Use it on evenly spread columns, as for a histogram.

        Examples
        --------
        >>> pl.Series([0, 4, 5, 10]).scale.bin_uniform(2, output="value").to_list()
        [2.5, 2.5, 7.5, 7.5]
        """
        transform = fitted_bins.BinUniform(
            n_bins, digits=digits, **_bin_options(output, labels, min_count)
        )
        return self._apply(transform, fit_on, weights)

    def bin_quantile(
        self,
        n_bins: int,
        *,
        digits: int | None = None,
        output: BinOutput = "index",
        labels: Sequence[str] | None = None,
        min_count: int | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Classes of equal count, with edges at `quantile(k / n_bins)`.

        Use it on skewed columns. Equal edges collapse, and the value that filled them gets a
        class of its own, so there may be fewer than `n_bins`.

        Examples
        --------
        >>> pl.Series([1, 2, 30, 400, 5000, 60000]).scale.bin_quantile(3).to_list()
        [0, 0, 1, 1, 2, 2]
        """
        transform = fitted_bins.BinQuantile(
            n_bins, digits=digits, **_bin_options(output, labels, min_count)
        )
        return self._apply(transform, fit_on, weights)

    def bin_kmeans(
        self,
        n_bins: int,
        *,
        digits: int | None = None,
        output: BinOutput = "index",
        labels: Sequence[str] | None = None,
        min_count: int | None = None,
        weights: Column | None = None,
        fit_on: Column | None = None,
    ) -> Result:
        """Classes that minimise `sum((x - class mean)**2)`: k-means, with no randomness.

        Use it on columns with clumps. The start is the best possible split of a histogram of all
        values, with up to `max(768, 48 * n_bins)` classes; a smaller group gives each value its
        own. Lloyd's rounds follow, and stop after 10, or when no edge moves by a thousandth of
        the gap between its two centres.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 50, 52, 900]).scale.bin_kmeans(3).to_list()
        [0, 0, 0, 1, 1, 2]
        """
        transform = fitted_bins.BinKMeans(
            n_bins, digits=digits, **_bin_options(output, labels, min_count)
        )
        return self._apply(transform, fit_on, weights)


def _bin_options(
    output: str, labels: Sequence[str] | None, min_count: int | None
) -> dict[str, Any]:
    return {"output": output, "labels": labels, "min_count": min_count}
