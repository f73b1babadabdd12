"""What a scaler is: statistics to learn, a forward formula and an inverse."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType, float_type, require_numbers
from polars_scale.kernels.rows import Array, Group, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.sample import Sample

Statistics = dict[str, Any]
"""Statistics by name: an array with a value a group, or Segments with a list a group."""

INFINITE = "would make a fitted statistic infinite; replace it with null, or clip it"


def concatenated(tables: Sequence[Statistics]) -> Statistics:
    """The groups of each table, one table after another."""
    joined: Statistics = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts: list[Any] = [
            table[name] if name in table else np.zeros(len(table["count"])) for table in tables
        ]
        joined[name] = (Segments.concatenate if isinstance(parts[0], Segments) else np.concatenate)(
            parts
        )
    return joined


def are_merged(low: Array, high: Array) -> Array:
    """Whether wide integers in a range are so close that Float64 keeps few of their differences."""
    size = np.maximum(-low, high)
    return np.asarray((size >= 2**53) & (high - low < size * 2**-40))


async def require_resolution(sample: Sample) -> None:
    """Refuse integers that a scaler which rounds them to Float64 could not tell apart."""
    if not sample.wide:
        return
    _, low, high = await sample.extremes()
    if not (close := are_merged(low, high)).any():
        return
    _, least, greatest = await sample.minus(low).extremes()
    if (merged := close & (least < greatest)).any():
        raise Unfittable(
            f"a cluster of integers near {low[merged][0]:g}",
            "Float64 would round together; subtract an offset first, or begin with standard",
        )


class Unfittable(Exception):  # noqa: N818
    """Raised while learning, with a value and its problem. The caller adds the column."""


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """One scaler with its arguments, which are its fields.

    A formula gives NaN or an infinity where a finite value has no result, and the caller turns
    that into an error or a null. Formulas never see nulls, only NaN.
    """

    name: ClassVar[str]
    lists: ClassVar[tuple[str, ...]] = ()
    """The statistics that are lists."""
    optional: ClassVar[tuple[str, ...]] = ()
    """The statistics that are absent where they would be all zero."""
    invertible: ClassVar[bool] = True
    is_arithmetic: ClassVar[bool] = False
    """Whether its formulas are a few quick operations, which fail only with a floating-point
    flag. The caller then needs no look at the results."""

    strict: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self._check("strict", arguments.flag)

    def _check(self, name: str, check: Callable[..., Any], *limits: Any) -> None:
        """Replace an argument with its checked, plain form."""
        object.__setattr__(self, name, check(name, getattr(self, name), *limits))

    @property
    def statistics(self) -> tuple[str, ...]:
        """The names of what `learn` returns, besides "count". Empty if it learns nothing."""
        return ()

    @property
    def learns(self) -> bool:
        """Whether the forward formula needs statistics."""
        return bool(self.statistics)

    @property
    def table_size(self) -> int:
        """About how many numbers it works on for each group, however few rows that has."""
        return 1

    async def learn(self, sample: Sample) -> Statistics:
        """The statistics of each group."""
        return {}

    def coefficients(self, learned: Statistics) -> Statistics:
        """What the formulas use, derived once from the statistics."""
        return learned

    def forward(self, x: Rows, c: Statistics) -> Array:
        """The scaled values."""
        raise NotImplementedError

    def inverse(self, z: Rows, c: Statistics) -> Array:
        """The values before scaling."""
        raise NotImplementedError

    def problem(self, value: float) -> str:
        """Why `value` has no forward result, and a remedy besides `strict=False`."""
        return "overflows when scaled; clip it first"

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        """The type of the result. Raises if the column cannot be scaled."""
        require_numbers(self.name, column, dtype)
        return float_type(dtype)

    def inverse_type(self, column: str, dtype: DataType) -> pl.DataType:
        """The type of the inverse. Raises if the column cannot hold scaled values."""
        require_numbers(self.name, column, dtype)
        return float_type(dtype)

    @property
    def code_type(self) -> type[np.generic] | None:
        """The NumPy type of the forward formula's results, if they are not floats."""
        return None

    @property
    def gives_text(self) -> bool:
        """Whether the output is a label."""
        return False

    def encode(self, codes: pl.Series, group: Group, c: Statistics) -> pl.Series:
        """The labels for the forward formula's results, if it `gives_text`."""
        raise NotImplementedError

    def decode(self, output: pl.Series, group: Group, c: Statistics) -> pl.Series:
        """The inverse of `encode`. Null where the output is not one of ours."""
        raise NotImplementedError

    def __repr__(self) -> str:
        """The call that makes it, with the arguments that are not the defaults."""
        fields = sorted(self.__dataclass_fields__.values(), key=lambda f: f.name == "strict")
        changed = [
            f.name for f in fields if f.name in vars(self) and vars(self)[f.name] != f.default
        ]
        return f"{self.name}({', '.join(f'{name}={vars(self)[name]!r}' for name in changed)})"
