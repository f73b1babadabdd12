"""Where values fall in sorted tables, with one table for each group."""

from typing import Literal

import numpy as np

from polars_scale.kernels.cells import Cells
from polars_scale.kernels.indices import offsets_of, scattered
from polars_scale.kernels.rows import Array, Group, at
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, blocks, in_parallel

Side = Literal["left", "right"]

_FEW_ENTRIES = 24
_MANY_ROWS = 20_000
_GUIDE_SIZES, _MAX_GUIDES = (1 << 14, 1 << 17, 1 << 20), 16


def search(table: Segments, values: Array, group: Group, side: Side = "right") -> Array:
    """How many entries of its group's table are at most ("right") or below ("left") each value."""
    if not isinstance(group, int):
        return _bisect(table, values, group, side)
    entries = table.values[table.offsets[group] : table.offsets[group + 1]]
    if side == "right" and len(values) >= 1000 and len(entries) <= _FEW_ENTRIES:
        counts = np.zeros(len(values), np.int8)
        for entry in entries:
            counts += (values >= entry).view(np.int8)
        return counts
    if side == "right" and len(values) >= _MANY_ROWS and len(entries) < len(values):
        guides: dict[int, _Guide] = table.cache.setdefault("guides", {})
        if (guide := guides.get(group)) is None:
            if len(guides) >= _MAX_GUIDES:
                guides.clear()
            guide = guides[group] = _Guide(entries)
        return guide.search(values)
    if len(entries) > _MANY_ROWS and len(values) >= _MANY_ROWS:
        # In order, each search finds the entries that it reads in the cache.
        order = values.argsort()
        return scattered(entries.searchsorted(values.take(order), side), order)
    return entries.searchsorted(values, side)


def search_each(table: Segments, values: Array, side: Side) -> Array:
    """`search` for one value beside each entry, in that entry's group."""
    counts = np.empty(len(values), np.int64)

    def fill(block: slice) -> None:
        group = table.rows(block).group
        if isinstance(group, int):
            entries = table.values[table.offsets[group] : table.offsets[group + 1]]
            counts[block] = entries.searchsorted(values[block], side)
        else:
            counts[block] = _bisect(table, values[block], group, side)

    in_parallel(fill, blocks(len(values), BLOCK // 4))
    return counts


def split(data: Segments, edges: Segments) -> Segments:
    """A group for each left-closed bin: `k` edges cut a group of `data` into `k + 1`."""
    ordered = data.sorted
    groups = edges.groups
    below = search(ordered, edges.values, 0 if data.n_groups == 1 else groups, "left")
    offsets = np.insert(below + data.offsets[groups], edges.offsets, data.offsets)
    return Segments(ordered.values, offsets, ordered.weights)


def bin_offsets(edges: Segments) -> Array:
    """Where each group starts in a list of all bins."""
    return offsets_of(edges.lengths + 1)


def bin_ends(edges: Segments) -> tuple[Segments, Segments]:
    """The lower and the upper end of each group's bins. The outer bins end at infinity."""
    offsets = bin_offsets(edges)
    return (
        Segments(np.insert(edges.values, edges.offsets[:-1], -np.inf), offsets),
        Segments(np.insert(edges.values, edges.offsets[1:], np.inf), offsets),
    )


def _bisect(table: Segments, values: Array, group: Group, side: str) -> Array:
    """A binary search of all rows at once."""
    start, length = at(table.offsets[:-1], group), at(table.lengths, group)
    passed = np.greater_equal if side == "right" else np.greater
    position: Array = start.copy()
    end = start + length
    for bit in reversed(range(int(length.max(initial=0)).bit_length())):
        probe = position + ((1 << bit) - 1)
        ahead = passed(values, table.values.take(probe, mode="clip")) & (probe < end)
        position += ahead * (1 << bit)
    position -= start
    return position


class _Guide:
    """A guide table (Chen and Asau): from a value's cell, most searches take one comparison."""

    def __init__(self, entries: Array) -> None:
        self.entries, self.padded = entries, np.append(entries, np.nan)
        is_new = entries[1:] != entries[:-1]
        for size in _GUIDE_SIZES:
            self.cells = Cells.spanning(entries[1:-1], size)  # The ends are often far out.
            steps = np.diff(self.cells.clipped(entries), prepend=-1, append=self.cells.size - 1)
            self.is_crowded = not steps[1:-1][is_new].all()
            if not self.is_crowded:
                break
        index = np.arange(len(entries) + 1)
        self.first = index.astype(np.min_scalar_type(len(entries))).repeat(steps)
        self.ties = None
        if not is_new.all():
            self.ties = np.append(entries.searchsorted(entries, "right") - index[:-1], 0)

    def search(self, values: Array) -> Array:
        counts = self.first.take(self.cells.of(values), mode="clip").astype(np.intp)
        passed = values >= self.padded.take(counts, mode="clip")
        counts += passed if self.ties is None else self.ties.take(counts, mode="clip") * passed
        if self.is_crowded:
            rest = np.flatnonzero(values >= self.padded.take(counts, mode="clip"))
            counts[rest] = self.entries.searchsorted(values[rest], "right")
        return counts
