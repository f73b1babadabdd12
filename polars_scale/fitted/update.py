"""A fit that goes on from a scaler's running summaries, with new rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_scale.bridge.columns import unnamed
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import require_columns
from polars_scale.errors import DataError
from polars_scale.files.keys import (
    as_key,
    in_one_type,
    key_type,
    parse_keys,
    require_one_normal_form,
    typed_keys,
)
from polars_scale.files.sources import Partition
from polars_scale.fitted.fallbacks import with_fallbacks
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.plan import fit_plan, plan_for
from polars_scale.fitted.routes import Route
from polars_scale.fitted.steps import FittedStep, Step
from polars_scale.key_index import KeyIndex
from polars_scale.scheduler.table import Table
from polars_scale.statistics.running import pooled, taken


def updated(
    steps: Sequence[FittedStep], groups: Groups | None, table: Table, training: dict[str, pl.Expr]
) -> tuple[list[FittedStep], Groups | None]:
    """A scaler's parts, as a fit on its rows and those of `table` would leave them."""
    _require_summaries(steps)
    again = _with_training(steps, training)
    plan, schema, _ = plan_for(table, again, groups.by if groups else None)
    if groups is None:
        return fit_plan(plan, table, None, schema, earlier=[step.running for step in steps]), None

    index, n_old = _with_new_keys(groups.known, table), groups.known.n_groups
    old_places = np.full(index.n_groups, -1)
    old_places[index.find(groups.known.columns)] = np.arange(n_old)
    earlier = []
    for step in steps:
        starts = np.arange(len(step.columns))[:, None] * n_old
        earlier.append(
            taken(step.running, np.where(old_places < 0, -1, starts + old_places).ravel())
        )
    by_group = fit_plan(plan, table, index, schema, groups.min_size, earlier)

    def fit_overall() -> list[FittedStep]:
        with np.errstate(all="ignore"):
            overall = [step.running and pooled(step.running, len(step.columns)) for step in steps]
        return fit_plan(plan, table, None, schema, earlier=overall)

    return with_fallbacks(by_group, fit_overall, groups.unseen), groups._replace(known=index)


def _require_summaries(steps: Sequence[FittedStep]) -> None:
    for place, step in enumerate(steps):
        if step.running or not step.statistics:
            continue
        name = step.columns[0]
        if step.transform.summary_kind is None:
            reason = "needs more than counts, moments and extremes"
        elif learned := [
            own for own in step.columns if Route(steps[:place], [own]).uses_statistics
        ]:
            name, reason = learned[0], "was fitted on the output of another step that learns"
        else:
            reason = "was saved in format version 1, which has no running summaries"
        raise DataError(
            f"update: {step.transform!r} on column {name!r} {reason}; "
            "refit on the old and the new rows together"
        )


def _with_training(steps: Sequence[FittedStep], given: dict[str, pl.Expr]) -> list[Step]:
    """Each step that had `fit_on` or `weights` gets them again. If none had, all get them."""
    had = {role for step in steps for role in step.training}
    for role in sorted(had):
        first, *others = (step for step in steps if role in step.training)
        if other := next((s for s in others if s.training[role] != first.training[role]), None):
            raise DataError(
                f"update: {first.transform!r} and {other.transform!r} were fitted with different "
                f"{role}, but an update takes one; refit on the old and the new rows together"
            )
        if role not in given:
            raise DataError(
                f"update: {first.transform!r} on column {first.columns[0]!r} was fitted with "
                f"{role}; pass {role}= for the new rows too"
            )
    return [
        Step(
            tuple(step.columns),
            step.transform,
            {
                role: expr
                for role, expr in given.items()
                if role in step.training or role not in had
            },
        )
        for step in steps
    ]


def _with_new_keys(known: KeyIndex, table: Table) -> KeyIndex:
    """The known keys and the table's, in order. Their type widens only if a new key needs it."""
    keys = known.keys
    parts = table.map(partial(_unseen_keys, known), table.partitions)
    for unseen, partition in zip(parts, table.partitions, strict=True):
        if unseen.is_empty():
            continue
        pairs = zip(known.names, keys.get_columns(), unseen.get_columns(), strict=True)
        columns = {str(i): _joined(*pair, is_text=partition.is_csv) for i, pair in enumerate(pairs)}
        distinct = pl.DataFrame(columns).unique().sort(list(columns))
        keys = pl.DataFrame(dict(zip(known.names, distinct.get_columns(), strict=True)))
        for name, key in zip(known.names, distinct, strict=True):
            if partition.is_text and key.dtype == pl.String:
                require_one_normal_form(name, key)
    return known if keys is known.keys else KeyIndex(keys)


def _unseen_keys(known: KeyIndex, partition: Partition) -> pl.DataFrame:
    def distinct(frame: pl.LazyFrame) -> pl.DataFrame:
        require_columns("update", frame.collect_schema(), known.names)
        keys = (column(name).alias(str(i)) for i, name in enumerate(known.names))
        return frame.select(keys).unique().collect()

    keys = partition.read(distinct)
    for name, dtype, cells in zip(known.names, known.keys.dtypes, keys, strict=True):
        if partition.is_csv and dtype.is_integer() and _are_codes(cells):
            raise DataError(
                f"update: key column {name!r} held integers in the fit, but now holds text, such "
                "as 01 or A3; refit on the old and the new rows together"
            )
    found = known.find(keys.get_columns(), as_text=known.names if partition.is_csv else ())
    return keys.filter(found == known.n_groups)


def _are_codes(cells: pl.Series) -> bool:
    """Whether a fit would keep these cells as text, so that 01 and 1 are different keys."""
    return (
        cells.dtype == pl.String
        and typed_keys(cells).dtype == pl.String
        and not parse_keys(cells, pl.Int64())[1].all()
    )


def _joined(name: str, old: pl.Series, new: pl.Series, *, is_text: bool) -> pl.Series:
    old, new = unnamed(old), unnamed(new).cast(key_type(name, new.dtype))
    converted, intact = as_key(name, new, old, is_text=is_text)
    parts = [old, converted if np.all(intact) else new]
    return pl.concat(in_one_type(name, parts, has_text=is_text), rechunk=True)
