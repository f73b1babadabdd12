"""What all bins share: classes from edges, their labels and their midpoints."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType
from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Precision, Value
from polars_scale.kernels import decimals
from polars_scale.kernels.binning import surviving_bins
from polars_scale.kernels.rows import Array
from polars_scale.kernels.search import bin_ends, bin_offsets
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import BinTotals, Extremes
from polars_scale.statistics.running import Kind
from polars_scale.statistics.sample import Sample, between
from polars_scale.transforms.base import Input, Statistics, Transform
from polars_scale.transforms.labels import Labels, ListedLabels
from polars_scale.transforms.learning import FLOAT32, as_compared, float32_mark

MAX_BINS = 100_000


@dataclass(frozen=True, repr=False)
class Bins(Transform):
    """Left-closed classes, the outer ones open-ended."""

    lists = ("edges",)
    optional = (FLOAT32,)
    keeps_ends = True
    edges_need_rows: ClassVar[bool] = False
    """Whether the edges depend on more than the extremes."""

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
    def statistic_names(self) -> tuple[str, ...]:
        return ("min", "max", "edges")

    @property
    def table_size(self) -> int:
        return (self.n_classes or 1) if "edges" in self.statistic_names else 1

    @property
    def summary_kind(self) -> Kind | None:
        return None if self.edges_need_rows or self.min_count is not None else "extremes"

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        """The inner edges of each group, increasing."""
        raise NotImplementedError

    async def learn(self, sample: Sample) -> Statistics:
        extremes = await sample.extremes()
        # Unless it is a value, the result does not use the extremes, so infinity cannot reach it.
        count, low, high = extremes if self.output == "value" else await sample.finite_extremes()
        statistics: Statistics = {"count": count, "min": low, "max": high}
        if "edges" in self.statistic_names:
            edges = await self.find_edges(sample, extremes)
            if self.min_count is not None:
                compared = edges.like(decimals.stored(edges.values, sample.precision))
                counts = Segments((await sample.ask(BinTotals(compared)))[0], bin_offsets(edges))
                edges = edges.keep(surviving_bins(counts, self.min_count)[counts.positions > 0])
            statistics |= {"edges": edges, **float32_mark(sample)}
        return statistics

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        c = self.inverse_coefficients(statistics, precision) if self.output == "value" else {}
        if "edges" in statistics:
            c["edges"], _ = as_compared(statistics["edges"], statistics, precision)
        return c

    def inverse_coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        low, high = bin_ends(statistics["edges"])
        extremes = (statistics[name][low.groups] for name in ("min", "max"))
        values = midpoints(low.values, high.values, *extremes, precision=precision)
        return {"midpoints": low.like(values), "last": low.lengths - 1.0}

    def classify(self, x: Value, c: Coefficients, precision: Precision) -> Value:
        """The index of each value's bin."""
        return c.lists("edges").search(x)

    def is_index(self, index: Value, c: Coefficients) -> Value:
        """Whether a whole number is the index of a bin."""
        return (index >= 0) & (index <= c.last)

    def midpoint(self, index: Value, c: Coefficients, precision: Precision) -> Value:
        """The value that stands for a bin."""
        return c.lists("midpoints")[index]

    def forward(self, x: Input, c: Coefficients) -> Value:
        index = self.classify(x.high, c, x.precision)
        if self.output == "value":
            return self.midpoint(index, c, x.precision)
        return c.lists("labels")[index] if "labels" in c else index

    @property
    def overflow(self) -> str | None:
        return super().overflow if self.output == "value" else None

    def _index(self, z: Value, c: Coefficients) -> Value:
        return c.lists("labels").search(z) - 1 if "labels" in c else ops.floor(z + 0.5)

    def inverse(self, z: Input, c: Coefficients) -> Value:
        return z if self.output == "value" else self.midpoint(self._index(z, c), c, z.precision)

    def inverse_domain(self, z: Input, c: Coefficients) -> Value | None:
        if self.output == "value":
            return None
        index = self._index(z, c)
        expected = c.lists("labels")[index] if "labels" in c else index
        # The inverse of a later step may have left the index a rounding error off.
        return self.is_index(index, c) & (abs(z - expected) < 1e-6)

    def labels_for(self, statistics: Statistics) -> Labels:
        if self.labels:
            return ListedLabels(pl.Series("", self.labels, pl.Enum(self.labels)))
        return (
            ListedLabels.between(statistics["edges"])
            if "edges" in statistics
            else self._given_labels()
        )

    def _given_labels(self) -> Labels:
        raise NotImplementedError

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


def midpoints(low: Any, high: Any, least: Array, greatest: Array, *, precision: Precision) -> Array:
    """The middle of each bin, with open ends closed by the fitted extremes.

    It stays below the upper end, also when it is rounded to the column's precision.
    """
    left = np.where(low == -np.inf, np.minimum(least, high), low)
    right = np.where(high == np.inf, np.maximum(greatest, low), high)
    stored = np.float32 if precision is np.float32 else np.float64
    below_high = np.nextafter(np.asarray(high, stored), stored(-np.inf))
    return np.asarray(np.minimum(between(left, right, 0.5).astype(stored), below_high), float)
