"""Scalers and metrics in scikit-learn's interfaces. Needs the `sklearn` extra."""

from polars_scale.errors import missing_extra

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise missing_extra("polars_scale.sklearn", "sklearn") from error

from polars_scale.sklearn.scoring import scorer
from polars_scale.sklearn.target import ScaledTargetRegressor
from polars_scale.sklearn.transformer import ScaleTransformer

__all__ = ["ScaleTransformer", "ScaledTargetRegressor", "scorer"]
