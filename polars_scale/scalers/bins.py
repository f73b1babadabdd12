"""Scalers that put each value in a class. They differ only in how they find the edges."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType, to_floats
from polars_scale.kernels import decimals
from polars_scale.kernels.classes import surviving_classes
from polars_scale.kernels.search import class_offsets, search
from polars_scale.kernels.segments import Array, Group, Rows, Segments, at, offsets_of
from polars_scale.scalers.base import Learned, Scaling, Unfittable
from polars_scale.statistics.clusters import kmeans_edges
from polars_scale.statistics.requests import Extremes, Tally
from polars_scale.statistics.sample import Sample, between

MAX_BINS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Bins(Scaling):
    """Left-closed classes, the outer ones open-ended."""

    lists = ("edges",)

    _: KW_ONLY
    output: str = "index"
    labels: tuple[str, ...] | None = None
    min_count: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("output", arguments.choice, ("index", "label", "value"))
        if self.min_count is not None:
            self._check("min_count", arguments.integer, 1)
        if self.labels is not None:
            self._check("labels", self._checked_labels)
            object.__setattr__(self, "output", "label")

    def _checked_labels(self, name: str, value: object) -> tuple[str, ...]:
        labels = arguments.sequence(name, value)
        if not all(isinstance(label, str) for label in labels):
            raise TypeError(f"labels must be text, not {labels!r}")
        if self.output == "value" or self.min_count is not None:
            raise ValueError('labels cannot go with output="value", or with min_count')
        if self.n_classes is None:
            raise ValueError("labels need a known number of classes: give lower and upper")
        if len(labels) != self.n_classes or len(set(labels)) != len(labels):
            raise ValueError(f"labels must be {self.n_classes} different names, not {labels!r}")
        return labels

    @property
    def n_classes(self) -> int | None:
        """The most classes that there can be, if the arguments tell."""
        raise NotImplementedError

    @property
    def statistics(self) -> tuple[str, ...]:
        return ("min", "max", "edges")

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        """The inner edges of each group, increasing."""
        raise NotImplementedError

    async def learn(self, sample: Sample) -> Learned:
        extremes = await sample.extremes()
        learned: Learned = {"count": extremes.n, "min": extremes.min, "max": extremes.max}
        if self.output != "value" and (np.isinf(extremes.min) | np.isinf(extremes.max)).any():
            # Only an inverse will use the extremes, so infinity does not reach the result.
            finite = await sample.map(Rows.finite).extremes()
            learned |= {"min": np.nan_to_num(finite.min), "max": np.nan_to_num(finite.max)}
        if "edges" in self.statistics:
            edges = await self.find_edges(sample, extremes)
            if self.min_count is not None:
                compared = edges.like(decimals.stored(edges.values, sample.precision))
                counts = Segments((await sample.ask(Tally(compared)))[0], class_offsets(edges))
                edges = edges.keep(surviving_classes(counts, self.min_count)[counts.positions > 0])
            learned["edges"] = edges
        return learned

    def edges(self, x: Rows, c: Learned) -> tuple[Segments, Group]:
        """The table of edges, and the rows' groups in it."""
        return c["edges"], x.group

    def classify(self, x: Rows, c: Learned) -> Array:
        """The class of each value."""
        edges, group = self.edges(x, c)
        if x.precision is not np.float64:
            if x.precision not in edges.cache:
                edges.cache[x.precision] = edges.like(decimals.stored(edges.values, x.precision))
            edges = edges.cache[x.precision]
        return search(edges, x.values, group)

    def bounds(self, index: Rows, c: Learned) -> tuple[Array, Array]:
        """The ends of each class, infinite where it is open. NaN if there is no such class."""
        edges, group = self.edges(index, c)
        k, last = index.values, at(edges.lengths, group)
        known = (k >= 0) & (k <= last)
        if not len(edges.values):
            return np.where(known, -np.inf, np.nan), np.where(known, np.inf, np.nan)
        right = np.where(known, k, 0).astype(np.intp) + at(edges.offsets[:-1], group)
        low = np.where(k == 0, -np.inf, edges.values.take(right - 1, mode="clip"))
        high = np.where(k == last, np.inf, edges.values.take(right, mode="clip"))
        return np.where(known, low, np.nan), high

    def midpoint(self, index: Rows, c: Learned) -> Array:
        """The value that stands for each class, and lies in it at the rows' precision."""
        first, last = index.values.min(), index.values.max()
        if isinstance(index.group, int) and last - first < len(index.values) // 4:  # once a class
            table = self.midpoint(index._replace(values=np.arange(first, last + 1)), c)
            return np.asarray(table.take((index.values - first).astype(np.intp)))
        low, high = self.bounds(index, c)
        left, right = low, high
        if "min" in c:
            left = np.where(low == -np.inf, np.minimum(index.at(c["min"]), high), low)
            right = np.where(high == np.inf, np.maximum(index.at(c["max"]), low), high)
        precision = np.float32 if index.precision is np.float32 else np.float64
        below_high = np.nextafter(high.astype(precision), -np.inf)
        return np.asarray(np.minimum(between(left, right, 0.5).astype(precision), below_high))

    def forward(self, x: Rows, c: Learned) -> Array:
        index = self.classify(x, c)
        if self.output != "value":
            return index
        return self.midpoint(x._replace(values=np.where(x.values == x.values, index, np.nan)), c)

    def inverse(self, z: Rows, c: Learned) -> Array:
        if self.output == "value":
            return z.values
        return self.midpoint(
            z._replace(values=np.where(z.values == np.rint(z.values), z.values, np.nan)), c
        )

    @property
    def code_type(self) -> type[np.generic] | None:
        return None if self.output == "value" else np.int32

    @property
    def gives_text(self) -> bool:
        return self.output == "label"

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        as_float = super().output_type(column, dtype)
        if self.output == "label":
            return pl.Enum(self.labels) if self.labels else pl.String()
        return as_float if self.output == "value" else pl.Int32()

    def inverse_type(self, column: str, dtype: DataType) -> pl.DataType:
        if self.output == "label" and dtype in (pl.String, pl.Enum, pl.Categorical):
            return pl.Float64()
        return super().inverse_type(column, dtype)

    def encode(self, codes: pl.Series, group: Group, c: Learned) -> pl.Series:
        if self.labels:
            return pl.Series("", self.labels, pl.Enum(self.labels)).gather(codes)
        # Format each class once: its key is its group, then its index.
        groups = pl.Series(np.broadcast_to(np.asarray(group, np.int64), len(codes)))
        keys = groups * 2**32 + codes.cast(pl.Int64) + 2**31
        used = keys.drop_nulls().unique().sort()
        index = Rows((used % 2**32 - 2**31).to_numpy().astype(float), (used // 2**32).to_numpy())
        low, high = (
            pl.Series(end + 0.0).cast(pl.String).str.strip_suffix(".0")
            for end in self.bounds(index, c)
        )
        labels = ("[" + low).str.replace("[-inf", "(-inf", literal=True) + ", " + high + ")"
        return keys.replace_strict(used, labels, return_dtype=pl.String).cast(pl.String)

    def decode(self, output: pl.Series, group: Group, c: Learned) -> pl.Series:
        if output.dtype not in (pl.String, pl.Enum, pl.Categorical):
            return output
        text = output.cast(pl.String)
        if self.labels:
            return text.cast(pl.Enum(self.labels), strict=False).to_physical()
        low = to_floats(text.str.extract(r"^[\[(](.*?), ").cast(pl.Float64, strict=False))
        index = np.nan_to_num(self.classify(Rows(low, group), c)).astype(np.int32)
        codes = pl.Series(index)
        return codes.set(self.encode(codes, group, c).ne_missing(text), None)


class GivenBins(Bins):
    """Edges that come from the arguments. The data only closes the ends and merges classes."""

    @property
    def statistics(self) -> tuple[str, ...]:
        return ("min", "max") if self.min_count is None else super().statistics

    @property
    def learns(self) -> bool:
        return bool(self.statistics) and (self.output == "value" or self.min_count is not None)


@dataclass(frozen=True, eq=False, repr=False)
class BinEdges(GivenBins):
    """Classes at given inner edges."""

    name = "bin_edges"

    inner_edges: Sequence[float]

    def __post_init__(self) -> None:
        edges = [
            arguments.number("edges", e) for e in arguments.sequence("edges", self.inner_edges)
        ]
        if not 0 < len(edges) < MAX_BINS or any(a >= b for a, b in pairwise(edges)):
            raise ValueError(f"edges must be 1 to {MAX_BINS - 1:,} strictly increasing numbers")
        object.__setattr__(self, "inner_edges", tuple(edges))
        super().__post_init__()

    @property
    def n_classes(self) -> int:
        return len(self.inner_edges) + 1

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        return Segments.from_matrix(np.tile(self.inner_edges, (sample.n_groups, 1)))

    def coefficients(self, learned: Learned) -> Learned:
        return learned | {"given": Segments(np.array(self.inner_edges))}

    def edges(self, x: Rows, c: Learned) -> tuple[Segments, Group]:
        return super().edges(x, c) if "edges" in c else (c["given"], 0)


@dataclass(frozen=True, eq=False, repr=False)
class BinWidth(GivenBins):
    """The cells of a grid, cut off at `lower` and `upper`."""

    name = "bin_width"
    max_classes_to_merge: ClassVar[int] = 20_000_000

    width: float
    origin: float = 0.0
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        self._check("width", arguments.positive)
        self._check("origin", arguments.number)
        for name in ("lower", "upper"):
            if getattr(self, name) is not None:
                self._check(name, arguments.number)
        if self.lower is not None and self.upper is not None:
            arguments.interval("lower and upper", (self.lower, self.upper))
        super().__post_init__()

    @property
    def statistics(self) -> tuple[str, ...]:
        has_no_ends = self.lower is None and self.upper is None and self.min_count is None
        return () if has_no_ends else super().statistics

    @property
    def n_classes(self) -> int | None:
        closed = self.lower is not None and self.upper is not None
        return int(self.coefficients({})["top"]) + 1 if closed else None

    def coefficients(self, learned: Learned) -> Learned:
        """`skipped` is the grid cell of class 0, and `top` the class from `upper` up."""
        grid = decimals.Grid(self.origin, self.width)
        skipped, top = 0.0, np.inf
        if self.lower is not None:
            skipped = grid.cell(np.array([self.lower]))[0] - 1
        if self.upper is not None:
            cell = grid.cell(np.array([self.upper]))[0]
            top = cell + (grid.point(cell) < self.upper) - skipped
        return learned | {"grid": grid, "skipped": skipped, "top": top}

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        c = self.coefficients({})
        first, last = (self._cell(Rows(end, precision=sample.precision), c) for end in extremes[1:])
        lengths = np.where(extremes.n > 0, last - first, 0)
        if not lengths.sum() <= self.max_classes_to_merge:
            raise Unfittable(
                f"values from {np.nanmin(extremes.min)} to {np.nanmax(extremes.max)}",
                f"span more than {self.max_classes_to_merge:,} classes for min_count to merge; "
                "set lower= and upper=, or a larger width",
            )
        edges = Segments(np.empty(0), offsets_of(lengths.astype(np.int64)))
        return edges.like(self._start(first[edges.groups] + edges.positions + 1, c))

    def _cell(self, x: Rows, c: Learned) -> Array:
        index: Array = c["grid"].cell(x.values, x.precision) - c["skipped"]
        if self.lower is not None:
            index = np.maximum(index, 1) - (x.values < decimals.stored(self.lower, x.precision))
        if self.upper is not None:
            is_top = x.values >= decimals.stored(self.upper, x.precision)
            index = np.where(is_top, c["top"], np.minimum(index, c["top"] - 1))
        return index

    def _start(self, index: Array, c: Learned) -> Array:
        start: Array = c["grid"].point(index + c["skipped"])
        if self.lower is not None:
            start = np.where(index == 0, -np.inf, np.maximum(start, self.lower))
        if self.upper is not None:
            start = np.where(index > c["top"], np.inf, np.minimum(start, self.upper))
        return start

    def classify(self, x: Rows, c: Learned) -> Array:
        if "edges" in c:
            return super().classify(x, c)
        index = self._cell(x, c)
        index[(index < -(2**31)) | (index >= 2**31)] = np.nan
        return index

    def bounds(self, index: Rows, c: Learned) -> tuple[Array, Array]:
        if "edges" in c:
            return super().bounds(index, c)
        k = index.values
        k = np.where((k <= c["top"]) & ((k >= 0) | (self.lower is None)), k, np.nan)
        return self._start(k, c), self._start(k + 1, c)

    def problem(self, value: float) -> str:
        return "has a class index beyond Int32; use a larger width, set lower= and upper="


@dataclass(frozen=True, eq=False, repr=False)
class FittedBins(Bins):
    """At most `n_bins` classes, with edges from the data."""

    max_bins: ClassVar[int] = MAX_BINS

    n_bins: int

    def __post_init__(self) -> None:
        self._check("n_bins", arguments.integer, 1, self.max_bins)
        super().__post_init__()

    @property
    def n_classes(self) -> int:
        return self.n_bins

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        """Edges in order, perhaps repeated or at the minimum."""
        raise NotImplementedError

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        edges = await self.candidates(sample, extremes)
        compared = decimals.stored(edges.values, sample.precision)
        unfit = ~np.isfinite(compared) & (extremes.n > 0)[edges.groups]
        useful = (compared > extremes.min[edges.groups]) | unfit
        useful[1:] &= (compared[1:] != compared[:-1]) | (edges.positions[1:] == 0)
        return edges.like(decimals.as_typed(edges.values, sample.precision)).keep(useful)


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

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        inner = await sample.quantiles(np.arange(1, self.n_bins) / self.n_bins)
        marks = np.vstack([extremes.min, inner, extremes.max]).T
        # The last of a run of equal quantiles moves up to the next value, or the next quantile.
        edges, following = marks[:, 1:-1].copy(), marks[:, 2:]
        moves = (edges == marks[:, :-2]) & (edges < following)
        if moves.any():
            above = Segments(np.nextafter(edges[moves], np.inf), offsets_of(moves.sum(axis=1)))
            counts = Segments((await sample.ask(Tally(above)))[0], class_offsets(above))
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
    max_bins = 1000

    async def candidates(self, sample: Sample, extremes: Extremes) -> Segments:
        if (np.isinf(extremes.min) | np.isinf(extremes.max)).any():
            return Segments.from_matrix(np.full((sample.n_groups, 1), np.nan))
        return await kmeans_edges(sample, extremes, self.n_bins)


@dataclass(frozen=True, eq=False, repr=False)
class Binarize(Scaling):
    """x > threshold."""

    name = "binarize"
    invertible = False
    code_type = np.bool_

    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold", arguments.number)

    def forward(self, x: Rows, c: Learned) -> Array:
        above: Array = x.values > decimals.stored(self.threshold, x.precision)
        return above

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        super().output_type(column, dtype)
        return pl.Boolean()
