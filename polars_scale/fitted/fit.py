"""Fitting steps to a source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from polars_scale import arguments
from polars_scale.bridge.selection import key_names, require_columns
from polars_scale.errors import DataError
from polars_scale.files.sources import Source
from polars_scale.fitted.plan import fit_plan, plan_steps
from polars_scale.fitted.saved import UNSEEN
from polars_scale.fitted.scaler import Scaler
from polars_scale.fitted.steps import FittedStep, Step
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.keys import KeyIndex
from polars_scale.scalers.base import concatenated
from polars_scale.scheduler.table import Table


def fit(
    source: Source,
    *steps: Step | Sequence[Step],
    by: str | Sequence[str] | None = None,
    unseen: Literal["raise", "global", "null"] = "raise",
    min_group_size: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> Scaler:
    """Learn the statistics of some steps, each on the output of those before it.

    Parameters
    ----------
    source
        A DataFrame, a LazyFrame, a path, a glob, or a list of them taken as one table. All but
        a single DataFrame are read in a few passes, in bounded memory.
    steps
        Made with `ps.step`. Selectors see the source's columns, less the keys.
    by
        The columns to group by. A null key is a group like any other.
    unseen
        What a group that the fit never saw gets: an error, the statistics of all rows, or null.
    min_group_size
        Groups with fewer rows get the statistics of all rows.
    executor
        Runs the work on each partition, as Dask's `client.get_executor()` does.
    progress
        Whether to show progress. By default, long work does on a terminal or in a notebook.
    read_options
        Passed to Polars' scanner. For CSV, `encoding` may be any that Python knows.

    Examples
    --------
    >>> train = pl.DataFrame({"store": ["a", "a", "b", "b"], "sales": [1, 3, 10, 30]})
    >>> scaler = ps.fit(train, ps.step("sales").standard(), by="store")
    >>> scaler.transform(pl.DataFrame({"store": ["b"], "sales": [40]})).rows()
    [('b', 2.0)]
    """
    with Table("fit", source, executor, progress, read_options) as table:
        return fit_table(table, _flat(steps), by=by, unseen=unseen, min_group_size=min_group_size)


def fit_table(
    table: Table,
    steps: list[Step],
    *,
    by: str | Sequence[str] | None,
    unseen: str,
    min_group_size: int,
) -> Scaler:
    """`fit`, on a source that is already open."""
    arguments.choice("unseen", unseen, UNSEEN)
    min_group_size = arguments.integer("min_group_size", min_group_size, 1)
    items = [item for step in steps for item in step.columns]
    selections = [expr for step in steps for expr in step.selection.values()]
    schema = table.schema([*items, *selections])
    keys = key_names("fit", schema, by)
    require_columns("fit", schema, (item for item in items if isinstance(item, str)))
    plan = plan_steps(steps, schema, keys, table.never_selected)
    table.require_rowwise(selections, schema)
    if not keys:
        return Scaler(_with_values(fit_plan(plan, table, None, schema)), None, unseen)

    groups, sizes = table.groups(keys)
    if groups.is_empty():
        raise DataError("fit: the source has no rows, so no values to fit")
    index, large = KeyIndex(groups), (sizes >= min_group_size).to_numpy()
    own: Sequence[FittedStep | None] = [None] * len(plan)
    shared = own
    if large.any():
        own = fit_plan(
            plan, table, index if large.all() else KeyIndex(groups.filter(large)), schema
        )
    if unseen == "global" or not large.all():
        shared = fit_plan(plan, table, None, schema)
    merged = [_with_fallback(*pair, large, unseen) for pair in zip(own, shared, strict=True)]
    return Scaler(_with_values(merged), index, unseen)


def _flat(steps: tuple[Step | Sequence[Step], ...]) -> list[Step]:
    flat = [step for item in steps for step in (item if isinstance(item, list | tuple) else [item])]
    if not flat:
        raise ValueError("fit needs at least one step, such as ps.step('x').standard()")
    for step in flat:
        if not isinstance(step, Step):
            raise TypeError(f"a step looks like ps.step('x').standard(), not {step!r}")
    return flat  # type: ignore[return-value]


def _with_values(steps: list[FittedStep]) -> list[FittedStep]:
    for step in (step for step in steps if step.model.learned):
        has_values = step.model.learned["count"].reshape(len(step.columns), -1).any(axis=1)
        if not has_values.all():
            raise DataError(
                f"{step.scaling.name}: column {step.columns[has_values.argmin()]!r} has no values "
                "to fit; give it rows that are not missing, or leave it out"
            )
    return steps


def _with_fallback(
    own: FittedStep | None, shared: FittedStep | None, large: Array, unseen: str
) -> FittedStep:
    """Statistics for every group, small ones included, and then a row for unseen groups."""
    step = own or shared
    assert step is not None
    if not step.model.learned:
        return step
    scaling, column = step.scaling, np.arange(len(step.columns))[:, None]
    nothing = {"count": np.zeros(1, np.int64)} | {
        name: Segments(np.empty(0)) if name in scaling.lists else np.array([np.nan])
        for name in scaling.statistics
    }
    table = concatenated([nothing, *(part.model.learned for part in (own, shared) if part)])
    of_group = column * large.sum() + np.cumsum(large)
    of_all_rows = 1 + len(column) * large.sum() + column
    rows = np.hstack(
        [np.where(large, of_group, of_all_rows), of_all_rows * (unseen == "global")]
    ).ravel()
    learned = {
        name: v.take_groups(rows) if isinstance(v, Segments) else v[rows]
        for name, v in table.items()
    }
    return FittedStep(scaling, step.columns, step.vector, learned)
