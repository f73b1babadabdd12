"""A scaler's groups, and what it does about rows of other groups."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_scale.errors import DataError
from polars_scale.kernels.grouping import Grouping
from polars_scale.key_index import KeyIndex

UNSEEN = ("raise", "global", "null")


class Groups(NamedTuple):
    """A scaler's groups, and what to do about others."""

    known: KeyIndex
    unseen: str
    raises_if_unfitted: bool
    """Whether a value is an error, and not null, if its group has no statistics in its column."""
    min_size: int
    """A group with fewer values in a column has the statistics of all rows there."""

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
    ) -> Grouping:
        """Each row's place in the statistics. Rows where `values` is null may be unseen."""
        grouping = self.known.grouping(keys, as_text=as_text)
        if self.unseen != "raise" or grouping.numbers.max(initial=-1) < self.known.n_groups:
            return grouping
        unseen = grouping.each_row == self.known.n_groups
        if values is not None:
            unseen &= values.is_not_null().to_numpy()
        if not unseen.any():
            return grouping
        raise DataError(self.refusal_text([repr(key[int(unseen.argmax())]) for key in keys]))

    def unfitted_error(self, group: int, column: str) -> DataError:
        """The error for a value in a group that has no statistics for its column."""
        place = group % (self.known.n_groups + 1)  # Stacked columns repeat the groups.
        return DataError(
            self.refusal_text([repr(key[place]) for key in self.known.columns], column)
        )

    def refusal_text(self, key: Sequence[str], column: str | None = None) -> str:
        """The message for a group that the fit never saw, at all or in one column."""
        named = ", ".join(f"{name}={value}" for name, value in zip(self.by, key, strict=True))
        place = "" if column is None else f" with a value in column {column!r}"
        return (
            f"transform: the fit never saw the group {named}{place}; "
            "fit with unseen='global' or unseen='null' to allow such groups"
        )

    def check(self, types: Sequence[pl.DataType]) -> None:
        """Refuse, at plan time, key columns whose values could never match."""
        self.known.find([pl.Series(dtype=dtype) for dtype in types])


def rules_of(groups: Groups | None) -> dict[str, Any]:
    """The options of a `Chain` that say what a group with no statistics gives."""
    if groups is None:
        return {}
    return {
        "refuse_unfitted": groups.unfitted_error if groups.raises_if_unfitted else None,
        "n_seen": groups.known.n_groups if groups.unseen == "raise" else None,
    }
