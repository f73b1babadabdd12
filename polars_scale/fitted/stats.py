"""What a scaler learned, for people: a tidy table and a summary."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import polars as pl

from polars_scale.batch.keys import KeyIndex
from polars_scale.fitted.steps import Link
from polars_scale.kernels.segments import Segments

_SCHEMA = {"step": pl.String, "column": pl.String, "statistic": pl.String, "value": pl.Float64}


def table(links: Sequence[Link], index: KeyIndex | None, unseen: str) -> pl.DataFrame:
    """A row for each link, group and statistic."""
    empty = pl.DataFrame(schema=pl.Schema({**_SCHEMA, "group": pl.Int64}))
    rows = pl.concat([empty, *_rows(links)]).with_columns(pl.col("value").fill_nan(None))
    if index is None:
        return rows.drop("group")
    is_global = pl.col("group") == index.n_groups
    rows = rows.filter(~is_global | (unseen == "global")).with_columns(
        statistic=pl.when(is_global).then("global_" + pl.col("statistic")).otherwise("statistic"),
        group=pl.when(~is_global).then("group"),
    )
    keys = [
        key.gather(rows["group"]).alias(f"{key.name}_key" if key.name in _SCHEMA else key.name)
        for key in index.keys
    ]
    return pl.DataFrame([*keys, *rows.drop("group")])


def _rows(links: Sequence[Link]) -> Iterator[pl.DataFrame]:
    uses: Counter[tuple[str, str]] = Counter()
    for link in links:
        name, column = link.model.scaling.name, link.columns[0]
        uses[name, column] += 1
        names, values, groups = [], [], []
        for statistic, value in link.model.learned.items():
            if isinstance(value, Segments):
                names.append(f"{statistic}[" + pl.Series(value.positions).cast(pl.String) + "]")
                values.append(value.values)
                groups.append(value.groups)
            else:
                names.append(pl.Series([statistic]).new_from_index(0, len(value)))
                values.append(value)
                groups.append(np.arange(len(value)))
        if names:
            step = name if uses[name, column] == 1 else f"{name}_{uses[name, column]}"
            group = np.concatenate(groups)
            columns = [step, column, pl.concat(names), np.concatenate(values, dtype=float)]
            rows = pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True)) | {"group": group})
            yield rows[np.argsort(group, kind="stable")]


def summary(links: Sequence[Link], index: KeyIndex | None, unseen: str) -> Iterator[str]:
    """A heading, then a line a step."""
    if index is None:
        yield "Scaler"
    else:
        groups = f"{index.n_groups:,} group{'s' * (index.n_groups != 1)}"
        yield f"Scaler by {_names(index.keys.columns)} ({groups}, unseen={unseen!r})"
    for number, (_, same_step) in enumerate(groupby(links, lambda link: link.step), 1):
        own = list(same_step)
        columns = _names([name for link in own for name in link.columns])
        yield f"  {number}. {own[0].model.scaling!r} on {columns}"


def _names(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + f" and {len(names) - 8:,} more" * (len(names) > 8)
