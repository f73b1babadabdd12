"""Charts that compare models: their scores, and the calibration of their quantiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import altair as alt
import polars as pl

from polars_scale.bridge.expressions import to_expr
from polars_scale.bridge.selectors import one_column, require_columns
from polars_scale.errors import DataError
from polars_scale.reports.models import Prediction, models_of
from polars_scale.scores.aggregates import QueryAggregates
from polars_scale.scores.pairs import Inputs, Pairs

_MAX_PANELS, _MAX_MODELS, _MAX_LINES, _PANELS_A_ROW = 48, 50, 10, 3
_GREY, _BLUE = "#8c96a3", "#2f6db3"
_SUFFIXES = ("_low", "_high", "_diff")


def scores(
    report: pl.DataFrame | pl.LazyFrame,
    metrics: str | Sequence[str] | None = None,
    *,
    differences: bool = False,
) -> alt.ConcatChart:
    """Each model's score with its confidence interval, in a panel for each group and metric.

    Parameters
    ----------
    report
        The result of `report`, `forecast_report` or `ps.score`. Filter it to at most 48 panels.
    metrics
        Which of its metrics to show. By default, all.
    differences
        Show each score less the baseline's. Judge a difference by these intervals: those of two
        scores can overlap even though one model is always better.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 2, 3], "a": [1, 3, 2], "b": [2, 2, 2]})
    >>> report = frame.metrics.report("y", ["a", "b"], metrics=["mae", "r2"], confidence=0.9)
    >>> len(ps.plot.scores(report).concat)
    2
    """
    table = report.lazy().collect()
    require_columns("scores", table.columns, ["prediction"])
    place = table.columns.index("prediction")
    keys, values = table.columns[:place], [c.name for c in table[:, place:] if c.dtype.is_float()]
    if metrics is None:
        derived = {name + suffix for name in values for suffix in _SUFFIXES}
        metrics = [name for name in values if name not in derived]
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    require_columns("scores", values, names)
    if differences and not all(f"{name}_diff" in values for name in names):
        raise ValueError("the report has no differences; make it with baseline=")

    n_groups, n_models = table[keys].n_unique() if keys else 1, table["prediction"].n_unique()
    if not (0 < n_groups * len(names) <= _MAX_PANELS and 0 < n_models <= _MAX_MODELS):
        raise ValueError(
            f"scores draws 1 to {_MAX_PANELS} panels of up to {_MAX_MODELS} models, not "
            f"{n_groups * len(names)} of {n_models}; filter the report, or choose metrics"
        )
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in table.iter_rows(named=True):
        groups.setdefault(tuple(f"{key} = {row[key]}" for key in keys), []).append(row)
    panels = [
        _score_panel(rows, name, differences=differences).properties(title=", ".join(title))
        for title, rows in groups.items()
        for name in names
    ]
    columns = len(names) if keys and len(names) > 1 else _PANELS_A_ROW
    return alt.concat(*panels, columns=columns)


def _score_panel(rows: list[dict[str, Any]], metric: str, *, differences: bool) -> Any:
    name, points = metric + "_diff" * differences, []
    for row in rows:
        score, low, high = (row.get(name + suffix) for suffix in ("", "_low", "_high"))
        note = "" if _is_finite(score) else f" ({'undefined' if score is None else score})"
        ends = (low, high) if _is_finite(low) and _is_finite(high) else (None, None)
        score = score if _is_finite(score) else None
        points.append(
            {"model": row["prediction"] + note, "score": score, "low": ends[0], "high": ends[1]}
        )
    title = f"{metric}, less the baseline's" if differences else metric
    scale = alt.Scale(zero=differences, padding=12)
    x = alt.X(
        "score:Q",
        title=title,
        scale=scale,
        axis=alt.Axis(tickCount=4, labelFlush=False, labelSeparation=6),
    )
    y = alt.Y("model:N", title=None, scale=alt.Scale(domain=[point["model"] for point in points]))
    base = alt.Chart(alt.InlineData(values=points))
    layers = [
        base.mark_rule(color=_BLUE, strokeWidth=2, aria=False).encode(
            x=alt.X("low:Q", title=title), x2="high", y=y
        ),
        base.mark_circle(color=_BLUE, size=70, opacity=1, aria=False).encode(x=x, y=y),
    ]
    if differences:
        layers.insert(0, base.mark_rule(color=_GREY, aria=False).encode(x=alt.datum(0)))
    return alt.layer(*layers).properties(width=220, height=26 * len(points))


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def calibration(
    frame: pl.DataFrame | pl.LazyFrame,
    truth: str | pl.Expr,
    predictions: Mapping[str, Mapping[float, Prediction]] | Mapping[float, Prediction],
) -> alt.LayerChart:
    """The share of truths at or below each predicted quantile, against its stated level.

    A calibrated model follows the diagonal. A flatter line means that its intervals are too narrow.
    Rows with a missing truth or quantile are left out.

    Parameters
    ----------
    predictions
        `{quantile: column}` for one model, or a dict of these by name for up to 10.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 2, 3, 4], "q25": 1.5, "q75": 2.5})
    >>> chart = ps.plot.calibration(frame, "y", {0.25: "q25", 0.75: "q75"})
    >>> [point["observed"] for point in chart.layer[1].data.values]
    [0.25, 0.5]
    """
    schema = frame.collect_schema()
    is_named = isinstance(predictions, Mapping) and all(isinstance(k, str) for k in predictions)
    models = models_of(
        "calibration", schema, cast(Any, predictions if is_named else {"": predictions})
    )
    if len(models) > _MAX_LINES or any(model.is_point for model in models.values()):
        raise ValueError(
            f"calibration draws up to {_MAX_LINES} models, each as {{quantile: column}}"
        )
    actual, aggregates = one_column("truth", to_expr("truth", truth), schema), QueryAggregates()
    points: list[dict[str, Any]] = []
    shares: list[pl.Expr] = []
    for name, model in models.items():
        inputs = Inputs(actual, model.columns, required=tuple(model.columns.values()))
        pairs = Pairs("calibration", inputs, aggregates, strict=False)
        for quantile, error in pairs.errors.items():
            shares.append(pairs.mean(error <= 0).alias(str(len(shares))))
            points.append({"model": name, "stated": quantile})
    observed = aggregates.of(frame.lazy(), []).select(shares).collect().row(0)
    if all(share is None for share in observed):
        raise DataError(f"calibration: no row has both {actual.name!r} and the quantiles")

    unit = alt.Scale(domain=[0, 1])
    x = alt.X("stated:Q", title="stated quantile", scale=unit)
    y = alt.Y("observed:Q", title=f"share of {actual.name} at or below it", scale=unit)
    diagonal = alt.Chart(alt.InlineData(values=[{"stated": v, "observed": v} for v in (0, 1)]))
    data = [point | {"observed": share} for point, share in zip(points, observed, strict=True)]
    colour = alt.Color("model:N", legend=alt.Legend(title=None) if is_named else None)
    lines = alt.Chart(alt.InlineData(values=data)).mark_line(point=True, aria=False)
    chart = alt.layer(
        diagonal.mark_line(color=_GREY, strokeDash=[4, 4], aria=False).encode(x=x, y=y),
        lines.encode(x=x, y=y, color=colour),
    )
    return cast(alt.LayerChart, chart.properties(width=280, height=280))
