import math

import exact
import mpmath
import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from metric_peers import PEERS
from operations import METRICS, both_engines, call
from polars.exceptions import InvalidOperationError
from sklearn import metrics as sk

import polars_scale as ps

CALLS = [
    *METRICS,
    *(
        call(name, power=p)
        for name in ("tweedie_deviance", "d2_tweedie")
        for p in (-1.5, 0, 1, 2, 3)
    ),
    *(call(name, alpha=a) for name in ("pinball", "d2_pinball") for a in (0, 0.5, 1)),
]


def score(op, y, p, w=None):
    frame = pl.DataFrame({"y": y, "p": p, "w": w}, strict=False)
    return both_engines(
        frame,
        lambda f: f.select(op.on(pl.col("y").metrics, "p", weights=None if w is None else "w")),
    ).item()


@pytest.mark.parametrize("op", CALLS, ids=lambda op: op.text)
@pytest.mark.parametrize("weights", ["none", "integers", "floats"])
@pytest.mark.parametrize("n", [8, 101, 250_000])
def test_equals_scikit_learn(op, weights, n):
    random = np.random.default_rng(n)
    y, p = random.gamma(2, 3, (2, n)).round(1) + 0.5
    w = {"none": None, "integers": random.integers(0, 3, n), "floats": random.random(n)}[weights]
    assert score(op, y, p, w) == pytest.approx(
        PEERS[op.name](y, p, sample_weight=w, **op.options), rel=1e-9, abs=1e-12
    )


@pytest.mark.parametrize(
    "power", [-2, -1e-10, 1, 1 + 1e-12, 1.0001, 1.5, 2 - 1e-12, 2, 2 + 1e-12, 4]
)
@pytest.mark.parametrize(
    "ratio", [1e-30, 0.01, 0.9, 0.9975, 1 - 1e-9, 1 + 2e-15, 1.002, 1.004, 3, 1e30]
)
def test_tweedie_keeps_its_digits(power, ratio):
    with mpmath.workdps(100):
        expected = float(exact.tweedie(7.3 * ratio, 7.3, power))
    assert score(call("tweedie_deviance", power=power), [7.3 * ratio], [7.3]) == pytest.approx(
        expected, rel=1e-11, abs=0
    )


@pytest.mark.parametrize(
    ("y", "power"), [(0, 1), (0, 1.5), (0, 2 - 1e-9), (0, -1), (-4, -1), (-4, -1e-9)]
)
def test_tweedie_at_and_below_zero(y, power):
    assert score(call("tweedie_deviance", power=power), [y], [2.5]) == pytest.approx(
        float(exact.tweedie(y, 2.5, power)), rel=1e-12
    )


@pytest.mark.parametrize("error", [1e-100, 1e-9, 0.5, 29, 31, 800, 1e300])
def test_log_cosh_of_any_size(error):
    with mpmath.workdps(300):
        expected = float(mpmath.log(mpmath.cosh(error)))
    assert score(call("log_cosh"), [0.0], [error]) == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("y", "p"),
    [
        (1e9, 1e9 + 1e-6),
        (1e-20, 3e-20),
        (0, 1e18),
        (-1 + 1e-12, 1e300),
        (1e300, -1 + 1e-12),
        (500, 300),
        (500, 700),
    ],
)
def test_rmsle_keeps_its_digits(y, p):
    expected = abs(mpmath.log1p(exact.real(y)) - mpmath.log1p(exact.real(p)))
    assert score(call("rmsle"), [y], [p]) == pytest.approx(float(expected), rel=1e-13, abs=0)


@pytest.mark.parametrize("weighted", [False, True])
def test_r2_on_a_large_offset(weighted):
    y, p, w = np.random.default_rng(0).integers(1, 99, (3, 500)).astype(float)
    w = w if weighted else None
    assert score(call("r2"), y + 1e8, p + 1e8, w) == pytest.approx(
        sk.r2_score(y, p, sample_weight=w), rel=1e-9
    )


def test_integers_do_not_wrap_or_round():
    y, p = pl.Series([2**63 - 1, -(2**63), 2**60 + 3]), pl.Series([-(2**63), 2**63 - 1, 2**60])
    assert (y[:2].metrics.mae(p[:2]), y[2:].metrics.mae(p[2:])) == (2.0**64, 3)


def test_zero_truths_in_percentages():
    assert score(call("mape"), [0, 4], [1, 5]) == score(call("wape"), [0, 0], [1, 0]) == math.inf
    assert score(call("mape"), [0, 4], [0, 5]) == 0.125
    assert score(call("smape"), [0, 0], [0, 3]) == 1
    assert score(call("wape"), [0, 0], [0, 0]) == 0


@pytest.mark.parametrize("prediction", ["p", pl.first(), pl.all()], ids=str)
def test_a_series_has_no_columns_to_refer_to(prediction):
    with pytest.raises((ValueError, pl.exceptions.ColumnNotFoundError)):
        pl.Series([1, 2]).metrics.mae(prediction)


def test_a_field_of_a_struct_keeps_its_name():
    score = pl.struct("y", "p").struct.with_fields(pl.field("y").metrics.rmse(pl.field("p")))
    assert pl.DataFrame({"y": [1], "p": [4]}).select(score).item() == {"y": 3, "p": 4}


def test_a_constant_or_a_mean_as_the_prediction():
    frame, y = pl.DataFrame({"y": [1, 3, 8], "g": [0, 0, 0]}), pl.col("y")
    assert both_engines(frame, lambda f: f.select(y.metrics.mae(3))).item() == pytest.approx(7 / 3)
    assert both_engines(frame, lambda f: f.group_by("g").agg(y.metrics.r2(y.mean())))[
        "y"
    ].item() == pytest.approx(0)
    assert frame.select(y.metrics.rmsle(y.mean())).item() == pytest.approx(
        sk.root_mean_squared_log_error([1, 3, 8], [4] * 3)
    )


@pytest.mark.parametrize(
    ("op", "column", "bad"),
    [
        (call("rmsle"), "p", -1.0),
        (call("msle"), "y", -3.5),
        (call("poisson_deviance"), "y", -0.5),
        (call("poisson_deviance"), "p", 0.0),
        (call("gamma_deviance"), "y", 0.0),
        (call("tweedie_deviance", power=-1), "p", -2.0),
        (call("d2_tweedie", power=1.5), "y", -1.0),
    ],
    ids=str,
)
def test_outside_the_domain_is_an_error_but_nan_in_a_report(op, column, bad):
    frame = pl.DataFrame({"y": [1.0, 2, 3], "p": [2.0, 2, 2]})
    frame = frame.with_columns(frame[column].scatter(1, bad))
    expr = op.on(pl.col("y").metrics, "p")
    for query in (frame.lazy().select(expr), frame.lazy().group_by(pl.lit(1)).agg(expr)):
        with pytest.raises(
            InvalidOperationError, match=f"{op.name}: column '{column}' holds {bad}"
        ):
            query.collect()
    assert math.isfinite(frame.lazy().filter(pl.col(column) > 0).select(expr).collect().item())
    for report in (
        frame.metrics.report("y", "p", metrics=op.text),
        ps.score(frame.lazy(), "y", "p", metrics=op.text),
    ):
        assert math.isnan(report[0, -1])


@pytest.fixture
def models(frame):
    return frame.select(
        "y",
        "w",
        "g",
        k=pl.when(pl.col("w") > 0).then(pl.col("w") > 1),
        model_b="p",
        model_a="x",
        model_c=pl.lit(None, pl.Float64),
    )


def test_the_report(models):
    report = both_engines(
        models,
        lambda f: f.metrics.report("y", cs.starts_with("model"), by=["g", "k"], missing="drop"),
    )
    assert report.columns == [
        "g",
        "k",
        "prediction",
        "n",
        "n_missing",
        "rmse",
        "mae",
        "rmsle",
        "r2",
        "wape",
        "bias",
    ]
    assert report.height == 3 * 3 * 3
    assert report.equals(report.sort("g", "k", "prediction"))
    for row in report.filter(pl.col("prediction") != "model_c").iter_rows(named=True):
        part = models.filter(pl.col("g") == row["g"], pl.col("k").eq_missing(row["k"]))
        kept = part.filter(pl.col(row["prediction"]).is_not_nan())
        assert (row["n"], row["n_missing"]) == (len(kept), len(part) - len(kept))
        for name in report.columns[5:]:
            assert row[name] == pytest.approx(
                PEERS[name](
                    kept["y"].to_numpy(), kept[row["prediction"]].to_numpy(), sample_weight=None
                )
            )


@pytest.mark.parametrize("missing", ["nan", "drop"])
def test_sorting_a_report_never_puts_a_failed_model_first(models, missing):
    report = models.metrics.report("y", cs.starts_with("model"), missing=missing)
    assert report.sort("rmse")["prediction"][-1] == "model_c"
    assert report.sort("rmse")["prediction"][0] == "model_b" or missing == "drop"


def test_a_report_scans_once_and_names_its_metrics(models, tmp_path):
    models.write_parquet(tmp_path / "m.parquet")
    metrics = {"p90": "pinball(alpha=0.9)", "typical": "median_ae", "d2": "d2_tweedie(1.5)"}
    report = pl.scan_parquet(tmp_path / "m.parquet").metrics.report(
        "y", cs.numeric(), weights="w", metrics=metrics
    )
    assert report.explain().count("Parquet SCAN") == 1
    assert report.collect()["prediction"].to_list() == ["model_a", "model_b", "model_c"]
    assert report.collect_schema().names()[3:] == list(metrics)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": ["rmsl"]}, "must be one of"),
        ({"metrics": ["pinball(beta=1)"]}, "beta"),
        ({"metrics": ["adjusted_r2"]}, "n_features"),
        ({"metrics": ["__import__('os').getpid()"]}, "cannot read"),
        ({"metrics": []}, "at least one"),
        ({"metrics": {"n": "mae"}}, "two columns"),
    ],
)
def test_a_bad_report_raises_at_once(models, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        models.lazy().metrics.report("y", "model_a", **options)
