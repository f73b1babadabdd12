"""Polars columns as Float64 arrays, and back."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from polars.datatypes import DataTypeClass

from polars_scale.errors import DataError
from polars_scale.kernels.noise import NOISE
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import blocks

DataType = pl.DataType | DataTypeClass

_PRECISIONS: dict[type, type[np.floating[Any]]] = {
    pl.Float64: np.float64,
    pl.Float32: np.float32,
    pl.Float16: np.float16,
}
_WIDE = {pl.Int64, pl.UInt64, pl.Int128, pl.UInt128}
_IN_NUMPY = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8}
_FEW_COLUMNS, _MANY_COLUMNS = 32, 1000
_FLOAT32, _FLOAT64 = pl.Float32(), pl.Float64()


def is_number(dtype: DataType) -> bool:
    """Whether a column of this type can be scaled or scored."""
    return dtype.base_type() in _PRECISIONS or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def is_wide(dtype: DataType) -> bool:
    """Whether the type holds integers that Float64 does not."""
    return dtype.base_type() in _WIDE


def precision_of(dtype: DataType) -> type[np.floating[Any]]:
    """The NumPy float type that has a column's precision."""
    return _PRECISIONS.get(dtype.base_type(), np.float64)


def float_type(dtype: DataType) -> pl.DataType:
    """The type of a scaled column."""
    return _FLOAT32 if dtype.base_type() is pl.Float32 else _FLOAT64


def require_numbers(operation: str, column: str, dtype: DataType) -> None:
    """Refuse text, dates and all else that is not a number."""
    if not is_number(dtype):
        shown = dtype.base_type() if dtype == pl.Struct else dtype  # It may have many fields.
        raise DataError(
            f"{operation}: column {column!r} has type {shown}, which is not numeric; "
            "cast it to a number, or leave it out"
        )


def unnamed(series: pl.Series) -> pl.Series:
    """Series methods look a column up by its name, and so fail on a name such as `^x$`."""
    return series.alias("") if series.name else series


def types_of(frame: pl.DataFrame) -> list[pl.DataType]:
    """`frame.dtypes`. An object for each of many columns would set off the garbage collector."""
    if frame.width < _MANY_COLUMNS or type(usual := frame.to_series(-2).dtype) not in _IN_NUMPY:
        return frame.dtypes
    others = frame.select(~cs.by_dtype(usual)).schema
    return [others.get(name, usual) for name in frame.columns]


def runs_of_one_type(
    names: list[str], types: Sequence[pl.DataType]
) -> list[tuple[list[str], pl.DataType]]:
    """Neighbouring columns that share a type, and that type."""
    # A type's class is the quicker key, where that says it all.
    kinds = [type(dtype) if type(dtype) in _IN_NUMPY else dtype for dtype in types]
    ends = accumulate((len(list(run)) for _, run in groupby(kinds)), initial=0)
    return [(names[start:end], types[start]) for start, end in pairwise(ends)]


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Columns side by side. `pl.DataFrame` is slower, and renames a column with an empty name."""
    first, *others = columns
    return first.to_frame().hstack(others)


def side_by_side(frames: list[pl.DataFrame], order: list[str]) -> pl.DataFrame:
    """The columns of some frames in the given order, with no Python object for each column."""
    joined = pl.concat(frames, how="horizontal") if frames[1:] else frames[0]
    return picked(joined, order)


def picked(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The columns of exactly these names."""
    if frame.width == len(names) and frame.columns == names:
        return frame
    return (
        frame_of(map(frame.get_column, names)) if 0 < len(names) < _MANY_COLUMNS else frame[names]
    )


def with_replaced(frame: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The frame with new columns, each in the place of any that has its name."""
    names, added = frame.columns, new.columns
    if names == added:
        return new
    if len(names) + len(added) < _MANY_COLUMNS:
        columns = frame.get_columns() + new.get_columns()
        return frame_of(dict(zip(names + added, columns, strict=True)).values())
    replaced = set(added)
    kept = [name for name in names if name not in replaced]
    return side_by_side([frame[kept], new] if kept else [new], list(dict.fromkeys(names + added)))


def end_to_end(frame: pl.DataFrame) -> pl.Series:
    """Columns of one type as one long one."""
    if frame.width > _FEW_COLUMNS and type(frame.to_series().dtype) in _IN_NUMPY:
        values = frame.to_numpy(order="fortran").ravel("F")
        if not np.isnan(values.min(initial=0)):  # NaN may stand for null.
            return pl.Series(values)
    joined, *others = frame.get_columns()
    for other in others:
        joined.append(other)
    return joined


def cut_into(series: pl.Series, names: list[str]) -> list[pl.DataFrame]:
    """The inverse of `end_to_end`, without a copy.

    Each frame has a few hundred columns, so that their Python objects are freed before the garbage
    collector counts them as long-lived, and searches the whole heap.
    """
    height = len(series) // len(names)
    return [
        frame_of(
            series.slice(place * height, height).alias(name)
            for place, name in enumerate(names[block], block.start)
        )
        for block in blocks(len(names), 256)
    ]


def to_floats(series: pl.Series) -> Array:
    """Float64 values, with NaN for null. No copy where none is needed."""
    floats = series if type(series.dtype) is pl.Float64 else series.cast(pl.Float64)
    if floats.has_nulls() and len(floats) > 20_000:  # a query costs more at first, then far less
        floats = unnamed(floats).fill_null(np.nan)
    return floats.to_numpy()


def to_segments(series: pl.Series, offsets: Array | None = None) -> Segments:
    """A numeric column in groups, with what Float64 drops from its integers."""
    dtype = series.dtype
    values, residual = to_floats(series), None
    if (
        is_wide(dtype)
        and max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= 2**52
    ):
        dropped = series.to_frame().select(residual_of(pl.first(), dtype).fill_null(0))
        residual = dropped.to_series().to_numpy()
    noise = NOISE if dtype.base_type() is pl.Float64 else 0
    return Segments(values, offsets, None, residual, precision_of(dtype), noise)


def residual_of(integers: pl.Expr, dtype: DataType) -> pl.Expr:
    """Each integer less its nearest Float64, exactly.

    The largest integers round to a float that is outside their type, so this compares quarters.
    """
    signed = pl.Int64 if dtype in (pl.Int64, pl.UInt64) else pl.Int128
    rounded = integers.cast(pl.Float64)
    quarter = (rounded / 4).floor()
    difference = ((integers // 4).cast(signed) - quarter.cast(signed)).cast(pl.Float64)
    return 4 * difference + ((integers % 4).cast(pl.Float64) - (rounded - 4 * quarter))


def to_series(values: Array, nulls: pl.Series | Array | None) -> pl.Series:
    """An array as a column, null where `nulls` holds."""
    series = pl.Series(values)
    if nulls is None:
        return series
    return series.set(nulls if isinstance(nulls, pl.Series) else pl.Series(nulls), None)


def training_arrays(
    fit_on: pl.Series | None = None, weights: pl.Series | None = None
) -> list[Array | None]:
    """`fit_on` as a mask, in which null is false, and the weights as floats."""
    mask = None if fit_on is None else fit_on.cast(pl.Boolean).fill_null(False).to_numpy()
    return [mask, None if weights is None else to_floats(weights)]


def bad_weight(operation: str, column: str, weight: float) -> DataError:
    """The error for a negative or infinite weight."""
    return DataError(
        f"{operation}: the weights of column {column!r} hold {weight}, but a weight must be "
        "finite and not negative; clip the weights, or filter those rows out"
    )
