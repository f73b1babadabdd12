"""Every scaler, by the name of its method."""

from polars_scale.scalers import affine, bins, distribution, power, vectors
from polars_scale.scalers.base import Scaling

_ALL: list[type[Scaling]] = [
    affine.Standard,
    affine.MinMax,
    affine.MaxAbs,
    affine.Robust,
    affine.UnitNorm,
    vectors.UnitNormRows,
    power.Log,
    power.Log1p,
    power.BoxCox,
    power.YeoJohnson,
    distribution.Quantile,
    distribution.Winsorize,
    bins.Binarize,
    bins.BinWidth,
    bins.BinEdges,
    bins.BinUniform,
    bins.BinQuantile,
    bins.BinKMeans,
]
SCALINGS = {kind.name: kind for kind in _ALL}
