"""Steps resolved against a schema, and fitted wave by wave."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge.columns import is_number, to_floats, training_arrays, unnamed
from polars_scale.bridge.selection import columns_read, one_column, require_columns, resolve
from polars_scale.errors import DataError
from polars_scale.fitted.eager import SHORT, scale_columns
from polars_scale.fitted.fallbacks import TOO_FEW
from polars_scale.fitted.routes import Route
from polars_scale.fitted.steps import ENDS, FittedStep, Step
from polars_scale.kernels.rows import Group, Rows
from polars_scale.keys import KeyIndex
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import Statistics
from polars_scale.transforms.bins import Bins
from polars_scale.transforms.learning import concatenated, learn_statistics
from polars_scale.transforms.power import BoxCox, Power
from polars_scale.transforms.query import check_role

_WIDE = 32
_TRAINING = "polars_scale training"


class Planned(NamedTuple):
    """A step with its columns. Those of one wave are independent, and share passes."""

    step: Step
    columns: list[str]
    types: list[pl.DataType]
    vector: list[str]
    wave: int
    held_out: dict[str, list[Step]]
    """For each column: the earlier steps whose `fit_on` this one must stay within."""
    keeps_ends: bool
    """Whether to keep the extremes, for an inverse that clips to the fitted range."""

    def fitted(self, learned: Statistics) -> FittedStep:
        """The step with its statistics and summaries."""
        transform = self.step.transform
        summaries = {name: learned[name] for name in ENDS if self.keeps_ends}
        apart = summaries.keys() - transform.statistic_names
        statistics = {name: value for name, value in learned.items() if name not in apart}
        return FittedStep(transform, self.columns, self.vector, statistics, summaries)


def chosen_columns(
    steps: list[Step], schema: pl.Schema, keys: list[str], skipped: list[str]
) -> list[list[str]]:
    """The columns of each step. Selectors skip keys, weights, `fit_on` columns and `skipped`."""
    never = {*keys, *skipped}
    for step in steps:
        require_columns(step.transform.name, schema, columns_read(step.training.values(), schema))
        for role, expr in step.training.items():
            typed = one_column(role, expr, schema)
            check_role(step.transform, role, typed.name, typed.dtype)
            if expr.meta.is_column_selection():
                never.add(typed.name)
    chosen = [resolve(step.transform.name, schema, step.columns, never) for step in steps]
    if clash := set(keys).intersection(name for names in chosen for name in names):
        raise ValueError(f"column {clash.pop()!r} is a key, so it cannot be scaled")
    return chosen


def plan_steps(
    steps: list[Step], schema: pl.Schema, keys: list[str], skipped: list[str]
) -> list[Planned]:
    """Resolve the columns, check every type, and order the work."""
    types, plan = dict(schema), []
    ready_at: dict[str, int] = {}
    measured: set[str] = set()
    holding_out: dict[str, list[Step]] = {}
    chosen = chosen_columns(steps, schema, keys, skipped)
    n_steps = Counter(name for names in chosen for name in names)
    for step, names in zip(steps, chosen, strict=True):
        transform, fit_on = step.transform, step.training.get("fit_on")
        vector = transform.vector_of({name: types[name] for name in names})
        wave = max(ready_at.get(name, 0) for name in names)
        held_out = {
            name: [
                earlier
                for earlier in holding_out[name]
                if fit_on is None or not fit_on.meta.eq(earlier.training["fit_on"])
            ]
            for name in names
            if name in holding_out
        }
        keeps_ends = bool(transform.statistic_names) and (
            isinstance(transform, Power | Bins)
            or any(n_steps[name] > 1 and name not in measured for name in names)
        )
        measured.update(names if transform.statistic_names else ())
        own_types = [types[name] for name in names]
        plan.append(Planned(step, names, own_types, vector, wave, held_out, keeps_ends))
        after = {name: transform.scaled_type(name, types[name]) for name in vector}
        types |= {
            name: after.get(name) or transform.output_type(name, types[name]) for name in names
        }
        ready_at |= dict.fromkeys(names, wave + bool(transform.statistic_names))
        if transform.learns and fit_on is not None:
            holding_out |= {name: [step] for name in names}
        mixed = [earlier for name in vector for earlier in holding_out.get(name, [])]
        holding_out |= {name: list(dict.fromkeys(mixed)) for name in vector}
    return plan


def fit_plan(
    plan: list[Planned],
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    min_group_size: int = 1,
) -> list[FittedStep]:
    """Each step with the statistics of each group."""
    fitted = {
        i: item.fitted({}) for i, item in enumerate(plan) if not item.step.transform.statistic_names
    }
    for wave in sorted({item.wave for i, item in enumerate(plan) if i not in fitted}):
        todo = {i: item for i, item in enumerate(plan) if i not in fitted and item.wave == wave}
        routes = [
            Route([fitted[j] for j in sorted(fitted) if j < i], item.columns)
            for i, item in todo.items()
        ]
        learn_wave = partial(
            _learn_wave, list(todo.values()), routes, table, index, schema, min_group_size
        )
        results = None
        frame = table.in_memory
        if sum(len(item.columns) for item in todo.values()) > _WIDE and (
            frame is None or frame.height <= SHORT
        ):
            with suppress(DataError):  # Retry each column by itself, so that the error can name it.
                results = learn_wave(together=True)
        results = results or learn_wave(together=False)
        fitted |= {
            i: item.fitted(own) for (i, item), own in zip(todo.items(), results, strict=True)
        }
    return [fitted[i] for i in range(len(plan))]


def _learn_wave(
    items: list[Planned],
    routes: list[Route],
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    min_group_size: int,
    *,
    together: bool,
) -> list[Statistics]:
    """With `together`, neighbouring columns of one type are learned as groups of one stream."""
    runs = [_runs(item) if together else [[name] for name in item.columns] for item in items]
    earlier = (step for item in items for steps in item.held_out.values() for step in steps)
    steps = dict.fromkeys([*(item.step for item in items), *earlier])
    training = columns_read((e for step in steps for e in step.training.values()), schema)
    columns = list(dict.fromkeys([*training, *(name for route in routes for name in route.inputs)]))
    numbers = [name for name in columns if is_number(schema[name])]
    parts = list(zip(items, routes, runs, strict=True))
    tasks = [
        partial(_learn_groups, item, run[0], min_group_size)
        for item, _, own in parts
        for run in own
    ]
    widths = [len(run) for own in runs for run in own]
    results = iter(learn(table, index, _Reader(columns, numbers, parts), tasks, widths))
    return [concatenated([next(results) for _ in own]) for own in runs]


async def _learn_groups(item: Planned, column: str, min_size: int, sample: Sample) -> Statistics:
    """The statistics of the groups that have at least `min_size` values. Others get none."""
    if min_size == 1:
        return await _learn(item, sample, column)
    count = (await sample.extremes()).n
    statistics = await _learn(item, sample.only(count >= min_size), column)
    count = np.where(count >= min_size, statistics["count"], count)
    too_few = (count > 0) & (count < min_size)
    return statistics | {"count": np.where(too_few, 0, count), TOO_FEW: too_few}


async def _learn(item: Planned, sample: Sample, column: str) -> Statistics:
    """The statistics, and the ends if the step keeps them."""
    transform = item.step.transform
    if item.keeps_ends:
        sample.expect_extremes()
    statistics = await learn_statistics(transform, sample, column)
    if not item.keeps_ends or "min" in statistics:
        return statistics
    count, low, high = await sample.extremes()
    if isinstance(transform, BoxCox) and (count > statistics["count"]).any():
        _, low, high = await sample.map(transform._inside).extremes()
    elif np.isinf([low, high]).any():
        low, high = np.nan_to_num((await sample.map(Rows.finite).extremes())[1:])
    return statistics | {"min": low, "max": high}


def _runs(item: Planned) -> list[list[str]]:
    pairs = groupby(zip(item.columns, item.types, strict=True), key=lambda pair: pair[1])
    return [[name for name, _ in run] for _, run in pairs]


class _Reader(NamedTuple):
    """For each step of a wave: the route that comes before it, and the columns of each stream."""

    columns: list[str]
    numbers: list[str]
    parts: list[tuple[Planned, Route, list[list[str]]]]

    def streams(self, batch: pl.DataFrame, group: Group) -> list[Stream]:
        streams, source = [], dict(zip(batch.columns, batch.get_columns(), strict=True))

        types = dict(zip(source, batch.dtypes, strict=True))

        @cache
        def rows_of(step: Step) -> dict[str, pl.Series]:
            return {
                role: unnamed(batch.with_columns(expr.alias(_TRAINING)).get_column(_TRAINING))
                for role, expr in step.training.items()
            }

        for item, route, runs in self.parts:
            step = item.step
            data = source | (
                scale_columns(route, None, source, types, group) if route.steps else {}
            )
            for name in item.columns:
                step.transform.output_type(name, data[name].dtype)  # A later partition may differ.
                for earlier in item.held_out.get(name, ()):
                    if _leaks(data[name], rows_of(earlier)["fit_on"], **rows_of(step)):
                        raise DataError(
                            f"{step.transform.name}: it would learn from rows of column {name!r} "
                            f"that {earlier.transform.name} holds out; pass fit_on= to ps.fit, "
                            "which gives every step the same rows"
                        )
            streams += [
                Stream(step.transform.name, run[0], [data[name] for name in run], **rows_of(step))
                for run in runs
            ]
        return streams


def _leaks(values: pl.Series, allowed: pl.Series, **rows: pl.Series) -> bool:
    """Whether a step that learns from `rows` would use a value outside the `allowed` rows."""
    fit_on, weights = training_arrays(**rows)
    held_out = ~allowed.cast(pl.Boolean).fill_null(False).to_numpy() & ~np.isnan(to_floats(values))
    held_out &= (True if fit_on is None else fit_on) & (True if weights is None else weights > 0)
    return bool(held_out.any())
