import re
from concurrent.futures import ThreadPoolExecutor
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
    return {
        line for node in svg.iter("{http://www.w3.org/2000/svg}text") for line in node.itertext()
    }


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
    scalers = zip(NAMES, ["binarize", "bin_quantile", *["box_cox"] * 3], strict=True)
    titles = {f"{name}, {stage} {step}" for name, step in scalers for stage in ("before", "after")}
    assert titles <= texts(ps.plot.distributions(frame, ps.fit(frame, steps)))
    for truth, prediction in pairwise(NAMES):
        assert {truth, prediction, "g.h = x.y, 50 rows"} <= texts(
            ps.plot.errors(frame.lazy(), truth, prediction, by="g.h")
        )


def test_the_bars_equal_numpy():
    frame = pl.DataFrame({"x": [*data(999)["a.b"], None, np.nan, np.inf]})
    finite = frame["x"][:999].to_numpy()
    before, after = tables(
        ps.plot.distributions(frame, ps.fit(frame, ps.step("x").log()), axes="linear")
    )
    assert (before, after) == (
        np.histogram(finite, 40)[0].tolist(),
        np.histogram(np.log(finite), 40)[0].tolist(),
    )
    y, p = data(999).to_numpy().T[:2]
    span = [min(y.min(), p.min()), max(y.max(), p.max())]
    found = tables(ps.plot.errors(data(999), *NAMES[:2], axes="linear"))
    assert np.histogram2d(y, p, 30, [span, span])[0].ravel().tolist() in found
    assert np.histogram(y - p, 30)[0].tolist() in found


def test_a_chart_does_not_grow_with_the_data():
    def sizes(frame):
        charts = (
            ps.plot.distributions(frame.lazy(), ps.fit(frame, ps.step(NAMES).log())),
            ps.plot.errors(frame, *NAMES[:2]),
        )
        return [len(chart.to_json()) for chart in charts]

    assert sizes(data(1_000_000)) == pytest.approx(sizes(data(1000)), rel=0.1)


def test_many_groups_constants_and_no_rows():
    frame = pl.DataFrame({"y": [1.0] * 99, "g": range(99)})
    assert "The 12 largest of 99 groups" in texts(ps.plot.errors(frame, "y", "y", by="g"))
    with pytest.raises(ps.DataError, match="no row"):
        ps.plot.errors(frame.clear(), "y", "y")


RANDOM = np.random.default_rng(1)
HEIGHTS = RANDOM.normal(170, 9, 5000)
TAILS = {
    "lognormal": RANDOM.lognormal(3, 2, 5000),
    "one outlier": np.append(HEIGHTS, 1e6),
    "one outlier in few rows": np.append(HEIGHTS[:20], 1e6),
    "the largest floats": np.append(HEIGHTS, [-1e308, 1e308]),
    "a marker": np.append(HEIGHTS, [-999] * 200),
    "counts": RANDOM.negative_binomial(0.5, 0.001, 5000) * RANDOM.integers(1, 9, 5000) ** 2,
    "signed": RANDOM.standard_cauchy(5000),
    "tiny": RANDOM.lognormal(-400, 5, 5000),
}


def datasets(chart, field):
    return [pl.DataFrame(rows) for rows in chart.to_dict()["datasets"].values() if field in rows[0]]


def said_to_be_outside(panel):
    return sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) rows? o", str(panel.title)))


@pytest.mark.parametrize("kind", TAILS)
def test_heavy_tails_are_spread_over_the_bars_and_every_row_is_counted(kind):
    x = TAILS[kind]
    frame = pl.DataFrame({"x": x})
    chart = ps.plot.distributions(frame, ps.fit(frame, ps.step("x").max_abs()))
    bars = datasets(chart, "from")[0]
    expected = np.histogram(x, [*bars["from"], bars["to"][-1]])[0]
    assert bars["rows"].to_list() == expected.tolist()
    assert expected.max() < 0.4 * len(x)
    assert said_to_be_outside(chart.vconcat[0].hconcat[0]) == len(x) - expected.sum() < len(x) / 10


@pytest.mark.parametrize("kind", TAILS)
def test_heavy_tails_are_spread_over_the_heat_map_and_every_row_is_counted(kind):
    y = TAILS[kind]
    p = y * np.random.default_rng(0).uniform(0.9, 1.1, len(y))
    chart = ps.plot.errors(pl.DataFrame({"y": y, "p": p}), "y", "p")
    (cells,) = datasets(chart, "y2")
    edges = np.unique([*cells["y"], *cells["y2"]])
    expected = np.histogram2d(y, p, [edges, edges])[0].ravel()
    assert cells["rows"].to_list() == expected.tolist()
    assert expected.max() < 0.4 * len(y)
    assert said_to_be_outside(chart.vconcat[0].hconcat[0]) == len(y) - expected.sum()


def test_a_panel_says_what_was_done():
    def shown(x):
        frame = pl.DataFrame({"x": x})
        scaler = ps.fit(frame, ps.step("x").log1p(), ps.step("x").standard())
        return texts(ps.plot.distributions(frame, scaler))

    assert {"x, after log1p and standard", "log scale"} <= shown(TAILS["lognormal"])
    assert "1 row off the right, to 1,000,000" in shown(TAILS["one outlier"])
    assert "rows, log scale" in shown(np.append(HEIGHTS[:50], [0] * 5000))
    assert not [text for text in shown(HEIGHTS) if "scale" in text or " off " in text]


def test_whole_numbers_fill_the_bars_evenly():
    frame = pl.DataFrame({"x": range(60)})
    assert tables(ps.plot.distributions(frame, ps.fit(frame, ps.step("x").log1p())))[0] == [2] * 30


@pytest.mark.parametrize("x", [[None, np.nan], [3.0], [1e300] * 20, [1, 1 + 2e-16], [0] * 99 + [9]])
def test_columns_with_next_to_no_spread(x):
    frame = pl.DataFrame({"x": x}, {"x": pl.Float64})
    chart = ps.plot.distributions(frame, ps.fit(frame, ps.step("x").asinh()))
    assert sum(tables(chart)[0]) == frame["x"].is_finite().sum()
    assert "x, before asinh" in texts(chart)


@pytest.mark.usefixtures("tight_memory")
@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_files_give_the_charts_of_a_frame(extension, tmp_path):
    frame = data(4000).with_columns(store=pl.int_range(4000) % 2 + 9)
    for i, part in enumerate(frame.iter_slices(2500)):
        getattr(part, f"write_{extension}")(tmp_path / f"{i}.{extension}")
    steps = ps.step(NAMES[0]).robust(), ps.step(NAMES[1]).bin_edges([1, 2], output="label")
    scaler = ps.fit(frame, steps, ps.step(NAMES[2:]).unit_norm_rows(), by="store")

    def charts(source, **options):
        return [
            ps.plot.distributions(source, scaler, columns=NAMES[:3], **options).to_dict(),
            ps.plot.errors(source, *NAMES[:2], by="store", **options).to_dict(),
        ]

    with ThreadPoolExecutor(2) as executor:
        assert charts(tmp_path) == charts(tmp_path, executor=executor) == charts(frame)


def test_the_greatest_float_has_a_bar():
    frame = pl.DataFrame({"x": [0.0, 1e308, np.finfo(float).max]})
    assert sum(tables(ps.plot.distributions(frame, ps.fit(frame, ps.step("x").max_abs())))[0]) == 3
