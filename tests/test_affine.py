import math

import exact
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from operations import both_engines, call, scaled, statistic
from polars.exceptions import InvalidOperationError
from scipy import stats
from sklearn import preprocessing as sk

import polars_scale as ps

VALUES = np.random.default_rng(0).standard_t(3, 501) * 7 + 3


@pytest.mark.parametrize(
    ("op", "peer"),
    [
        (call("standard"), sk.StandardScaler()),
        (call("standard", center=False), sk.StandardScaler(with_mean=False)),
        (call("standard", scale=False), sk.StandardScaler(with_std=False)),
        (call("min_max", -2, 5), sk.MinMaxScaler((-2, 5))),
        (call("min_max", clip=True), sk.MinMaxScaler(clip=True)),
        (call("max_abs"), sk.MaxAbsScaler()),
        (call("max_abs", clip=True), sk.MaxAbsScaler(clip=True)),
        (call("robust"), sk.RobustScaler()),
        (call("robust", center=False), sk.RobustScaler(with_centering=False)),
        (call("robust", scale=False), sk.RobustScaler(with_scaling=False)),
        (
            call("robust", quantiles=(0.1, 0.8), unit_variance=True),
            sk.RobustScaler(quantile_range=(10, 80), unit_variance=True),
        ),
    ],
    ids=str,
)
def test_equals_scikit_learn_on_new_data(op, peer):
    result = op.on(pl.Series(VALUES).scale, fit_on=pl.Series(np.arange(len(VALUES)) < 40))
    assert_allclose(
        result, peer.fit(VALUES[:40, None]).transform(VALUES[:, None])[:, 0], 1e-12, 1e-12
    )


def test_ddof_mad_and_norms_equal_scipy():
    x = pl.Series(VALUES).scale
    assert_allclose(x.standard(ddof=1), stats.zscore(VALUES, ddof=1), 1e-12)
    mad = stats.median_abs_deviation(VALUES, scale="normal")
    assert_allclose(
        x.robust(spread="mad", unit_variance=True), (VALUES - np.median(VALUES)) / mad, 1e-12
    )
    for norm in ("l1", "l2", "max"):
        assert_allclose(x.unit_norm(norm), sk.normalize(VALUES[None], norm)[0], 1e-12)


def test_weights_equal_scikit_learn_in_every_mode():
    weights = np.random.default_rng(1).random(len(VALUES)).round(1)
    frame = pl.DataFrame({"x": VALUES, "w": weights})
    expected = sk.StandardScaler().fit_transform(VALUES[:, None], sample_weight=weights)[:, 0]
    assert_allclose(frame.select(pl.col("x").scale.standard(weights="w"))["x"], expected, 1e-11)
    for source in (frame, [frame[:9], frame[9:]]):
        assert_allclose(
            ps.fit(source, ps.step("x").standard(weights="w")).transform(frame)["x"],
            expected,
            1e-11,
        )


def test_rows_without_weight_are_not_fitted_and_a_negative_weight_is_an_error():
    x = pl.Series("x", [1.0, 3, math.inf, 50, 70])
    assert x.scale.standard(
        weights=pl.Series([2, 2, 0, None, math.nan], strict=False)
    ).to_list() == [-1, 1, math.inf, 48, 68]
    with pytest.raises(InvalidOperationError, match="standard: the weights of column 'x' hold -1"):
        x[:2].scale.standard(weights=pl.Series([2, -1]))
    for light in ([0.5, 0.5], [0.5, 0.5000000000000002], [1, 0.9]):
        with pytest.raises(InvalidOperationError, match="below the 2 that ddof=1 needs"):
            x[:2].scale.standard(weights=pl.Series(light, dtype=pl.Float64), ddof=1)
    tenths = pl.Series([0.0, 2] * 10).scale.standard(weights=pl.Series([0.1] * 20), ddof=1)
    assert tenths[1] == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("name", ["standard", "min_max", "robust"])
def test_the_inverse_restores_what_float64_drops_from_the_centre(name):
    # Floats are 256 apart here, and the centre lies 100 or so past one of them.
    values = [2**60 + 100 + step for step in (0, 10, 20)]
    scaler = ps.fit(pl.DataFrame({"x": values}), call(name).on(ps.step("x")))
    wanted = [2**60 + 200, 2**60 + 600, 2**60 - 150]
    z = exact.affine(name, values, wanted)[0]
    back = both_engines(pl.DataFrame({"x": z}), scaler.inverse_transform)
    assert back["x"].to_list() == [float(value) for value in wanted]


@pytest.mark.parametrize("name", ["standard", "min_max", "max_abs", "robust", "unit_norm"])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([3e-19, 1e-19, 9e-19, 4e-19], pl.Float64),
        ([3e-300, -1e-300, 9e-300, 4e-300], pl.Float64),
        ([3e300, -1e300, 9e300, 4e300], pl.Float64),
        ([2.0**30 + 128 * k for k in (0, 1, 5, 11)], pl.Float32),
        ([3e38, -2e38, 1e38], pl.Float32),
        ([-128, 127, 5], pl.Int8),
        ([-30_000, 30_000, 17], pl.Int16),
        ([1_700_000_000_000_000_001 + k for k in (0, 3, 50, 51, 999)], pl.Int64),
        ([0, *(1_700_000_000_000_000_001 + k for k in range(9))], pl.Int64),
        ([-(2**63), 2**63 - 1, 1], pl.Int64),
        ([2**64 - k for k in (1, 2, 4, 40)], pl.UInt64),
        ([-(2**100) + k for k in (1, 2, 4, 40)], pl.Int128),
    ],
    ids=str,
)
def test_hard_magnitudes_equal_exact_arithmetic(name, values, dtype):
    series = pl.Series("x", values, dtype)
    expected, _ = exact.affine(name, series.to_list())
    tolerance = 1e-6 if dtype == pl.Float32 else 1e-12
    assert_allclose(scaled(values, call(name), dtype), expected, tolerance, tolerance)
    frame = series.to_frame()
    scaler = ps.fit([frame[:1], frame[1:]], call(name).on(ps.step("x")))
    assert_allclose(scaler.transform(frame)["x"], expected, tolerance, tolerance)


def test_the_end_points_are_exact():
    random = np.random.default_rng(2)
    frame = pl.DataFrame({"x": random.integers(0, 999, 3000) / 7, "g": np.arange(3000) // 3})
    frame = frame.filter(pl.col("x").n_unique().over("g") > 1)
    for low, high in [(0, 1), (-0.3, 0.9), (0.1, 0.7), (-1e9, 1e-9)]:
        z = pl.col("x").scale.min_max(low, high)
        assert frame.group_by("g").agg(low=z.min(), high=z.max()).drop("g").unique().rows() == [
            (low, high)
        ]


def test_no_spread_divides_by_one():
    assert scaled([5, 5, 5, 5, 5, 5, 2, 12], call("robust", unit_variance=True)) == [0] * 6 + [
        -3,
        7,
    ]
    assert scaled([0, 0], call("unit_norm")) == scaled([0, 0], call("max_abs")) == [0, 0]
    for name in ("standard", "min_max", "robust", "box_cox", "yeo_johnson"):
        scaler = ps.fit(pl.DataFrame({"x": [0.1] * 3}), call(name).on(ps.step("x")))
        assert scaler.transform(pl.DataFrame({"x": [0.1, 2.1]}))["x"].to_list() == [
            0,
            pytest.approx(2),
        ]


def test_a_small_spread_on_a_large_offset():
    values = [1e9 + 0.25] + [1e9, 1e9 + 0.5] * 500
    scaler = ps.fit(pl.DataFrame({"x": values}), ps.step("x").standard(ddof=1))
    assert (statistic(scaler, "mean"), statistic(scaler, "std")) == (
        1e9 + 0.25,
        pytest.approx(0.25, 1e-14),
    )


@pytest.mark.parametrize(
    ("dtype", "tiny", "huge"), [(pl.Float64, 1e-300, 1e300), (pl.Float32, 1e-30, 1e30)]
)
def test_an_overflow_is_an_error_or_null(dtype, tiny, huge):
    x, fit_on = pl.Series("x", [0, tiny, huge], dtype), pl.Series([True, True, False])
    with pytest.raises(
        InvalidOperationError, match=r"min_max: column 'x' holds 1e\+30+, which overflows"
    ):
        x.scale.min_max(fit_on=fit_on)
    assert x.scale.min_max(fit_on=fit_on, strict=False).to_list() == [0, 1, None]


def test_a_range_beyond_float64_is_an_error():
    with pytest.raises(InvalidOperationError, match="statistic overflow"):
        pl.Series([-1.5e308, 1.5e308]).scale.min_max()


@pytest.mark.parametrize("kind", ["smooth", "sorted", "ties", "periodic"])
def test_quartiles_of_a_long_column_are_exact(kind):
    x = np.random.default_rng(3).normal(size=400_001)
    x = {
        "smooth": x,
        "sorted": np.sort(x),
        "ties": x.round(),
        "periodic": np.arange(2**19) % 64 / 7,
    }[kind]
    scaler = ps.fit(pl.DataFrame({"x": x}), ps.step("x").robust())
    assert (statistic(scaler, "median"), statistic(scaler, "iqr")) == pytest.approx(
        (np.median(x), stats.iqr(x)), abs=1e-15
    )


def test_mean_abs():
    assert_allclose(scaled(VALUES, call("mean_abs")), VALUES / np.abs(VALUES).mean(), 1e-13)
    assert scaled([1e308, -1e308, 1e308], call("mean_abs")) == [1, -1, 1]
    assert scaled([0, 0], call("mean_abs")) == [0, 0]
