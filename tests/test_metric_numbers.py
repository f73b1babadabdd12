"""Metrics on numbers that Float64 arithmetic gets wrong, against exact arithmetic."""

import math

import mpmath
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from metric_modes import every_mode, score
from operations import METRICS, call, ids

import polars_scale as ps

every = pytest.mark.parametrize("op", METRICS, ids=ids(METRICS))
weighted = pytest.mark.parametrize("weights", [None, "w"])
NANOSECONDS = 1_700_000_000_000_000_000
SKILLS = [op for op in METRICS if op.name[:2] in ("r2", "d2", "ex")]


def reference(op, y, p, w):
    """The textbook definition, in 120 digits. A best constant is found by trying each truth."""

    def mean(term, p=p):
        return mpmath.fsum(k * term(a, b) for a, b, k in zip(y, p, w, strict=True)) / mpmath.fsum(w)

    def pinball(alpha):
        return lambda y, p: max(alpha * (y - p), (alpha - 1) * (y - p))

    def deviance(q):
        if q in (1, 2):
            return lambda y, p: 2 * (y * mpmath.log(y / p) - y + p) if q == 1 else gamma(y / p)
        a, b = 2 - mpmath.mpf(q), 1 - mpmath.mpf(q)
        return lambda y, p: 2 * (y**a / (a * b) - y * p**b / b + p**a / a)

    def gamma(ratio):
        return 2 * (ratio - mpmath.log(ratio) - 1)

    def skill(term, constants):
        return 1 - mean(term) / min(mean(term, [c] * len(y)) for c in constants)

    def square(y, p):
        return (y - p) ** 2

    def huber(y, p):
        return square(y, p) / 2 if abs(y - p) <= option else option * (abs(y - p) - option / 2)

    def median_ae():
        sizes = [abs(a - b) for a, b in zip(y, p, strict=True)]
        costs = {c: mean(lambda y, p, c=c: abs(abs(y - p) - c)) for c in sizes}
        best = [c for c in costs if mpmath.almosteq(costs[c], min(costs.values()), 1e-90, 0)]
        return (min(best) + max(best)) / 2

    (option,) = op.options.values() or [None]
    centre, bias, n = [mean(lambda y, p: y)], mean(lambda y, p: p - y), len(y)
    return {
        "mse": lambda: mean(square),
        "rmse": lambda: mpmath.sqrt(mean(square)),
        "mae": lambda: 2 * mean(pinball(0.5)),
        "msle": lambda: mean(lambda y, p: mpmath.log((1 + y) / (1 + p)) ** 2),
        "rmsle": lambda: mpmath.sqrt(mean(lambda y, p: mpmath.log((1 + y) / (1 + p)) ** 2)),
        "r2": lambda: skill(square, centre),
        "adjusted_r2": lambda: 1 - (1 - skill(square, centre)) * (n - 1) / (n - option - 1),
        "explained_variance": lambda: 1 - (mean(square) - bias**2) / mean(square, centre * n),
        "median_ae": median_ae,
        "max_error": lambda: max(abs(a - b) for a, b in zip(y, p, strict=True)),
        "mape": lambda: mean(lambda y, p: abs(y - p) / y),
        "smape": lambda: mean(lambda y, p: 2 * abs(y - p) / (y + p)),
        "wape": lambda: 2 * mean(pinball(0.5)) / centre[0],
        "bias": lambda: bias,
        "pinball": lambda: mean(pinball(mpmath.mpf(option))),
        "huber": lambda: mean(huber),
        "log_cosh": lambda: mean(lambda y, p: mpmath.log(mpmath.cosh(y - p))),
        "poisson_deviance": lambda: mean(deviance(1)),
        "gamma_deviance": lambda: mean(deviance(2)),
        "tweedie_deviance": lambda: mean(deviance(option)),
        "d2_absolute_error": lambda: skill(pinball(0.5), y),
        "d2_pinball": lambda: skill(pinball(mpmath.mpf(option)), y),
        "d2_tweedie": lambda: skill(deviance(option), centre),
    }[op.name]()


def assert_exact(frame, op, weights=None):
    with mpmath.workdps(120):
        y, p = ([mpmath.mpf(v) for v in frame[name]] for name in "yp")
        w = [mpmath.mpf(v) for v in (frame[weights] if weights else [1] * len(y))]
        expected = float(reference(op, y, p, w))
    for run in every_mode(frame, op, weights):
        assert run() == pytest.approx(expected, rel=1e-10, abs=0)


def offset_by(origin, truth_type, prediction_type):
    y, p = ([origin + v for v in values] for values in ([1, 3, 8, 300, 21], [1, 4, 6, 280, 50]))
    p = [float(v) for v in p] if prediction_type == pl.Float64 else p
    schema = {"y": truth_type, "p": prediction_type, "w": pl.Float64}
    return pl.DataFrame({"y": y, "p": p, "w": [1, 2.5, 1, 3, 0.25]}, schema)


@every
@weighted
@pytest.mark.parametrize(
    "types",
    [
        (NANOSECONDS, pl.Int64, pl.Int64),
        (NANOSECONDS, pl.Int64, pl.Float64),
        (2**64 - 301, pl.UInt64, pl.Int128),
        (10**30, pl.UInt128, pl.Int128),
    ],
    ids=str,
)
def test_wide_integers(op, weights, types):
    assert_exact(offset_by(*types), op, weights)


def test_wide_integers_of_other_kinds():
    r2 = 1 - 1246 / 5 / np.var([1, 3, 8, 300, 21])
    for frame in (
        offset_by(-NANOSECONDS, pl.Int64, pl.Int64),
        offset_by(NANOSECONDS, pl.Decimal(38, 0), pl.Int64),
    ):
        assert score(frame, call("r2")) == pytest.approx(r2)
    assert pl.Series([NANOSECONDS + 3]).metrics.mae(NANOSECONDS + 1) == 2
    assert pl.Series([-1]).metrics.mae(pl.Series([-1 - 2.0**-50])) == 2.0**-50
    top, bottom = pl.Series([2**128 - 1], dtype=pl.UInt128), pl.Series([-(2**127)], dtype=pl.Int128)
    assert top.metrics.mae(bottom) == 1.5 * 2.0**128
    shifted = pl.DataFrame({"y": [NANOSECONDS + v for v in (1, 3, 8)], "p": [1, 3, 8]})
    assert score(shifted, call("explained_variance")) == 1


@pytest.mark.parametrize("spread", [2**20, 2**45, 2**58, 2**62])
def test_r2_of_wide_integers_with_any_spread(spread):
    y, p = 2**62 + np.random.default_rng(0).integers(-spread, spread, (2, 300))
    assert_exact(pl.DataFrame({"y": y, "p": p}), call("r2"))


@pytest.mark.parametrize("extension", ["csv", "parquet", "ndjson"])
def test_wide_integers_in_files(extension, tmp_path):
    frame = offset_by(NANOSECONDS, pl.Int64, pl.Int64)
    getattr(frame, f"write_{extension}")(path := tmp_path / f"times.{extension}")
    expected = frame.metrics.report("y", "p", metrics=ids(METRICS))
    assert ps.score(path, "y", "p", metrics=ids(METRICS)).row(0) == pytest.approx(expected.row(0))


@every
@pytest.mark.parametrize("huge", [1e12, 1e40])
def test_one_huge_weight(op, huge):
    y = [0.3, 7.1, 2.9, 1234.567, 5.5]
    frame = pl.DataFrame({"y": y, "p": [1.2, 6.0, 3.3, y[3], 4.1], "w": [1.0, 2, 0.5, huge, 1.0]})
    assert_exact(frame, op, "w")


@pytest.mark.parametrize("op", SKILLS, ids=ids(SKILLS))
def test_one_huge_weight_on_wide_integers(op):
    frame = offset_by(NANOSECONDS, pl.Int64, pl.Int64)
    assert_exact(frame.with_columns(frame["w"].scatter(0, 1e18)), op, "w")


@every
@weighted
@pytest.mark.parametrize("size", [1e-200, 1e-158, 1e155, 1e200])
def test_squares_that_do_not_fit_give_the_right_value_or_an_error(op, weights, size):
    frame = pl.DataFrame({"y": [1.0, 7, 4, 9, 2], "p": [2.0, 3, 4, 5, 8]}) * size
    frame = frame.with_columns(w=pl.Series([1.0, 2.5, 1, 3, 0.25]))
    with mpmath.workdps(500):
        y, p, w = ([mpmath.mpf(v) for v in column] for column in frame)
        expected = reference(op, y, p, w if weights else [1] * 5)
    for run in every_mode(frame, op, weights):
        try:
            result = run()
        except ps.DataError as error:
            result = str(error)
        if isinstance(result, str):
            assert "do not fit Float64" in result
        else:
            assert abs(result / expected - 1) < 1e-9


@pytest.mark.parametrize("size", [1e-150, 1e150])
@pytest.mark.parametrize("name", ["rmse", "r2", "explained_variance"])
def test_squares_that_just_fit(name, size):
    assert_exact(pl.DataFrame({"y": [1.0, 7, 4], "p": [2.0, 3, 4]}) * size, call(name))


@pytest.mark.parametrize("name", ["r2", "explained_variance"])
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_variance_that_does_not_fit_is_an_error_even_for_a_perfect_prediction(name, size):
    for run in every_mode(pl.DataFrame({"y": [1.0, 7, 4], "p": [1.0, 7, 4]}) * size, call(name)):
        with pytest.raises(ps.DataError, match=f"{name}: the squares of column 'y'"):
            run()


@pytest.mark.parametrize("weight", [1e-320, 1e308])
def test_weights_whose_sums_do_not_fit(weight):
    frame = pl.DataFrame({"y": [1.0, 7.7], "p": [2.0, 3.0], "w": [weight] * 2})
    for run in every_mode(frame, call("mae"), "w"):
        with pytest.raises(ps.DataError, match="divide the weights"):
            run()


def test_an_infinite_or_perfect_prediction_is_no_overflow():
    frame = pl.DataFrame({"y": [1, 2, math.nan, 4], "p": [1, 2, 1e-200, 4]}, strict=False)
    assert score(frame, call("rmse")) == 0
    frame = frame.with_columns(frame["p"].scatter(0, math.inf))
    assert (score(frame, call("rmse")), score(frame, call("r2"))) == (math.inf, -math.inf)


@pytest.mark.parametrize("op", SKILLS, ids=ids(SKILLS))
@weighted
def test_rounding_noise_in_the_truth_is_no_spread(op, weights):
    frame = pl.DataFrame({"y": [0.3, 0.1 + 0.2] * 2, "p": [0.2, 0.3, 0.5, 0.3], "w": [1, 2, 3, 4]})
    assert score(frame, op, weights=weights) == 0
    assert score(frame.with_columns(p=0.3), op, weights=weights) == 1


@pytest.mark.parametrize(
    "y",
    [
        pl.Series([1e-19, 3e-19, 8e-19]),
        pl.Series([2**52, 2**52 + 2, 2**52 + 7]),
        pl.Series([2**23, 2**23 + 2, 2**23 + 7], dtype=pl.Float32),
    ],
    ids=["tiny", "integers", "Float32"],
)
def test_a_small_spread_that_is_data(y):
    assert score(pl.DataFrame({"y": y, "p": y.gather([0, 0, 2])}), call("r2")) == pytest.approx(
        1 - 4 / 26
    )


def test_common_rows_are_those_that_every_model_predicted():
    frame = pl.DataFrame(
        {"y": [1, 1, 100, 7], "a": [2, 3, None, 9], "b": [1.5, 1.5, 90, math.nan]}, strict=False
    )
    options = {"metrics": ids(METRICS[:13]), "missing": "common"}
    expected = frame[:2].metrics.report("y", ["a", "b"], **options).with_columns(n_missing=1)
    assert expected["mae()"].to_list() == [1.5, 0.5]
    assert frame.metrics.report("y", ["a", "b"], **options).rows() == expected.rows()
    in_passes = ps.score([frame[:1], frame[1:]], "y", ["a", "b"], **options)
    assert in_passes.rows() == [pytest.approx(row) for row in expected.rows()]


def test_names_never_depend_on_how_an_expression_prints():
    frame, y = pl.DataFrame({"y": [1], "a": [2], "sum_horizontal(x)": [4]}), pl.col("y").metrics
    models = cs.exclude("y")
    assert frame.select(y.mae(frame.columns[1:])).rows(named=True) == [
        {"a": 1, "sum_horizontal(x)": 3}
    ]
    assert frame.select(y.mae(models / pl.sum_horizontal(models))).columns == frame.columns[1:]
    assert frame.select(y.mae(cs.starts_with("a") * pl.col("y"))).columns == ["a"]
    assert frame.select(y.mae(pl.coalesce(models))).columns == ["y"]
    weights = [pl.lit(pl.Series([1.0, k])) for k in (1, 3)]  # they print alike
    both = pl.DataFrame({"y": [0, 0], "p": [0, 4]}).select(
        y.mae("p", weights=w).alias(str(i)) for i, w in enumerate(weights)
    )
    assert both.row(0) == (2, 3)
