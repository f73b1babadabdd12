import math
from fractions import Fraction

import exact
import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from operations import both_engines, call, scaled, statistic
from polars.exceptions import InvalidOperationError
from scipy import special, stats
from sklearn.preprocessing import PowerTransformer

import polars_scale as ps
from polars_scale.kernels.logs import log1p_by_table

RANDOM = np.random.default_rng(0)
POSITIVE = {
    "lognormal": RANDOM.lognormal(0, 2, 60),
    "left skew": 100 - RANDOM.gamma(2, 3, 60),
    "years": np.array([1979.0, 2005, 2014, 2018, 2020, 2022, 2023, 2025, 2026]),
    "prices in a narrow band": 5e6 + RANDOM.gamma(2, 1, 40),
    "huge": RANDOM.gamma(2, 1, 30) * 1e300,
    "tiny": RANDOM.gamma(2, 1, 30) * 1e-300,
    "600 orders of magnitude": 10 ** RANDOM.uniform(-300, 300, 30),
    "one outlier": np.append(RANDOM.normal(50, 3, 40), 1e4),
    "three values": np.array([1.0, 2, 7]),
}
SIGNED = {
    "mixed": RANDOM.gamma(2, 10, 60) - 15,
    "negative": -RANDOM.lognormal(3, 1, 60),
    "mostly negative": 4 - RANDOM.gamma(2, 10, 60),
    "small": RANDOM.gamma(2, 1e-9, 40) - 1e-9,
    "counts": RANDOM.poisson(1.5, 60).astype(float),
    "large on both sides": RANDOM.standard_t(3, 40) * 1e12,
}
CASES = [("box_cox", key) for key in POSITIVE] + [
    ("yeo_johnson", key)
    for key in POSITIVE | SIGNED
    if key not in ("tiny", "600 orders of magnitude")
]


def fitted(name, values, **options):
    frame = pl.DataFrame({"x": values})
    return frame, ps.fit(frame, getattr(ps.step("x"), name)(**options))


@pytest.mark.parametrize(("name", "key"), CASES)
def test_lambda_is_the_true_maximiser(name, key):
    values = (POSITIVE | SIGNED)[key]
    frame, scaler = fitted(name, values)
    (lmbda,) = statistic(scaler, "lmbda")
    assert exact.is_maximiser(name, values, lmbda)
    result = scaler.transform(frame)
    assert_allclose(
        scaler.inverse_transform(result)["x"],
        values,
        1e-6,
        1e-9 * np.ptp(values) * (name != "box_cox"),
    )


@pytest.mark.parametrize(("name", "key"), [case for case in CASES if "narrow" not in case[1]])
def test_the_output_is_the_standardized_formula(name, key):
    values = (POSITIVE | SIGNED)[key]
    frame, scaler = fitted(name, values)
    with mpmath.workdps(700):
        expected, _ = exact.standardized(
            [exact.power(name, v, statistic(scaler, "lmbda")[0]) for v in values]
        )
    assert_allclose(scaler.transform(frame)["x"], expected, atol=1e-9)


@pytest.mark.parametrize(("name", "key"), CASES)
def test_the_summary_of_a_long_column_gives_the_same_lambda(name, key):
    values = (POSITIVE | SIGNED)[key]
    short, long = (statistic(fitted(name, v)[1], "lmbda") for v in (values, np.tile(values, 7000)))
    assert_allclose(long, short, 1e-7, 1e-7)


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
def test_equals_scikit_learn_per_group(method):
    sizes = [50_000, 30_000, 40_000]
    parts = [RANDOM.gamma(k + 1, 3, n) - 4 * (method != "box-cox") for k, n in enumerate(sizes)]
    frame = pl.DataFrame({"x": np.concatenate(parts), "g": np.repeat([0, 1, 2], sizes)})
    result = frame.select(call(method.replace("-", "_")).on(pl.col("x").scale).over("g"))["x"]
    expected = [PowerTransformer(method).fit_transform(part[:, None])[:, 0] for part in parts]
    assert_allclose(result, np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize("lmbda", [-3, -1e-12, 0, 1e-300, 0.5, 1, 2, 2 + 1e-12, 3.5])
def test_a_given_lambda_is_the_bare_formula(lmbda):
    x = np.array([1e-12, 0.01, 0.999999, 1, 1.5, 70, 1e9])
    assert_allclose(scaled(x, call("box_cox", lmbda)), special.boxcox(x, lmbda), 1e-13)
    assert_allclose(scaled(x, call("box_cox", lmbda, shift=2)), special.boxcox(x + 2, lmbda), 1e-13)
    x = np.concatenate([-x, [0], x])
    expected = [exact.power("yeo_johnson", v, lmbda) for v in x]
    assert_allclose(scaled(x, call("yeo_johnson", lmbda)), np.array(expected, float), 1e-13)
    assert_allclose(
        scaled(x, call("yeo_johnson", lmbda, standardize=True)),
        exact.standardized(expected)[0],
        1e-12,
        1e-12,
    )


def test_options():
    x = POSITIVE["left skew"]
    assert statistic(fitted("box_cox", x, bounds=(-1, 2))[1], "lmbda") == 2
    assert_allclose(
        scaled(POSITIVE["lognormal"], call("box_cox", standardize=False)),
        stats.boxcox(POSITIVE["lognormal"])[0],
        1e-5,
    )
    assert_allclose(
        scaled(x - 200, call("box_cox", shift=200)), scaled(x, call("box_cox")), atol=1e-9
    )
    assert statistic(fitted("yeo_johnson", [-3.0, -3.0])[1], "lmbda") == 1


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-2)])
@pytest.mark.parametrize("standardize", [True, False])
def test_lambda_stops_before_values_merge(sign, dtype, tolerance, standardize):
    rain = (sign * np.append(np.zeros(2000), [0.2, 0.5, 1, 3, 8, 21, 55])).astype(dtype)
    frame, scaler = fitted("yeo_johnson", rain, standardize=standardize)
    result = scaler.transform(frame)
    assert result["x"].n_unique() == 8
    assert_allclose(
        scaler.inverse_transform(result)["x"],
        rain,
        tolerance,
        1e-9 if dtype is np.float64 else 1e-6,
    )
    assert abs(statistic(scaler, "lmbda")[0] - 1) > 3


@pytest.mark.parametrize(
    ("op", "value", "words"),
    [
        (call("log"), 0.0, "not above 0"),
        (call("log", shift=2), -2.0, "not above -2"),
        (call("log"), -math.inf, "not above 0"),
        (call("log1p"), -1.0, "not above -1"),
        (call("box_cox", 2), 0.0, "not above 0"),
        (call("box_cox", 400), 9.0, "overflows"),
        (call("yeo_johnson", -400), -9.0, "overflows"),
    ],
    ids=str,
)
def test_outside_the_domain(op, value, words):
    with pytest.raises(
        InvalidOperationError, match=f"{op.name}: column 'x' holds {value}, which .*{words}"
    ):
        scaled([1.0, value], op)
    assert op.on(pl.Series([1.0, value]).scale, strict=False)[1] is None


@pytest.mark.parametrize(
    ("op", "value"),
    [
        (call("yeo_johnson", -0.25), 4.5),
        (call("yeo_johnson", 3), -1.5),
        (call("box_cox", 0.5), -2.0),
        (call("log"), 800.0),
    ],
    ids=str,
)
def test_an_inverse_outside_its_range(op, value):
    frame = pl.DataFrame({"x": [0.5, 0.6], "guess": [0.5, value]})
    with pytest.raises(
        InvalidOperationError, match=f"{op.name}: column 'guess' holds {value}.*no inverse"
    ):
        frame.select(ps.fit(frame, op.on(ps.step("x"))).inverse_expr("x", "guess"))
    lenient = ps.fit(frame, op.on(ps.step("x"), strict=False))
    assert frame.select(lenient.inverse_expr("x", "guess"))["guess"].is_null().to_list() == [
        False,
        True,
    ]


def test_logarithms_keep_their_digits():
    x = np.concatenate(
        [
            10.0 ** np.arange(-300, 300, 7),
            -(10.0 ** np.arange(-300, 0, 7)),
            [-1 + 1e-15, 0, 2.0**48 - 2, 2.0**48, math.inf],
        ]
    )
    assert_allclose(scaled(x, call("log1p")), [math.log1p(v) for v in x], 4e-16)
    dense = np.linspace(-0.999, 3, 20_001)  # between the points of the table
    assert_allclose(scaled(dense, call("log1p")), [math.log1p(v) for v in dense], 8e-16)
    with np.errstate(all="ignore"):  # Only some processors use the table by themselves.
        for values, tolerance in ((x, 4e-16), (dense, 8e-16)):
            assert_allclose(log1p_by_table(values), [math.log1p(v) for v in values], tolerance)
    assert scaled([1, 8, 2**40], call("log", 2)) == [0, 3, 40]
    assert scaled([0.001, 1000], call("log", 10)) == [-3, 3]
    assert_allclose(scaled([7, 25], call("log", 3, shift=2)), [2, 3], 1e-15)


@pytest.mark.parametrize("name", ["box_cox", "yeo_johnson"])
def test_many_groups_end_at_the_same_maximiser(name):
    samples = [(POSITIVE | SIGNED)[key] for kind, key in CASES if kind == name] + [np.ones(9)]
    groups = [np.tile(values, 300) for values in samples]
    frame = pl.DataFrame(
        {"x": np.concatenate(groups), "g": np.repeat(range(len(groups)), [*map(len, groups)])}
    )
    scaler = ps.fit(frame, getattr(ps.step("x"), name)(), by="g")
    *found, constant = statistic(scaler, "lmbda")
    assert constant == 1
    assert all(exact.is_maximiser(name, *pair) for pair in zip(samples, found, strict=False))
    result = scaler.transform(frame).filter(pl.col("g") < len(found)).group_by("g")
    moments = result.agg(mean=pl.mean("x"), std=pl.std("x", ddof=0))
    assert_allclose(moments["mean"], 0, atol=1e-8)
    assert_allclose(moments["std"], 1, 1e-8)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(
    ("name", "factor"), [("box_cox", 1), ("box_cox", 0), ("yeo_johnson", 1), ("yeo_johnson", -1)]
)
def test_a_bare_fitted_power_is_finite_on_its_own_rows(name, factor, dtype):
    years = np.array([2003.0, 2011, 2015, 2016, 2018, 2019, 2020, 2020, 2019])
    values = pl.Series(years * factor if factor else 1 / years, dtype=dtype)
    frame, scaler = fitted(name, values, standardize=False)
    result = scaler.transform(frame)
    assert result["x"].is_finite().all()
    assert_allclose(scaler.inverse_transform(result)["x"], values, 1e-6)


@pytest.mark.parametrize(
    ("op", "divisor"),
    [
        (call("box_cox", 0, shift=1), 1),
        (call("box_cox", -0.5, shift=1), 1),
        (call("log", shift=1), 1),
        (call("log", 2, shift=1), math.log(2)),
        (call("log", 10, shift=1), math.log(10)),
        (call("log", 7, shift=1), math.log(7)),
    ],
    ids=str,
)
def test_a_shift_of_one_keeps_small_values(op, divisor):
    frame = pl.DataFrame({"x": [1e-15, -3e-17, 2e-200]})
    scaler = ps.fit(frame, op.on(ps.step("x")))
    result = both_engines(frame, scaler.transform)
    assert_allclose(result["x"], frame["x"] / divisor, 1e-14)
    assert_allclose(both_engines(result, scaler.inverse_transform)["x"], frame["x"], 1e-14)


@pytest.mark.parametrize("shift", [1, 1000])
@pytest.mark.parametrize("lmbda", [None, 0.5])
def test_a_shift_does_not_round_the_values_that_it_is_added_to(shift, lmbda):
    values = POSITIVE["three values"] * 1e-14
    frame, scaler = fitted("box_cox", values, lmbda=lmbda, shift=shift, standardize=True)
    shifted = [Fraction(value) + shift for value in values]
    with mpmath.workdps(100):
        (found,) = statistic(scaler, "lmbda")
        expected, _ = exact.standardized(
            [(exact.real(v) / shift) ** found / found for v in shifted]
        )
    assert_allclose(scaler.transform(frame)["x"], expected, 1e-7)


def test_asinh_keeps_its_digits_at_every_size():
    x = np.outer([-1, 1], np.append(10.0 ** np.arange(-300, 300, 7), 1.7e308)).ravel()
    frame, scaler = fitted("asinh", x)
    result = both_engines(frame, scaler.transform)
    for z in (result["x"], scaler.transform(frame.lazy()).collect()["x"]):
        assert_allclose(z, [float(mpmath.asinh(value)) for value in x], 5e-16)
    assert_allclose(both_engines(result, scaler.inverse_transform)["x"], x, 1e-12)
    assert scaled([-20], call("asinh", 10)) == [pytest.approx(math.asinh(-2))]
