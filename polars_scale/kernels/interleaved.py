"""Numbers whose groups are mixed. Sums and extremes need no sort, so they are taken in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import iadd
from typing import TypeAlias

import numpy as np

from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array, Rows, Term
from polars_scale.kernels.segments import Segments, product
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel

_TERMS_A_SUM = 256


class Interleaved:
    """A column with no weights and the group of each row, with part of what `Segments` can do."""

    weights = None

    def __init__(self, column: Segments, grouping: Grouping) -> None:
        self._column, self._grouping = column, grouping
        self.values, self.groups, self.n_groups = column.values, grouping.numbers, grouping.n_groups
        self.residual, self.precision, self.noise = column.residual, column.precision, column.noise
        self.lengths = grouping.sizes

    @cached_property
    def grouped(self) -> Segments:
        """The same rows, with those of each group together."""
        places, sizes = self._grouping.layout
        assert places is not None
        return self._column.scatter(places, offsets_of(sizes))

    def like(self, values: Array) -> Interleaved:
        """Other values in the same groups."""
        return Interleaved(Segments(values), self._grouping)

    def keep(self, mask: Array) -> Interleaved:
        """The rows under a mask."""
        groups = Segments(self.groups).keep(mask).values
        return Interleaved(self._column.keep(mask), Grouping(groups, self.n_groups))

    def without_nan(self) -> Interleaved:
        """The values that are not missing."""
        return self._present or self

    @cached_property
    def _present(self) -> Interleaved | None:
        has_nan = np.isnan(self.values.min(initial=0))
        return self.keep(self.values == self.values) if has_nan else None

    def take_groups(self, groups: Array) -> Segments:
        """The given groups, renumbered."""
        is_wanted = np.zeros(self.n_groups, bool)
        is_wanted[groups] = True
        return self.keep(is_wanted.take(self.groups)).grouped.take_groups(groups)

    def members(self) -> Array:
        """One value of each group, or NaN. It is the median of three, and so seldom an outlier."""
        members, is_filled = np.full(self.n_groups, np.nan), self.lengths > 0
        found = []
        for block in blocks(len(self.values), max(BLOCK // 8, 4 * self.n_groups)):
            members[self.groups[block]] = self.values[block]
            if not np.isnan(members[is_filled]).any():  # The first blocks often hold every group.
                found.append(members.copy())
            if len(found) == 3:
                a, b, c = found
                return np.asarray(c.clip(np.minimum(a, b), np.maximum(a, b)))
        return members

    def rows(self, block: slice) -> Rows:
        """A block of rows, ready for a formula."""
        return self._column.rows(block)._replace(group=self.groups[block])

    def sums(self, terms: Callable[[Rows], Iterable[Term]], size: int = BLOCK) -> Array:
        """The sum of each term in each group: a row a term, a column a group.

        Terms are added one by one, so a large group has several sums, to keep its digits.
        """
        size = min(max(size // 2, 4 * self.n_groups), len(self.values))
        if not size:
            return self.grouped.sums(terms)
        n_lanes = int(size * self.lengths.max()) // (len(self.values) * _TERMS_A_SUM) + 1
        if n_lanes > 1 and n_lanes * self.n_groups > size:
            return self.grouped.sums(terms)
        lanes = (
            np.tile(np.arange(n_lanes) * self.n_groups, size // n_lanes + 1)
            if n_lanes > 1
            else None
        )

        def add(block: slice) -> Array:
            columns, cells = list(terms(self.rows(block))), self.groups[block]
            cells = cells if lanes is None else cells + lanes[: len(cells)]
            totals = np.zeros((len(columns), n_lanes, self.n_groups))
            for total, term in zip(totals, columns, strict=True):
                np.add.at(total.ravel(), cells, product(term))
            return totals.sum(axis=1) if n_lanes > 1 else totals[:, 0]

        return reduce(iadd, in_parallel(add, blocks(len(self.values), size)))

    def extremes(self) -> tuple[Array, Array]:
        """Each group's minimum and maximum. NaN spreads, and stands for a group with no values."""
        low = self.members()
        high = low.copy()
        for block in blocks(len(self.values)):
            values, groups = self.values[block], self.groups[block]
            # Few values set a record, and the search for them releases the GIL.
            rows = np.flatnonzero(~((values >= low.take(groups)) & (values <= high.take(groups))))
            values, groups = values.take(rows), groups.take(rows)
            np.minimum.at(low, groups, values)
            np.maximum.at(high, groups, values)
        return low, high


Batch: TypeAlias = Segments | Interleaved
