import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from operations import LEARNED, assert_close, both_engines, ids
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal, assert_series_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import polars_scale as ps

STANDARD = ps.step("x").standard()
KEYS = [
    pl.Series(["a", "", None]),
    pl.Series(["a", "売", None], dtype=pl.Categorical),
    pl.Series(["z", "a", None], dtype=pl.Enum(["z", "a"])),
    pl.Series([-1, 0, None], dtype=pl.Int8),
    pl.Series([2**64 - 1, 2**64 - 2, None], dtype=pl.UInt64),
    pl.Series([True, False, None]),
    pl.Series([0.1, math.nan, None]),
    pl.Series([Decimal("1.10"), Decimal("2.25"), None]),
    pl.Series([date(2020, 1, 1), date(1969, 1, 2), None]),
    pl.Series([datetime(2020, 1, 1), datetime(2020, 1, 2), None]).dt.replace_time_zone(
        "Asia/Tokyo"
    ),
    pl.Series([time(1), time(2), None]),
    pl.Series([timedelta(1), timedelta(2), None]),
]


def test_a_chain_equals_a_scikit_learn_pipeline(frame):
    train, test = frame[:150], frame[150:]
    scaler = ps.fit(train, ps.step("y").log1p(), ps.step("y", "p").standard())
    peer = make_pipeline(FunctionTransformer(np.log1p, np.expm1), StandardScaler()).fit(
        train["y"].to_numpy()[:, None]
    )
    assert_allclose(
        scaler.transform(test)["y"], peer.transform(test["y"].to_numpy()[:, None])[:, 0]
    )
    guesses = pl.DataFrame({"guess": [-1.0, 0.5]})
    back = both_engines(
        guesses, lambda f: f.with_columns(scaler.inverse_expr("y", pl.col("guess")))
    )
    assert_allclose(back, peer.inverse_transform(guesses.to_numpy()))


@pytest.mark.parametrize(
    "fit_on", [pl.col("p") < 9, pl.all_horizontal(cs.float().is_not_nan()), pl.nth(2) > 3], ids=str
)
def test_weights_and_fit_on_read_the_source_as_in_a_chain_of_expressions(frame, fit_on):
    options = {"weights": cs.by_name("p"), "fit_on": fit_on}
    steps = ps.step("p", "y").min_max(), ps.step("y").standard(**options)
    expected = frame.select(pl.col("y").scale.min_max().scale.standard(**options))
    for source in (frame, frame.lazy()):
        assert_close(ps.fit(source, *steps).transform(frame)["y"], expected["y"])


@pytest.mark.parametrize("key", KEYS, ids=lambda key: str(key.dtype))
def test_keys_of_every_type(key, tmp_path):
    frame = pl.DataFrame(
        {"^k$": key.gather([0, 1, 2] * 4), "j": [1] * 6 + [2] * 6, "x": [i**2 for i in range(12)]}
    )
    for by in (["^k$"], ["j", "^k$"]):
        expected = frame.with_columns(pl.col("x").scale.standard().over(map(cs.by_name, by)))
        ps.fit([frame[:5], frame[5:]], STANDARD, by=by).save(tmp_path / "s.json")
        for scaler in (ps.load(tmp_path / "s.json"), ps.fit(frame, STANDARD, by=by)):
            assert_close(scaler.transform(frame)["x"], expected["x"])
            assert_close(scaler.transform(frame.lazy()).collect()["x"], expected["x"])
            assert scaler.stats.columns == [*by, "step", "column", "statistic", "value"]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pl.Int32, pl.Int64),
        (pl.UInt64, pl.Int8),
        (pl.Int64, pl.Float64),
        (pl.String, pl.Categorical),
        (pl.Enum(["2", "1"]), pl.String),
    ],
    ids=str,
)
def test_keys_match_by_value(fitted, given):
    frame = pl.DataFrame({"k": ["1", "1", "2", "2"], "x": [1, 3, 10, 30]})
    scaler = ps.fit(frame.cast({"k": fitted}), STANDARD, by="k")
    assert both_engines(frame.cast({"k": given}).reverse(), scaler.transform)["x"].to_list() == [
        1,
        -1,
        1,
        -1,
    ]


def test_a_key_that_does_not_fit_the_type_is_unseen_and_text_is_no_integer():
    scaler = ps.fit(
        pl.DataFrame({"k": pl.Series([1, None], dtype=pl.Int8), "x": [1, 2]}),
        STANDARD,
        by="k",
        unseen="null",
    )
    for keys in ([1, 257, None], [1.0, 1.5, None]):
        assert scaler.transform(pl.DataFrame({"k": keys, "x": [5] * 3}))["x"].to_list() == [
            4,
            None,
            3,
        ]
    with pytest.raises(InvalidOperationError, match="key column 'k' has type String"):
        scaler.transform(pl.LazyFrame({"k": ["1"], "x": [5]}))


@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
def test_unseen_and_small_groups(op, frame, tmp_path):
    steps = ps.step("x", "y").max_abs(), op.on(ps.step("y", "x"))
    train = frame.filter(
        (pl.col("g") == "a") | ((pl.col("g") == "b") & (pl.int_range(len(frame)) < 30))
    )
    overall, own = (ps.fit(rows, *steps).transform(frame) for rows in (train, train.filter(g="a")))
    is_a, is_c = frame["g"] == "a", frame["g"] == "c"

    ps.fit(train, *steps, by="g", unseen="global", min_group_size=40).save(tmp_path / "s.json")
    result = both_engines(frame, ps.load(tmp_path / "s.json").transform)
    assert_frame_equal(result.filter(is_a), own.filter(is_a))
    assert_frame_equal(result.filter(~is_a), overall.filter(~is_a))
    nulled = both_engines(
        frame, ps.fit(train.lazy(), *steps, by="g", unseen="null", min_group_size=999).transform
    )
    assert_series_equal(nulled["y"], overall.select(pl.when(~is_c).then("y"))["y"])


def test_an_unseen_group_raises_unless_its_rows_were_ruled_out(frame):
    known = pl.col("g") != "c"
    scaler = ps.fit(frame.filter(known), ps.step("y").standard(), by="g")
    for run in (
        scaler.transform,
        lambda f: scaler.transform(f.lazy()).collect(),
        lambda f: f.select(scaler.expr("y")),
    ):
        with pytest.raises(InvalidOperationError, match="never saw the group g='c'"):
            run(frame)
    expected = scaler.transform(frame.filter(known))["y"]
    assert (
        frame.lazy().filter(known).filter(scaler.expr("y") > 0).collect().height
        == (expected > 0).sum()
    )
    assert_close(
        both_engines(frame, lambda f: f.select(pl.when(known).then(scaler.expr("y"))))[
            "y"
        ].drop_nulls(),
        expected,
    )


def test_many_groups_equal_pandas(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"g": random.integers(0, 90_000, 400_000), "x": random.normal(size=400_000)}
    )
    frame = pl.from_pandas(table).with_columns(pl.col("g").cast(pl.String))
    ps.fit(frame, ps.step("x").robust(scale=False), by="g").save(tmp_path / "s.json")
    result = both_engines(frame, ps.load(tmp_path / "s.json").transform)
    assert_allclose(
        result["x"], table["x"] - table.groupby("g")["x"].transform("median"), atol=1e-14
    )


@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
@pytest.mark.parametrize("by", [None, "g"])
def test_wide_frames_equal_each_column_alone(op, by):
    random = np.random.default_rng(1)
    frame = pl.DataFrame(random.integers(1, 60, (90, 40))).with_columns(
        cs.by_index(range(15)).cast(pl.Float32) / 4, g=pl.int_range(90) % 2 == 0
    )
    expr = op.on(cs.numeric().scale, fit_on=pl.int_range(pl.len()) >= 0)
    expected = frame.with_columns(expr.over(by) if by else expr)
    for source in (frame, frame.lazy()):
        assert_frame_equal(
            ps.fit(
                source, op.on(ps.step(cs.numeric()), fit_on=pl.col("column_20") > 0), by=by
            ).transform(frame),
            expected,
        )


def test_an_error_in_a_wide_frame_names_its_column():
    good = pl.DataFrame(np.arange(1.0, 201).reshape(4, 50))
    bad = good.with_columns(column_41=-1.0)
    with pytest.raises(InvalidOperationError, match="'column_41' holds -1"):
        ps.fit(bad, ps.step(pl.all()).box_cox())
    with pytest.raises(InvalidOperationError, match="'column_41' holds -1"):
        ps.fit(good, ps.step(pl.all()).box_cox()).transform(bad)


def test_transform_streams_and_lets_filters_and_projections_reach_the_scan(frame, tmp_path):
    frame.write_parquet(tmp_path / "f.parquet")
    scaler = ps.fit(frame, ps.step(cs.float()).log1p(), ps.step(cs.float()).quantile(), by="g")
    query = (
        scaler.transform(pl.scan_parquet(tmp_path / "f.parquet"))
        .filter(pl.col("w") > 1)
        .select("y")
    )
    assert "PROJECT 3/6 COLUMNS" in query.explain()
    assert 'SELECTION: col("w") > 1' in re.sub(
        r"[\[\]]|\((?=col|1)|(?<=[)1])\)", "", query.explain()
    )
    graph = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert not {"in-memory-map", "columnar-function", "zip-broadcast"} & set(
        re.findall(r'label="([\w-]+)', graph)
    )


def test_drift(frame):
    scaler = ps.fit(frame, ps.step("x", "y", "p").standard(), by="g")
    expected = scaler.transform(frame)
    moved = frame.select("p", "g", "y", "x", extra=1)
    assert_frame_equal(
        both_engines(moved, scaler.transform), expected.select("p", "g", "y", "x", extra=1)
    )
    assert both_engines(frame.cast({"y": pl.Float32, "p": pl.Int16}), scaler.transform).dtypes[
        1:3
    ] == [pl.Float32, pl.Float64]
    for kind in (pl.DataFrame, pl.LazyFrame):
        with pytest.raises(InvalidOperationError, match="missing columns 'x', 'p', 'g'"):
            scaler.transform(kind(frame.select("y")))
        with pytest.raises(InvalidOperationError, match="column 'y' has type String"):
            scaler.transform(kind(frame.cast({"y": pl.String})))


def test_columns_and_suffix(frame):
    scaler = ps.fit(frame, ps.step(cs.numeric()).min_max(), by="w")
    assert scaler.columns == ["x", "y", "p"]
    part, expected = frame.select("y", "w"), scaler.transform(frame)["y"]
    for columns in ("y", cs.starts_with("y")):
        result = both_engines(
            part, lambda f, c=columns: scaler.transform(f, columns=c, suffix="_z")
        )
        assert_frame_equal(result, part.with_columns(y_z=expected))
    with pytest.raises(InvalidOperationError, match="'y_z' already exists"):
        scaler.transform(result, columns="y", suffix="_z")
    with pytest.raises(ValueError, match="not fitted on"):
        scaler.transform(frame, columns="w")


def test_stats_and_printing():
    frame = pl.DataFrame({"value": ["a", "a", "<b>", "<b>"], "x": [1, 3, 10, 30]})
    scaler = ps.fit(
        frame, STANDARD, ps.step("x").bin_uniform(2), STANDARD, by="value", unseen="global"
    )
    rows = {row[:2] + row[3:4]: row[4] for row in scaler.stats.rows()}
    assert scaler.stats.columns[0] == "value_key"
    assert (
        rows["a", "standard", "count"],
        rows["<b>", "standard", "std"],
        rows[None, "standard", "global_mean"],
    ) == (2, 10, 11)
    assert (rows["a", "bin_uniform", "edges[0]"], rows["a", "standard_2", "mean"]) == (0, 0.5)
    assert repr(scaler).splitlines()[:3] == [
        "Scaler by 'value' (2 groups, unseen='global')",
        "  1. standard() on 'x'",
        "  2. bin_uniform(n_bins=2) on 'x'",
    ]
    assert "&lt;b&gt;" in ps.fit(pl.DataFrame({"<b>": [1]}), ps.step("<b>").log())._repr_html_()
    with pytest.raises(AttributeError, match="immutable"):
        scaler.by = []


@pytest.mark.parametrize(
    ("steps", "options", "error", "words"),
    [
        ((), {}, ValueError, "at least one step"),
        ((ps.step("x"),), {}, TypeError, "a step looks like"),
        ((ps.step("a", "x", "b").log(),), {}, InvalidOperationError, "missing columns 'a', 'b'"),
        ((ps.step(cs.date()).log(),), {}, InvalidOperationError, "matches no column"),
        ((STANDARD,), {"by": "x"}, ValueError, "is a key"),
        ((STANDARD,), {"unseen": "skip"}, ValueError, "unseen"),
        ((STANDARD,), {"executor": 2}, TypeError, "executor"),
        ((STANDARD,), {"min_group_size": 0}, ValueError, "min_group_size"),
    ],
)
def test_a_bad_fit(frame, steps, options, error, words):
    with pytest.raises(error, match=words):
        ps.fit(frame, *steps, **options)


def test_too_many_copies_of_the_overall_knots_are_refused():
    frame = pl.DataFrame({"g": range(20_000), "x": range(20_000)})
    with pytest.raises(ps.DataError, match="over 100,000,000 knots"):
        ps.fit(
            frame,
            ps.step("x").quantile(n_quantiles=10_000),
            by="g",
            min_group_size=2,
            unseen="global",
        )
