"""Steps as users write them, and the chain of links that a fit makes of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_scale.bridge.columns import float_type, require_numbers
from polars_scale.errors import DataError
from polars_scale.kernels.segments import Group
from polars_scale.scalers.base import Scaling
from polars_scale.scalers.model import Model
from polars_scale.scalers.vectors import UnitNormRows


class NotInvertibleError(DataError, ValueError):
    """A step loses what its inverse would need."""


@dataclass(frozen=True, eq=False)
class Step:
    """One scaler on some columns, not yet fitted. Make it with `ps.step(...)`."""

    columns: tuple[str | pl.Expr, ...]
    scaling: Scaling
    selection: dict[str, pl.Expr]

    def __repr__(self) -> str:
        columns = (repr(item) if isinstance(item, str) else str(item) for item in self.columns)
        return f"step({', '.join(columns)}).{self.scaling!r}"


class Link(NamedTuple):
    """A fitted step on one column, or on several that form a vector."""

    step: int
    columns: tuple[str, ...]
    model: Model
    is_vector: bool = False

    def apply(self, data: dict[str, pl.Series], group: Group, *, inverse: bool) -> None:
        """Replace its columns in `data`."""
        scaling = self.model.scaling
        if isinstance(scaling, UnitNormRows) and self.is_vector:
            parts = scaling.on_columns([data[name] for name in self.columns])
            data.update(zip(self.columns, parts, strict=True))
        else:
            (name,) = self.columns
            data[name] = self.model.apply(data[name], group, inverse=inverse)


def result_type(
    scaling: Scaling, name: str, dtype: pl.DataType, *, is_vector: bool, inverse: bool
) -> pl.DataType:
    """A column's type after one link. Raises if the link cannot take it."""
    if is_vector:
        require_numbers(scaling.name, name, dtype)
        return float_type(dtype)
    return (scaling.inverse_type if inverse else scaling.output_type)(name, dtype)


class Chain(NamedTuple):
    """The links that some outputs need, in the order in which they run."""

    links: list[Link]
    inputs: list[str]
    outputs: list[str]
    inverse: bool

    @classmethod
    def of(cls, links: Sequence[Link], outputs: Iterable[str], *, inverse: bool = False) -> Chain:
        """Follow the outputs back through the links."""
        outputs = list(outputs)
        needed, chain = dict.fromkeys(outputs), []
        for link in reversed(links):
            if any(name in needed for name in link.columns):
                needed.update(dict.fromkeys(link.columns))
                chain.append(link)
                if inverse and not link.model.scaling.invertible:
                    raise NotInvertibleError(
                        f"{link.model.scaling.name} on column {link.columns[0]!r} has no inverse; "
                        "choose the other columns with columns="
                    )
        return cls(chain if inverse else chain[::-1], list(needed), outputs, inverse)

    @property
    def learned(self) -> bool:
        """Whether any link uses statistics, and so the rows' groups."""
        return any(link.model.learned for link in self.links)

    def types(self, schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        """The type of each output. Raises if an input has the wrong one."""
        types = {name: schema[name] for name in self.inputs}
        for link in self.links:
            for name in link.columns:
                types[name] = result_type(
                    link.model.scaling,
                    name,
                    types[name],
                    is_vector=link.is_vector,
                    inverse=self.inverse,
                )
        return {name: types[name] for name in self.outputs}

    def apply(self, inputs: Collection[pl.Series], group: Group) -> list[pl.Series]:
        """The outputs, from the inputs in order."""
        data = dict(zip(self.inputs, inputs, strict=True))
        for link in self.links:
            link.apply(data, group, inverse=self.inverse)
        return [data[name] for name in self.outputs]

    def split(self) -> list[Chain]:
        """Independent chains: one a column, and one for all columns that vectors tie together."""
        tied = {name for link in self.links if link.is_vector for name in link.columns}
        own: dict[str | None, list[Link]] = {
            None if name in tied else name: [] for name in self.outputs
        }
        for link in self.links:
            own[None if link.columns[0] in tied else link.columns[0]].append(link)
        return [
            Chain(links, [name], [name], self.inverse)
            if name is not None
            else Chain.of(links, (name for name in self.outputs if name in tied))
            for name, links in own.items()
        ]
