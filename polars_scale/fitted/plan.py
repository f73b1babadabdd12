"""Steps resolved against a schema, and fitted wave by wave."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge.columns import (
    end_to_end,
    is_number,
    picked,
    runs_of_one_type,
    to_floats,
    training_arrays,
    unnamed,
    with_replaced,
)
from polars_scale.bridge.selectors import (
    columns_read,
    key_names,
    one_column,
    require_columns,
    resolve,
)
from polars_scale.errors import DataError
from polars_scale.fitted.eager import SHORT, scale_columns
from polars_scale.fitted.learned import Learner
from polars_scale.fitted.routes import Route
from polars_scale.fitted.steps import ENDS, FittedStep, Step
from polars_scale.kernels.grouping import Grouping
from polars_scale.key_index import KeyIndex
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table
from polars_scale.statistics.running import Running
from polars_scale.statistics.sample import Task
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.learning import concatenated, of_groups
from polars_scale.transforms.query import check_role

_WIDE = 32
_TRAINING = "polars_scale training"


class Planned(NamedTuple):
    """A step with its columns. Those of one wave are independent, and share passes."""

    step: Step
    columns: list[str]
    runs: list[list[str]]
    """The columns, with neighbours of one type together."""
    vector: list[str]
    wave: int
    held_out: dict[str, list[Step]]
    """For each column: the earlier steps whose `fit_on` this one must stay within."""
    keeps_ends: bool
    """Whether to keep the extremes, for an inverse that clips to the fitted range."""
    can_update: bool
    """Whether a running summary is enough, and no statistic of another step shapes its input."""
    training: dict[str, int]
    """See `FittedStep.training`."""

    def fitted(self, learned: Statistics, running: Running) -> FittedStep:
        """The step with its statistics and summaries."""
        transform = self.step.transform
        summaries = {name: learned[name] for name in ENDS if self.keeps_ends}
        apart = summaries.keys() - transform.statistic_names
        statistics = {name: value for name, value in learned.items() if name not in apart}
        return FittedStep(
            transform, self.columns, self.vector, statistics, summaries, running, self.training
        )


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


def plan_for(
    table: Table, steps: list[Step], by: str | Sequence[str] | None
) -> tuple[list[Planned], pl.Schema, list[str]]:
    """The plan for a table, with the table's schema and the names of the keys."""
    items = [item for step in steps for item in step.columns]
    training = [expr for step in steps for expr in step.training.values()]
    schema = table.schema([*items, *training], by)
    keys = key_names(table.operation, schema, by)
    require_columns(table.operation, schema, (item for item in items if isinstance(item, str)))
    plan, _ = plan_steps(steps, schema, keys, table.never_selected)
    table.require_rowwise(training, schema)
    return plan, schema, keys


def plan_steps(
    steps: list[Step], schema: pl.Schema, keys: list[str], skipped: list[str]
) -> tuple[list[Planned], dict[str, pl.DataType]]:
    """Resolve the columns, check every type, and order the work. Also gives the final types."""
    types, plan = dict(schema.items()), []
    ready_at = dict.fromkeys(types, 0)
    measured: set[str] = set()
    shaped: set[str] = set()  # Those, and the columns that a row norm has mixed with them.
    given: dict[str, list[pl.Expr]] = defaultdict(list)
    holding_out: dict[str, list[Step]] = {}
    chosen = chosen_columns(steps, schema, keys, skipped)
    chained = {name for name, n in Counter(chain(*chosen)).items() if n > 1} if steps[1:] else set()
    for step, names in zip(steps, chosen, strict=True):
        transform, fit_on = step.transform, step.training.get("fit_on")
        own_types = [types[name] for name in names]
        vector = transform.vector_of(dict(zip(names, own_types, strict=True)))
        wave = max(map(ready_at.__getitem__, names))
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
            transform.keeps_ends or bool(chained.intersection(names) - measured)
        )
        can_update = bool(
            transform.statistic_names and transform.summary_kind
        ) and shaped.isdisjoint(names)
        shaped.update(names if transform.statistic_names else ())
        shaped.update(() if shaped.isdisjoint(vector) else vector)
        training = {}
        if transform.statistic_names:
            measured.update(names)
            training = {role: _number(expr, given[role]) for role, expr in step.training.items()}
        typed_runs = runs_of_one_type(names, own_types)
        runs = [run for run, _ in typed_runs]
        plan.append(
            Planned(step, names, runs, vector, wave, held_out, keeps_ends, can_update, training)
        )
        for run, dtype in typed_runs:
            type_after = transform.scaled_type if run[0] in vector else transform.output_type
            types |= dict.fromkeys(run, type_after(run[0], dtype))
        ready_at |= dict.fromkeys(names, wave + bool(transform.statistic_names))
        if transform.learns and fit_on is not None:
            holding_out |= {name: [step] for name in names}
        mixed = [earlier for name in vector for earlier in holding_out.get(name, [])]
        holding_out |= {name: list(dict.fromkeys(mixed)) for name in vector}
    return plan, types


def _number(expr: pl.Expr, seen: list[pl.Expr]) -> int:
    """The place of an expression among the distinct ones, to which it is added if it is new."""
    if not any(map(expr.meta.eq, seen)):
        seen.append(expr)
    return [*map(expr.meta.eq, seen)].index(True)


def fit_plan(
    plan: list[Planned],
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    min_group_size: int = 1,
    earlier: Sequence[Running] = (),
) -> list[FittedStep]:
    """Each step with the statistics of each group. An update gives each step's `earlier` rows."""
    fitted = {
        i: item.fitted({}, {})
        for i, item in enumerate(plan)
        if not item.step.transform.statistic_names
    }
    for wave in sorted({item.wave for i, item in enumerate(plan) if i not in fitted}):
        todo = {i: item for i, item in enumerate(plan) if i not in fitted and item.wave == wave}
        routes = [
            Route([fitted[j] for j in sorted(fitted) if j < i], item.columns)
            for i, item in todo.items()
        ]
        summaries = [earlier[i] if earlier else {} for i in todo]
        learn_wave = partial(
            _learn_wave,
            list(todo.values()),
            summaries,
            routes,
            table,
            index,
            schema,
            min_group_size,
        )
        results = None
        frame = table.in_memory
        width = sum(len(item.columns) for item in todo.values())
        if width > _WIDE if frame is None else width > len(todo) and frame.height <= SHORT:
            with suppress(DataError):  # Retry each column by itself, so that the error can name it.
                results = learn_wave(together=True)
        results = results or learn_wave(together=False)
        fitted |= {
            i: item.fitted(*own) for (i, item), own in zip(todo.items(), results, strict=True)
        }
    return [fitted[i] for i in range(len(plan))]


def _learn_wave(
    items: list[Planned],
    summaries: list[Running],
    routes: list[Route],
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    min_group_size: int,
    *,
    together: bool,
) -> list[tuple[Statistics, Running]]:
    """With `together`, neighbouring columns of one type are learned as groups of one stream."""
    runs = [item.runs if together else [[name] for name in item.columns] for item in items]
    earlier = (step for item in items for steps in item.held_out.values() for step in steps)
    steps = dict.fromkeys([*(item.step for item in items), *earlier])
    training = columns_read((e for step in steps for e in step.training.values()), schema)
    columns = list(dict.fromkeys(chain(training, *(route.inputs for route in routes))))
    numbers = [name for name in columns if is_number(schema[name])] if table.files else []
    parts = list(zip(items, routes, runs, strict=True))
    tasks: list[Task] = []
    n_groups = index.n_groups if index else 1
    for item, own, running in zip(items, runs, summaries, strict=True):
        starts = accumulate((len(run) * n_groups for run in own), initial=0)
        for run, entries in zip(own, pairwise(starts), strict=True):
            options = min_group_size, item.keeps_ends, item.can_update
            so_far = of_groups(running, slice(*entries))
            tasks.append(Learner(item.step.transform, run[0], *options, so_far).learn)
    widths = [len(run) for own in runs for run in own]
    reader = _Reader(columns, numbers, parts, types_may_change=table.in_memory is None)
    any_order = all(item.step.transform.summary_kind for item in items)
    results = iter(learn(table, index, reader, tasks, widths, any_order=any_order))
    by_step = (zip(*islice(results, len(own)), strict=True) for own in runs)
    return [(concatenated(learned), concatenated(running)) for learned, running in by_step]


class _Reader(NamedTuple):
    """For each step of a wave: the route that comes before it, and the columns of each stream."""

    columns: list[str]
    numbers: list[str]
    parts: list[tuple[Planned, Route, list[list[str]]]]
    types_may_change: bool

    def streams(self, batch: pl.DataFrame, group: Grouping | None) -> list[Stream]:
        streams = []

        @cache
        def rows_of(step: Step) -> dict[str, pl.Series]:
            return {
                role: unnamed(batch.with_columns(expr.alias(_TRAINING)).get_column(_TRAINING))
                for role, expr in step.training.items()
            }

        for item, route, runs in self.parts:
            step = item.step
            data = batch
            if route.steps:
                data = with_replaced(batch, scale_columns(route, None, batch, group))
            for name, holding_out in item.held_out.items():
                for earlier in holding_out:
                    if _leaks(data.get_column(name), rows_of(earlier)["fit_on"], **rows_of(step)):
                        raise DataError(
                            f"{step.transform.name}: it would learn from rows of column {name!r} "
                            f"that {earlier.transform.name} holds out; give every step the same "
                            "rows, with the fit_on= of ps.fit or apply"
                        )
            for run in runs:
                own = picked(data, run)
                values = end_to_end(
                    _in_one_type(step.transform, own) if self.types_may_change else own
                )
                streams.append(
                    Stream(step.transform.name, run[0], values, len(run), **rows_of(step))
                )
        return streams


def _in_one_type(transform: Transform, frame: pl.DataFrame) -> pl.DataFrame:
    """Check the types of a later partition, and cast its columns if they differ."""
    runs = runs_of_one_type(frame.columns, frame.dtypes)
    for names, dtype in runs:
        transform.output_type(names[0], dtype)
    return frame.cast(pl.Float64) if runs[1:] else frame


def _leaks(values: pl.Series, allowed: pl.Series, **rows: pl.Series) -> bool:
    """Whether a step that learns from `rows` would use a value outside the `allowed` rows."""
    fit_on, weights = training_arrays(**rows)
    held_out = ~allowed.cast(pl.Boolean).fill_null(False).to_numpy() & ~np.isnan(to_floats(values))
    held_out &= (True if fit_on is None else fit_on) & (True if weights is None else weights > 0)
    return bool(held_out.any())
