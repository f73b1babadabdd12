"""Classes whose edges come from the data."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from polars_scale import arguments
from polars_scale.kernels import decimals
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.search import bin_offsets
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.clusters import kmeans_edges
from polars_scale.statistics.requests import BinTotals, Extremes
from polars_scale.statistics.sample import Sample, between
from polars_scale.transforms.bins import MAX_BINS, Bins
from polars_scale.transforms.learning import UnfittableError, require_resolution


@dataclass(frozen=True, repr=False)
class FittedBins(Bins):
    """At most `n_bins` classes, with edges from the data."""

    max_bins: ClassVar[int] = MAX_BINS
    names_constants: ClassVar[bool] = True
    """Whether a constant takes the first label, as it takes the low end of `min_max`."""

    n_bins: int
    digits: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._check("n_bins", arguments.integer, 1, self.max_bins)
        if self.digits is not None:
            self._check("digits", arguments.integer, 1, 15)
        super().__post_init__()

    @property
    def n_classes(self) -> int:
        return self.n_bins

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        """Edges in order, perhaps repeated or at the minimum."""
        raise NotImplementedError

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        await require_resolution(sample)
        edges = await self.candidates(sample, extremes)
        if self.digits is not None:
            edges = edges.like(decimals.rounded(edges.values, self.digits))
        compared = decimals.stored(edges.values, sample.precision)
        unfit = ~np.isfinite(compared) & (extremes.n > 0)[edges.groups]
        useful = (compared > extremes.min[edges.groups]) & (
            compared <= extremes.max[edges.groups]
        ) | unfit
        useful[1:] &= (compared[1:] != compared[:-1]) | (edges.positions[1:] == 0)
        constant = await sample.is_constant()
        edges = edges.like(decimals.as_typed(edges.values, sample.precision))
        edges = edges.keep(useful & ~constant[edges.groups])
        if self.labels and not unfit.any():
            named = (extremes.n > 0) & ~(constant & self.names_constants)
            if (short := named & (edges.lengths + 1 < len(self.labels))).any():
                more_digits = "" if self.digits is None else " or more digits"
                raise UnfittableError(
                    "a set of values",
                    f"has ties that leave {edges.lengths[short][0] + 1} classes for "
                    f"{len(self.labels)} labels; ask for fewer bins{more_digits}, "
                    "or use output='label'",
                )
        return edges


class BinUniform(FittedBins):
    """Classes of equal width between the extremes."""

    name = "bin_uniform"

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        low, high = (decimals.as_typed(end, sample.precision)[:, None] for end in extremes[1:])
        edges = between(low, high, np.arange(1, self.n_bins) / self.n_bins)
        magnitude = np.maximum(np.abs(low), np.abs(high))
        typed = decimals.significant(edges, 14, magnitude)
        is_rounding = (np.abs(typed - edges) <= 1e-15 * magnitude) & (typed <= high)
        is_roomy = (high - low) / self.n_bins > 1e-13 * magnitude
        return Segments.from_matrix(np.where(is_rounding & is_roomy, typed, edges))


class BinQuantile(FittedBins):
    """Classes of equal count. A value that fills several quantiles gets a class of its own."""

    name = "bin_quantile"
    edges_need_rows = True
    names_constants = False

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        inner = await sample.quantiles(np.arange(1, self.n_bins) / self.n_bins)
        marks = np.vstack([extremes.min, inner, extremes.max]).T
        # The last of a run of equal quantiles moves up to the next value, or the next quantile.
        edges, following = marks[:, 1:-1].copy(), marks[:, 2:]
        moves = (edges == marks[:, :-2]) & (edges < following)
        if moves.any():
            above = Segments(np.nextafter(edges[moves], np.inf), offsets_of(moves.sum(axis=1)))
            counts = Segments((await sample.ask(BinTotals(above)))[0], bin_offsets(above))
            passed = offsets_of(counts.values.astype(np.int64))
            ranks = (passed[:-1] - passed[counts.offsets[counts.groups]])[counts.positions > 0]
            next_value = await sample.order_statistics(above.like(ranks))
            # A quantile that is no float of the column's own type would fall back on the tie.
            next_mark = following[moves]
            usable = decimals.stored(next_mark, sample.precision) > edges[moves]
            edges[moves] = np.where(usable, np.minimum(next_value, next_mark), next_value)
        return Segments.from_matrix(np.maximum.accumulate(edges, axis=1))


class BinKMeans(FittedBins):
    """The clusters of one-dimensional k-means."""

    name = "bin_kmeans"
    edges_need_rows = True
    max_bins = 1000

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        if (np.isinf(extremes.min) | np.isinf(extremes.max)).any():
            return Segments.from_matrix(np.full((sample.n_groups, 1), np.nan))
        return await kmeans_edges(sample, extremes, self.n_bins)
