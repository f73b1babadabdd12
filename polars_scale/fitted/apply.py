"""Fitting and transforming a frame in one call, with all its columns and keys in view."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_scale.bridge.columns import picked, with_replaced
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import FrameSchema, key_names, one_column
from polars_scale.bridge.unstable import needs_other_rows
from polars_scale.fitted.eager import scale_columns
from polars_scale.fitted.plan import Planned, chosen_columns, fit_plan, plan_steps
from polars_scale.fitted.routes import Route, require_new_names
from polars_scale.fitted.steps import Frame, Step
from polars_scale.kernels.grouping import Grouping
from polars_scale.key_index import KeyIndex, grouped
from polars_scale.scheduler.table import Table
from polars_scale.transforms.query import scaled

_FEW_NUMBERS = 1 << 20


def apply_steps(
    frame: Frame, steps: list[Step], by: str | Sequence[str] | None, suffix: str
) -> Frame:
    """The frame with each step fitted on it, and applied to it."""
    schema: pl.Schema = (
        FrameSchema.of(frame) if isinstance(frame, pl.DataFrame) else frame.collect_schema()
    )
    job: _Job = _Job.of(schema, steps, by, suffix)
    source = frame.with_columns(**job.training) if job.training else frame
    inputs = [*job.outputs, *job.keys, *job.training]
    if isinstance(frame, pl.DataFrame):
        return with_replaced(frame, job.run(picked(source, inputs)))
    packed_name = _unused("polars_scale results", schema)
    # A kernel on one struct gets all rows at once, and the query still reads no other columns.
    packed = pl.struct(cs.by_name(inputs)).map_batches(job.on_struct, pl.Struct(job.results))
    if list(job.results) == schema.names():
        return source.select(packed.alias(packed_name)).unnest(packed_name)
    kept: list[str] = [name for name in schema if name not in job.results]
    return (
        source.with_columns(packed.alias(packed_name))
        .select(cs.by_name(kept), packed_name)
        .unnest(packed_name)
        .select(cs.by_name(dict.fromkeys([*schema, *job.results])))
    )


class _Job(NamedTuple):
    """The steps, resolved against a schema. Each stage is fitted on the results of the last."""

    stages: list[list[Planned]]
    keys: list[str]
    training: dict[str, pl.Expr]
    outputs: list[str]
    results: dict[str, pl.DataType]
    """The new name and type of each output."""

    @classmethod
    def of(
        cls, schema: pl.Schema, steps: list[Step], by: str | Sequence[str] | None, suffix: str
    ) -> _Job:
        keys = key_names("apply", schema, by)
        steps, training = _with_training_columns(steps, schema, keys)
        added = {name: one_column(name, expr, schema).dtype for name, expr in training.items()}
        plan, types = plan_steps(steps, pl.Schema(schema | added) if added else schema, keys, [])
        outputs = list(dict.fromkeys(name for item in plan for name in item.columns))
        require_new_names(schema, outputs, suffix)
        results = {name + suffix: types[name] for name in outputs}
        return cls(_stages(plan), keys, training, outputs, results)

    def on_struct(self, rows: pl.Series, **_: object) -> pl.Series:
        return self.run(rows.struct.unnest()).to_struct()

    def run(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The results for all rows."""
        groupings = {}
        learns = any(item.step.transform.statistic_names for item in chain(*self.stages))
        if self.keys and frame.height and learns:
            distinct, grouping = grouped([frame.get_column(name) for name in self.keys])
            groupings[KeyIndex(distinct)] = grouping.in_order_of_runs()
        frame = picked(frame, [*self.outputs, *self.training]).rechunk()
        for stage in self.stages:
            frame = _after_stage(stage, frame, groupings)
        results = picked(frame, self.outputs)
        results.columns = list(self.results)
        return results


def _after_stage(
    stage: list[Planned], frame: pl.DataFrame, groupings: dict[KeyIndex, Grouping]
) -> pl.DataFrame:
    index, grouping = next(iter(groupings.items()), (None, None))
    if grouping and (large := [s for s in stage if _outgrows(s, grouping, frame.height)]):
        frame = _as_expressions(large, frame, grouping)
        stage = [item for item in stage if item not in large]
    schema = pl.Schema()  # It serves only to expand selectors, and to parse files.
    table = Table("apply", frame, progress=False)
    table.groupings = groupings
    fitted = fit_plan(stage, table, index, schema)
    route = Route(fitted, [name for item in stage for name in item.columns])
    return with_replaced(frame, scale_columns(route, None, frame, grouping)) if stage else frame


def _with_training_columns(
    steps: list[Step], schema: pl.Schema, keys: list[str]
) -> tuple[list[Step], dict[str, pl.Expr]]:
    """The steps with `fit_on` and `weights` as new columns, which no step changes.

    As under `over`, an expression such as `day < day.max()` is worked out in each group.
    """
    if not any(step.training for step in steps):
        return steps, {}
    training: dict[str, pl.Expr] = {}

    def as_column(expr: pl.Expr) -> pl.Expr:
        if keys and needs_other_rows(expr, schema):
            expr = expr.over(map(column, keys))
        same = (name for name, known in training.items() if known.meta.eq(expr))
        name = next(same, _unused(f"polars_scale training {len(training)}", schema))
        training[name] = expr
        return pl.col(name)

    chosen = chosen_columns(steps, schema, keys, [])
    steps = [
        Step(tuple(names), step.transform, {r: as_column(e) for r, e in step.training.items()})
        for step, names in zip(steps, chosen, strict=True)
    ]
    return steps, training


def _unused(name: str, schema: pl.Schema) -> str:
    return _unused(f"_{name}", schema) if name in schema else name


def _stages(plan: list[Planned]) -> list[list[Planned]]:
    """The steps in sets that share no column, each set after those that it depends on."""
    depths: dict[str, int] = {}
    stages: dict[int, list[Planned]] = {}
    for item in plan:
        depth = 1 + max(depths.get(name, 0) for name in item.columns)
        depths |= dict.fromkeys(item.columns, depth)
        stages.setdefault(depth, []).append(
            item._replace(wave=0, keeps_ends=False, can_update=False)
        )
    return list(stages.values())


def _outgrows(item: Planned, grouping: Grouping, height: int) -> bool:
    """Whether the edges or knots of all groups would take more memory than the column does."""
    transform = item.step.transform
    size = transform.weighted_table_size if "weights" in item.training else transform.table_size
    return size * grouping.n_groups > max(height, _FEW_NUMBERS)


def _as_expressions(stage: list[Planned], frame: pl.DataFrame, grouping: Grouping) -> pl.DataFrame:
    """A stage under `over`, where a few groups at a time are fitted, scaled and forgotten."""
    groups = pl.lit(pl.Series(grouping.each_row))
    return frame.with_columns(
        scaled(column(name), item.step.transform, item.step.training).over(groups)
        for item in stage
        for name in item.columns
    )
