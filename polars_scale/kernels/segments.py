"""Numbers in groups: the shape of all data and of every statistic that is a list."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from polars_scale.kernels import buffers
from polars_scale.kernels.indices import offsets_of, places_by_group, ranges, runs_in, scattered
from polars_scale.kernels.matrices import along_groups, sort_rows
from polars_scale.kernels.rows import Array, Rows, Runs, Term
from polars_scale.kernels.threads import BLOCK, QUICK_BLOCK, blocks, in_parallel


def product(term: Term) -> Array:
    """A term as one value for each row."""
    return term[0] * term[1] if isinstance(term, tuple) else term


def _total(term: Term) -> Any:
    """Products add up as short dot products, which are quick and lose few digits."""
    if not isinstance(term, tuple):
        return np.add.reduce(term)
    (a, b), whole = term, len(term[0]) & -512
    rest = a[whole:] @ b[whole:]
    if not whole:
        return rest
    return rest + np.add.reduce(np.vecdot(a[:whole].reshape(-1, 512), b[:whole].reshape(-1, 512)))


class Segments:
    """Values whose groups are consecutive runs: group `g` is `offsets[g]:offsets[g + 1]`."""

    def __init__(
        self,
        values: Array,
        offsets: Array | None = None,
        weights: Array | None = None,
        residual: Array | None = None,
        precision: type[np.floating[Any]] = np.float64,
        noise: float = 0,
    ) -> None:
        """The last three describe a column: see `Rows`, and `BasicSample.noise`."""
        self.values = values
        self.offsets = np.array([0, len(values)]) if offsets is None else offsets
        self.weights, self.residual, self.precision = weights, residual, precision
        self.noise = noise
        self.lengths: Array = self.offsets[1:] - self.offsets[:-1]
        self.n_groups = len(self.lengths)
        self.cache: dict[Any, Any] = {}

    @classmethod
    def from_matrix(cls, matrix: Array) -> Segments:
        """A group for each row of `matrix`."""
        return cls(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])

    @classmethod
    def from_groups(
        cls, values: Array, groups: Array, n_groups: int, weights: Array | None = None
    ) -> Segments:
        """Values in any order, each with the number of its group."""
        places, sizes = places_by_group(groups, n_groups)
        return cls(values, None, weights).scatter(places, offsets_of(sizes))

    @classmethod
    def pooled(cls, parts: Sequence[Segments]) -> Segments:
        """The rows of several parts that have the same groups, each group's rows together."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        each = [part.weights for part in parts if part.weights is not None]
        weights = np.concatenate(each) if each else None
        if parts[0].n_groups == 1:
            return cls(values, None, weights)
        groups = np.concatenate([part.groups for part in parts])
        return cls.from_groups(values, groups, parts[0].n_groups, weights)

    @classmethod
    def concatenate(cls, parts: Sequence[Segments]) -> Segments:
        """The groups of each part, one part after another."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @property
    def groups(self) -> Array:
        """The group of each value."""
        return np.repeat(np.arange(self.n_groups), self.lengths)

    @property
    def positions(self) -> Array:
        """The place of each value in its group."""
        return ranges(np.zeros_like(self.lengths), self.lengths)

    @property
    def grouped(self) -> Segments:
        """These rows, which unlike `Interleaved` ones are already in their groups."""
        return self

    def members(self) -> Array:
        """One value of each group that has any."""
        return self.values.take(self.offsets[:-1], mode="clip")

    def like(self, values: Array) -> Segments:
        """Other values in the same groups, with the same weights."""
        return Segments(values, self.offsets, self.weights)

    def weighted(self, weights: Array) -> Segments:
        """The same column with a weight for each row."""
        return Segments(
            self.values, self.offsets, weights, self.residual, self.precision, self.noise
        )

    def weighed(self) -> tuple[float, Array]:
        """The least weight and each group's total weight, from one read of the weights."""
        if "weighed" not in self.cache:
            assert self.weights is not None
            lowest = [np.inf]

            def terms(weights: Rows) -> list[Array]:
                lowest.append(weights.values.min(initial=np.inf))
                return [weights.values]

            (totals,) = Segments(self.weights, self.offsets).sums(terms, 2 * BLOCK)
            self.cache["weighed"] = np.min(lowest), totals
        return cast(tuple[float, Array], self.cache["weighed"])

    def take(self, rows: Array, offsets: Array) -> Segments:
        """The given rows, grouped by `offsets`."""
        return self._moved(
            lambda a: a.take(rows, out=buffers.empty(len(rows), a.dtype), mode="clip"), offsets
        )

    def scatter(self, places: Array, offsets: Array) -> Segments:
        """Each row at its place, grouped by `offsets`."""
        return self._moved(lambda array: scattered(array, places), offsets)

    def cut(self, offsets: Array) -> Segments:
        """The same rows, grouped by `offsets`."""
        return self._moved(lambda array: array, offsets)

    def _moved(self, move: Callable[[Array], Array], offsets: Array) -> Segments:
        weights, residual = (None if a is None else move(a) for a in (self.weights, self.residual))
        return Segments(move(self.values), offsets, weights, residual, self.precision, self.noise)

    def keep(self, rows: Array) -> Segments:
        """The rows at increasing indices, or under a mask, each still in its group."""
        if rows.dtype == bool:
            if rows.all():
                return self
            if len(rows) > BLOCK:
                return self._compressed(rows)
            rows = rows.nonzero()[0]
        return self.take(rows, np.searchsorted(rows, self.offsets))

    def _compressed(self, mask: Array) -> Segments:
        """By blocks, so that the indices stay in the cache."""
        pieces = blocks(len(mask))
        starts = offsets_of(np.array([np.count_nonzero(mask[block]) for block in pieces]))
        offsets = np.full_like(self.offsets, starts[-1])
        kept = self._moved(lambda array: buffers.empty(starts[-1], array.dtype), offsets)

        def fill(i: int) -> None:
            block, rows = pieces[i], mask[pieces[i]].nonzero()[0]
            own = slice(*self.offsets.searchsorted((block.start, block.stop)))
            offsets[own] = starts[i] + rows.searchsorted(self.offsets[own] - block.start)
            for old, new in zip(self._arrays, kept._arrays, strict=True):
                old[block].take(rows, out=new[starts[i] : starts[i + 1]], mode="clip")

        in_parallel(fill, range(len(pieces)))
        return kept.cut(offsets)

    @property
    def _arrays(self) -> list[Array]:
        return [array for array in (self.values, self.weights, self.residual) if array is not None]

    def take_groups(self, groups: Array) -> Segments:
        """The given groups, renumbered."""
        lengths = self.lengths[groups]
        return self.take(ranges(self.offsets[groups], lengths), offsets_of(lengths))

    def only(self, groups: Array) -> Segments:
        """The same groups, of which those outside a mask are now empty."""
        return self.keep(ranges(self.offsets[:-1][groups], self.lengths[groups]))

    def in_groups(self, run: slice) -> Segments:
        """A run of groups, renumbered, without a copy."""
        if run == slice(0, self.n_groups):
            return self
        offsets = self.offsets[run.start : run.stop + 1]
        return self._moved(lambda array: array[offsets[0] : offsets[-1]], offsets - offsets[0])

    def in_rows(self, block: slice) -> Segments:
        """A block of rows as one group, without a copy."""
        return self._moved(lambda array: array[block], np.array([0, block.stop - block.start]))

    def without_nan(self) -> Segments:
        """The values that are not missing."""
        if "present" not in self.cache:
            parts = (self.values[block] for block in blocks(len(self.values), QUICK_BLOCK))
            has_nan = any(np.isnan(part.min()) for part in parts)
            self.cache["present"] = self.keep(self.values == self.values) if has_nan else None
        return self.cache["present"] or self

    def distinct(self) -> Segments:
        """Sorted groups with each value once."""
        keep = np.ones(len(self.values), bool)
        keep[1:] = self.values[1:] != self.values[:-1]
        keep[self.offsets[:-1][self.lengths > 0]] = True
        return self.keep(keep)

    def reduce(self, ufunc: np.ufunc, empty: float = 0) -> Array:
        """One value for each group, and `empty` for a group with none."""
        if self.n_groups == 1 and len(self.values):
            return np.asarray(ufunc.reduce(self.values, keepdims=True))
        result = np.full(self.n_groups, empty, self.values.dtype)
        filled = self.lengths > 0
        result[filled] = ufunc.reduceat(self.values, self.offsets[:-1][filled])
        return result

    def extremes(self) -> tuple[Array, Array]:
        """Each group's minimum and maximum. NaN spreads, and stands for a group with no values."""
        return self.reduce(np.minimum, np.nan), self.reduce(np.maximum, np.nan)

    def rows(self, block: slice) -> Rows:
        """A block of rows, ready for a formula."""
        residual = None if self.residual is None else self.residual[block]
        return Rows(self.values[block], self.groups_in(block), residual, self.precision)

    def map(self, formula: Callable[[Rows], Array], dtype: Any = np.float64) -> Segments:
        """`formula` of every row."""
        result = buffers.empty(len(self.values), dtype)

        def fill(block: slice) -> None:
            result[block] = formula(self.rows(block))

        in_parallel(fill, blocks(len(result)))
        return self.like(result)

    def sums(self, terms: Callable[[Rows], Iterable[Term]], size: int = BLOCK) -> Array:
        """The weighted sum of each term in each group: a row a term, a column a group."""

        def add(block: slice) -> tuple[int, Any]:
            x = self.rows(block)
            columns = terms(x)
            if self.weights is not None:
                columns = ((product(term), self.weights[block]) for term in columns)
            if not isinstance(x.group, Runs):
                return cast(int, x.group), [[_total(term)] for term in columns]
            first, lengths = x.group
            starts = lengths.cumsum() - lengths
            totals = [np.add.reduceat(product(term), starts) for term in columns]
            return first, np.where(lengths > 0, totals, 0)

        parts = in_parallel(add, blocks(len(self.values), size))
        if not parts:
            return np.zeros((len([*terms(Rows(self.values, self.groups))]), self.n_groups))
        if self.n_groups == 1:
            return np.asarray(np.add.reduce([part for _, part in parts], dtype=float))
        totals = np.zeros((len(parts[0][1]), self.n_groups))
        for first, part in parts:
            totals[:, first : first + len(part[0])] += part
        return totals

    def groups_in(self, block: slice) -> int | Runs:
        """The groups of a block of rows."""
        return runs_in(self.offsets, self.lengths, block)

    def similar_groups(self) -> list[Array]:
        """The groups that hold values, in sets of similar length and about a block in all."""
        size_class = np.ceil(2 * np.log2(self.lengths + 0.5))
        sets = []
        for size in np.unique(size_class[self.lengths > 0]):
            groups = np.flatnonzero(size_class == size)
            per_set = max(1, BLOCK // int(self.lengths[groups].max()))
            sets += [groups[block] for block in blocks(len(groups), per_set)]
        return sets

    def matrix(self, groups: Array) -> Array:
        """Some groups as the rows of a matrix, padded with zeros."""
        lengths = self.lengths[groups]
        filled = np.arange(lengths.max()) < lengths[:, None]
        matrix = np.zeros(filled.shape)
        matrix[filled] = self.values[ranges(self.offsets[groups], lengths)]
        return matrix

    @property
    def is_sorted(self) -> bool:
        """Whether `sorted` is at hand."""
        return "sorted" in self.cache

    @property
    def sorted(self) -> Segments:
        """Each group in increasing order, NaN last. Weights follow their values."""
        if not self.is_sorted:
            self.sort()
        return cast(Segments, self.cache["sorted"])

    def sort(self) -> None:
        """Work out `sorted` now. The values themselves stay as they are."""
        inputs = [self.values] if self.weights is None else [self.values, self.weights]
        outputs = [buffers.empty(len(array), array.dtype) for array in inputs]
        values, *weights = along_groups(sort_rows, self.offsets, inputs, outputs)
        self.cache["sorted"] = Segments(values, self.offsets, weights[0] if weights else None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}
