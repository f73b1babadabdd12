"""Charts of the values in columns: before and after scaling, and against the truth."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, cast

import altair as alt
import numpy as np
import polars as pl

from polars_scale.bridge.columns import is_number, require_numbers
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selection import Columns, key_names, require_columns, resolve
from polars_scale.errors import DataError
from polars_scale.fitted.scaler import Scaler

_BARS, _CELLS = 40, 30
_MAX_COLUMNS, _MAX_GROUPS = 50, 12
_GREY, _BLUE, _RED = "#8c96a3", "#2f6db3", "#c8452c"


def distributions(
    frame: pl.DataFrame | pl.LazyFrame, scaler: Scaler, *, columns: Columns | None = None
) -> alt.VConcatChart:
    """A histogram of each scaled column, before and after.

    Parameters
    ----------
    columns
        Which of the scaler's columns to show, at most 50. By default, all but vectors.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1, 2, 4, 80]})
    >>> len(ps.plot.distributions(frame, ps.fit(frame, ps.step("x").box_cox())).vconcat)
    1
    """
    schema = frame.collect_schema()
    names = scaler.columns if columns is None else resolve("distributions", schema, columns)
    names = [name for name in names if name not in schema or not schema[name].is_nested()]
    if not 0 < len(names) <= _MAX_COLUMNS:
        raise ValueError(
            f"choose 1 to {_MAX_COLUMNS} plain columns with columns=, not {len(names)}"
        )
    stages = {"before": frame.lazy(), "after": scaler.transform(frame.lazy(), columns=names)}
    panels: dict[str, list[alt.Chart]] = {name: [] for name in names}
    for (stage, rows), colour in zip(stages.items(), (_GREY, _BLUE), strict=True):
        types = rows.collect_schema()
        rows = rows.select(
            (_finite(name) if is_number(types[name]) else column(name)).alias(str(i))
            for i, name in enumerate(names)
        )
        numeric = [str(i) for i, name in enumerate(names) if is_number(types[name])]
        axes = dict(
            zip(numeric, _Axis.spanning(rows, [[name] for name in numeric], _BARS), strict=True)
        )
        counts = pl.collect_all(
            [
                rows.group_by(bar=axes[i].cell(i) if i in axes else pl.col(i)).len().drop_nulls()
                for i in rows.collect_schema()
            ]
        )
        for i, (name, count) in enumerate(zip(names, counts, strict=True)):
            bars = _histogram(count, axes[str(i)]) if str(i) in axes else _labels(count)
            panels[name].append(
                bars.mark_bar(color=colour, aria=False).properties(
                    title=f"{name}, {stage}", width=300, height=110
                )
            )
    return alt.vconcat(*(alt.hconcat(*pair) for pair in panels.values()))


def errors(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: str,
    prediction: str,
    by: str | Sequence[str] | None = None,
) -> alt.VConcatChart:
    """Predicted against actual as a heat map, and a histogram of the residuals.

    Parameters
    ----------
    by
        Columns to group by. The 12 largest groups get a row each, on shared axes.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 2, 3], "p": [1, 3, 2], "store": ["a", "a", "b"]})
    >>> len(ps.plot.errors(frame, "y", "p", by="store").vconcat)
    2
    """
    schema = frame.collect_schema()
    require_columns("errors", schema, [truth, prediction])
    for name in (truth, prediction):
        require_numbers("errors", name, schema[name])
    by = key_names("errors", schema, by)
    keys = {f"key {i}": column(name) for i, name in enumerate(by)} or {"key": pl.lit(0)}
    rows = (
        frame.lazy().select(y=_finite(truth), p=_finite(prediction), **keys).drop_nulls(["y", "p"])
    )
    rows = rows.with_columns(residual=pl.col("y") - pl.col("p"))
    sizes = rows.group_by(list(keys)).len().collect()
    if sizes.is_empty():
        raise DataError(f"errors: no row has a finite value in both {truth!r} and {prediction!r}")
    shown = sizes.sort(["len", *keys], descending=[True, *[False] * len(keys)]).head(_MAX_GROUPS)
    shown = shown.sort(list(keys)).with_row_index("panel")
    rows = rows.join(shown.lazy(), on=list(keys), nulls_equal=True)

    square, residual = _Axis.spanning(rows, [["y", "p"], ["residual"]], _CELLS)
    cells, bars = pl.collect_all(
        [
            rows.group_by("panel", square.cell("y"), square.cell("p")).len(),
            rows.group_by("panel", bar=residual.cell("residual")).len(),
        ]
    )
    panels = []
    for panel, *key, size in shown.iter_rows():
        own = pl.col("panel") == panel
        histogram = _histogram(bars.filter(own), residual, f"residual: {truth} - {prediction}")
        title = [f"{name} = {value}" for name, value in zip(by, key, strict=False)]
        panels.append(
            alt.hconcat(
                _heat_map(cells.filter(own), square, truth, prediction),
                histogram.mark_bar(color=_BLUE, aria=False).properties(width=300, height=240),
                title=", ".join([*title, f"{size:,} rows"]),
            ).resolve_scale(color="independent")
        )
    chart: Any = alt.vconcat(*panels).resolve_scale(color="independent")
    if len(sizes) > len(shown):
        chart.title = f"The {len(shown)} largest of {len(sizes):,} groups"
    return cast(alt.VConcatChart, chart)


def _finite(name: str) -> pl.Expr:
    values = column(name).cast(pl.Float64)
    return pl.when(values.is_finite()).then(values)


class _Axis(NamedTuple):
    """Equal cells from `low` to `high`."""

    low: float
    high: float
    n_cells: int

    @classmethod
    def spanning(cls, rows: pl.LazyFrame, sets: list[list[str]], n_cells: int) -> list[_Axis]:
        """An axis for each set of columns, from one scan."""
        spans = (
            pl.struct(
                low=pl.min_horizontal(pl.col(names).min()),
                high=pl.max_horizontal(pl.col(names).max()),
            ).alias(str(i))
            for i, names in enumerate(sets)
        )
        ends = (
            [(span["low"] or 0, span["high"] or 0) for span in rows.select(spans).collect().row(0)]
            if sets
            else []
        )
        return [
            cls(low, high if low < high else low + max(1, abs(low) * 1e-6), n_cells)
            for low, high in ends
        ]

    @property
    def edges(self) -> list[float]:
        edges: list[float] = np.linspace(self.low, self.high, self.n_cells + 1).tolist()
        return edges

    @property
    def scale(self) -> alt.Scale:
        return alt.Scale(domain=[self.low, self.high], nice=False, zero=False)

    def cell(self, name: str) -> pl.Expr:
        share = (pl.col(name) - self.low) / (self.high - self.low)
        return (share * self.n_cells).clip(0, self.n_cells - 1).cast(pl.Int32)


def _chart(values: list[dict[str, Any]]) -> alt.Chart:
    return alt.Chart(alt.InlineData(values=values))


def _histogram(counts: pl.DataFrame, axis: _Axis, title: str | None = None) -> alt.Chart:
    rows, edges = dict(counts.select("bar", "len").iter_rows()), axis.edges
    bars = [
        {"from": edges[i], "to": edges[i + 1], "rows": rows.get(i, 0)} for i in range(axis.n_cells)
    ]
    x = alt.X("from:Q", title=title, scale=axis.scale, axis=alt.Axis(tickCount=6))
    return _chart(bars).encode(x=x, x2="to", y="rows:Q", y2=alt.datum(0))


def _labels(counts: pl.DataFrame) -> alt.Chart:
    counts = counts.top_k(_BARS, by="len")
    start = (
        pl.col("bar").cast(pl.String).str.extract(r"^[\[(](.*?),").cast(pl.Float64, strict=False)
    )
    bars = counts.sort("bar" if counts["bar"].dtype == pl.Enum else start).rename({"len": "rows"})
    return _chart(bars.to_dicts()).encode(
        x=alt.X("bar:N", title=None, sort=None, axis=alt.Axis(labelAngle=-30)), y="rows:Q"
    )


def _heat_map(counts: pl.DataFrame, axis: _Axis, truth: str, prediction: str) -> Any:
    rows, edges = {(y, p): n for y, p, n in counts.select("y", "p", "len").iter_rows()}, axis.edges
    cells = [
        {
            "y": edges[i],
            "y2": edges[i + 1],
            "p": edges[j],
            "p2": edges[j + 1],
            "rows": rows.get((i, j), 0),
        }
        for i, j in product(range(axis.n_cells), repeat=2)
    ]
    x, y = (
        alt.X("y:Q", title=truth, scale=axis.scale),
        alt.Y("p:Q", title=prediction, scale=axis.scale),
    )
    colour = alt.Color("rows:Q", scale=alt.Scale(type="log", scheme="blues"))
    heat = _chart(cells).transform_filter("datum.rows > 0").mark_rect(aria=False)
    diagonal = _chart([{"y": end, "p": end} for end in (axis.low, axis.high)])
    return alt.layer(
        heat.encode(x=x, x2="y2", y=y, y2="p2", color=colour),
        diagonal.mark_line(color=_RED, strokeWidth=1, aria=False).encode(x=x, y=y),
    ).properties(width=240, height=240)
