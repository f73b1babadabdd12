"""Which of a scaler's steps each column passes through."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar, cast

import polars as pl

from polars_scale.bridge.columns import runs_of_one_type
from polars_scale.bridge.selectors import require_columns
from polars_scale.errors import DataError
from polars_scale.fitted.outside import fitted_ends, with_policy
from polars_scale.fitted.steps import FittedStep
from polars_scale.transforms.chain import Chain, Link

Built = TypeVar("Built")


class NotInvertibleError(DataError, ValueError):
    """A step loses what its inverse would need."""


def require_new_names(present: Collection[str], outputs: list[str], suffix: str) -> None:
    """Refuse a suffix that gives a result the name of a column."""
    taken = set(present) if suffix else ()
    for name in outputs if suffix else ():
        if name + suffix in taken:
            raise DataError(f"column {name + suffix!r} already exists; use another suffix")


class Route:
    """The steps that some output columns need, in the order in which they run."""

    def __init__(
        self,
        steps: Sequence[FittedStep],
        outputs: Iterable[str],
        *,
        inverse: bool = False,
        outside: str | None = None,
    ) -> None:
        self.outputs, self.inverse, self.outside = list(outputs), inverse, outside
        needed = dict.fromkeys(self.outputs)
        self.steps: list[tuple[FittedStep, list[str]]] = []
        """Each step, with those of its columns that are needed."""
        for step in reversed(steps):
            if any(name in needed for name in step.vector):
                needed.update(dict.fromkeys(step.vector))
            if names := [name for name in step.columns if name in needed]:
                self.steps.append((step, names))
                if inverse and not step.transform.invertible:
                    raise NotInvertibleError(
                        f"{step.transform.name} on column {names[0]!r} has no inverse; "
                        "choose the other columns with columns="
                    )
        if not inverse:
            self.steps.reverse()
        self.inputs = list(needed)
        """The outputs, and then the other columns of their row norms."""
        self.uses_statistics = any(step.statistics for step, _ in self.steps)
        self._steps_of: dict[str, tuple[FittedStep, ...]] = dict.fromkeys(needed, ())
        for step, names in self.steps:
            before = [self._steps_of[name] for name in names]
            after = {own: (*own, step) for own in set(before)}  # Many columns share one tuple.
            self._steps_of.update(zip(names, map(after.__getitem__, before), strict=True))
        self.scaled = list(filter(self._steps_of.get, self.outputs))
        """The outputs that have steps. In a fit, those of later steps may have none yet."""
        tied = {name for step, _ in self.steps for name in step.vector}
        self.tied = [name for name in needed if name in tied] if tied else []
        """The inputs that row norms tie together."""
        self._cache: dict[str, tuple[Any, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def cached(self, purpose: str, types: object, build: Callable[[], Built]) -> Built:
        """What `build` gave last time, if that was for the same types."""
        built_for, built = self._cache.get(purpose, (None, None))
        if built_for != types:
            built = build()
            self._cache[purpose] = types, built
        return cast(Built, built)

    def require(self, present: Collection[str], keys: list[str], suffix: str) -> None:
        """Refuse data that lacks a column, or that has one with the name of a new one."""
        if present != self.inputs + keys:
            operation = "inverse_transform" if self.inverse else "transform"
            require_columns(operation, present, [*self.inputs, *keys])
        require_new_names(present, self.outputs, suffix)

    @property
    def nested(self) -> list[str]:
        """The inputs that hold a whole vector in each row."""
        return [
            name
            for step, names in self.steps
            for name in step.transform.vector_of(dict.fromkeys(names, pl.Float64()))
            if name not in step.vector
        ]

    @property
    def label_inputs(self) -> list[str]:
        """The inputs that hold labels, and not numbers."""
        steps = self._steps_of.items() if self.inverse else ()
        return [name for name, own in steps if own[0].transform.gives_text]

    def chains(self, schema: Mapping[str, pl.DataType], **rules: Any) -> list[Chain]:
        """Independent chains: one for each column, and one for all the `tied` columns."""
        tied = set(self.tied)
        untied = (name for name, own in self._steps_of.items() if own and name not in tied)
        alone = (self.stack([name], schema, **rules) for name in untied)
        return [*alone, *self.tied_chains(schema, **rules)]

    def tied_chains(self, schema: Mapping[str, pl.DataType], **rules: Any) -> list[Chain]:
        """The chain of the `tied` columns, if there are any."""
        places, links = {name: place for place, name in enumerate(self.tied)}, []
        for step, names in self.steps:
            if step.vector and step.vector[0] in names:
                vector = tuple(places[name] for name in step.vector)
                links.append(Link(step.transform, {}, vector, is_vector=True))
            links += [
                Link(step.transform, step.statistics_of([name]), (places[name],))
                for name in names
                if name in places and not (step.vector and name in step.vector)
            ]
        return [Chain(links, {name: schema[name] for name in places}, **rules)] if links else []

    def alike(self, types: list[pl.DataType]) -> list[list[str]]:
        """The other inputs, in sets that have one type and pass through the same steps."""
        sets: dict[object, list[str]] = {}
        steps_of = self._steps_of | dict.fromkeys(self.tied, ())
        for run, dtype in runs_of_one_type(self.inputs, types):
            for steps, names in groupby(run, steps_of.__getitem__):
                if steps:
                    sets.setdefault((dtype, steps), []).extend(names)
        return list(sets.values())

    def stack(self, names: list[str], schema: Mapping[str, pl.DataType], **rules: Any) -> Chain:
        """One chain for columns that are `alike`. It takes them end to end, as more groups."""
        steps = self._steps_of[names[0]]
        links = with_policy(
            [Link(s.transform, s.statistics_of(names)) for s in steps], self.outside
        )
        ends = fitted_ends(list(steps[::-1]), names) if self.outside == "clip" else None
        return Chain(links, {names[0]: schema[names[0]]}, inverse=self.inverse, ends=ends, **rules)
