"""A scaler with what it learned, applied to columns. The rules that all scalers share live here."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge import columns
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels import buffers
from polars_scale.kernels.rows import Array, Group, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, QUICK_BLOCK, blocks, in_parallel
from polars_scale.statistics.sample import BasicSample, MemorySample, Sample, finish
from polars_scale.statistics.streamed import StreamedSample
from polars_scale.transforms.base import INFINITE, Statistics, Transform, Unfittable, concatenated
from polars_scale.transforms.vectors import UnitNormRows

_CHUNK_GROUPS, _CHUNK_NUMBERS = 1 << 15, 1 << 18
_NO_INVERSE = "is outside the range of the transform and has no inverse; clip it first"


def chunks_of_groups(transform: Transform, n_groups: int) -> list[slice]:
    """Runs of groups to learn apart, so that the work on their statistics fits the cache."""
    size = max(1, min(_CHUNK_GROUPS, _CHUNK_NUMBERS // transform.table_size))
    return blocks(n_groups, size) if n_groups >= 2 * size else [slice(0, n_groups)]


async def learn_statistics(transform: Transform, sample: Any, column: str) -> Statistics:
    """Fit on a sample. A statistic that is not finite is an error."""
    if not isinstance(sample, Sample):
        return await _learn(transform, sample, column)
    chunks, size = (
        chunks_of_groups(transform, sample.n_groups),
        sample.n_groups * transform.table_size,
    )
    if isinstance(sample, StreamedSample) and transform.table_size > 1 and size > _CHUNK_NUMBERS:
        n_values = (await sample.extremes()).n.sum()
        if n_values <= size and not sample.wide:
            sample = await sample.collected()
    if not isinstance(sample, MemorySample) or len(chunks) == 1:
        return await _learn(transform, sample, column)
    return concatenated(
        in_parallel(lambda run: finish(_learn(transform, sample.in_groups(run), column)), chunks)
    )


async def _learn(transform: Transform, sample: Any, column: str) -> Statistics:
    try:
        learned = await transform.learn(sample)
        if not statistics_are_finite(learned):
            raise await _blame(sample)
    except Unfittable as error:
        raise bad_value(transform.name, column, *error.args) from None
    return learned


class Model:
    """One scaler and its statistics. A group with a count of 0 gives null."""

    def __init__(self, transform: Transform, learned: Statistics) -> None:
        self.transform, self.learned = transform, learned
        with np.errstate(all="ignore"):
            self.coefficients = transform.coefficients(learned)
        self.unfitted = learned["count"] == 0 if learned and not learned["count"].all() else None

    def apply(
        self,
        series: pl.Series,
        column: str,
        group: Group | Segments = 0,
        first_row: int = 0,
        *,
        inverse: bool = False,
    ) -> pl.Series:
        """The scaled values, or their inverse, with no name.

        `group` is each row's group, or the column itself in consecutive groups. The statistics
        of group 0 are in `first_row`.
        """
        transform, series = self.transform, columns.unnamed(series)
        if isinstance(transform, UnitNormRows):
            return transform.on_nested(series, column)
        consecutive = isinstance(group, Segments)
        given: Any = 0 if consecutive or not self.learned else group
        if inverse and transform.gives_text:
            series = self._decoded(series, column, given + first_row)
        data = group if isinstance(group, Segments) else columns.to_segments(series)

        codes = None if inverse else transform.code_type
        dtype = codes or (np.float32 if data.precision is np.float32 else np.float64)
        result = buffers.empty(len(series), dtype)

        def fill(block: slice) -> Array | None:
            out = result[block]
            rows = data.rows(block, out if dtype is np.float64 else None)
            if not consecutive:
                own = given if isinstance(given, int) else given[block]
                rows = rows._replace(group=own + first_row if first_row else own)
            return self.evaluate(rows, out, column, inverse=inverse)

        pieces = blocks(len(result), QUICK_BLOCK if transform.is_arithmetic else BLOCK)
        nulls: Any = None
        for block, lost in zip(pieces, in_parallel(fill, pieces), strict=True):
            if lost is not None:
                nulls = np.zeros(len(result), bool) if nulls is None else nulls
                nulls[block] = lost
        if not codes and series.has_nulls():
            nulls = series.is_null() if nulls is None else series.is_null() | pl.Series(nulls)
        output = columns.to_series(result, nulls)
        if inverse or not transform.gives_text:
            return output
        return transform.encode(
            output, data.groups if consecutive else given + first_row, self.coefficients
        )

    def evaluate(self, x: Rows, out: Array, column: str, *, inverse: bool = False) -> Array | None:
        """Write one block's results to `out`. Returns a mask of the rows that must be null."""
        transform, flags = self.transform, []
        with np.errstate(all="call", under="ignore", call=lambda flag, _: flags.append(flag)):
            values = (transform.inverse if inverse else transform.forward)(x, self.coefficients)
            if values is not out:
                out[:] = values
        is_float = out.dtype.kind == "f"
        nulls = None if is_float or not np.isnan(x.values.min()) else np.isnan(x.values)
        unfitted: Any = False
        if self.unfitted is not None and (unfitted := x.at(self.unfitted)).any():
            nulls = np.broadcast_to(unfitted, out.shape) | (False if nulls is None else nulls)

        checked = out if is_float else values
        if checked.dtype.kind != "f" or (transform.is_arithmetic and not flags):
            return nulls
        finite = np.isfinite(checked)
        if finite.all() or (finite | np.isnan(x.values)).all():
            return nulls
        failed = np.isnan(checked) & (x.values == x.values)
        failed |= np.isinf(checked) & np.isfinite(x.values)
        failed &= np.logical_not(unfitted)
        if not failed.any():
            return nulls
        if transform.strict:
            value = float(str(x.precision(x.values[failed][0])))  # 0.1 in Float32 shows as 0.1
            raise self._refusal(column, value, _NO_INVERSE if inverse else transform.problem(value))
        return np.asarray(failed if nulls is None else failed | nulls)

    def _decoded(self, series: pl.Series, column: str, group: Group) -> pl.Series:
        with np.errstate(all="ignore"):
            codes = self.transform.decode(series, group, self.coefficients)
        if self.transform.strict and codes.null_count() > series.null_count():
            foreign = series.filter(codes.is_null() & series.is_not_null())[0]
            raise self._refusal(column, repr(foreign), "is not one of its labels; correct it")
        return codes

    def _refusal(self, column: str, value: object, problem: str) -> DataError:
        return bad_value(
            self.transform.name, column, value, f"{problem}, or pass strict=False for null"
        )


def statistics_are_finite(learned: Statistics) -> bool:
    """Whether every statistic is finite, in the groups that have values."""
    for statistic in learned.values():
        finite = np.isfinite(statistic.values if isinstance(statistic, Segments) else statistic)
        if not finite.all() and (
            isinstance(statistic, Segments) or learned["count"][~finite].any()
        ):
            return False
    return True


async def _blame(sample: BasicSample) -> Unfittable:
    _, low, high = await sample.extremes()
    ends = np.append(low, high)
    value = ends[np.nanargmax(np.abs(ends))]
    overflow = "makes a fitted statistic overflow; divide the column by a constant first"
    return Unfittable(value, INFINITE if np.isinf(value) else overflow)
