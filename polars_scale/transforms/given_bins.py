"""Classes whose edges come from the arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType
from polars_scale.formula import operations as ops
from polars_scale.formula.numpy_backend import on_rows
from polars_scale.formula.operations import Coefficients, Lists, Precision, Value, where
from polars_scale.kernels import decimals
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import bin_ends
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import OR_NULL, Input, Statistics, Transform
from polars_scale.transforms.bins import MAX_BINS, Bins, midpoints
from polars_scale.transforms.labels import GridLabels, Labels, ListedLabels
from polars_scale.transforms.learning import UnfittableError


class GivenBins(Bins):
    """Edges that come from the arguments. The data only closes the ends and merges classes."""

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return ("min", "max") if self.min_count is None else super().statistic_names

    @property
    def learns(self) -> bool:
        return bool(self.statistic_names) and (self.output == "value" or self.min_count is not None)

    # With `min_count`, each group has its own edges, as in learned bins. Without it, all share the
    # given ones, and only the midpoints of the open bins differ between groups.

    @property
    def _outer_edges(self) -> tuple[float | None, float | None]:
        """Where the open bin at the bottom ends and the one at the top starts, if they exist."""
        raise NotImplementedError

    @property
    def _last_index(self) -> float:
        raise NotImplementedError

    def _given_index(self, x: Value, precision: Precision) -> Value:
        raise NotImplementedError

    def _closed_midpoint(self, index: Value, precision: Precision) -> Value:
        raise NotImplementedError

    def inverse_coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        if self.min_count is not None:
            return super().inverse_coefficients(statistics, precision)
        bottom, top = self._outer_edges
        return {
            name: midpoints(*ends, statistics["min"], statistics["max"], precision=precision)
            for name, ends in {"bottom": (-np.inf, bottom), "top": (top, np.inf)}.items()
            if None not in ends
        }

    def classify(self, x: Value, c: Coefficients, precision: Precision) -> Value:
        if self.min_count is not None:
            return super().classify(x, c, precision)
        return self._given_index(x, precision)

    def is_index(self, index: Value, c: Coefficients) -> Value:
        if self.min_count is not None:
            return super().is_index(index, c)
        return (index <= self._last_index) & (index >= 0 if "bottom" in c else True)

    def midpoint(self, index: Value, c: Coefficients, precision: Precision) -> Value:
        if self.min_count is not None:
            return super().midpoint(index, c, precision)
        value = self._closed_midpoint(index, precision)
        value = where(ops.equal(index, 0), c.bottom, value) if "bottom" in c else value
        return where(ops.equal(index, self._last_index), c.top, value) if "top" in c else value


@dataclass(frozen=True, repr=False)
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

    @property
    def _edges(self) -> Segments:
        return Segments(np.array(self.inner_edges))

    @property
    def _outer_edges(self) -> tuple[float, float]:
        return self.inner_edges[0], self.inner_edges[-1]

    @property
    def _last_index(self) -> float:
        return len(self.inner_edges)

    def _given_index(self, x: Value, precision: Precision) -> Value:
        return Lists.shared(Segments(decimals.stored(self._edges.values, precision))).search(x)

    def _closed_midpoint(self, index: Value, precision: Precision) -> Value:
        low, high = (end.values for end in bin_ends(self._edges))
        with np.errstate(all="ignore"):
            return Lists.shared(Segments(midpoints(low, high, high, low, precision=precision)))[
                index
            ]

    def _given_labels(self) -> Labels:
        return ListedLabels.between(self._edges)


@dataclass(frozen=True, repr=False)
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
    def statistic_names(self) -> tuple[str, ...]:
        has_no_ends = self.lower is None and self.upper is None and self.min_count is None
        return () if has_no_ends else super().statistic_names

    @property
    def n_classes(self) -> int | None:
        closed = self.lower is not None and self.upper is not None
        return int(self._last_index) + 1 if closed else None

    @property
    def _outer_edges(self) -> tuple[float | None, float | None]:
        return self.lower, self.upper

    @cached_property
    def _grid(self) -> decimals.Grid:
        return decimals.Grid(self.origin, self.width)

    @cached_property
    def _first_cell(self) -> float:
        """The cell of the grid that has index 0."""
        return 0 if self.lower is None else float(_evaluated(self._cell, self.lower)) - 1

    @cached_property
    def _last_index(self) -> float:
        if self.upper is None:
            return np.inf
        cell = float(_evaluated(self._cell, self.upper))
        return cell + bool(self._grid.point(cell) < self.upper) - self._first_cell

    def _cell(self, x: Value, precision: Precision = np.float64) -> Value:
        """The number of the last point of the grid at or below x."""
        nearest = ops.floor((x - self.origin) / self.width + 0.5)
        return nearest - ops.number(x < _stored(self._grid.point(nearest), precision))

    def _given_index(self, x: Value, precision: Precision = np.float64) -> Value:
        index = self._cell(x, precision) - self._first_cell
        if self.lower is not None:
            index = ops.clip(index, low=1) - ops.number(x < decimals.stored(self.lower, precision))
        if self.upper is not None:
            is_top = x >= decimals.stored(self.upper, precision)
            index = where(is_top, self._last_index, ops.clip(index, high=self._last_index - 1))
        return index

    def _start(self, index: Value) -> Value:
        """The lower end of a bin."""
        start: Value = self._grid.point(index + self._first_cell)
        if self.lower is not None:
            start = where(ops.equal(index, 0), -np.inf, ops.clip(start, low=self.lower))
        if self.upper is not None:
            start = where(index > self._last_index, np.inf, ops.clip(start, high=self.upper))
        return start

    def _closed_midpoint(self, index: Value, precision: Precision) -> Value:
        low, high = self._start(index), self._start(index + 1)
        middle = low + (high - low) * 0.5
        return where(_stored(middle, precision) < _stored(high, precision), middle, low)

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str] | None:
        if self.min_count is not None or (self.n_classes or 2**31) < 2**31:
            return None
        index = self._given_index(x.high, x.precision)
        problem = "has a class index beyond Int32; use a larger width, set lower= and upper="
        return (index >= -(2**31)) & (index < 2**31), problem + OR_NULL

    def _given_labels(self) -> Labels:
        if (self.n_classes or np.inf) > MAX_BINS:
            return GridLabels(self._start, self._given_index)
        return ListedLabels.between(
            Segments(_evaluated(self._start, np.arange(1, self._last_index + 1)))
        )

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        index_of = partial(self._given_index, precision=sample.precision)
        first, last = (_evaluated(index_of, end) for end in extremes[1:])
        lengths = np.where(extremes.n > 0, last - first, 0)
        if not lengths.sum() <= self.max_classes_to_merge:
            raise UnfittableError(
                f"values from {np.nanmin(extremes.min)} to {np.nanmax(extremes.max)}",
                f"span more than {self.max_classes_to_merge:,} classes for min_count to merge; "
                "set lower= and upper=, or a larger width",
            )
        edges = Segments(np.empty(0), offsets_of(lengths.astype(np.int64)))
        return edges.like(_evaluated(self._start, first[edges.groups] + edges.positions + 1))


def _stored(value: Value, precision: Precision) -> Value:
    """`decimals.stored`, in a formula."""
    if precision is np.float64:
        return value
    narrow = ops.rounded(value, precision)
    return where(ops.is_finite(narrow) & (abs(narrow) > 0), narrow, value)


def _evaluated(formula: Callable[[Value], Value], x: Array | float) -> Array:
    """A formula's results for some plain numbers."""
    with np.errstate(all="ignore"):
        return on_rows(lambda value, _: formula(value), {}, Rows(np.asarray(x, float)))


@dataclass(frozen=True, repr=False)
class Binarize(Transform):
    """x > threshold."""

    name = "binarize"
    invertible = False

    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold", arguments.number)

    def forward(self, x: Input, c: Coefficients) -> Value:
        return ops.number(x.low > decimals.stored(self.threshold, x.precision))

    @property
    def overflow(self) -> None:
        return None

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        super().output_type(column, dtype)
        return pl.Boolean()
