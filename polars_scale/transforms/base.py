"""What a transform is: statistics to learn, a forward formula, an inverse, and their domains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import DataType, float_type, require_numbers
from polars_scale.formula.operations import Coefficients, Operand, Precision, Value, as_value
from polars_scale.statistics.running import Kind
from polars_scale.statistics.sample import Sample

if TYPE_CHECKING:
    from polars_scale.transforms.labels import Labels

Statistics = dict[str, Any]
"""Numbers by name: an array with a value for each group, or Segments with a list for each."""

OR_NULL = ", or pass strict=False for null"


class Input(Value):
    """The value that a formula is given, with what else is known of it."""

    __slots__ = ("high", "low", "precision", "residual")

    def __init__(
        self,
        value: Value,
        precision: Precision,
        residual: Operand = 0,
        bounds: tuple[Value, Value] | None = None,
    ) -> None:
        super().__init__("same", value)
        self.precision = precision
        """The float type of its column."""
        self.residual = as_value(residual)
        """What rounding to Float64 took from an integer beyond 2⁵³."""
        self.low, self.high = bounds or (value, value)
        """The least and the greatest value that any back end may have computed for this row.

        They differ after a logarithm or a power. A formula that jumps at an edge compares these,
        so that a value on the edge is on it everywhere.
        """


@dataclass(frozen=True, repr=False)
class Transform:
    """One scaler with its arguments, which are its fields.

    Its formulas need not deal with missing values, groups without statistics or errors: `Chain`
    adds those rules.
    """

    name: ClassVar[str]
    lists: ClassVar[tuple[str, ...]] = ()
    """The statistics that are lists."""
    optional: ClassVar[tuple[str, ...]] = ()
    """The statistics that are absent where they would be all zero."""
    invertible: ClassVar[bool] = True
    keeps_ends: ClassVar[bool] = False
    """Whether `learn` also gives the "min" and "max" of its values, for an inverse that clips."""
    inverts_all: ClassVar[bool] = False
    """Whether every scaled value has an inverse, short of sizes near the largest float."""

    strict: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self._check("strict", arguments.flag)

    def _check(self, name: str, check: Callable[..., Any], *limits: Any) -> None:
        """Replace an argument with its checked, plain form."""
        object.__setattr__(self, name, check(name, getattr(self, name), *limits))

    # Learning

    @property
    def statistic_names(self) -> tuple[str, ...]:
        """The names of what `learn` returns, besides "count". Empty if it learns nothing."""
        return ()

    @property
    def learns(self) -> bool:
        """Whether the forward formula needs statistics."""
        return bool(self.statistic_names)

    @property
    def table_size(self) -> int:
        """About how many numbers it works on for each group, however few rows that has."""
        return 1

    @property
    def weighted_table_size(self) -> int:
        """The same, when weights let a few rows stand for many."""
        return self.table_size

    @property
    def summary_kind(self) -> Kind | None:
        """The running summary that is enough for `learn`, if one is. A fit can then be updated."""
        return None

    async def learn(self, sample: Sample) -> Statistics:
        """The statistics of each group."""
        return {}

    # Formulas

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        """What the forward formula uses on a column of this precision, worked out once."""
        return statistics

    def forward(self, x: Input, c: Coefficients) -> Value:
        """The scaled value."""
        raise NotImplementedError

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str] | None:
        """If some values have no result: the condition for one, and what to say where it fails."""
        return None

    @property
    def overflow(self) -> str | None:
        """What to say of a finite value whose result is not finite. None if there is none."""
        return f"overflows when scaled; clip it first{OR_NULL}"

    def inverse_coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        """What the inverse uses."""
        return self.coefficients(statistics, precision)

    def inverse(self, z: Input, c: Coefficients) -> Value:
        """The value before scaling."""
        raise NotImplementedError

    def inverse_domain(self, z: Input, c: Coefficients) -> Value | None:
        """The condition for a value to have an inverse, if some have none."""
        return None

    def rounding_error(self, z: Value) -> Operand:
        """How far apart two back ends' results may be. Plain arithmetic is the same in all."""
        return 0

    @property
    def increases(self) -> bool:
        """Whether the forward formula keeps the order of values, and does not reverse it."""
        return True

    # Types, labels and row norms

    def output_type(self, column: str, dtype: DataType) -> pl.DataType:
        """The type of the result. Raises if the column cannot be scaled."""
        return self.scaled_type(column, dtype)

    def inverse_type(self, column: str, dtype: DataType) -> pl.DataType:
        """The type of the inverse. Raises if the column cannot hold scaled values."""
        return self.scaled_type(column, dtype)

    def scaled_type(self, column: str, dtype: DataType) -> pl.DataType:
        """The float type that a numeric column is scaled to."""
        require_numbers(self.name, column, dtype)
        return float_type(dtype)

    @property
    def gives_text(self) -> bool:
        """Whether the result is a label."""
        return False

    def labels_for(self, statistics: Statistics) -> Labels:
        """The text for each result of the forward formula, if it `gives_text`."""
        raise NotImplementedError

    def vector_of(self, types: dict[str, pl.DataType]) -> list[str]:
        """Those of a step's columns that it takes together, as one vector in each row."""
        return []

    def forward_together(self, xs: Sequence[Input], c: Coefficients) -> list[Value]:
        """The scaled values of a vector, or of one column."""
        return [self.forward(x, c) for x in xs]

    def on_nested(self, vectors: pl.Series, name: str) -> pl.Series:
        """The result for a List, Array or Struct column, if `output_type` takes one."""
        raise NotImplementedError

    def __repr__(self) -> str:
        """The call that makes it, with the arguments that are not the defaults."""
        fields = sorted(self.__dataclass_fields__.values(), key=lambda f: f.name == "strict")
        changed = [
            f.name for f in fields if f.name in vars(self) and vars(self)[f.name] != f.default
        ]
        return f"{self.name}({', '.join(f'{name}={vars(self)[name]!r}' for name in changed)})"
