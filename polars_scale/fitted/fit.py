"""Fitting steps to a source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_scale import arguments
from polars_scale.errors import DataError
from polars_scale.files.sources import Source
from polars_scale.fitted.fallbacks import with_fallbacks
from polars_scale.fitted.groups import UNSEEN, Groups
from polars_scale.fitted.plan import fit_plan, plan_for
from polars_scale.fitted.scaler import Scaler
from polars_scale.fitted.steps import FittedStep, Step, flattened, with_training
from polars_scale.scheduler.table import Table


def fit(
    source: Source,
    *steps: Step | Sequence[Step],
    by: str | Sequence[str] | None = None,
    unseen: Literal["raise", "global", "null"] = "raise",
    min_group_size: int = 1,
    fit_on: str | pl.Expr | None = None,
    weights: str | pl.Expr | None = None,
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
        Made with `ps.step`. Selectors see the source's columns, less the keys and the columns
        that are given as `weights` or `fit_on`.
    by
        The columns to group by. A null key is a group like any other.
    unseen
        What a group that the fit never saw gets: an error, the statistics of all rows, or null.
        A group with no fitted values in a column is unseen for that column.
    min_group_size
        A group with fewer fitted values in a column gets the statistics of all rows there.
    fit_on, weights
        The rows to learn from, and how many rows each counts as, for every step that does not
        have its own. A row of zero or missing weight is left out.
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
        return fit_table(
            table,
            flattened("fit", steps),
            by=by,
            unseen=unseen,
            min_group_size=min_group_size,
            fit_on=fit_on,
            weights=weights,
        )


def fit_table(
    table: Table,
    steps: list[Step],
    *,
    by: str | Sequence[str] | None,
    unseen: str,
    min_group_size: int,
    fit_on: str | pl.Expr | None = None,
    weights: str | pl.Expr | None = None,
) -> Scaler:
    """`fit`, on a source that is already open."""
    arguments.choice("unseen", unseen, UNSEEN)
    min_group_size = arguments.integer("min_group_size", min_group_size, 1)
    plan, schema, keys = plan_for(table, with_training(steps, fit_on, weights), by)
    if not keys:
        return Scaler(_with_values(fit_plan(plan, table, None, schema)), None)

    index = table.index(keys)
    if not index.n_groups:
        raise DataError("fit: the source has no rows, so no values to fit")
    by_group = fit_plan(plan, table, index, schema, min_group_size)
    fit_overall = partial(fit_plan, plan, table, None, schema)
    fitted = with_fallbacks(by_group, fit_overall, unseen)
    return Scaler(_with_values(fitted), Groups(index, unseen, unseen == "raise", min_group_size))


def _with_values(steps: list[FittedStep]) -> list[FittedStep]:
    for step in (step for step in steps if step.statistics):
        has_values = step.statistics["count"].reshape(len(step.columns), -1).any(axis=1)
        if not has_values.all():
            raise DataError(
                f"{step.transform.name}: column {step.columns[has_values.argmin()]!r} has no "
                "values to fit; give it rows that are not missing, or leave it out"
            )
    return steps
