"""Run a metric in every mode, and check that they agree."""

import math

import polars as pl
import pytest
from operations import both_engines

import polars_scale as ps


def same(a, b):
    return a == b or (None not in (a, b) and a == pytest.approx(b, rel=1e-10, nan_ok=True))


def score(frame, op, **options):
    """The metric of `y` against `p`, on which a query, a group, a report and passes all agree."""
    expr = op.on(pl.col("y").metrics, "p", **options)
    result = both_engines(frame, lambda f: f.select(expr))
    assert result.schema == {"y": pl.Float64}
    value = result.item()
    one_group = frame.with_columns(g=0)
    for grouped in (
        both_engines(one_group, lambda f: f.group_by("g").agg(expr)),
        both_engines(one_group, lambda f: f.select(expr.over("g"))),
    ):
        assert all(same(other, value) for other in grouped["y"])
    report = frame.metrics.report("y", op.models("p"), metrics=op.text, **options)
    failed = report["n"][0] == 0 and report["n_missing"][0] > 0
    assert same(report[0, -1], math.nan if failed else value)
    in_passes = ps.score([frame[:2], frame[2:]], "y", op.models("p"), metrics=op.text, **options)
    assert all(same(a, b) for a, b in zip(in_passes.row(0), report.row(0), strict=True))
    return value


def every_mode(frame, op, weights=None):
    """A call for each interface. Each returns the score."""
    expr, options = op.on(pl.col("y").metrics, "p", weights=weights), {"weights": weights}
    lazy, parts = frame.lazy(), [frame[:1], frame[1:]]
    return [
        lambda: frame.select(expr).item(),
        lambda: lazy.select(expr).collect().item(),
        lambda: lazy.group_by(g=pl.col("y").is_null()).agg(expr).collect()["y"].item(),
        lambda: op.on(frame["y"].metrics, frame["p"], weights=weights and frame[weights]),
        lambda: frame.metrics.report("y", op.models("p"), metrics=op.text, **options)[0, -1],
        lambda: ps.score(parts, "y", op.models("p"), metrics=op.text, **options)[0, -1],
    ]
