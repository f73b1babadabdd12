import exact
import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from operations import both_engines, call, scaled, statistic
from scipy import special, stats
from sklearn.preprocessing import QuantileTransformer

import polars_scale as ps
from polars_scale.kernels import normal

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("n", [700, 90_000])
@pytest.mark.parametrize(
    "draw", [RANDOM.standard_cauchy, RANDOM.lognormal, lambda size: 1e9 + RANDOM.random(size)]
)
def test_uniform_equals_scikit_learn_on_new_data(n, draw):
    train, test = draw(size=n), draw(size=70_000)
    peer = QuantileTransformer(n_quantiles=min(n, 1000), subsample=None).fit(train[:, None])
    knots = np.quantile(train, np.linspace(0, 1, min(n, 1000)))
    peer.quantiles_ = knots[:, None]
    result = ps.fit(pl.DataFrame({"x": train}), ps.step("x").quantile()).transform(
        pl.DataFrame({"x": test})
    )
    assert_allclose(
        result["x"],
        peer.transform(test[:, None])[:, 0],
        atol=1e-12 * max(1, abs(np.median(train)) * 1e3),
    )


@pytest.mark.parametrize("n", [9, 30_000])
def test_ties_get_their_middle_rank(n):
    x = RANDOM.poisson(2, n) - 1.0
    x[x == 0] *= RANDOM.choice([-1, 1], (x == 0).sum())  # -0.0 is a tie with 0.0
    ranks = stats.rankdata(x)
    assert_allclose(scaled(x, call("quantile", n_quantiles=n)), (ranks - 1) / (n - 1), atol=1e-15)
    assert_allclose(
        scaled(x, call("quantile", "normal", n_quantiles=n)),
        special.ndtri((ranks - 0.5) / n),
        atol=1e-12,
    )


def test_outside_is_clipped_and_a_constant_is_the_middle():
    new = pl.DataFrame({"x": [-1, 3, 99]})
    for train in ([3], [3, 3, 3]):
        assert ps.fit(pl.DataFrame({"x": train}), ps.step("x").quantile()).transform(new)[
            "x"
        ].to_list() == [0, 0.5, 1]
    scaler = ps.fit(pl.DataFrame({"x": [2, 4]}), ps.step("x").quantile())
    assert scaler.inverse_transform(new)["x"].to_list() == [2, 4, 4]


def test_both_normal_tails_keep_their_digits():
    n = 1_000_000
    result = pl.Series(np.arange(n)).scale.quantile("normal").to_numpy()
    expected = special.ndtri((np.arange(n // 2) + 0.5) / n)
    assert_allclose(result[: n // 2], expected, atol=1e-12, rtol=0)
    assert_allclose(-result[::-1][: n // 2], expected, atol=1e-12, rtol=0)


def test_the_normal_kernels_equal_exact_arithmetic():
    areas = np.append(2.0 ** -np.linspace(1, 64, 400), np.linspace(0.01, 0.5, 200))
    z = normal.tail_quantile(areas)
    errors = [
        (mpmath.ncdf(-v) - exact.real(a)) / mpmath.npdf(v) for v, a in zip(z, areas, strict=True)
    ]
    assert max(map(abs, errors)) < 1e-13
    assert_allclose(normal.tail_area(z[z < 8.5]), areas[z < 8.5], 1e-12)


def test_winsorize_equals_numpy():
    x = RANDOM.standard_cauchy(1234)
    assert_allclose(scaled(x, call("winsorize")), x.clip(*np.quantile(x, [0.01, 0.99])), 1e-13)
    scaler = ps.fit(
        pl.DataFrame({"x": [*range(10), np.inf]}, strict=False), ps.step("x").winsorize(0, 0.9)
    )
    assert statistic(scaler, "upper") == 9


@pytest.mark.parametrize("fitted", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("served", [pl.Float64, pl.Float32])
def test_a_tied_value_has_one_position_in_either_precision(fitted, served):
    train = pl.DataFrame({"x": [0.1] * 50 + [0.7] * 50}).cast(fitted)
    new = pl.DataFrame({"x": [0.1, 0.7]}).cast(served)
    result = both_engines(new, ps.fit(train, ps.step("x").quantile()).transform)
    assert_allclose(result["x"], [24.5 / 99, 74.5 / 99], 1e-7)


def test_every_value_is_a_knot():
    x = RANDOM.lognormal(size=5000).round(2)
    ranks = stats.rankdata(x)
    assert_allclose(scaled(x, call("quantile", n_quantiles=None)), (ranks - 1) / 4999, atol=1e-15)
    rank_gauss = scaled(x, call("quantile", "normal", n_quantiles=None))
    assert_allclose(rank_gauss, special.ndtri((ranks - 0.5) / 5000), atol=1e-12)


def test_clip_outliers_equals_scipy():
    x = RANDOM.standard_t(2, 999)
    mad, quartiles = stats.median_abs_deviation(x, scale="normal"), np.quantile(x, [0.25, 0.75])
    for spread, centres, unit in [
        ("std", x.mean(), x.std()),
        ("mad", np.median(x), mad),
        ("iqr", quartiles, stats.iqr(x)),
    ]:
        expected = x.clip(*(centres + np.array([-2, 2]) * unit))
        assert_allclose(scaled(x, call("clip_outliers", 2, spread=spread)), expected, 1e-13)
        flat = ps.fit(pl.DataFrame({"x": [5, 5]}), ps.step("x").clip_outliers(spread=spread))
        assert flat.transform(pl.DataFrame({"x": [-99, 99]}))["x"].to_list() == [-99, 99]
