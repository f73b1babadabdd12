"""The rules of learning that all transforms share, and tables of statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polars_scale.errors import bad_value
from polars_scale.formula.operations import Precision
from polars_scale.kernels import decimals
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.statistics.running import RunningSample
from polars_scale.statistics.sample import BasicSample, MemorySample, Sample, finish
from polars_scale.statistics.streamed import StreamedSample
from polars_scale.transforms.base import Statistics, Transform

FLOAT32 = "float32"
INFINITE = "would make a fitted statistic infinite; replace it with null, or clip it"
TOO_LARGE = "makes a fitted statistic overflow; divide the column by a constant first"

_CHUNK_GROUPS, _CHUNK_NUMBERS = 1 << 15, 1 << 18


class UnfittableError(Exception):
    """Raised while learning, with a value and its problem. The caller adds the column."""


def chunks_of_groups(table_size: int, n_groups: int) -> list[slice]:
    """Runs of groups to learn apart, so that the work on their statistics fits the cache."""
    size = max(1, min(_CHUNK_GROUPS, _CHUNK_NUMBERS // table_size))
    return blocks(n_groups, size) if n_groups >= 2 * size else [slice(0, n_groups)]


async def learn_statistics(transform: Transform, sample: BasicSample, column: str) -> Statistics:
    """Fit on a sample. A statistic that is not finite is an error."""
    if isinstance(sample, StreamedSample) and transform.table_size > 1:
        # With more edges than values, the values themselves are the smaller summary.
        size = sample.n_groups * transform.table_size
        if size > _CHUNK_NUMBERS and (await sample.extremes()).n.sum() <= size and not sample.wide:
            sample = await sample.collected()
    if (
        isinstance(sample, MemorySample | RunningSample)
        and (chunks := chunks_of_groups(transform.table_size, sample.n_groups))[1:]
    ):
        parts = [sample.in_groups(run) for run in chunks]
        return concatenated(in_parallel(lambda p: finish(_learn(transform, p, column)), parts))
    return await _learn(transform, sample, column)


async def _learn(transform: Transform, sample: Any, column: str) -> Statistics:
    try:
        statistics = await transform.learn(sample)
        if not are_finite(statistics):
            _, low, high = await sample.extremes()
            ends = np.append(low, high)
            value = ends[np.nanargmax(np.abs(ends))]
            raise UnfittableError(value, INFINITE if np.isinf(value) else TOO_LARGE)
    except UnfittableError as error:
        raise bad_value(transform.name, column, *error.args) from None
    return statistics


def are_finite(statistics: Statistics) -> bool:
    """Whether every statistic is finite, in the groups that have values."""
    for statistic in statistics.values():
        finite = np.isfinite(statistic.values if isinstance(statistic, Segments) else statistic)
        if not finite.all() and (
            isinstance(statistic, Segments) or statistics["count"][~finite].any()
        ):
            return False
    return True


def are_merged(low: Array, high: Array) -> Array:
    """Whether wide integers in a range are so close that Float64 keeps few of their differences."""
    size = np.maximum(-low, high)
    return np.asarray((size >= 2**53) & (high - low < size * 2**-40))


async def require_resolution(sample: Sample) -> None:
    """Refuse integers that a transform which rounds them to Float64 could not tell apart."""
    if not sample.wide:
        return
    _, low, high = await sample.extremes()
    if not (close := are_merged(low, high)).any():
        return
    _, least, greatest = await sample.minus(low).extremes()
    if (merged := close & (least < greatest)).any():
        raise UnfittableError(
            f"a cluster of integers near {low[merged][0]:g}",
            "Float64 would round together; subtract an offset first, or begin with standard",
        )


def concatenated(tables: Sequence[Statistics]) -> Statistics:
    """The groups of each table, one table after another."""
    if len(tables) == 1:
        return dict(tables[0])
    joined: Statistics = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts: list[Any] = [
            table[name] if name in table else np.zeros(len(table["count"])) for table in tables
        ]
        join = Segments.concatenate if isinstance(parts[0], Segments) else np.concatenate
        joined[name] = join(parts)
    return joined


def of_groups(statistics: Statistics, groups: slice | Array) -> Statistics:
    """The statistics of some groups, renumbered."""
    take: Any = Segments.in_groups if isinstance(groups, slice) else Segments.take_groups
    return {
        name: take(value, groups) if isinstance(value, Segments) else value[groups]
        for name, value in statistics.items()
    }


def float32_mark(sample: Sample) -> Statistics:
    """The statistic that says that edges or knots were learned from Float32 values."""
    return {FLOAT32: np.ones(sample.n_groups)} if sample.precision is np.float32 else {}


def as_compared(
    points: Segments, statistics: Statistics, precision: Precision
) -> tuple[Segments, Segments]:
    """The least and the greatest value of a column that is on each edge or knot.

    A point that was learned from the Float32 0.7 holds both 0.7 and 0.699999988 in Float64.
    """
    own = decimals.stored(points.values, precision)
    if precision is not np.float64 or FLOAT32 not in statistics:
        return (points.like(own),) * 2
    narrow = np.where(statistics[FLOAT32][points.groups] > 0, decimals.stored(own, np.float32), own)
    return points.like(np.minimum(own, narrow)), points.like(np.maximum(own, narrow))
