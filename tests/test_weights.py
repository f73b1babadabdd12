"""The contract for weights: they count rows, in every scaler that learns and in every context."""

import math
from fractions import Fraction
from itertools import accumulate

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from operations import LEARNED, assert_close, both_engines, call, ids, statistic

import polars_scale as ps

X = pl.col("x").scale
learned = pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))


def repeated(frame, op=None):
    """Each row as often as its weight says. `min_count` counts rows, so for it just once."""
    counts = frame["w"].fill_null(0).to_numpy()
    counts = counts > 0 if op and "min_count" in op.options else counts
    return frame[np.repeat(np.arange(frame.height), counts)]


def long_frame(n, weights):
    random = np.random.default_rng(1)
    x = random.lognormal(1.5, 0.8, n)
    x[::5] = x[::5].round() + 1
    return pl.DataFrame({"x": x, "w": weights(random, n), "g": random.integers(0, 2, n)})


@learned
@pytest.mark.parametrize("by", [None, "g"])
def test_whole_weights_equal_repeated_rows(op, by, frame, tmp_path):
    frame = frame.with_columns(frame["w"].scatter([3, 4], None))
    reference = ps.fit(repeated(frame, op), op.on(ps.step("x")), by=by)
    expected = reference.transform(frame)["x"]

    expr = op.on(X, weights="w")
    results = [both_engines(frame, lambda f: f.select(expr.over(by) if by else expr))["x"]]
    if by is None:
        results.append(op.on(frame["x"].scale, weights=frame["w"]))
    frame[:100].write_parquet(tmp_path / "a.parquet")
    frame[100:].write_parquet(tmp_path / "b.parquet")
    in_memory = ps.fit(frame, op.on(ps.step("x"), weights="w"), by=by)
    on_files = ps.from_json(ps.fit(tmp_path, op.on(ps.step("x")), by=by, weights="w").to_json())
    results += [both_engines(frame, scaler.transform)["x"] for scaler in (in_memory, on_files)]
    for result in results:
        assert_close(result, expected, 1e-7)
    scaled = reference.transform(frame)
    assert_close(*(s.inverse_transform(scaled)["x"] for s in (on_files, reference)), 1e-7)


LONG = [call("robust", spread="mad"), call("box_cox"), call("yeo_johnson"), call("quantile")]
LONG += [call("bin_quantile", 20, output="value"), call("bin_kmeans", 4, output="value")]


@pytest.mark.parametrize("op", LONG, ids=ids(LONG))
@pytest.mark.parametrize("source", [pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("by", [None, "g"])
def test_whole_weights_on_long_columns(op, source, by, monkeypatch):
    monkeypatch.setattr("polars_scale.scheduler.passes._BUDGET_A_COLUMN", 4000)
    frame, step = (
        long_frame(90_000, lambda random, n: random.integers(0, 4, n)),
        op.on(ps.step("x")),
    )
    ours = ps.fit(source(frame), step, by=by, weights="w")
    assert_close(*(s.transform(frame)["x"] for s in (ours, ps.fit(repeated(frame), step, by=by))))


def quantile(values, weights, level):
    """From the definition in docs/fitting.md, in exact arithmetic."""
    pairs = sorted((x, Fraction(str(w))) for x, w in zip(values, weights, strict=True) if w)
    factor = max(len(pairs) / sum(w for _, w in pairs), 1)
    through = list(accumulate(w * factor for _, w in pairs))
    place = Fraction(str(level)) * (through[-1] - 1)
    low, high = (
        next(x for (x, _), total in zip(pairs, through, strict=True) if total > rank)
        for rank in (math.floor(place), math.ceil(place))
    )
    return low + (high - low) * float(place % 1)


@pytest.mark.parametrize("source", [pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("largest", [0.4, 3, 1000])
def test_quantiles_with_fractional_weights(source, largest, frame):
    weights = (np.random.default_rng(2).random(frame.height) * largest).round(1)
    for lower, upper in [(0, 1), (0.1, 0.5), (0.33, 0.99)]:
        step = ps.step("y").winsorize(lower, upper, weights="w")
        scaler = ps.fit(source(frame.with_columns(w=weights)), step)
        for name, level in {"lower": lower, "upper": upper}.items():
            assert_allclose(statistic(scaler, name), quantile(frame["y"], weights, level), 1e-12)


@pytest.mark.parametrize("share", [0.1, 1 / 240, 1e-300])
@pytest.mark.parametrize("op", [*LONG, call("mean_abs")], ids=lambda op: op.text)
def test_equal_shares_change_nothing(op, share, frame):
    result = frame.with_columns(w=share).select(a=op.on(X, weights="w"), b=op.on(X))
    assert_close(result["a"], result["b"], 1e-7)


def test_a_few_heavy_rows_take_few_passes(tight_memory, monkeypatch):
    frame = long_frame(40_000, lambda random, n: np.where(np.arange(n) % 15_000 == 7, 10**7, 1))
    passes, read = [], ps.scheduler.passes._pass
    monkeypatch.setattr(
        "polars_scale.scheduler.passes._pass", lambda *a: passes.append(0) or read(*a)
    )
    scaler = ps.fit(frame.lazy(), ps.step("x").winsorize(0.01, 0.99), weights="w")
    assert statistic(scaler, "upper") == quantile(frame["x"], frame["w"], 0.99)
    assert len(passes) <= 10


def test_a_light_value_can_be_a_cluster():
    result = pl.Series([0, 50, 100]).scale.bin_kmeans(3, weights=pl.Series([5.0, 0.1, 5]))
    assert result.to_list() == [0, 1, 2]


def test_min_group_size_counts_rows_of_positive_weight():
    frame = pl.DataFrame(
        {"g": list("aaabb"), "x": [1, 2, 3, 8, 4], "w": [50, 0, None, 0.1, 0.1]}, strict=False
    )
    scaler = ps.fit(frame, ps.step("x").max_abs(), by="g", weights="w", min_group_size=2)
    assert scaler.transform(frame)["x"].to_list() == [1 / 8, 2 / 8, 3 / 8, 1, 0.5]


def test_a_step_keeps_its_own_weights_and_selectors_skip_both():
    frame = pl.DataFrame({"x": [1, 2], "y": [1, 2], "v": [1, 0], "w": [0, 1]})
    steps = ps.step("x").max_abs(weights="v"), ps.step(pl.exclude("x")).max_abs()
    assert ps.fit(frame, steps, weights="w").transform(frame).row(1) == (2, 1, 0, 1)


@learned
@pytest.mark.parametrize("weight", [-1, math.inf])
def test_a_bad_weight_is_an_error(op, weight, frame):
    with pytest.raises(ps.DataError, match="a weight must be finite and not negative"):
        ps.fit(frame.with_columns(w=weight), op.on(ps.step("x")), weights="w")


@pytest.mark.parametrize("op", [call("standard"), *LONG], ids=lambda op: op.text)
def test_weights_whose_sum_overflows_are_refused(op, frame):
    with pytest.raises(ps.DataError, match="sum of the weights"):
        ps.fit(frame.with_columns(w=1e308), op.on(ps.step("x")), weights="w")


def test_exact_ranks_refuse_weights_that_stand_for_too_many_rows(frame):
    with pytest.raises(ps.DataError, match="lower n_quantiles"):
        ps.fit(frame, ps.step("x").quantile(n_quantiles=None), weights=pl.col("w") * 1e9)


def test_a_query_on_many_heavy_groups_is_within_the_limit_on_knots():
    groups = 11_000
    frame = pl.DataFrame({"g": np.repeat(np.arange(groups), 2), "x": [1.0, 2.0] * groups, "w": 500})
    scaled = frame.select(pl.col("x").scale.quantile(weights="w").over("g"))
    repeated = pl.Series([1.0, 2.0] * 500).scale.quantile()
    assert scaled["x"].to_list() == repeated[:2].to_list() * groups
