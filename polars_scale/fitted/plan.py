"""Steps resolved against a schema, and fitted wave by wave."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

import polars as pl

from polars_scale.bridge.columns import is_number, unnamed
from polars_scale.bridge.selection import columns_read, one_column, require_columns, resolve
from polars_scale.errors import DataError
from polars_scale.fitted.chain import Chain
from polars_scale.fitted.steps import SHORT, FittedStep, Step, result_type
from polars_scale.kernels.rows import Group
from polars_scale.keys import KeyIndex
from polars_scale.scalers.base import Learned, concatenated
from polars_scale.scalers.model import learn_statistics
from polars_scale.scalers.query import check_role
from polars_scale.scalers.vectors import UnitNormRows
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table

_WIDE = 32
_SELECTION = "polars_scale selection"


class Planned(NamedTuple):
    """A step with its columns. Those of one wave are independent, and share passes."""

    step: Step
    columns: list[str]
    types: list[pl.DataType]
    vector: list[str]
    wave: int

    def fitted(self, learned: Learned) -> FittedStep:
        """The step with its statistics."""
        return FittedStep(self.step.scaling, self.columns, self.vector, learned)


def plan_steps(
    steps: list[Step], schema: pl.Schema, keys: list[str], skipped: list[str]
) -> list[Planned]:
    """Resolve the columns, check every type, and order the work."""
    types, plan = dict(schema), []
    ready_at: dict[str, int] = {}
    for step in steps:
        scaling = step.scaling
        names = resolve(scaling.name, schema, step.columns, never=[*keys, *skipped])
        if clash := set(names) & set(keys):
            raise ValueError(f"column {clash.pop()!r} is a key, so it cannot be scaled")
        takes_rows = isinstance(scaling, UnitNormRows)
        vector = [name for name in names if takes_rows and not types[name].is_nested()]
        require_columns(scaling.name, schema, columns_read(step.selection.values(), schema))
        for role, expr in step.selection.items():
            typed = one_column(role, expr, schema)
            check_role(scaling, role, typed.name, typed.dtype)
        wave = max(ready_at.get(name, 0) for name in names)
        plan.append(Planned(step, names, [types[name] for name in names], vector, wave))
        types |= {name: result_type(scaling, vector, name, types[name]) for name in names}
        ready_at |= dict.fromkeys(names, wave + bool(scaling.statistics))
    return plan


def fit_plan(
    plan: list[Planned], table: Table, index: KeyIndex | None, schema: pl.Schema
) -> list[FittedStep]:
    """Each step with the statistics of each group."""
    fitted = {i: item.fitted({}) for i, item in enumerate(plan) if not item.step.scaling.statistics}
    for wave in sorted({item.wave for i, item in enumerate(plan) if i not in fitted}):
        todo = {i: item for i, item in enumerate(plan) if i not in fitted and item.wave == wave}
        chains = [
            Chain.of(
                [fitted[j] for j in sorted(fitted) if j < i],
                item.columns,
            )
            for i, item in todo.items()
        ]
        learn_wave = partial(_learn_wave, list(todo.values()), chains, table, index, schema)
        results = None
        frame = table.in_memory
        if sum(len(item.columns) for item in todo.values()) > _WIDE and (
            frame is None or frame.height <= SHORT
        ):
            with suppress(DataError):  # alone, the column that fails is named
                results = learn_wave(together=True)
        results = results or learn_wave(together=False)
        fitted |= {
            i: item.fitted(own) for (i, item), own in zip(todo.items(), results, strict=True)
        }
    return [fitted[i] for i in range(len(plan))]


def _learn_wave(
    items: list[Planned],
    chains: list[Chain],
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    *,
    together: bool,
) -> list[Learned]:
    """With `together`, neighbouring columns of one type are learned as groups of one stream."""
    runs = [_runs(item) if together else [[name] for name in item.columns] for item in items]
    selections = columns_read((e for item in items for e in item.step.selection.values()), schema)
    columns = list(
        dict.fromkeys([*selections, *(name for chain in chains for name in chain.inputs)])
    )
    numbers = [name for name in columns if is_number(schema[name])]
    parts = list(zip((item.step for item in items), chains, runs, strict=True))
    tasks = [
        partial(learn_statistics, step.scaling, column=run[0])
        for step, _, own in parts
        for run in own
    ]
    widths = [len(run) for own in runs for run in own]
    results = iter(learn(table, index, _Reader(columns, numbers, parts), tasks, widths))
    return [concatenated([next(results) for _ in own]) for own in runs]


def _runs(item: Planned) -> list[list[str]]:
    pairs = groupby(zip(item.columns, item.types, strict=True), key=lambda pair: pair[1])
    return [[name for name, _ in run] for _, run in pairs]


class _Reader(NamedTuple):
    """For each step of a wave: the chain that comes before it, and the columns of each stream."""

    columns: list[str]
    numbers: list[str]
    parts: list[tuple[Step, Chain, list[list[str]]]]

    def streams(self, batch: pl.DataFrame, group: Group) -> list[Stream]:
        streams, source = [], dict(zip(batch.columns, batch.get_columns(), strict=True))
        schema = dict(zip(source, batch.dtypes, strict=True))
        for step, chain, runs in self.parts:
            types = chain.types(schema)
            outputs = chain.apply((source[name] for name in chain.inputs), group)
            data = dict(zip(chain.outputs, outputs, strict=True))
            selection = {
                role: unnamed(batch.with_columns(expr.alias(_SELECTION)).get_column(_SELECTION))
                for role, expr in step.selection.items()
            }
            for run in runs:
                for name in run:
                    step.scaling.output_type(name, types[name])  # a later partition may differ
                streams.append(
                    Stream(step.scaling.name, run[0], [data[name] for name in run], **selection)
                )
        return streams
