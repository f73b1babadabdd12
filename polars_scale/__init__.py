"""Feature scaling and regression metrics for Polars.

Importing the package registers the `.scale` and `.metrics` namespaces.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_scale.errors import DataError, SavedScalerError
from polars_scale.fitted.fit import fit
from polars_scale.fitted.scaler import Scaler, from_json, load
from polars_scale.fitted.steps import Step
from polars_scale.namespaces.metrics import metrics
from polars_scale.namespaces.scale import scale
from polars_scale.namespaces.step import step
from polars_scale.reports.profile import profile
from polars_scale.reports.score import score

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "SavedScalerError",
    "Scaler",
    "Step",
    "fit",
    "from_json",
    "load",
    "metrics",
    "profile",
    "scale",
    "score",
    "step",
]


def _register(name: str, namespace: Any) -> None:
    pl.api.register_expr_namespace(name)(namespace)
    pl.api.register_series_namespace(name)(namespace)
    pl.api.register_dataframe_namespace(name)(namespace)
    pl.api.register_lazyframe_namespace(name)(namespace)


_register("scale", scale)
_register("metrics", metrics)

if TYPE_CHECKING:
    from polars_scale import plot as plot
    from polars_scale import sklearn as sklearn
else:

    def __getattr__(name: str) -> Any:
        """Import `ps.plot` and `ps.sklearn` on first use, since they need extras."""
        if name not in ("plot", "sklearn"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
