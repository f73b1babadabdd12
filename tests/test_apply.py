"""`frame.scale.apply` against the chain of expressions, pandas and scikit-learn."""

import datetime as dt

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import RobustScaler, StandardScaler

import polars_scale as ps
from tests.operations import LEARNED, SCALERS, both_engines, ids, sample_frame

X = pl.col("x")


def applied(frame, *steps, **options):
    return both_engines(frame, lambda f: f.scale.apply(*steps, **options))


def assert_same(result, expected):
    assert_frame_equal(result, expected, rel_tol=1e-9, abs_tol=1e-9)


def by_pandas(frame, by):
    groups = frame.to_pandas().groupby(by, dropna=False, observed=True)["x"]
    centred = frame["x"].to_numpy() - groups.transform("mean").to_numpy()
    spread = groups.transform("std", ddof=0).to_numpy()
    return centred / np.where(spread == 0, 1, spread)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
def test_equals_the_expression(op, by):
    frame = sample_frame().with_columns(pl.col("p").cast(pl.Float32), n=pl.col("w") + 1)
    expr = op.on(pl.col("x", "y", "p", "n").scale)
    result = applied(frame, op.on(ps.step("x", "y", "p", "n")), by=by)
    assert_same(result, frame.with_columns(expr.over(by) if by else expr))


@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
def test_takes_fit_on_and_weights(op):
    frame, rows = sample_frame(), {"fit_on": "train", "weights": "w"}
    result = applied(frame, op.on(ps.step("x", "y")), by="g", **rows)
    assert_same(result, frame.with_columns(op.on(pl.col("x", "y").scale, **rows).over("g")))


def test_each_step_learns_from_the_results_of_the_last():
    frame = sample_frame()
    steps = [
        ps.step("x").log1p(),
        ps.step("y").winsorize(),
        ps.step("x", "y").robust(),
        ps.step("y").bin_quantile(3, output="label"),
        ps.step("x").min_max(),
    ]
    expected = frame.with_columns(
        X.scale.log1p().scale.robust().scale.min_max().over("g"),
        pl.col("y")
        .scale.winsorize()
        .scale.robust()
        .scale.bin_quantile(3, output="label")
        .over("g"),
    )
    assert_same(applied(frame, steps, by="g"), expected)


def test_a_row_norm_takes_its_columns_together():
    frame = pl.DataFrame({"a": [3.0, 0.0], "b": [8.0, 2.0], "v": [[3.0, 4.0], [0.0, 2.0]]})
    steps = ps.step("b").standard(center=False), ps.step("a", "b").unit_norm_rows("l1")
    result = applied(frame, *steps, ps.step("v").unit_norm_rows())
    np.testing.assert_allclose(result.select("a", "b").rows(), [(9 / 17, 8 / 17), (0, 1)])
    np.testing.assert_allclose(result["v"].to_list(), [[0.6, 0.8], [0, 1]])


def test_fit_on_and_weights_are_worked_out_in_each_group_before_any_step():
    frame = pl.DataFrame({"g": list("aaabbb"), "t": [1, 2, 3, 7, 8, 9], "x": [0, 2, 4, 10, 30, 0]})
    steps = ps.step("t").max_abs(), ps.step("t", "x").min_max()
    result = applied(frame, *steps, by="g", fit_on=pl.col("t") < pl.col("t").max())
    assert result["x"].to_list() == [0, 1, 2, 0, 1, -0.5]
    assert result.columns == frame.columns


def test_selectors_skip_keys_and_weights():
    frame = pl.DataFrame({"g": [1, 1], "w": [1, 3], "x": [0, 4]})
    result = applied(frame, ps.step(cs.numeric()).standard(scale=False), by="g", weights="w")
    assert result.rows() == [(1, 1, -3.0), (1, 3, 1.0)]


def test_suffix_keeps_the_originals():
    frame = pl.DataFrame({"x": [0, 4], "id": ["a", "b"]})
    steps = ps.step("x").standard(), ps.step("x").min_max()
    assert applied(frame, *steps, suffix="_z").to_dict(as_series=False) == {
        "x": [0, 4],
        "id": ["a", "b"],
        "x_z": [0, 1],
    }
    with pytest.raises(ps.DataError, match="'x_z' already exists"):
        frame.with_columns(x_z=1).lazy().scale.apply(*steps, suffix="_z")


def test_nothing_to_fit_gives_null():
    frame = pl.DataFrame({"g": [1, 1, 2], "x": [1.0, 3.0, 5.0], "none": None})
    step = ps.step("x", "none").standard()
    result = applied(frame, step, by="g", fit_on=pl.col("g") == 1)
    assert result.rows() == [(1, -1, None), (1, 1, None), (2, None, None)]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
def test_no_rows(op, by):
    frame = sample_frame().clear()
    expected = frame.with_columns(op.on(pl.col("x", "y").scale))
    assert_same(applied(frame, op.on(ps.step("x", "y")), by=by), expected)


def test_names_are_never_patterns():
    frame = pl.DataFrame(
        {"*": [1, 1, 2, 2], "^x$": [1, 3, 5, 9], "x": [1, 2, 3, 4], "": [0, 1] * 2}
    )
    result = applied(frame, ps.step("^x$", "").min_max(), by="*")
    assert result.rows() == [(1, 0, 1, 0), (1, 1, 2, 1), (2, 0, 3, 0), (2, 1, 4, 1)]


def test_later_filters_and_slices_do_not_change_the_fit():
    query = pl.LazyFrame({"x": [0, 5, 10], "id": [1, 2, 3]}).scale.apply(ps.step("x").min_max())
    assert query.filter(pl.col("id") < 3).collect()["x"].to_list() == [0, 0.5]
    assert query.head(2).collect()["x"].to_list() == [0, 0.5]


def test_a_lazy_query_reads_only_the_columns_that_it_needs(tmp_path):
    sample_frame().write_parquet(tmp_path / "rows.parquet")
    query = pl.scan_parquet(tmp_path / "rows.parquet").scale.apply(ps.step("x").robust(), by="g")
    assert "PROJECT 2/6 COLUMNS" in query.select("x").explain()


@pytest.mark.parametrize(
    ("steps", "options", "error", "message"),
    [
        ([], {}, ValueError, "apply needs at least one step"),
        ([X.scale.log()], {}, TypeError, "a step looks like"),
        ([ps.step("g").standard()], {}, ps.DataError, "'g' has type String"),
        ([ps.step("nope").standard()], {}, ps.DataError, "missing column 'nope'"),
        ([ps.step("x").standard()], {"by": "nope"}, ps.DataError, "missing column 'nope'"),
        ([ps.step("x").standard()], {"by": "x"}, ValueError, "is a key"),
        ([ps.step("x").standard()], {"fit_on": "w"}, ps.DataError, "'w' has type Int64"),
        ([ps.step("x").standard()], {"suffix": 1}, TypeError, "suffix must be text"),
    ],
)
def test_bad_arguments_are_refused_before_the_query_runs(steps, options, error, message):
    with pytest.raises(error, match=message):
        sample_frame().lazy().scale.apply(*steps, **options)


@pytest.mark.parametrize(
    "run", [lambda f, s: f.scale.apply(s), lambda f, s: f.lazy().scale.apply(s).collect()]
)
def test_an_error_names_its_column_among_many(run):
    frame = pl.DataFrame({f"x{i}": [1.0, np.inf if i == 7 else 2.0] for i in range(50)})
    with pytest.raises(ps.DataError, match="'x7' holds inf"):
        run(frame, ps.step(cs.all()).standard())


def test_a_step_may_not_learn_from_rows_that_an_earlier_one_holds_out():
    with pytest.raises(ps.DataError, match="holds out"):
        sample_frame().scale.apply(ps.step("x").standard(fit_on="train"), ps.step("x").min_max())


def test_wide_frames_match_scikit_learn():
    values = np.random.default_rng(0).normal(np.arange(300), 2, (57, 300))
    frame = pl.from_numpy(values)
    for step, peer in [("standard", StandardScaler()), ("robust", RobustScaler())]:
        result = applied(frame, getattr(ps.step(cs.all()), step)())
        np.testing.assert_allclose(result.to_numpy(), peer.fit_transform(values), atol=1e-11)


def test_edges_for_very_many_groups_are_not_all_held():
    frame = pl.DataFrame({"g": np.arange(6000) // 2, "x": [0.0, 1.0] * 3000, "y": [4, 2] * 3000})
    result = applied(frame, ps.step("x").bin_uniform(1000), ps.step("y").min_max(), by="g")
    assert result.select("x", "y").rows() == [(0, 1), (999, 0)] * 3000


N = 300_000
RANDOM = np.random.default_rng(3)
ORDERS = {
    "shuffled": RANDOM.integers(0, 500, N),
    "shuffled, with rare keys": RANDOM.zipf(1.5, N) % 100_000,
    "interleaved": np.arange(N) % 1000,
    "sorted": np.sort(RANDOM.integers(0, 3000, N)),
    "sorted, with gaps": np.sort(RANDOM.integers(0, 3000, N)) * 7,
    "runs in any order": RANDOM.permutation(3000).repeat(100),
    "runs that come back": RANDOM.integers(0, 40, 3000).repeat(100),
    "one run in the middle": np.where(abs(np.arange(N) - N // 2) < 5000, 0, np.arange(N) % 7),
    "one group": np.zeros(N, int),
}
G = pl.col("g")
KEYS = {
    "integers": [G],
    "far apart": [G * 10**12],
    "unsigned": [G.cast(pl.UInt32)],
    "floats with NaN": [pl.when(G != 0).then(G / 2).otherwise(np.nan)],
    "text with nulls": [pl.when(G != 0).then(pl.format("a long name for series {}", G))],
    "categories": [pl.when(G != 0).then(G.cast(pl.String)).cast(pl.Categorical)],
    "dates": [dt.date(2020, 1, 1) + pl.duration(days=G)],
    "two columns": [(G // 9).cast(pl.String), (G % 9).alias("h")],
}


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("order", ORDERS)
def test_long_frames_in_any_order_match_pandas(order, keys):
    frame = pl.DataFrame({"g": ORDERS[order], "x": RANDOM.normal(size=N)})
    expected = by_pandas(frame, "g")
    frame = frame.select(X, *(key if i else key.alias("g") for i, key in enumerate(KEYS[keys])))
    step, by = ps.step("x").standard(), frame.columns[1:]
    np.testing.assert_allclose(applied(frame, step, by=by)["x"], expected, atol=1e-7)
    scaler = ps.fit(frame, step, by=by)
    assert (
        scaler.stats.select(by)
        .unique(maintain_order=True)
        .equals(ps.fit(frame.lazy(), step, by=by).stats.select(by).unique(maintain_order=True))
    )
    np.testing.assert_allclose(scaler.transform(frame)["x"], expected, atol=1e-7)
    np.testing.assert_allclose(
        scaler.transform(frame[N // 3 :])["x"], expected[N // 3 :], atol=1e-7
    )


def test_a_very_wide_frame_keeps_the_type_of_each_column():
    values = np.random.default_rng(0).normal(size=(5, 1500))
    frame = pl.DataFrame(values).with_columns(
        pl.nth(3).cast(pl.Float32), pl.nth(700).cast(pl.String), pl.nth(-1).cast(pl.Int8)
    )
    step = ps.step(cs.numeric()).max_abs()
    expected = frame.with_columns((cs.numeric() / cs.numeric().abs().max()).fill_nan(0))
    for result in (applied(frame, step), ps.fit(frame, step).transform(frame)):
        assert_frame_equal(result, expected, rel_tol=1e-6)


@pytest.mark.parametrize("height", [60, 70_000])
@pytest.mark.parametrize(
    "key",
    [
        pl.col("n").cast(pl.String).cast(pl.Binary),
        pl.concat_list("n", pl.col("n") % 2),
        pl.struct("n", odd=pl.col("n") % 2),
        pl.col("n").hash(),
        pl.when(pl.col("n") % 5 > 0).then(pl.col("n").cast(pl.String)).cast(pl.Categorical),
    ],
    ids=["binary", "list", "struct", "sparse", "categorical"],
)
@pytest.mark.parametrize("spread", ["common and rare", "all rare"])
def test_takes_any_key_that_over_takes(spread, key, height):
    random = np.random.default_rng(0)
    numbers = random.zipf(1.5, height) if "common" in spread else random.integers(0, height, height)
    frame = pl.DataFrame({"n": numbers, "x": random.normal(size=height)}).with_columns(g=key)
    expected = frame.with_columns(X / X.abs().max().over("g"))
    assert_same(applied(frame, ps.step("x").max_abs(), by="g"), expected)
    if not frame["g"].dtype.is_nested() and frame["g"].dtype != pl.Binary:
        assert_same(ps.fit(frame, ps.step("x").max_abs(), by="g").transform(frame), expected)


def test_columns_may_have_the_names_of_its_own_helpers():
    frame = pl.DataFrame(
        {"x": [1, 2], "w": [1, 3], "polars_scale training 0": "a", "polars_scale results": "b"}
    )
    result = applied(frame, ps.step("x").max_abs(), by="polars_scale training 0", weights="w")
    assert result.rows() == [(0.5, 1, "a", "b"), (1, 3, "a", "b")]


def test_columns_with_no_scaler_are_named_in_the_error():
    with pytest.raises(TypeError, match=r"step\('x'\) with no scaler"):
        sample_frame().scale.apply(ps.step("x"))
