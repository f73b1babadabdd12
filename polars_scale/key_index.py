"""Groups by key: numbering them, and finding each row's number."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge.columns import unnamed
from polars_scale.files.keys import as_key
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel


class KeyIndex:
    """Distinct keys, one group a row. Keys match by value, whatever type holds them."""

    def __init__(self, keys: pl.DataFrame) -> None:
        self.keys, self.n_groups = keys, keys.height
        self.names, self.columns = keys.columns, [unnamed(key) for key in keys]

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyIndex, (self.keys,)  # hashes differ between versions of Polars

    def find(self, columns: Sequence[pl.Series], *, as_text: Collection[str] = ()) -> Array:
        """Each row's group, or `n_groups` if its key is not there.

        The keys named in `as_text` come from a file's text, and are parsed.
        """
        pairs = [
            as_key(name, unnamed(given), known, is_text=name in as_text)
            for name, given, known in zip(self.names, columns, self.columns, strict=True)
        ]
        if not self.n_groups:
            return np.zeros(len(columns[0]), np.intp)
        if self._dense is not None and not pairs[0][0].has_nulls() and pairs[0][1] is True:
            lowest, places = self._dense
            return places.take(
                pairs[0][0].to_numpy().astype(np.int64, copy=False) - lowest, mode="clip"
            )
        groups = self._table.candidates([keys for keys, _ in pairs])
        found: Any = True
        for known, (keys, intact) in zip(self.columns, pairs, strict=True):
            found = found & known[groups].eq_missing(keys).to_numpy() & intact
        groups[~found] = self.n_groups
        return groups

    @cached_property
    def _dense(self) -> tuple[int, Array] | None:
        """For one integer key in a short range: the group of each integer, from one below."""
        key, *others = self.columns
        if others or not key.dtype.is_signed_integer() or key.dtype == pl.Int128 or key.has_nulls():
            return None
        values = key.to_numpy().astype(np.int64)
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
        groups = np.empty(len(hashes), np.intp)

        def fill(block: slice) -> None:
            wanted = hashes[block]
            slot = self.starts.take((wanted >> self.shift).view(np.int64))
            early = (self.hashes.take(slot) < wanted).nonzero()[0]
            while len(early):
                slot[early] += 1
                early = early[self.hashes[slot[early]] < wanted[early]]
            groups[block] = self.groups.take(slot)

        in_parallel(fill, blocks(len(hashes)))
        return groups


def _hashed(keys: list[pl.Series], seed: int) -> Array:
    frame = (
        keys[0].to_frame()
        if len(keys) == 1
        else pl.DataFrame({str(i): k for i, k in enumerate(keys)})
    )
    return frame.hash_rows(seed).to_numpy()
