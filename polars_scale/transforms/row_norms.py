"""Rows taken as vectors: several plain columns, or one List, Array or Struct column."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge import columns
from polars_scale.bridge.columns import DataType
from polars_scale.bridge.expressions import flatten, regroup
from polars_scale.errors import DataError, bad_value
from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Operand, Value, where
from polars_scale.kernels import buffers
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import QUICK_BLOCK, blocks, in_parallel
from polars_scale.transforms.affine import NORMS
from polars_scale.transforms.base import Input, Transform

_NO_NORM = "leaves its row without a norm; replace it with null"


@dataclass(frozen=True, repr=False)
class UnitNormRows(Transform):
    """Each row over its norm. Missing elements are left out of the norm and pass through."""

    name = "unit_norm_rows"
    invertible = False

    norm: str = "l2"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("norm", arguments.choice, NORMS)

    def vector_of(self, types: dict[str, pl.DataType]) -> list[str]:
        return [name for name, dtype in types.items() if not dtype.is_nested()]

    def forward_together(self, xs: Sequence[Input], c: Coefficients) -> list[Value]:
        """Dividing by the largest size first keeps the squares from overflowing."""
        sizes = [where(ops.is_missing(x), 0, abs(x)) for x in xs]
        largest = _pairwise(lambda a, b: ops.clip(a, low=b), sizes)
        unit = where(largest > 0, largest, 1)
        if self.norm == "max":
            return [x / unit for x in xs]
        shares = [size / unit for size in sizes]
        if self.norm == "l1":
            norm = _pairwise(operator.add, shares)
        else:
            norm = ops.sqrt(_pairwise(operator.add, [share * share for share in shares]))
        norm = ops.clip(norm, low=1)
        return [x / unit / norm for x in xs]

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str]:
        return ops.is_finite(x), _NO_NORM

    @property
    def overflow(self) -> None:
        return None

    def rounding_error(self, z: Value) -> Operand:
        return 2.0**-39 * abs(z)

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        match dtype:
            case pl.Array() if len(dtype.shape) == 1:
                return pl.Array(super().output_type(column, dtype.inner), dtype.size)
            case pl.List():
                return pl.List(super().output_type(column, dtype.inner))
            case pl.Struct() if dtype.fields:
                element_type = super().output_type
                return pl.Struct({f.name: element_type(f.name, f.dtype) for f in dtype.fields})
        raise DataError(
            f"{self.name}: column {column!r} has type {dtype}, not a vector; use a flat Array, "
            "a List or a Struct, such as pl.struct('a', 'b')"
        )

    def on_nested(self, vectors: pl.Series, name: str) -> pl.Series:
        """An Array, List or Struct column, normalized."""
        dtype = vectors.dtype
        if isinstance(dtype, pl.Struct):
            fields = vectors.struct.unnest()
            parts = self._on_fields(fields.get_columns(), fields.columns)
            result = pl.DataFrame(dict(zip(fields.columns, parts, strict=True))).to_struct()
            return result.set(vectors.is_null(), None) if vectors.has_nulls() else result
        if isinstance(dtype, pl.Array) and dtype.size and len(vectors) and not vectors.has_nulls():
            flat = vectors.explode()
            scaled = self._normalize(_floats(flat).reshape(-1, dtype.size), [name] * dtype.size)
            return _like(flat, pl.Series(scaled.ravel())).reshape((-1, dtype.size))
        lists, flat, offsets = flatten(vectors.arr.to_list() if dtype == pl.Array else vectors)
        scaled = self._normalize_ragged(Segments(_floats(flat), offsets), name)
        return regroup(lists, _like(flat, pl.Series(scaled))).cast(self.output_type(name, dtype))

    def _on_fields(self, parts: list[pl.Series], names: list[str]) -> list[pl.Series]:
        parts = [columns.unnamed(part) for part in parts]
        scaled = self._normalize(np.array([_floats(part) for part in parts]).T, names)
        joined, height = pl.Series(scaled.T.ravel()), len(scaled)
        return [_like(part, joined.slice(i * height, height)) for i, part in enumerate(parts)]

    def _normalize_ragged(self, data: Segments, name: str) -> Array:
        result = np.empty_like(data.values)
        by_length = Segments.from_groups(
            data.offsets[:-1], data.lengths, data.lengths.max(initial=0) + 1
        )
        for length in np.flatnonzero(by_length.lengths[1:]) + 1:
            starts = by_length.values[by_length.offsets[length] : by_length.offsets[length + 1]]
            is_all = len(starts) * length == len(result)
            cells = slice(None) if is_all else (starts[:, None] + np.arange(length)).ravel()
            result[cells] = self._normalize(
                data.values[cells].reshape(-1, length), [name] * length
            ).ravel()
        return result

    def _normalize(self, matrix: Array, names: list[str]) -> Array:
        result = buffers.empty(matrix.size, matrix.dtype)
        result = result.reshape(matrix.shape, order="F" if matrix.flags.fnc else "C")

        def fill(block: slice) -> None:
            rows, limit = matrix[block], np.finfo(matrix.dtype).max ** 0.45
            norms = self._norms(np.ascontiguousarray(rows, np.float64))
            np.divide(rows, norms.astype(rows.dtype)[:, None], out=result[block])
            unsure = np.flatnonzero(~((norms > 1 / limit) & (norms < limit)))
            if len(unsure):  # missing values, zeros, or squares that overflow or underflow
                hard = rows[unsure].astype(np.float64)
                if np.isinf(hard).any():
                    row, element = np.argwhere(np.isinf(hard))[0]
                    raise bad_value(self.name, names[element], hard[row, element], _NO_NORM)
                largest = np.fmax.reduce(np.abs(hard), axis=1, initial=0, keepdims=True)
                hard /= np.where(largest > 0, largest, 1)
                result[block][unsure] = (
                    hard / np.maximum(self._norms(np.nan_to_num(hard)), 1)[:, None]
                )

        in_parallel(fill, blocks(len(matrix), max(1, QUICK_BLOCK // matrix.shape[1])))
        return result

    def _norms(self, rows: Array) -> Array:
        if self.norm == "l2":
            is_long = rows.shape[1] > 32
            return np.asarray(
                np.sqrt(np.vecdot(rows, rows) if is_long else np.einsum("ij,ij->i", rows, rows))
            )
        return np.asarray(
            (np.add if self.norm == "l1" else np.maximum).reduce(np.abs(rows), axis=1)
        )


def _pairwise(combine: Callable[[Value, Value], Value], values: list[Value]) -> Value:
    """All values combined in a balanced tree, so that a wide vector gives a shallow formula."""
    half = len(values) // 2
    return (
        combine(_pairwise(combine, values[:half]), _pairwise(combine, values[half:]))
        if half
        else values[0]
    )


def _floats(series: pl.Series) -> Array:
    return series.to_numpy() if type(series.dtype) is pl.Float32 else columns.to_floats(series)


def _like(series: pl.Series, scaled: pl.Series) -> pl.Series:
    scaled = scaled.set(series.is_null(), None) if series.has_nulls() else scaled
    return scaled.cast(pl.Float32) if type(series.dtype) is pl.Float32 else scaled
