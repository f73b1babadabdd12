"""Rounding noise in a Float64 column is no spread, and digits of other types are all data."""

import numpy as np
import polars as pl
import pytest
from operations import LEARNED, assert_close, both_engines, call, ids

import polars_scale as ps

UNITS = np.arange(1.0, 201)
PRICES = pl.DataFrame({"x": 19.99 * UNITS / UNITS, "g": 0})
CONSTANT = PRICES.with_columns(x=19.99)
NEW = pl.concat([PRICES, pl.DataFrame({"x": [18.0, 25.5], "g": 0})])


def test_the_prices_are_noisy():
    assert PRICES["x"].n_unique() == 3


@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
@pytest.mark.parametrize("by", [None, "g"])
def test_a_noisy_constant_is_scaled_as_a_constant(op, by):
    # Interleaved extremes give the noise an IQR too.
    ends = PRICES.with_columns(x=np.resize([PRICES["x"].min(), PRICES["x"].max()], 200))
    rounded = NEW.with_columns(pl.col("x").round(2))
    expected = ps.fit(CONSTANT, op.on(ps.step("x"))).transform(rounded)["x"]
    for source in (PRICES, ends, [ends[:1], ends[1:]]):
        scaler = ps.from_json(ps.fit(source, op.on(ps.step("x")), by=by).to_json())
        assert_close(both_engines(NEW, scaler.transform)["x"], expected, 1e-12)
    assert_close(op.on(ends["x"].scale), expected[:200], 1e-12)


@pytest.mark.parametrize("name", ["standard", "min_max", "robust", "quantile", "box_cox"])
@pytest.mark.parametrize(
    "pair",
    [
        pl.Series([2**50, 2**50 + 1]),
        pl.Series([1, 1 + 2**-23], dtype=pl.Float32),
        pl.Series([1e-19, 2e-19]),
        pl.Series([1, 1 + 2**-46], dtype=pl.Float64),
    ],
    ids=["integers", "Float32", "tiny", "above the limit"],
)
def test_other_small_spreads_are_data(name, pair):
    frame = pair.to_frame("x")
    for source in (frame, frame.lazy()):
        low, high = ps.fit(source, call(name).on(ps.step("x"))).transform(frame)["x"]
        assert high - low > 0.99


def test_the_profile_sees_a_constant_only_in_noise():
    frame = PRICES.select("x", wide=pl.int_range(200) + 2**60, exact=pl.int_range(200) % 2 + 2**50)
    for source in (frame, frame.lazy()):
        assert source.scale.profile()["suggestion"].to_list() == [None, "min_max", "min_max"]


@pytest.mark.parametrize(
    "op",
    [call("quantile"), call("bin_quantile", 2), call("bin_uniform", 2), call("box_cox")],
    ids=str,
)
def test_integers_that_float64_would_merge_are_refused(op):
    frame = pl.DataFrame({"x": [1_700_000_000_000_000_000 + step for step in (1, 3, 8)]})
    for source in (frame, frame.lazy()):
        with pytest.raises(ps.DataError, match="near 1.7e.18, which Float64 would round together"):
            ps.fit(source, op.on(ps.step("x")))
    assert op.on(frame["x"].scale.standard().scale.min_max(1, 2).scale).n_unique() > 1
    assert op.on(frame["x"].gather([0, 0]).scale).n_unique() == 1


@pytest.mark.parametrize("first", ["standard", "min_max", "robust", "box_cox", "yeo_johnson"])
@pytest.mark.parametrize("second", ["standard", "min_max", "max_abs"])
def test_a_constant_stays_constant_for_later_steps(first, second):
    frame, steps = pl.DataFrame({"x": [0.3, 0.1 + 0.2, 0.3, 0.3]}), [call(first), call(second)]
    scaler = ps.fit(frame, [step.on(ps.step("x")) for step in steps])
    assert both_engines(frame, scaler.transform)["x"].to_list() == [0] * 4
    assert scaler.transform_row({"x": 0.5})["x"] == pytest.approx(0.2)
    assert steps[1].on(steps[0].on(frame["x"].scale).scale).to_list() == [0] * 4
