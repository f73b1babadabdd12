"""Groups by key: numbering them, and finding each row's number."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge.columns import unnamed
from polars_scale.errors import DataError
from polars_scale.files.text import parse_keys
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel

_TEXT = (pl.String, pl.Categorical, pl.Enum)
_OTHER_KEYS = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration)


def key_type(name: str, dtype: pl.DataType) -> pl.DataType:
    """The type that keys are kept in."""
    if dtype in _TEXT or dtype == pl.Null:
        return pl.String()
    if dtype.is_numeric() or dtype in _OTHER_KEYS:
        return dtype
    raise DataError(f"cannot group by column {name!r} of type {dtype}; cast it to text or a number")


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
            _as_key(name, unnamed(given), known, is_text=name in as_text)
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


def _as_key(
    name: str, given: pl.Series, known: pl.Series, *, is_text: bool
) -> tuple[pl.Series, Any]:
    """`given` in the type of the known keys, and where that kept its value."""
    have, want = given.dtype, known.dtype
    if have == pl.String and (is_text or want.is_temporal()):
        keys, is_missing = parse_keys(given, want)
        if want == pl.String and not keys.equals(given):  # padding counts if the fit saw it
            keys = given.zip_with(given.is_in(known.implode()).fill_null(False), keys)
        return keys, (keys.is_not_null() | is_missing).to_numpy()
    if have == want:
        return given, True
    if have in _TEXT and want == pl.String:
        return given.cast(want), True
    if have == pl.Null or known.null_count() == len(known):
        return known.clear(len(given)), given.is_null().to_numpy()
    days = (pl.Date, pl.Datetime)
    if not (
        (have.is_numeric() and want.is_numeric())
        or (have in days and want in days and _is_zoned(have) == _is_zoned(want))
        or have.base_type() is want.base_type() is pl.Duration
    ):
        raise DataError(
            f"key column {name!r} has type {have}, but had type {want} in the fit; cast it"
        )
    keys = given.cast(want, strict=False)
    return keys, keys.cast(have, strict=False).eq_missing(given).to_numpy()


def _is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
