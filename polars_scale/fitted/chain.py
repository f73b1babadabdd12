"""The part of a scaler's steps that some columns need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.errors import DataError
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.steps import FittedStep, result_type
from polars_scale.kernels.rows import Group


class NotInvertibleError(DataError, ValueError):
    """A step loses what its inverse would need."""


class Chain(NamedTuple):
    """Steps in the order in which they run, each with the columns to run it on."""

    links: list[tuple[FittedStep, list[str]]]
    inputs: list[str]
    outputs: list[str]
    inverse: bool
    label: str | None = None
    """What errors call the input, if it stands in for the fitted column."""
    groups: Groups | None = None
    """The groups, if a value in one that has no statistics is an error."""

    @classmethod
    def of(
        cls, steps: Sequence[FittedStep], outputs: Iterable[str], *, inverse: bool = False
    ) -> Chain:
        """Follow the outputs back through the steps."""
        outputs = list(outputs)
        needed, links = dict.fromkeys(outputs), []
        for step in reversed(steps):
            if any(name in needed for name in step.vector):
                needed.update(dict.fromkeys(step.vector))
            if names := [name for name in needed if name in step.first_row]:
                links.append((step, names))
                if inverse and not step.transform.invertible:
                    raise NotInvertibleError(
                        f"{step.transform.name} on column {names[0]!r} has no inverse; "
                        "choose the other columns with columns="
                    )
        return cls(links if inverse else links[::-1], list(needed), outputs, inverse)

    @property
    def learned(self) -> bool:
        """Whether any step uses statistics, and so the rows' groups."""
        return any(step.model.learned for step, _ in self.links)

    def types(self, schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        """The type of each output. Raises if an input has the wrong one."""
        types = {name: schema[name] for name in self.inputs}
        for step, names in self.links:
            forward = partial(result_type, step.transform, step.vector)
            after = step.transform.inverse_type if self.inverse else forward
            types |= {name: after(name, types[name]) for name in names}
        return {name: types[name] for name in self.outputs}

    def apply(self, inputs: Iterable[pl.Series], group: Group) -> list[pl.Series]:
        """The outputs, from the inputs in order. The Series' own names do not count."""
        data = dict(zip(self.inputs, inputs, strict=True))
        for step, names in self.links:
            if self.groups and step.model.unfitted is not None:
                self._require_fitted(self.groups, step, {name: data[name] for name in names}, group)
            step.apply(data, names, group, self.label, inverse=self.inverse)
        return [data[name] for name in self.outputs]

    def _require_fitted(
        self, groups: Groups, step: FittedStep, data: dict[str, pl.Series], group: Any
    ) -> None:
        for name, values in data.items():
            unfitted = step.model.unfitted[step.first_row[name] :][: step.n_groups - 1]  # type: ignore[index]
            if unfitted.any():
                present = values.is_not_nan() if values.dtype.is_float() else values.is_not_null()
                rows = np.append(unfitted, False)[group] & present.fill_null(False).to_numpy()
                if rows.any():
                    raise groups.refusal(groups.known.columns, int(group[rows.argmax()]), name)

    def split(self) -> list[Chain]:
        """Independent chains: one a column, and one for all columns that vectors tie together."""
        steps = [step for step, _ in self.links][:: -1 if self.inverse else 1]
        tied = {name for step in steps for name in step.vector}
        sets = [[name] for name in self.outputs if name not in tied]
        sets.append([name for name in self.outputs if name in tied])
        return [
            Chain.of(steps, names, inverse=self.inverse)._replace(groups=self.groups)
            for names in sets
            if names
        ]
