"""A scaler's groups, and what it does about rows of other groups."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from polars_scale.errors import DataError
from polars_scale.kernels.rows import Array
from polars_scale.keys import KeyIndex

UNSEEN = ("raise", "global", "null")


class Groups(NamedTuple):
    """A scaler's groups, and what to do about others."""

    known: KeyIndex
    unseen: str
    raises_if_unfitted: bool
    """Whether a value is an error, and not null, if its group has no statistics in its column."""

    @property
    def by(self) -> list[str]:
        """The key columns."""
        return self.known.names

    def find(
        self,
        keys: Sequence[pl.Series],
        *,
        as_text: Collection[str] = (),
        values: pl.Series | None = None,
    ) -> Array:
        """Each row's place in the statistics. Rows where `values` is null may be unseen."""
        group = self.known.find(keys, as_text=as_text)
        if self.unseen != "raise" or group.max(initial=-1) < self.known.n_groups:
            return group
        unseen = group == self.known.n_groups
        if values is not None:
            unseen &= values.is_not_null().to_numpy()
        if not unseen.any():
            return group
        raise self.refusal(keys, int(unseen.argmax()))

    def refusal(self, keys: Sequence[pl.Series], row: int, column: str | None = None) -> DataError:
        """The error for a row of a group that the fit never saw, at all or in one column."""
        key = ", ".join(f"{name}={key[row]!r}" for name, key in zip(self.by, keys, strict=True))
        place = "" if column is None else f" with a value in column {column!r}"
        return DataError(
            f"transform: the fit never saw the group {key}{place}; "
            "fit with unseen='global' or unseen='null' to allow such groups"
        )

    def check(self, types: Sequence[pl.DataType]) -> None:
        """Refuse, at plan time, key columns whose values could never match."""
        self.known.find([pl.Series(dtype=dtype) for dtype in types])
