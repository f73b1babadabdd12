"""Every scaler, by the name of its method."""

from polars_scale.transforms import (
    affine,
    distribution,
    fitted_bins,
    given_bins,
    outliers,
    power,
    row_norms,
)
from polars_scale.transforms.base import Transform

_ALL: list[type[Transform]] = [
    affine.Standard,
    affine.MinMax,
    affine.MaxAbs,
    affine.MeanAbs,
    affine.Robust,
    affine.UnitNorm,
    row_norms.UnitNormRows,
    power.Log,
    power.Log1p,
    power.Asinh,
    power.BoxCox,
    power.YeoJohnson,
    distribution.Quantile,
    outliers.Winsorize,
    outliers.ClipOutliers,
    given_bins.Binarize,
    given_bins.BinWidth,
    given_bins.BinEdges,
    fitted_bins.BinUniform,
    fitted_bins.BinQuantile,
    fitted_bins.BinKMeans,
]
TRANSFORMS = {kind.name: kind for kind in _ALL}
