"""Summaries of a batch of rows that merge into the summary of all batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from polars_scale.kernels.interleaved import Batch
from polars_scale.kernels.rows import Array, Rows, Term
from polars_scale.kernels.search import split
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel

Summary = TypeVar("Summary")


class Request(ABC, Generic[Summary]):
    """One question about every group, answered in one pass."""

    skips_nan = False
    """Whether `summarize` deals with NaN itself, which saves a read of clean data."""
    takes_any_order = False
    """Whether `summarize` takes `Interleaved` rows too, which saves a sort."""

    def answer(self, batch: Batch) -> Summary:
        """`summarize`, on the batch in the form that it needs."""
        rows = batch if self.takes_any_order else batch.grouped
        return self.summarize(cast(Segments, rows if self.skips_nan else rows.without_nan()))

    @abstractmethod
    def summarize(self, batch: Segments) -> Summary:
        """The answer for one batch."""

    @abstractmethod
    def merge(self, a: Summary, b: Summary) -> Summary:
        """The answer for two batches together."""

    def for_one_of(self, n_partitions: int) -> Request[Summary]:
        """The request to send to each of many partitions."""
        return self


class Both(Request[tuple[Any, Any]]):
    """Two requests in one pass."""

    def __init__(self, first: Request[Any], second: Request[Any]) -> None:
        self.first, self.second = first, second
        self.skips_nan = first.skips_nan and second.skips_nan
        self.takes_any_order = first.takes_any_order and second.takes_any_order

    def summarize(self, batch: Segments) -> tuple[Any, Any]:
        return self.first.summarize(batch), self.second.summarize(batch)

    def merge(self, a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
        return self.first.merge(a[0], b[0]), self.second.merge(a[1], b[1])

    def for_one_of(self, n_partitions: int) -> Both:
        return Both(self.first.for_one_of(n_partitions), self.second.for_one_of(n_partitions))


class Extremes(NamedTuple):
    """Per group. NaN for a group with no values."""

    n: Array
    min: Array
    max: Array


class Moments(NamedTuple):
    """Per group, with the population standard deviation: exactly 0 for a constant."""

    n: Array
    weight: Array
    mean: Array
    std: Array


class ExtremesRequest(Request[Extremes]):
    """The count, minimum and maximum."""

    skips_nan = takes_any_order = True

    def summarize(self, batch: Batch) -> Extremes:
        if batch.n_groups == 1 and len(batch.values) > BLOCK:  # by blocks, memory is read once
            parts = [batch.values[block] for block in blocks(len(batch.values), 2 * BLOCK)]
            n, low, high = (
                np.array(ends)[:, None] for ends in zip(*in_parallel(_ends, parts), strict=True)
            )
            return Extremes(n.sum(axis=0), np.fmin.reduce(low), np.fmax.reduce(high))
        low, high = batch.extremes()
        if batch.lengths[np.isnan(low)].any():
            return self.summarize(batch.without_nan())
        return Extremes(batch.lengths, low, high)

    def merge(self, a: Extremes, b: Extremes) -> Extremes:
        return Extremes(a.n + b.n, np.fmin(a.min, b.min), np.fmax(a.max, b.max))


def _ends(values: Array) -> tuple[int, float, float]:
    if (low := values.min()) == low:
        return len(values), low, values.max()
    values = values + 0.0  # `fmin` may not skip a signalling NaN, and this makes it quiet
    return int(np.count_nonzero(values == values)), np.fmin.reduce(values), np.fmax.reduce(values)


class MomentsRequest(Request[Moments]):
    """The count, total weight, mean and standard deviation."""

    skips_nan = takes_any_order = True

    def summarize(self, batch: Batch) -> Moments:
        if len(batch.values) > BLOCK and np.isnan(batch.values[:1000].min()):  # saves a read
            batch = batch.without_nan()
        weight = total_weight(batch)
        if not len(batch.values):
            return Moments(batch.lengths, weight, *np.full((2, batch.n_groups), np.nan))
        origin = _origin(batch)
        offset, std = _about(batch, weight, origin)
        if weight[np.isnan(offset)].any() and (present := batch.without_nan()) is not batch:
            return self.summarize(present)
        # One read is enough, unless the origin is far out or squares overflow or underflow.
        mean = origin + offset
        sure = (
            (np.abs(offset) <= 8 * std)
            & (std < 1e140)
            & (np.maximum(std, 1e-20 * np.abs(origin)) > 1e-140)
        )
        doubtful = np.flatnonzero(~sure & (weight > 0))
        if len(doubtful):
            mean[doubtful], std[doubtful] = _rescaled(batch.take_groups(doubtful), weight[doubtful])
        return Moments(batch.lengths, weight, mean, std)

    def merge(self, a: Moments, b: Moments) -> Moments:
        weight = a.weight + b.weight
        a_share, b_share = a.weight / weight, b.weight / weight
        gap = b.mean - a.mean
        mean = np.where(a_share < b_share, b.mean - gap * a_share, a.mean + gap * b_share)
        within = np.hypot(a.std * np.sqrt(a_share), b.std * np.sqrt(b_share))
        std = np.hypot(within, gap * np.sqrt(a_share * b_share))
        for empty, other in ((a.n == 0, b), (b.n == 0, a)):
            mean, std = np.where(empty, other.mean, mean), np.where(empty, other.std, std)
        return Moments(a.n + b.n, weight, mean, std)


def total_weight(batch: Batch) -> Array:
    """The sum of the weights in each group, or its count."""
    if batch.weights is None:
        return batch.lengths.astype(float)
    return batch.weighed()[1]


def _origin(batch: Batch) -> Array:
    """A point near each group's values: one of them, or 0 if that will do, which saves a pass."""
    if batch.n_groups == 1 and len(batch.values) > BLOCK:
        glimpse = batch.values[:: len(batch.values) // 100]
        low, high = np.sort(glimpse)[[16, 84]]  # about a std on each side
        if abs(low + high) < 4 * (high - low):
            return np.zeros(1)
    return batch.members()


def _about(batch: Batch, weight: Array, origin: Array) -> tuple[Array, Array]:
    """The mean less `origin`, and the std. Digits are lost as the origin leaves the data."""
    is_zero = not origin.any()

    def terms(x: Rows) -> list[Term]:
        deviation = x.values if is_zero else x.values - x.at(origin)
        return [(deviation, deviation), deviation]

    square, offset = batch.sums(terms, 2 * BLOCK) / weight
    return offset, np.sqrt(np.maximum(square - offset * offset, 0))


def _rescaled(batch: Segments, weight: Array) -> tuple[Array, Array]:
    """The mean and std, from values brought exactly to about 1 and measured from their mean."""
    _, exponent = np.frexp(batch.like(np.abs(batch.values)).reduce(np.maximum))
    scaled = batch.map(lambda x: np.ldexp(x.values, -x.at(exponent)))
    mean = scaled.values[batch.offsets[:-1]]
    for _ in range(2):
        offset, std = _about(scaled, weight, mean)
        mean = mean + offset
    return np.ldexp(mean, exponent), np.ldexp(std, exponent)


class Sizes(NamedTuple):
    """Per group: the weighted mean and sum of |x|."""

    n: Array
    weight: Array
    mean: Array
    total: Array


class SizesRequest(Request[Sizes]):
    """The count, the total weight, and the mean and sum of |x|."""

    skips_nan = takes_any_order = True

    def summarize(self, batch: Batch) -> Sizes:
        (total,), weight = batch.sums(lambda x: [np.abs(x.values)]), total_weight(batch)
        if np.isnan(total).any():
            return self.summarize(batch.without_nan())
        mean = total / weight
        if np.isinf(total).any():  # The mean may still be finite.
            mean = MomentsRequest().summarize(batch.like(np.abs(batch.values))).mean
        return Sizes(batch.lengths, weight, mean, total)

    def merge(self, a: Sizes, b: Sizes) -> Sizes:
        weight, total = a.weight + b.weight, a.total + b.total
        shares = (np.where(part.n > 0, part.mean * (part.weight / weight), 0) for part in (a, b))
        return Sizes(
            a.n + b.n, weight, np.where(np.isinf(total), sum(shares), total / weight), total
        )


class AllValues(Request[list[Segments]]):
    """The values themselves, for a column that is smaller than its summary would be."""

    def summarize(self, batch: Segments) -> list[Segments]:
        return [batch]

    def merge(self, a: list[Segments], b: list[Segments]) -> list[Segments]:
        parts = a + b
        # Each part has an offset for every group. They are pooled once those outweigh the values.
        offsets = (len(parts) - 16) * max(parts[0].n_groups, 1000)
        return [Segments.pooled(parts)] if offsets > sum(len(p.values) for p in parts) else parts


class Additive(Request[Array]):
    """A request whose answers add up."""

    def merge(self, a: Array, b: Array) -> Array:
        total: Array = a + b
        return total


class TotalWeight(Additive):
    """The sum of the weights."""

    takes_any_order = True

    def summarize(self, batch: Batch) -> Array:
        return total_weight(batch)


class Sums(Additive):
    """The weighted sum of each of some row terms. Groups that are not `wanted` may get 0."""

    def __init__(
        self, terms: Callable[[Rows], Iterable[Term]], wanted: Array | None = None
    ) -> None:
        self.terms, self.wanted = terms, wanted

    def summarize(self, batch: Segments) -> Array:
        if self.wanted is not None and batch.lengths[self.wanted].sum() < 0.7 * len(batch.values):
            batch = batch.only(self.wanted)
        return batch.sums(self.terms)


class BinTotals(Additive):
    """Three rows: the count, the weight and the weighted sum of each left-closed bin."""

    def __init__(self, edges: Segments) -> None:
        self.edges = edges

    def summarize(self, batch: Segments) -> Array:
        bins = split(batch, self.edges)
        terms = bins if bins.weights is None else bins.like(bins.values * bins.weights)
        return np.array([bins.lengths, total_weight(bins), terms.reduce(np.add)])
