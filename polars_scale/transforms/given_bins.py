"""Classes whose edges come from the arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType
from polars_scale.kernels import decimals
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array, Group, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import Statistics, Transform, Unfittable
from polars_scale.transforms.bins import MAX_BINS, Bins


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

    def coefficients(self, learned: Statistics) -> Statistics:
        return learned | {"given": Segments(np.array(self.inner_edges))}

    def edges(self, x: Rows, c: Statistics) -> tuple[Segments, Group]:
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

    def coefficients(self, learned: Statistics) -> Statistics:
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

    def _cell(self, x: Rows, c: Statistics) -> Array:
        index: Array = c["grid"].cell(x.values, x.precision) - c["skipped"]
        if self.lower is not None:
            index = np.maximum(index, 1) - (x.values < decimals.stored(self.lower, x.precision))
        if self.upper is not None:
            is_top = x.values >= decimals.stored(self.upper, x.precision)
            index = np.where(is_top, c["top"], np.minimum(index, c["top"] - 1))
        return index

    def _start(self, index: Array, c: Statistics) -> Array:
        start: Array = c["grid"].point(index + c["skipped"])
        if self.lower is not None:
            start = np.where(index == 0, -np.inf, np.maximum(start, self.lower))
        if self.upper is not None:
            start = np.where(index > c["top"], np.inf, np.minimum(start, self.upper))
        return start

    def classify(self, x: Rows, c: Statistics) -> Array:
        if "edges" in c:
            return super().classify(x, c)
        index = self._cell(x, c)
        index[(index < -(2**31)) | (index >= 2**31)] = np.nan
        return index

    def bounds(self, index: Rows, c: Statistics) -> tuple[Array, Array]:
        if "edges" in c:
            return super().bounds(index, c)
        k = index.values
        k = np.where((k <= c["top"]) & ((k >= 0) | (self.lower is None)), k, np.nan)
        return self._start(k, c), self._start(k + 1, c)

    def problem(self, value: float) -> str:
        return "has a class index beyond Int32; use a larger width, set lower= and upper="


@dataclass(frozen=True, eq=False, repr=False)
class Binarize(Transform):
    """x > threshold."""

    name = "binarize"
    invertible = False
    code_type = np.bool_

    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold", arguments.number)

    def forward(self, x: Rows, c: Statistics) -> Array:
        above: Array = x.values > decimals.stored(self.threshold, x.precision)
        return above

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        super().output_type(column, dtype)
        return pl.Boolean()
