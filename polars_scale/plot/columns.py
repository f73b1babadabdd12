"""Charts of the values in columns: before and after scaling, and against the truth."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise, product
from typing import Any, Literal, NamedTuple, cast

import altair as alt
import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import is_number, require_numbers, to_floats
from polars_scale.bridge.selectors import Columns, key_names, listed, resolve
from polars_scale.errors import DataError
from polars_scale.files.sources import Source
from polars_scale.fitted.eager import transform_frame
from polars_scale.fitted.scaler import Scaler
from polars_scale.kernels.rows import Array
from polars_scale.key_index import KeyIndex
from polars_scale.plot.axes import Axis
from polars_scale.plot.counting import Counts, View, axes_of, counts_of
from polars_scale.reports.batches import schema_for
from polars_scale.scheduler.table import Table

_BARS, _CELLS = 40, 30
_MAX_COLUMNS, _MAX_GROUPS = 50, 12
_GREY, _BLUE, _RED = "#8c96a3", "#2f6db3", "#c8452c"
_SCALE_NOTES = {"linear": [], "log": ["log scale"], "symlog": ["log scale, linear near 0"]}
_OUTSIDE = -1


def distributions(
    frame: Source,
    scaler: Scaler,
    *,
    columns: Columns | None = None,
    axes: Literal["auto", "linear"] = "auto",
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> alt.VConcatChart:
    """A histogram of each scaled column, before and after.

    Parameters
    ----------
    frame, executor, progress, read_options
        Any source that `fit` takes, and its options.
    columns
        Which of the scaler's columns to show, at most 50. By default, all but vectors.
    axes
        Where tails would squeeze the bulk into a bar or two, "auto" trims them or takes a log
        scale, and the panel says so. "linear" shows the whole range as it is.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, 4, 80]})
    >>> len(ps.plot.distributions(frame, ps.fit(frame, ps.step("x").box_cox())).vconcat)
    1
    """
    prefer = _preference(axes, "trim")
    with Table("distributions", frame, executor, progress, read_options) as table:
        chosen = scaler.columns if columns is None else listed(columns)
        schema = schema_for(table, chosen, [scaler.by])
        names = [n for n in resolve("distributions", schema, chosen) if not schema[n].is_nested()]
        if not 0 < len(names) <= _MAX_COLUMNS:
            raise ValueError(
                f"choose 1 to {_MAX_COLUMNS} plain columns with columns=, not {len(names)}"
            )
        route = scaler._route(names, inverse=False, outside=None)
        groups = scaler._groups_of(route)
        keys = list(groups.by) if groups else []
        transform = partial(transform_frame, route, groups, "", as_text=_text_keys(table, keys))
        stages = _Stages(names, transform)
        view = partial(View, [*route.inputs, *keys], route.inputs)
        chosen_axes = axes_of(table, view(stages.numbers), _BARS, [prefer] * 2 * len(names))
        counts = counts_of(table, view(partial(stages.bars, chosen_axes)))

    blank = pl.DataFrame(schema={name: schema[name] for name in [*route.inputs, *keys]})
    panels = []
    for (name, stage), values, axis, own in zip(
        product(names, ("before", "after")), stages.of(blank), chosen_axes, counts, strict=True
    ):
        steps = " and ".join(step.transform.name for step, its in route.steps if name in its)
        bars, notes = (
            _histogram(own, axis) if is_number(values.dtype) else (_labels(own, values.dtype), [])
        )
        panels.append(
            bars.mark_bar(color=_GREY if stage == "before" else _BLUE, aria=False).properties(
                title=_title(f"{name}, {stage} {steps}", notes), width=300, height=110
            )
        )
    return alt.vconcat(*map(alt.hconcat, panels[::2], panels[1::2]))


def errors(
    frame: Source,
    truth: str,
    prediction: str,
    by: str | Sequence[str] | None = None,
    *,
    axes: Literal["auto", "linear"] = "auto",
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> alt.VConcatChart:
    """Predicted against actual as a heat map, and a histogram of the residuals.

    Parameters
    ----------
    by
        Columns to group by. The 12 largest groups get a row each, on shared axes.
    frame, axes, executor, progress, read_options
        As in `distributions`.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 2, 3], "p": [1, 3, 2], "store": ["a", "a", "b"]})
    >>> len(ps.plot.errors(frame, "y", "p", by="store").vconcat)
    2
    """
    preferences = [_preference(axes, "log"), _preference(axes, "trim")]
    with Table("errors", frame, executor, progress, read_options) as table:
        schema = schema_for(table, [truth, prediction], [by])
        for name in (truth, prediction):
            require_numbers("errors", name, schema[name])
        by = key_names("errors", schema, by)
        view = partial(View, list(dict.fromkeys([truth, prediction, *by])), [truth, prediction])
        index = table.index(by) if by else None
        pairs = _Pairs(truth, prediction, index, _text_keys(table, by))
        (sizes,) = counts_of(table, view(pairs.groups))
        if not sizes:
            raise DataError(
                f"errors: no row has a finite value in both {truth!r} and {prediction!r}"
            )
        shown = sorted(sorted(sizes, key=lambda group: (-sizes[group], group))[:_MAX_GROUPS])
        pairs = pairs._replace(index=index and KeyIndex(index.keys[shown]))
        square, residual = axes_of(table, view(pairs.numbers), _CELLS, preferences)
        counts = counts_of(table, view(partial(pairs.cells, square, residual)))

    panels = []
    for group, cells, bars in zip(shown, counts[::2], counts[1::2], strict=True):
        histogram, notes = _histogram(bars, residual, f"residual: {truth} - {prediction}")
        key = index.keys.row(group, named=True) if index else {}
        title = [f"{name} = {value}" for name, value in key.items()]
        panels.append(
            alt.hconcat(
                _heat_map(cells, square, truth, prediction),
                histogram.mark_bar(color=_BLUE, aria=False).properties(
                    title=_title(None, notes), width=300, height=240
                ),
                title=", ".join([*title, _rows(sizes[group])]),
            ).resolve_scale(color="independent")
        )
    chart: Any = alt.vconcat(*panels).resolve_scale(color="independent")
    if len(sizes) > len(shown):
        chart.title = f"The {len(shown)} largest of {len(sizes):,} groups"
    return cast(alt.VConcatChart, chart)


def _preference(axes: str, prefer: str) -> str:
    arguments.choice("axes", axes, ("auto", "linear"))
    return prefer if axes == "auto" else axes


def _text_keys(table: Table, keys: list[str]) -> list[str]:
    return keys if any(partition.is_csv for partition in table.partitions) else []


class _Stages(NamedTuple):
    """Each column before and after a transform."""

    names: list[str]
    transform: Callable[[pl.DataFrame], pl.DataFrame]

    def of(self, batch: pl.DataFrame) -> list[pl.Series]:
        frames = batch, self.transform(batch)
        return [frame.get_column(name) for name in self.names for frame in frames]

    def numbers(self, batch: pl.DataFrame) -> list[pl.Series]:
        return [pl.Series(_finite(values)) for values in self.of(batch)]

    def bars(self, axes: list[Axis], batch: pl.DataFrame) -> list[pl.Series]:
        return [
            pl.Series(axis.cells(_finite(values))) if is_number(values.dtype) else values
            for values, axis in zip(self.of(batch), axes, strict=True)
        ]


def _finite(values: pl.Series) -> Array:
    """The finite numbers of a column. Labels have none."""
    floats = to_floats(values) if is_number(values.dtype) else np.empty(0)
    is_finite = np.isfinite(floats)
    return floats if is_finite.all() else floats[is_finite]


class _Pairs(NamedTuple):
    """The rows with a finite truth and prediction, in the groups of an index."""

    truth: str
    prediction: str
    index: KeyIndex | None  # type: ignore[assignment]
    as_text: list[str]

    @property
    def n_groups(self) -> int:
        return self.index.n_groups if self.index else 1

    def of(self, batch: pl.DataFrame) -> tuple[Array, Array, Array, Array]:
        """The group, truth, prediction and residual of each."""
        y, p = (to_floats(batch.get_column(name)) for name in (self.truth, self.prediction))
        group = np.zeros(batch.height, np.intp)
        if self.index:
            keys = [batch.get_column(name) for name in self.index.names]
            group = self.index.find(keys, as_text=self.as_text)
        with np.errstate(all="ignore"):
            residual = y - p
        kept = np.isfinite(residual) & (group < self.n_groups)
        if kept.all():
            return group, y, p, residual
        return group[kept], y[kept], p[kept], residual[kept]

    def groups(self, batch: pl.DataFrame) -> list[pl.Series]:
        return [pl.Series(self.of(batch)[0])]

    def numbers(self, batch: pl.DataFrame) -> list[pl.Series]:
        _, y, p, residual = self.of(batch)
        return [pl.Series(np.concatenate([y, p])), pl.Series(residual)]

    def cells(self, square: Axis, line: Axis, batch: pl.DataFrame) -> list[pl.Series]:
        """For each group: the cells of its heat map, row by row, and then its bars."""
        group, y, p, residual = self.of(batch)
        i, j, n = square.cells(y), square.cells(p), square.n_cells
        is_inside = (np.minimum(i, j) >= 0) & (np.maximum(i, j) < n)
        both = np.where(is_inside, i * n + j, _OUTSIDE), line.cells(residual)
        return [pl.Series(cells[group == own]) for own in range(self.n_groups) for cells in both]


def _chart(values: list[dict[str, Any]]) -> alt.Chart:
    return alt.Chart(alt.InlineData(values=values))


def _title(text: str | None, notes: list[str]) -> alt.Title:
    """A title over some notes. With no text, Vega would draw no subtitle either."""
    if text is None:
        return alt.Title(notes or "", fontSize=10, fontWeight="normal")
    return alt.Title(text, subtitle=notes or "", subtitleFontSize=10)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.4g}'):,.9g}"


def _histogram(counts: Counts, axis: Axis, title: str | None = None) -> tuple[alt.Chart, list[str]]:
    """The bars, and what a reader must know about their axis."""
    bars = [
        {"from": start, "to": end, "rows": counts[i]}
        for i, (start, end) in enumerate(pairwise(axis.edges))
    ]
    notes = [*_SCALE_NOTES[axis.scale.kind]]
    if below := counts[-1]:
        notes.append(f"{_rows(below)} off the left, to {_rounded(axis.least)}")
    if above := counts[axis.n_cells]:
        notes.append(f"{_rows(above)} off the right, to {_rounded(axis.greatest)}")
    y = alt.Y("rows:Q")
    *_, second, tallest = sorted([0, *(counts[i] for i in range(axis.n_cells))])
    if tallest > 20 * second > 0:  # One bar, such as the zeros, would flatten all the others.
        ticks = [0, *(10**power for power in range(1, len(str(tallest))))]
        y = y.scale(type="symlog").axis(values=ticks, title="rows, log scale")
    x = alt.X("from:Q", **axis.encoding(title))
    return _chart(bars).encode(x=x, x2="to", y=y, y2=alt.datum(0)), notes


def _labels(counts: Counts, dtype: pl.DataType) -> alt.Chart:
    bars = pl.DataFrame(counts.most_common(_BARS), {"bar": dtype, "rows": pl.Int64}, orient="row")
    start = (
        pl.col("bar").cast(pl.String).str.extract(r"^[\[(](.*?),").cast(pl.Float64, strict=False)
    )
    return _chart(bars.sort("bar" if dtype == pl.Enum else start, "bar").to_dicts()).encode(
        x=alt.X("bar:N", title=None, sort=None, axis=alt.Axis(labelAngle=-30)), y="rows:Q"
    )


def _heat_map(counts: Counts, axis: Axis, truth: str, prediction: str) -> Any:
    cells = [
        {"y": y, "y2": y2, "p": p, "p2": p2, "rows": counts[cell]}
        for cell, ((y, y2), (p, p2)) in enumerate(product(pairwise(axis.edges), repeat=2))
    ]
    x, y = alt.X("y:Q", **axis.encoding(truth)), alt.Y("p:Q", **axis.encoding(prediction))
    colour = alt.Color("rows:Q", scale=alt.Scale(type="log", scheme="blues"))
    heat = _chart(cells).transform_filter("datum.rows > 0").mark_rect(aria=False)
    diagonal = _chart([{"y": end, "p": end} for end in (axis.edges[0], axis.edges[-1])])
    outside = [f"{_rows(counts[_OUTSIDE])} outside"] if counts[_OUTSIDE] else []
    return alt.layer(
        heat.encode(x=x, x2="y2", y=y, y2="p2", color=colour),
        diagonal.mark_line(color=_RED, strokeWidth=1, aria=False).encode(x=x, y=y),
    ).properties(title=_title(None, _SCALE_NOTES[axis.scale.kind] + outside), width=240, height=240)
