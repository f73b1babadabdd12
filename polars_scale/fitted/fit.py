"""Fitting steps to a source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.batch.keys import KeyIndex
from polars_scale.batch.passes import Stream, learn
from polars_scale.batch.sources import Source
from polars_scale.batch.table import Table
from polars_scale.bridge.columns import is_number
from polars_scale.bridge.selection import key_names, require_columns, resolve
from polars_scale.errors import DataError
from polars_scale.fitted.saved import UNSEEN
from polars_scale.fitted.scaler import Scaler
from polars_scale.fitted.steps import Chain, Link, Step, result_type
from polars_scale.kernels.segments import Array, Group, Segments
from polars_scale.scalers.base import Learned
from polars_scale.scalers.model import Model
from polars_scale.scalers.query import check_role
from polars_scale.scalers.vectors import UnitNormRows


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
    given = _flat(steps)
    arguments.choice("unseen", unseen, UNSEEN)
    min_group_size = arguments.integer("min_group_size", min_group_size, 1)
    with Table("fit", source, executor, progress, read_options) as table:
        items = [item for step in given for item in step.columns]
        named = [item for item in items if isinstance(item, str)]
        schema = table.as_numbers(table.schema(for_selectors=len(named) < len(items)), named)
        keys = key_names("fit", schema, by)
        require_columns("fit", schema, named)
        plan = _plan(given, schema, keys)
        if not keys:
            return Scaler(_fit_links(table, None, schema, plan), None, unseen)

        groups, sizes = table.groups(keys)
        if groups.is_empty():
            raise DataError("fit: the source has no rows")
        index, large = KeyIndex(groups), (sizes >= min_group_size).to_numpy()
        own = shared = None
        if large.all():
            own = _fit_links(table, index, schema, plan)
        elif large.any():
            own = _fit_links(table, KeyIndex(groups.filter(large)), schema, plan, may_be_empty=True)
        if unseen == "global" or not large.all():
            shared = _fit_links(table, None, schema, plan)
    return Scaler(_with_fallback(own, shared, large, unseen), index, unseen)


class _Planned(NamedTuple):
    """A link to fit. Those of one wave do not depend on each other, and share passes."""

    number: int
    step: Step
    columns: tuple[str, ...]
    is_vector: bool
    wave: int


def _flat(steps: tuple[Step | Sequence[Step], ...]) -> list[Step]:
    flat = [step for item in steps for step in (item if isinstance(item, list | tuple) else [item])]
    if not flat:
        raise ValueError("fit needs at least one step, such as ps.step('x').standard()")
    for step in flat:
        if not isinstance(step, Step):
            raise TypeError(f"a step looks like ps.step('x').standard(), not {step!r}")
    return flat  # type: ignore[return-value]


def _selection_columns(step: Step) -> list[str]:
    return [name for expr in step.selection.values() for name in expr.meta.root_names()]


def _plan(steps: list[Step], schema: pl.Schema, keys: list[str]) -> list[_Planned]:
    """Resolve the columns, check every type, and order the work."""
    types, plan = dict(schema), []
    ready_at: dict[str, int] = {}
    for number, step in enumerate(steps):
        scaling = step.scaling
        names = resolve(scaling.name, schema, step.columns, never=keys)
        if clash := set(names) & set(keys):
            raise ValueError(f"column {clash.pop()!r} is a key, so it cannot be scaled")
        require_columns(scaling.name, types, _selection_columns(step))
        for role, expr in step.selection.items():
            check_role(
                scaling, role, *pl.LazyFrame(schema=types).select(expr).collect_schema().popitem()
            )
        after = max((ready_at.get(name, 0) for name in _selection_columns(step)), default=0)
        plain = [n for n in names if isinstance(scaling, UnitNormRows) and not types[n].is_nested()]
        for columns in [(name,) for name in names if name not in plain] + [tuple(plain)] * bool(
            plain
        ):
            wave = max(after, *(ready_at.get(name, 0) for name in columns))
            plan.append(_Planned(number, step, columns, columns[0] in plain, wave))
            for name in columns:
                types[name] = result_type(
                    scaling, name, types[name], is_vector=name in plain, inverse=False
                )
                ready_at[name] = wave + bool(scaling.statistics)
    return plan


def _fit_links(
    table: Table,
    index: KeyIndex | None,
    schema: pl.Schema,
    plan: list[_Planned],
    *,
    may_be_empty: bool = False,
) -> list[Link]:
    links = {
        i: Link(item.number, item.columns, Model(item.step.scaling, {}), item.is_vector)
        for i, item in enumerate(plan)
        if not item.step.scaling.statistics
    }
    for wave in sorted({item.wave for i, item in enumerate(plan) if i not in links}):
        todo = {i: item for i, item in enumerate(plan) if i not in links and item.wave == wave}
        reader = _Reader.of([links[i] for i in sorted(links)], list(todo.values()), schema)
        tasks = [
            partial(Model.learn, item.step.scaling, column=item.columns[0])
            for item in todo.values()
        ]
        for (i, item), model in zip(todo.items(), learn(table, index, reader, tasks), strict=True):
            if not (may_be_empty or model.learned["count"].any()):
                raise DataError(
                    f"{model.scaling.name}: column {item.columns[0]!r} has no values to fit; "
                    "give it rows that are not missing, or leave it out"
                )
            links[i] = Link(item.number, item.columns, model)
    return [links[i] for i in range(len(plan))]


class _Reader(NamedTuple):
    """For each step of a wave: the chain that comes before it, and the columns to learn from."""

    columns: list[str]
    numbers: list[str]
    parts: list[tuple[Step, list[str], Chain]]

    @classmethod
    def of(cls, links: list[Link], todo: list[_Planned], schema: pl.Schema) -> _Reader:
        steps: dict[int, tuple[Step, list[str]]] = {}
        for item in todo:
            steps.setdefault(item.number, (item.step, []))[1].append(item.columns[0])
        parts = []
        for number, (step, names) in steps.items():
            before = [link for link in links if link.step < number]
            parts.append(
                (step, names, Chain.of(before, dict.fromkeys(names + _selection_columns(step))))
            )
        columns = list(dict.fromkeys(name for *_, chain in parts for name in chain.inputs))
        return cls(columns, [name for name in columns if is_number(schema[name])], parts)

    def streams(self, batch: pl.DataFrame, group: Group) -> list[Stream]:
        streams = []
        for step, names, chain in self.parts:
            inputs = [batch.get_column(name) for name in chain.inputs]
            chain.types({series.name: series.dtype for series in inputs})
            data = dict(zip(chain.outputs, chain.apply(inputs, group), strict=True))
            selection = {
                role: pl.DataFrame(data).with_columns(expr.alias(names[0])).get_column(names[0])
                for role, expr in step.selection.items()
            }
            for name in names:
                step.scaling.output_type(name, data[name].dtype)  # a later partition may differ
                streams.append(Stream(step.scaling.name, data[name], **selection))
        return streams


def _with_fallback(
    own: list[Link] | None, shared: list[Link] | None, large: Array, unseen: str
) -> list[Link]:
    """Statistics for every group, small ones included, and a last row for unseen groups."""
    n_large = int(large.sum())
    empty, of_all_rows = n_large, n_large + 1
    rows = np.append(
        np.where(large, np.cumsum(large) - 1, of_all_rows),
        of_all_rows if unseen == "global" else empty,
    )
    links = []
    for i, link in enumerate(own or shared or []):
        if link.model.learned:
            tables = [own[i].model.learned] if own else []
            tables += [link.model.nothing_learned(), *([shared[i].model.learned] if shared else [])]
            link = link._replace(model=Model(link.model.scaling, _gathered(tables, rows)))
        links.append(link)
    return links


def _gathered(tables: list[Learned], rows: Array) -> Learned:
    """Some rows of the tables, put end to end."""
    gathered: Learned = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table.get(name, np.zeros(len(table["count"]))) for table in tables]
        if isinstance(parts[0], Segments):
            gathered[name] = Segments.concatenate(parts).take_groups(rows)
        else:
            gathered[name] = np.concatenate(parts)[rows]
    return gathered
