from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert

import polars_scale as ps

NAMES = ["a.b", "c[0]", "d:Q", "<i>\"e'\\", "^f$"]


def texts(chart):
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_json()))
    return {"".join(node.itertext()) for node in svg.iter("{http://www.w3.org/2000/svg}text")}


def tables(chart):
    return [[row.get("rows") for row in rows] for rows in chart.to_dict()["datasets"].values()]


def data(n):
    return pl.DataFrame(np.random.default_rng(0).lognormal(size=(n, len(NAMES))), NAMES)


def test_names_stay_plain_text():
    frame = data(50).with_columns(pl.lit("x.y").alias("g.h"))
    steps = [
        ps.step(NAMES[0]).binarize(1),
        ps.step(NAMES[1]).bin_quantile(3, output="label"),
        ps.step(NAMES[2:]).box_cox(),
    ]
    assert {f"{name}, {stage}" for name in NAMES for stage in ("before", "after")} <= texts(
        ps.plot.distributions(frame, ps.fit(frame, steps))
    )
    for truth, prediction in pairwise(NAMES):
        assert {truth, prediction, "g.h = x.y, 50 rows"} <= texts(
            ps.plot.errors(frame.lazy(), truth, prediction, by="g.h")
        )


def test_the_bars_equal_numpy():
    frame = pl.DataFrame({"x": [*data(999)["a.b"], None, np.nan, np.inf]})
    finite = frame["x"][:999].to_numpy()
    before, after = tables(ps.plot.distributions(frame, ps.fit(frame, ps.step("x").log())))
    assert (before, after) == (
        np.histogram(finite, 40)[0].tolist(),
        np.histogram(np.log(finite), 40)[0].tolist(),
    )
    y, p = data(999).to_numpy().T[:2]
    span = [min(y.min(), p.min()), max(y.max(), p.max())]
    found = tables(ps.plot.errors(data(999), *NAMES[:2]))
    assert np.histogram2d(y, p, 30, [span, span])[0].ravel().tolist() in found
    assert np.histogram(y - p, 30)[0].tolist() in found


def test_a_chart_does_not_grow_with_the_data():
    def sizes(frame):
        charts = (
            ps.plot.distributions(frame.lazy(), ps.fit(frame, ps.step(NAMES).log())),
            ps.plot.errors(frame, *NAMES[:2]),
        )
        return [len(chart.to_json()) for chart in charts]

    assert sizes(data(1_000_000)) == pytest.approx(sizes(data(1000)), rel=0.05)


def test_many_groups_constants_and_no_rows():
    frame = pl.DataFrame({"y": [1.0] * 99, "g": range(99)})
    assert "The 12 largest of 99 groups" in texts(ps.plot.errors(frame, "y", "y", by="g"))
    with pytest.raises(ps.DataError, match="no row"):
        ps.plot.errors(frame.clear(), "y", "y")
