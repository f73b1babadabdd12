"""Baselines and bootstrap intervals, against SciPy and by simulation."""

import math

import numpy as np
import polars as pl
import pytest
from metric_peers import PEERS
from operations import QUANTILE_METRICS, STREAMING_METRICS, both_engines, ids
from polars.testing import assert_frame_equal
from scipy import stats

import polars_scale as ps

SUMS = [op for op in STREAMING_METRICS if op.name != "max_error"]
OPTIONS = {"confidence": 0.9, "n_resamples": 60, "seed": 3}


def scipy_interval(n_units, statistic, n_resamples=60):
    """From the same draws as ours, since both take them from one NumPy generator."""
    options = {"confidence_level": 0.9, "n_resamples": n_resamples, "method": "percentile"}
    result = stats.bootstrap(
        [np.arange(n_units)], statistic, rng=np.random.default_rng(3), **options
    )
    return pytest.approx(tuple(result.confidence_interval), rel=1e-9)


def ends(report, column, row=0):
    return report[f"{column}_low"][row], report[f"{column}_high"][row]


@pytest.fixture
def rows():
    y, a, b, w = np.random.default_rng(0).gamma(2, 3, (4, 40)) + 0.1
    return pl.DataFrame({"y": y, "a": a, "b": b, "w": w, "unit": np.arange(40) % 9, "t": range(40)})


@pytest.mark.parametrize("op", SUMS, ids=ids(SUMS))
@pytest.mark.parametrize("weights", [None, "w"])
def test_rows_equal_scipy(op, weights, rows):
    y, a, b, w = (rows[name].to_numpy() for name in "yabw")

    def score(drawn, p=a):
        weight = w[drawn] if weights else None
        return PEERS[op.name](y[drawn], p[drawn], sample_weight=weight, **op.options)

    options = {"metrics": {"s": op.text}, "weights": weights, "baseline": "b", **OPTIONS}
    report = rows.metrics.report("y", ["a", "b"], **options)
    assert report["s_diff"].to_list() == [pytest.approx(score(...) - score(..., b)), 0]
    assert ends(report, "s") == scipy_interval(40, score)
    assert ends(report, "s_diff") == scipy_interval(40, lambda i: score(i) - score(i, b))
    assert_frame_equal(ps.score([rows[:7], rows[7:]], "y", ["a", "b"], **options), report)


@pytest.mark.parametrize("op", QUANTILE_METRICS, ids=ids(QUANTILE_METRICS))
def test_quantile_metrics_equal_scipy(op, rows):
    report = rows.metrics.report("y", op.models("a"), metrics={"s": op.text}, **OPTIONS)
    expr = op.on(pl.col("y").metrics, "a")
    assert ends(report, "s") == scipy_interval(40, lambda i: rows[i].select(expr).item())


def test_clusters_and_series_equal_scipy(rows, tmp_path):
    errors = [(part["y"] - part["a"]).abs().to_numpy() for part in rows.partition_by("unit")]
    options = {"metrics": "mae", **OPTIONS}
    rows.write_csv(tmp_path / "rows.csv")
    pooled = scipy_interval(9, lambda drawn: np.concatenate([errors[i] for i in drawn]).mean())
    for source in (rows.reverse(), tmp_path / "rows.csv"):
        assert ends(ps.score(source, "y", "a", resample="unit", **options), "mae") == pooled
    by_series = scipy_interval(9, lambda drawn: np.mean([errors[i].mean() for i in drawn]))
    report = rows.metrics.forecast_report("y", "a", series="unit", order_by="t", **options)
    assert ends(report, "mae") == by_series
    each_row_a_cutoff = rows.with_columns(cutoff=pl.col("t") - 1).metrics.forecast_report(
        "y", "a", series="unit", order_by="t", cutoff="cutoff", **options
    )
    assert ends(each_row_a_cutoff, "mae") == pooled


def test_many_rows_in_buckets_agree_with_scipy():
    errors = np.sort(np.random.default_rng(0).exponential(1, 6000))  # the order must not matter
    frame = pl.DataFrame({"y": errors, "p": 0, "unit": range(6000)})
    low, high = scipy_interval(6000, lambda i: errors[i].mean(), 2000).expected
    for resample in (None, "unit"):
        options = OPTIONS | {"n_resamples": 2000, "resample": resample}
        report = frame.metrics.report("y", "p", metrics="mae", **options)
        assert ends(report, "mae") == pytest.approx((low, high), abs=0.07 * (high - low))


def test_many_blocks_of_sorted_rows_give_the_normal_interval():
    errors = np.sort(np.random.default_rng(0).exponential(1, 600_000))
    frame, half = pl.DataFrame({"y": errors, "p": 0}), 1.645 * stats.sem(errors)
    for source in (frame, [frame[:250_000].lazy(), frame[250_000:]]):
        report = ps.score(source, "y", "p", metrics="mae", confidence=0.9, n_resamples=4000)
        expected = (errors.mean() - half, errors.mean() + half)
        assert ends(report, "mae") == pytest.approx(expected, abs=0.15 * half)


def share_covered(frame, column, true_value, report="report", **options):
    """Each trial is a group."""
    options |= {"by": "trial", "metrics": "mse", "confidence": 0.9, "n_resamples": 400}
    result = getattr(frame.metrics, report)("y", ["a", "b"], **options).filter(prediction="a")
    return (
        (result[f"{column}_low"] <= true_value) & (true_value <= result[f"{column}_high"])
    ).mean()


@pytest.mark.parametrize("n", [300, 3000])
def test_coverage_for_independent_rows_and_paired_differences(n):
    y, noise = np.random.default_rng(n).normal(size=(2, 400 * n))
    frame = pl.DataFrame({"trial": np.arange(400).repeat(n), "y": y, "a": 0, "b": noise / 5})
    assert 0.85 <= share_covered(frame, "mse", 1) <= 0.95
    assert 0.85 <= share_covered(frame, "mse_diff", -1 / 25, baseline="b") <= 0.95


def test_coverage_for_clustered_rows():
    random, size = np.random.default_rng(0), 400 * 150
    y = random.normal(size=size).repeat(8) + random.normal(size=size * 8) / 2
    unit = np.arange(size).repeat(8)
    frame = pl.DataFrame(
        {"trial": unit // 150, "unit": unit, "t": range(len(y)), "y": y, "a": 0, "b": 1}
    )
    assert 0.85 <= share_covered(frame, "mse", 1.25, resample="unit") <= 0.95
    assert (
        0.85
        <= share_covered(frame, "mse", 1.25, "forecast_report", series="unit", order_by="t")
        <= 0.95
    )
    assert share_covered(frame, "mse", 1.25) < 0.7


def test_groups_equal_each_group_alone_and_a_call_repeats(rows):
    rows = rows.with_columns(g=pl.when(pl.col("unit") > 2).then(pl.col("unit") // 6).cast(str))
    rows, models = rows.cast({"g": pl.Categorical}), {"a": "a", "mean": pl.col("y").mean()}
    options = {"metrics": ["rmse", "r2"], "baseline": "mean", **OPTIONS}
    report = both_engines(rows, lambda f: f.metrics.report("y", models, by="g", **options))
    assert report.columns[4:10] == [
        f"rmse{suffix}" for suffix in ("", "_low", "_high", "_diff", "_diff_low", "_diff_high")
    ]
    for (key,), part in rows.group_by("g"):
        alone = part.metrics.report("y", models, **options)
        assert_frame_equal(report.filter(pl.col("g").eq_missing(key)).drop("g"), alone)
    assert all(rows.metrics.report("y", models, by="g", **options).equals(report) for _ in range(5))
    other_seed = rows.metrics.report("y", models, by="g", **options | {"seed": 4})
    assert ends(other_seed, "rmse") != ends(report, "rmse")


def test_wide_integers_and_constant_resamples():
    small = pl.DataFrame({"y": [1, 3, 3], "p": [2, 4, 1]})
    options = {"metrics": ["r2", "explained_variance"], **OPTIONS}
    report = small.metrics.report("y", "p", **options)
    assert_frame_equal((small + 2**60).metrics.report("y", "p", **options), report)
    assert ends(report, "r2") == scipy_interval(
        3, lambda i: PEERS["r2"](*small[i].to_numpy().T.astype(float))
    )


def test_ends_where_a_score_is_undefined_or_infinite():
    def interval(y, p, metric="mae", **options):
        frame = pl.DataFrame({"y": y, "p": p, "unit": 0}, strict=False)
        return ends(frame.metrics.report("y", "p", metrics=metric, **OPTIONS, **options), metric)

    assert interval([1, None], [2, 2]) == (None, None)
    assert interval([1, 2], [2, None], missing="drop") == (None, None)
    assert interval([1, 2], [2, 5], resample="unit") == (None, None)
    assert interval([None], [1]) == (None, None)
    assert all(map(math.isnan, interval([1, 2, 3], [2, None, 3])))
    assert interval([0, 2, 2], [1, 3, 3], "mape") == (0.5, math.inf)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": "median_ae", "confidence": 0.9}, "median_ae is not a function of sums"),
        ({"metrics": "max_error", "confidence": 0.9}, "max_error is not a function of sums"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"confidence": 0.9, "n_resamples": 10**9}, "at most 100,000"),
        ({"baseline": "c"}, "baseline must be one of 'a'"),
        ({"resample": "unit"}, "confidence="),
        ({"metrics": {"s": "mae", "s_diff": "mse"}, "baseline": "a"}, "two columns"),
    ],
)
def test_bad_options_raise_at_once(rows, options, words):
    with pytest.raises(ValueError, match=words):
        rows.lazy().metrics.report("y", "a", **options)
