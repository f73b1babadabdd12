"""Groups by key: numbering them, and finding each row's number."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property, reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge.columns import frame_of, unnamed
from polars_scale.files.keys import as_key, is_key_type, key_type
from polars_scale.kernels import buffers
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.indices import offsets_of, scattered
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import BLOCK, QUICK_BLOCK, blocks, in_parallel

_FIT_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
_GLIMPSE, _SUBSAMPLE = 2000, 1 << 15


class KeyIndex:
    """Distinct keys, one group a row. Keys match by value, whatever type holds them."""

    def __init__(self, keys: pl.DataFrame) -> None:
        self.keys, self.n_groups = keys, keys.height
        self.names, self.columns = keys.columns, [unnamed(key) for key in keys]

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyIndex, (self.keys,)  # hashes differ between versions of Polars

    def grouping(self, columns: Sequence[pl.Series], *, as_text: Collection[str] = ()) -> Grouping:
        """`find`, in which a run of equal keys, such as a series, is looked up once."""
        offsets, firsts = _runs(columns)
        return Grouping(self.find(firsts, as_text=as_text), self.n_groups, offsets)

    def find(self, columns: Sequence[pl.Series], *, as_text: Collection[str] = ()) -> Array:
        """Each row's group, or `n_groups` if its key is not there.

        The keys named in `as_text` come from a file's text, and are parsed.
        """
        height = len(columns[0])
        if height <= BLOCK:
            return self._find(columns, as_text)
        if not columns[1:] and columns[0].dtype in (pl.Categorical, pl.Enum):
            categories = unnamed(columns[0]).unique()
            codes = KeyIndex(categories.to_physical().to_frame()).find([columns[0].to_physical()])
            return self._find([categories], as_text).take(codes)
        groups = buffers.empty(height, np.intp)

        def fill(block: slice) -> None:
            own = [key.slice(block.start, block.stop - block.start) for key in columns]
            groups[block] = self._find(own, as_text)

        # Comparing keys of another type, or a file's text, takes some work for each known key.
        in_parallel(fill, blocks(height, max(BLOCK, self.n_groups)))
        return groups

    def _find(self, columns: Sequence[pl.Series], as_text: Collection[str]) -> Array:
        pairs = [
            as_key(name, unnamed(given), known, is_text=name in as_text)
            for name, given, known in zip(self.names, columns, self.columns, strict=True)
        ]
        if not self.n_groups:
            return np.zeros(len(columns[0]), np.intp)
        if self._dense is not None and not pairs[0][0].has_nulls() and pairs[0][1] is True:
            lowest, places = self._dense
            key = pairs[0][0]
            integers = (key if key.dtype.is_integer() else key.to_physical()).to_numpy()
            return places.take(integers.astype(np.int64, copy=False) - lowest, mode="clip")
        groups = self._table.candidates([keys for keys, _ in pairs])
        candidates = pl.Series(groups.astype(np.uint32))
        for known, (keys, intact) in zip(self.columns, pairs, strict=True):
            is_equal = known.gather(candidates).eq_missing(keys)
            if intact is not True or not is_equal.all():
                groups[~(is_equal.to_numpy() & intact)] = self.n_groups
        return groups

    @cached_property
    def _dense(self) -> tuple[int, Array] | None:
        """For one integer key in a short range: the group of each integer, from one below."""
        key, *others = self.columns
        if others or key.to_physical().dtype not in _FIT_INT64 or key.has_nulls():
            return None
        values = key.to_physical().to_numpy().astype(np.int64)
        lowest, highest = int(values.min()) - 1, int(values.max()) + 1
        if highest - lowest > 4 * len(values) + 10_000 or max(-lowest, highest) > 2**61:
            return None
        places = np.full(highest - lowest + 1, self.n_groups)
        places[values - lowest] = np.arange(len(values))
        return lowest, places

    @cached_property
    def _table(self) -> _HashTable:
        tables = (_HashTable.of(self.columns, seed) for seed in count())
        return next(table for table in tables if (np.diff(table.hashes[:-1]) != 0).all())


def indexed(distinct: pl.DataFrame) -> KeyIndex:
    """An index of keys that are already distinct, in their order."""
    return KeyIndex(frame_of(key.cast(key_type(key.name, key.dtype)) for key in distinct))


def numbered(columns: Sequence[pl.Series]) -> tuple[KeyIndex, Grouping]:
    """The sorted, distinct keys of some rows, and the group of each row."""
    for key in columns:
        key_type(key.name, key.dtype)
    distinct, grouping = grouped(columns)
    index = indexed(distinct)
    if not columns[1:] and _increases(index.columns[0]):
        return index, grouping
    keys = _by_place(index.columns)
    order = keys.select(pl.arg_sort_by(keys.columns)).to_series()
    ranks = _taken(scattered(np.arange(len(order)), order.to_numpy()), grouping.numbers)
    return KeyIndex(index.keys[order]), Grouping(ranks, index.n_groups, grouping.offsets)


def grouped(columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, Grouping]:
    """The distinct keys, of any type and in any order, and the group of each row."""
    offsets, firsts = _runs(columns)
    keys = frame_of(firsts)
    if not firsts[1:] and _increases(unnamed(firsts[0])):
        return keys, Grouping(np.arange(keys.height), keys.height, offsets)
    distinct = _in_short_range(keys)
    distinct = _of_subsample(keys) if distinct is None else distinct
    if distinct is None:
        distinct, numbers = _by_first_rows(keys)
    elif (numbers := indexed(distinct).find(firsts)).max() == distinct.height:
        rows = np.flatnonzero(numbers == distinct.height)
        others, places = _by_first_rows(keys[rows])
        numbers[rows] += places
        distinct = pl.concat([distinct, others])
    return distinct, Grouping(numbers, distinct.height, offsets)


def _of_subsample(keys: pl.DataFrame) -> pl.DataFrame | None:
    """The distinct keys of a subsample, if they are few, and so are those of nearly all rows."""
    if keys.height <= _SUBSAMPLE or not all(map(is_key_type, keys.dtypes)):
        return None
    distinct = keys.gather_every(keys.height // _SUBSAMPLE).unique()
    return distinct.sort(pl.all()) if distinct.height < _SUBSAMPLE // 4 else None


def _by_first_rows(keys: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct keys as they first appear, and each row's number among them."""
    rows = _by_place(keys.get_columns())
    query = rows.lazy().with_row_index().select(pl.col("index").min().over(rows.columns))
    engine: Any = "in-memory" if keys.height <= _SUBSAMPLE else "streaming"
    leaders = query.collect(engine=engine).to_series().to_numpy()
    own = np.flatnonzero(leaders == np.arange(len(leaders), dtype=leaders.dtype))
    number_of = np.empty(len(leaders), np.intp)
    number_of[own] = np.arange(len(own))
    return keys[own], _taken(number_of, leaders)


def _by_place(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return frame_of(key.alias(str(place)) for place, key in enumerate(columns))


def _taken(table: Array, places: Array) -> Array:
    result = buffers.empty(len(places), table.dtype)
    in_parallel(
        lambda block: table.take(places[block], out=result[block], mode="clip"), blocks(len(places))
    )
    return result


def _in_short_range(keys: pl.DataFrame) -> pl.DataFrame | None:
    """The distinct values of one integer key, by marking each in a table, if that is short."""
    key, *others = keys
    if others or key.dtype not in _FIT_INT64 or key.has_nulls() or key.is_empty():
        return None
    values = unnamed(key).to_numpy().astype(np.int64, copy=False)
    parts = [values[block] for block in blocks(len(values), 2 * BLOCK)]
    ends = np.array(in_parallel(lambda part: (part.min(), part.max()), parts))
    lowest, highest = int(ends.min()), int(ends.max())
    if highest - lowest > 4 * len(values):
        return None
    is_seen = np.zeros(highest - lowest + 1, bool)

    def mark(part: Array) -> None:
        is_seen[part - lowest] = True

    in_parallel(mark, parts)
    return pl.Series(key.name, np.flatnonzero(is_seen) + lowest, key.dtype).to_frame()


def _increases(key: pl.Series) -> bool:
    """Whether whole numbers, times or text are sorted and distinct."""
    if key.has_nulls() or not (key.dtype.is_integer() or key.dtype in (pl.String, pl.Date)):
        return False
    return all((part[1:] > part[:-1]).all() for part in (key[:100], key))


def _runs(columns: Sequence[pl.Series]) -> tuple[Array | None, Sequence[pl.Series]]:
    """The offsets of the runs of equal keys, and their keys. If runs are short: None, and all."""
    height = len(columns[0])
    if height < _GLIMPSE or any(key.dtype.is_nested() or key.dtype.is_object() for key in columns):
        return None, columns

    def starts(block: slice) -> Array:
        """The rows after those of a block whose key differs from the one before."""
        parts = (key.slice(block.start, block.stop - block.start + 1) for key in keys)
        changes = reduce(or_, (key.slice(1).ne_missing(key.head(-1)) for key in parts))
        return np.asarray(changes.arg_true().to_numpy() + np.int64(block.start + 1))

    keys = [unnamed(key) for key in columns]
    if len(starts(slice(height // 2, height // 2 + _GLIMPSE // 2))) > _GLIMPSE // 8:
        return None, columns
    offsets = np.concatenate([[0], *in_parallel(starts, blocks(height, QUICK_BLOCK)), [height]])
    firsts = pl.Series(offsets[:-1])
    return offsets, [
        key.gather(firsts).alias(own.name) for key, own in zip(keys, columns, strict=True)
    ]


class _HashTable(NamedTuple):
    """The keys' hashes in order, and where each pattern of top bits starts among them."""

    seed: int
    shift: np.uint64
    starts: Array
    hashes: Array
    groups: Array

    @classmethod
    def of(cls, keys: list[pl.Series], seed: int) -> _HashTable:
        hashes = _hashed(keys, seed)
        groups = np.argsort(hashes)
        bits = len(hashes).bit_length() + (4 if len(hashes) < 2**13 else 1)
        shift = np.uint64(64 - bits)
        starts = offsets_of(np.bincount((hashes >> shift).view(np.int64), minlength=1 << bits))
        end = np.uint64(2**64 - 1)
        return cls(seed, shift, starts, np.append(hashes[groups], end), np.append(groups, 0))

    def candidates(self, keys: list[pl.Series]) -> Array:
        """The only group that each key can be in."""
        hashes = _hashed(keys, self.seed)
        slot = self.starts.take((hashes >> self.shift).view(np.int64))
        early = (self.hashes.take(slot) < hashes).nonzero()[0]
        while len(early):
            slot[early] += 1
            early = early[self.hashes[slot[early]] < hashes[early]]
        return np.asarray(self.groups.take(slot))


def _hashed(keys: list[pl.Series], seed: int) -> Array:
    return _by_place(keys).hash_rows(seed).to_numpy()
