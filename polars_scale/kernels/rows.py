"""A block of values, and the statistics of their groups."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Term: TypeAlias = Array | tuple[Array, Array]
"""A value a row, or two factors of one."""


class Runs(NamedTuple):
    """Rows in consecutive groups, from group `first` on."""

    first: int
    lengths: Array


Group: TypeAlias = int | slice | Array | Runs
"""The groups of some rows: one for all, one each in order, a number each, or runs."""


def at(statistic: Array, group: Group) -> Any:
    """A per-group statistic for each row, or one value if they share a group."""
    if isinstance(group, Runs):
        return statistic[group.first : group.first + len(group.lengths)].repeat(group.lengths)
    return statistic.take(group) if isinstance(group, np.ndarray) else statistic[group]


class Rows(NamedTuple):
    """A block of Float64 values (NaN if missing) and their groups."""

    values: Array
    group: Group = 0
    residual: Array | None = None
    """What rounding to Float64 took from integers beyond 2**53."""
    precision: type[np.floating[Any]] = np.float64
    """The float type that the values were stored in."""

    def at(self, statistic: Array) -> Any:
        """A per-group statistic, for these rows."""
        return at(statistic, self.group)

    def finite(self) -> Array:
        """The values, with NaN in place of infinity."""
        return np.where(np.isinf(self.values), np.nan, self.values)

    def minus(self, origin: Array) -> Array:
        """The values less a per-group origin, with nothing lost on wide integers."""
        difference: Array = self.values - self.at(origin)
        if self.residual is not None:
            difference += self.residual
        return difference
