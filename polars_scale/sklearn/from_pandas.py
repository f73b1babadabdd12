"""The columns of a pandas DataFrame that a scaler uses, as Polars columns."""

import sys
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl


def is_pandas(table: Any) -> bool:
    """Whether it is a pandas DataFrame. This does not import pandas."""
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def feature_names(estimator: Any) -> list[str]:
    """The names of the columns that an estimator was fitted on, or `x0`, `x1` and so on."""
    places = range(getattr(estimator, "n_features_in_", 0))
    return list(getattr(estimator, "feature_names_in_", (f"x{i}" for i in places)))


def schema(table: Any, names: list[str]) -> pl.Schema:
    """The types that selectors see. Only object columns are read, to look for numbers."""
    return pl.Schema({name: _type_of(table.iloc[:, i]) for i, name in enumerate(names)})


def frame(
    table: Any, names: list[str], scaled: Collection[str], read: Collection[str]
) -> pl.DataFrame:
    """The `scaled` columns and those that are only `read`. Nulls hold the places of the others."""

    def column(place: int, name: str) -> pl.Series:
        if name not in scaled and name not in read:
            return pl.Series([None]).new_from_index(0, len(table))
        values = table.iloc[:, place]
        if values.dtype != "category":
            return _converted(values)
        if name in scaled:  # The scaler refuses this type: the codes of categories are no amounts.
            return pl.Series(dtype=pl.Categorical).extend_constant(None, len(table))
        return _converted(values.astype(object))

    return pl.DataFrame({name: column(place, name) for place, name in enumerate(names)})


def _type_of(values: Any) -> pl.DataType:
    if values.dtype == "category":
        return pl.Categorical()
    if values.dtype == object:
        return _object_type(values)
    if values.dtype.kind == "c" or values.dtype.name.startswith(("period", "interval")):
        return pl.Object()  # Polars has no such type.
    return _converted(values.iloc[:0]).dtype


def _object_type(values: Any) -> pl.DataType:
    kinds = set(map(type, values.dropna()))
    for parents, dtype in [
        ((), pl.Null()),
        ((bool, np.bool_), pl.Boolean()),
        (Integral, pl.Int64()),
        ((Real, Decimal), pl.Float64()),
    ]:
        if all(issubclass(kind, parents) for kind in kinds):  # type: ignore[arg-type]
            return dtype
    return pl.String()


def _converted(values: Any) -> pl.Series:
    if values.dtype == object:
        dtype = _object_type(values)
        if dtype != pl.String:
            cast: Any = {pl.Boolean: bool, pl.Int64: int}.get(type(dtype), float)
            gaps = values.isna()
            return pl.Series(
                [None if gap else cast(v) for v, gap in zip(values, gaps, strict=True)]
            )
        values = values.infer_objects()
        values = values.astype("string") if values.dtype == object else values
    return pl.Series(
        pl.from_pandas(values.sparse.to_dense() if hasattr(values, "sparse") else values)
    )
