"""What all bins share: classes from edges, their labels and their midpoints."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType, to_floats
from polars_scale.kernels import decimals
from polars_scale.kernels.classes import surviving_classes
from polars_scale.kernels.rows import Array, Group, Rows, at
from polars_scale.kernels.search import class_offsets, search
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes, Tally
from polars_scale.statistics.sample import Sample, between
from polars_scale.transforms.base import Statistics, Transform

MAX_BINS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Bins(Transform):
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

    @property
    def table_size(self) -> int:
        return (self.n_classes or 1) if "edges" in self.statistics else 1

    async def find_edges(self, sample: Sample, extremes: Extremes) -> Segments:
        """The inner edges of each group, increasing."""
        raise NotImplementedError

    async def learn(self, sample: Sample) -> Statistics:
        extremes = await sample.extremes()
        learned: Statistics = {"count": extremes.n, "min": extremes.min, "max": extremes.max}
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

    def edges(self, x: Rows, c: Statistics) -> tuple[Segments, Group]:
        """The table of edges, and the rows' groups in it."""
        return c["edges"], x.group

    def classify(self, x: Rows, c: Statistics) -> Array:
        """The class of each value."""
        edges, group = self.edges(x, c)
        if x.precision is not np.float64:
            if x.precision not in edges.cache:
                edges.cache[x.precision] = edges.like(decimals.stored(edges.values, x.precision))
            edges = edges.cache[x.precision]
        return search(edges, x.values, group)

    def bounds(self, index: Rows, c: Statistics) -> tuple[Array, Array]:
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

    def midpoint(self, index: Rows, c: Statistics) -> Array:
        """The value that stands for each class, and lies in it at the rows' precision."""
        k = index.values
        first, last = np.fmin.reduce(k), np.fmax.reduce(k)
        if isinstance(index.group, int) and last - first < len(k) // 4 - 2:  # once a class
            classes = np.append(np.arange(first, last + 1), np.nan)
            table = self.midpoint(index._replace(values=classes), c)
            return np.asarray(table.take(np.fmin(k - first, last + 1 - first).astype(np.intp)))
        low, high = self.bounds(index, c)
        left, right = low, high
        if "min" in c:
            left = np.where(low == -np.inf, np.minimum(index.at(c["min"]), high), low)
            right = np.where(high == np.inf, np.maximum(index.at(c["max"]), low), high)
        precision = np.float32 if index.precision is np.float32 else np.float64
        below_high = np.nextafter(high.astype(precision), -np.inf)
        return np.asarray(np.minimum(between(left, right, 0.5).astype(precision), below_high))

    def forward(self, x: Rows, c: Statistics) -> Array:
        index = self.classify(x, c)
        if self.output != "value":
            return index
        return self.midpoint(x._replace(values=np.where(x.values == x.values, index, np.nan)), c)

    def inverse(self, z: Rows, c: Statistics) -> Array:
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

    def encode(self, codes: pl.Series, group: Group, c: Statistics) -> pl.Series:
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

    def decode(self, output: pl.Series, group: Group, c: Statistics) -> pl.Series:
        if output.dtype not in (pl.String, pl.Enum, pl.Categorical):
            return output
        text = output.cast(pl.String)
        if self.labels:
            return text.cast(pl.Enum(self.labels), strict=False).to_physical()
        low = to_floats(text.str.extract(r"^[\[(](.*?), ").cast(pl.Float64, strict=False))
        index = np.nan_to_num(self.classify(Rows(low, group), c)).astype(np.int32)
        codes = pl.Series(index)
        return codes.set(self.encode(codes, group, c).ne_missing(text), None)
