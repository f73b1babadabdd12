"""The group of each row of a table, and the order that puts each group's rows together."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from polars_scale.kernels.indices import offsets_of, places_by_group, ranges, runs_in
from polars_scale.kernels.rows import Array, Group, Runs

_SHORT_RUN = 8


class Grouping:
    """A group's number for each row or, with `offsets`, for each run of rows.

    Run-length encoding makes a table that is sorted into series cheap: its keys are looked up
    once for each series, and its rows need not move.
    """

    def __init__(self, numbers: Array, n_groups: int, offsets: Array | None = None) -> None:
        self.numbers, self.n_groups, self.offsets = numbers, n_groups, offsets
        self._lengths = None if offsets is None else offsets[1:] - offsets[:-1]

    @classmethod
    def whole(cls, height: int) -> Grouping:
        """All rows in one group."""
        return cls(np.zeros(1, np.intp), 1, np.array([0, height]))

    @property
    def each_row(self) -> Array:
        """The group of each row."""
        return self.numbers if self._lengths is None else self.numbers.repeat(self._lengths)

    def groups_in(self, block: slice) -> Group:
        """The groups of a block of rows."""
        if self.offsets is None or self._lengths is None:
            return self.numbers[block]
        runs = runs_in(self.offsets, self._lengths, block)
        if isinstance(runs, int):
            return int(self.numbers[runs])
        if self._is_consecutive:
            return Runs(int(self.numbers[runs.first]), runs.lengths)
        return self.numbers[runs.first : runs.first + len(runs.lengths)].repeat(runs.lengths)

    @cached_property
    def _is_consecutive(self) -> bool:
        return bool((self.numbers[1:] - self.numbers[:-1] == 1).all())

    def in_order_of_runs(self) -> Grouping:
        """The same groups. If each is one run, they are renumbered so that no row need move."""
        if self.offsets is None or len(self.numbers) > self.n_groups:
            return self
        return Grouping(np.arange(self.n_groups), self.n_groups, self.offsets)

    def stacked(self, n_columns: int, n_groups: int) -> Grouping:
        """For columns end to end, where each column has `n_groups` groups of its own."""
        if self.offsets is not None and self.offsets[-1] < _SHORT_RUN * len(self.numbers):
            return Grouping(self.each_row, self.n_groups).stacked(n_columns, n_groups)
        numbers = np.add.outer(np.arange(n_columns) * n_groups, self.numbers).ravel()
        offsets = None if self._lengths is None else offsets_of(np.tile(self._lengths, n_columns))
        return Grouping(numbers, n_columns * n_groups, offsets)

    @cached_property
    def sizes(self) -> Array:
        """How many rows each group has."""
        return np.bincount(self.numbers, self._lengths, self.n_groups).astype(np.int64, copy=False)

    @cached_property
    def layout(self) -> tuple[Array | None, Array]:
        """Each row's place in a stable sort by group, or None if no row moves; and the sizes."""
        numbers, lengths = self.numbers, self._lengths
        if lengths is None:
            return places_by_group(numbers, self.n_groups)
        if self._is_consecutive and len(numbers) == self.n_groups:
            return None, lengths
        if (numbers[1:] >= numbers[:-1]).all():
            return None, self.sizes
        order, starts = numbers.argsort(kind="stable"), np.empty_like(lengths)
        starts[order] = offsets_of(lengths[order])[:-1]
        return ranges(starts, lengths), self.sizes
