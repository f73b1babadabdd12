"""What a scaler statistics, for people: a tidy table and a summary."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_scale.fitted.groups import Groups
from polars_scale.fitted.steps import FittedStep
from polars_scale.kernels.segments import Segments
from polars_scale.transforms.learning import FLOAT32

_SCHEMA = {"step": pl.String, "column": pl.String, "statistic": pl.String, "value": pl.Float64}


def table(steps: Sequence[FittedStep], groups: Groups | None) -> pl.DataFrame:
    """A row for each step, column, group and statistic."""
    empty = pl.DataFrame(schema=pl.Schema({**_SCHEMA, "group": pl.Int64}))
    rows = pl.concat([empty, *_rows(steps)]).with_columns(pl.col("value").fill_nan(None))
    if groups is None:
        return rows.drop("group")
    index, unseen = groups.known, groups.unseen
    is_global = pl.col("group") == index.n_groups
    rows = rows.filter(~is_global | (unseen == "global")).with_columns(
        statistic=pl.when(is_global).then("global_" + pl.col("statistic")).otherwise("statistic"),
        group=pl.when(~is_global).then("group"),
    )
    keys = {
        f"{name}_key" if name in _SCHEMA else name: key.gather(rows["group"])
        for name, key in zip(index.names, index.columns, strict=True)
    }
    return pl.DataFrame(keys | rows.drop("group").to_dict())


def _rows(steps: Sequence[FittedStep]) -> Iterator[pl.DataFrame]:
    uses: Counter[tuple[str, str]] = Counter()
    for step in steps:
        scaler = step.transform.name
        uses.update((scaler, column) for column in step.columns)
        if not step.statistics:
            continue
        names, values, rows = [], [], []
        for name, value in step.statistics.items():
            if name == FLOAT32:  # It describes the column's type, and not its values.
                continue
            if isinstance(value, Segments):
                names.append(f"{name}[" + pl.Series(value.positions).cast(pl.String) + "]")
                values.append(value.values)
                rows.append(value.groups)
            else:
                names.append(pl.Series([name]).new_from_index(0, len(value)))
                values.append(value)
                rows.append(np.arange(len(value)))
        row = np.concatenate(rows)
        order = np.argsort(row, kind="stable")
        column, group = np.divmod(row[order], step.n_groups)
        counts = (uses[scaler, name] for name in step.columns)
        yield pl.DataFrame(
            {
                "step": pl.Series([scaler if n == 1 else f"{scaler}_{n}" for n in counts])[column],
                "column": pl.Series(step.columns)[column],
                "statistic": pl.concat(names)[order],
                "value": np.concatenate(values, dtype=float)[order],
                "group": group,
            }
        )


def summary(steps: Sequence[FittedStep], groups: Groups | None) -> Iterator[str]:
    """A heading, then a line a step."""
    if groups is None:
        yield "Scaler"
    else:
        count = f"{groups.known.n_groups:,} group{'s' * (groups.known.n_groups != 1)}"
        yield f"Scaler by {_names(groups.by)} ({count}, unseen={groups.unseen!r})"
    for number, step in enumerate(steps, 1):
        yield f"  {number}. {step.transform!r} on {_names(step.columns)}"


def _names(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8:,} more" * (len(names) > 8)
