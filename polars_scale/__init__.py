"""Feature scaling and regression metrics for Polars.

Importing the package registers the `.scale` and `.metrics` namespaces.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    from polars_scale import plot as plot
    from polars_scale import sklearn as sklearn
    from polars_scale.batch.profile import profile
    from polars_scale.batch.score import score
    from polars_scale.errors import DataError, SavedScalerError
    from polars_scale.fitted.fit import fit
    from polars_scale.fitted.scaler import Scaler, load
    from polars_scale.fitted.steps import Step
    from polars_scale.namespaces.metrics import metrics
    from polars_scale.namespaces.scale import scale
    from polars_scale.namespaces.step import step

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "SavedScalerError",
    "Scaler",
    "Step",
    "fit",
    "load",
    "metrics",
    "profile",
    "scale",
    "score",
    "step",
]

# Each name is loaded on first use, so that a program pays only for what it calls.
_HOMES = {
    "DataError": "errors",
    "SavedScalerError": "errors",
    "Scaler": "fitted.scaler",
    "Step": "fitted.steps",
    "fit": "fitted.fit",
    "load": "fitted.scaler",
    "metrics": "namespaces.metrics",
    "profile": "batch.profile",
    "scale": "namespaces.scale",
    "score": "batch.score",
    "step": "namespaces.step",
}


def _load(name: str) -> Any:
    if name in ("plot", "sklearn"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def _register(name: str) -> None:
    namespace: Any = lambda target: _load(name)(target)  # noqa: E731
    pl.api.register_expr_namespace(name)(namespace)
    pl.api.register_series_namespace(name)(namespace)
    pl.api.register_dataframe_namespace(name)(namespace)
    pl.api.register_lazyframe_namespace(name)(namespace)


_register("scale")
_register("metrics")

if not TYPE_CHECKING:  # a type checker would accept any attribute
    __getattr__ = _load

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
