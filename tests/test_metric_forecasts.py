"""The forecast metrics and `forecast_report`, against utilsforecast and plain Python."""

import math
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from operations import both_engines
from polars.testing import assert_frame_equal
from utilsforecast import losses

import polars_scale as ps

Y, DAY = pl.col("y"), pl.col("ds")
KEYS = {"series": "unique_id", "order_by": "ds"}
QUANTILES = {0.1: "m-lo-80", 0.5: "m", 0.9: "m-hi-80"}


def day(number):
    return date(2024, 1, 1) + timedelta(number)


@pytest.fixture(scope="module")
def history():
    """Twelve series of different sizes and lengths, in three states."""
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "unique_id": f"s{i}",
            "state": "ABC"[i % 3],
            "ds": day(t),
            "y": random.gamma(3, 1 + i) * (random.random() < 0.8),
        }
        for i in range(12)
        for t in range(i, 50)
    )


@pytest.fixture(scope="module")
def backtest(history):
    random = np.random.default_rng(1)
    rows = pl.concat(
        history.filter(DAY.is_between(day(c + 1), day(c + 6))).with_columns(cutoff=day(c))
        for c in (30, 33, 43)
    )
    return rows.with_columns(
        m=Y + random.normal(0, 4, len(rows)),
        naive=Y + random.normal(1, 9, len(rows)),
        horizon=(DAY - pl.col("cutoff")).dt.total_days(),
        size=pl.col("unique_id").str.slice(1).cast(int) + pl.col("cutoff").dt.day(),
    ).with_columns(**{"m-lo-80": pl.col("m") - 3, "m-hi-80": pl.col("m") + 5})


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def peer(metric, backtest, history):
    """utilsforecast's score of model m, for each series and cutoff."""
    scaled = {"seasonality": 7, "train_df": history.sort("unique_id", "ds")}
    many = {"models": {"m": list(QUANTILES.values())}, "quantiles": np.array(list(QUANTILES))}
    function, factor = {
        "mase": (partial(losses.mase, models=["m"], **scaled), 1),
        "rmsse": (partial(losses.rmsse, models=["m"], **scaled), 1),
        "smape": (partial(losses.smape, models=["m"]), 2),
        "coverage(level=0.8)": (partial(losses.coverage, models=["m"], level=80), 1),
        "interval_score(level=0.8)": (partial(losses.winkler_score, models=["m"], level=80), 1),
        "pinball(alpha=0.9)": (partial(losses.quantile_loss, models={"m": "m-hi-80"}, q=0.9), 1),
        "crps": (partial(losses.mqloss, **many), 2),
        "scaled_crps": (partial(losses.scaled_crps, **many), 1),
        "scaled_pinball": (partial(losses.scaled_mqloss, **many, **scaled), 1),
    }[metric]
    return function(backtest).sort(cs.exclude("m")).with_columns(pl.col("m") * factor)


PAST = {"history": day(30) >= DAY, "order_by": "ds", "season": 7}
QUERIES = {
    "mase": Y.metrics.mase("m", **PAST),
    "rmsse": Y.metrics.rmsse("m", **PAST),
    "smape": Y.metrics.smape("m", missing="drop"),
    "coverage(level=0.8)": Y.metrics.coverage("m-lo-80", "m-hi-80", missing="drop"),
    "interval_score(level=0.8)": Y.metrics.interval_score(
        "m-lo-80", "m-hi-80", level=0.8, missing="drop"
    ),
    "pinball(alpha=0.9)": Y.metrics.pinball("m-hi-80", alpha=0.9, missing="drop"),
    "crps": Y.metrics.crps(QUANTILES, missing="drop"),
    "scaled_crps": Y.metrics.scaled_crps(QUANTILES, missing="drop"),
    "scaled_pinball": Y.metrics.scaled_pinball(QUANTILES, **PAST),
}


@pytest.mark.parametrize("metric", QUERIES)
def test_a_query_equals_utilsforecast(metric, backtest, history):
    first = backtest.filter(cutoff=day(30))
    frame = shuffled(pl.concat([history.filter(day(30) >= DAY), first], how="diagonal"))
    ours = both_engines(
        frame, lambda f: f.group_by("unique_id").agg(QUERIES[metric]).sort("unique_id")
    )
    np.testing.assert_allclose(ours["y"], peer(metric, first, history)["m"], rtol=1e-9)


@pytest.mark.parametrize("metric", QUERIES)
def test_the_report_equals_utilsforecast(metric, backtest, history):
    theirs = peer(metric, backtest, history)
    options = {"history": shuffled(history), "season": 7, "cutoff": "cutoff", **KEYS}

    def report(frame, **more):
        return frame.metrics.forecast_report(
            "y", {"m": QUANTILES}, metrics=metric, **options, **more
        )

    mean = both_engines(shuffled(backtest), report)
    assert mean.row(0)[:3] == ("m", 36, pytest.approx(theirs["m"].mean(), rel=1e-9))
    each = report(backtest, by=theirs.columns[:2])
    np.testing.assert_allclose(each[metric], theirs["m"], rtol=1e-9)
    sizes = theirs.join(backtest.unique(["unique_id", "cutoff"]), theirs.columns[:2])
    weighted = report(backtest, series_weights="size")[metric].item()
    assert weighted == pytest.approx(np.average(sizes["m"], weights=sizes["size"]), rel=1e-9)


def mase_report(backtest, history, **options):
    options = {"season": 7, "cutoff": "cutoff", "metrics": ["mase", "rmsse"], **KEYS, **options}
    return backtest.metrics.forecast_report("y", "m", history=history, **options)


def test_segments_share_the_scale_of_their_series(backtest, history):
    report = mase_report(backtest, history, by="horizon")
    expected = [peer("mase", backtest.filter(horizon=h), history)["m"].mean() for h in range(1, 7)]
    assert report["horizon"].to_list() == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(report["mase"], expected, rtol=1e-9)


def test_without_a_cutoff_the_scale_ends_before_the_first_forecast(backtest, history):
    last = backtest.filter(cutoff=day(43))
    spoiled = history.with_columns(y=pl.when(day(43) < DAY).then(1e9).otherwise(Y))
    report = mase_report(last, spoiled, cutoff=None)
    assert report["mase"].item() == pytest.approx(peer("mase", last, history)["m"].mean())


@pytest.mark.parametrize("cutoff", ["cutoff", None])
def test_levels_equal_reports_on_sums(backtest, history, cutoff):
    backtest = backtest if cutoff else backtest.filter(cutoff=day(33))
    levels, options = [[], ["state"], ["state", "unique_id"]], {"series_weights": "size"}
    others = history.with_columns(unique_id=pl.col("unique_id") + " has no forecast")
    report = mase_report(
        shuffled(backtest), pl.concat([history, others]), levels=levels, cutoff=cutoff, **options
    )
    assert report["level"].to_list() == ["total", "state", "state/unique_id"]
    for row, keys in zip(report.iter_rows(named=True), levels, strict=True):
        name = pl.concat_str(pl.lit("all"), *keys).alias("unique_id")
        sums = backtest.group_by(name, "cutoff", "ds").agg(pl.col("y", "m", "size").sum())
        scores = peer("rmsse", sums, history.group_by(name, "ds").agg(Y.sum()))
        scores = scores.join(sums.unique(["unique_id", "cutoff"]), ["unique_id", "cutoff"])
        assert row["n_series"] == len(scores)
        assert row["rmsse"] == pytest.approx(np.average(scores["m"], weights=scores["size"]))


@pytest.fixture
def uneven():
    """State A has three series and state B has one. Their summed errors are 3 and 9."""
    return pl.DataFrame({"id": [1, 2, 3, 4], "state": list("AAAB"), "t": 1, "y": [1, 1, 1, 9]})


def errors_by_level(frame, levels, **options):
    return frame.metrics.forecast_report(
        "y", {"zero": 0}, series="id", order_by="t", levels=levels, metrics="mae", **options
    )


def test_each_sum_counts_once_however_many_series_it_holds(uneven):
    assert errors_by_level(uneven, [["state"]])["mae"].item() == 6
    assert errors_by_level(uneven, [["state"]], series_weights=pl.lit(1))["mae"].item() == 4.5


def test_the_unit_of_resampling_changes_no_score(uneven):
    report = errors_by_level(uneven, [[], ["state"], ["id"]], confidence=0.9, resample="state")
    assert report.select("n_series", "mae", "mae_low", "mae_high").rows() == [
        (1, 12, None, None),
        (2, 6, 3, 9),
        (4, 3, 1, 9),
    ]
    report = errors_by_level(uneven, [["state"]], confidence=0.9, resample="id")
    assert report.select("n_series", "mae", "mae_low").row(0) == (2, 6, None)


@pytest.mark.parametrize("rounded", ["forecasts", "history"])
def test_times_that_float32_rounded_do_not_let_the_scale_see_a_forecast(rounded):
    history = pl.DataFrame({"unique_id": 1, "ds": [0.5, 0.6, 0.7], "y": [1, 3, 100], "m": 90})
    tables = {"forecasts": history[2:], "history": history}
    tables[rounded] = tables[rounded].cast({"ds": pl.Float32})
    with pytest.raises(ps.DataError, match="Float32.*one type"):
        mase_report(*tables.values(), cutoff=None, season=1)
    alike = (table.cast({"ds": pl.Float32}) for table in tables.values())
    assert mase_report(*alike, cutoff=None, season=1)["mase"].item() == 5


@pytest.mark.parametrize("form", ["2024-01-01T0{}:00", "20240101T0{}"])
def test_text_with_no_utc_offset_is_not_compared_with_text_that_has_one(form):
    def table(offset):
        times = [form.format(hour) + offset for hour in range(3)]
        return pl.DataFrame({"unique_id": 1, "ds": times, "y": [1, 3, 100], "m": 90})

    options = {"cutoff": None, "season": 1}
    assert mase_report(table("-05:00")[2:], table("-05:00"), **options)["mase"].item() == 5
    for forecasts, past in [("-05:00", ""), ("", "+05:00")]:
        with pytest.raises(ps.DataError, match="'ds' holds"):
            mase_report(table(forecasts)[2:], table(past), **options)


def test_a_segment_of_whole_series_splits_a_level_and_its_history(backtest, history):
    total = mase_report(backtest, history, levels=[[]], by="state")
    for state, score in total.select("state", "mase").rows():
        alone = mase_report(backtest.filter(state=state), history, levels=[[]])
        assert score == pytest.approx(alone["mase"].item())


def test_a_missing_value_makes_its_sum_missing_and_an_absent_row_adds_nothing():
    rows = pl.DataFrame({"id": [1, 2, 1, 2, 1], "t": [1, 1, 2, 2, 3], "y": [1, 2, None, 4, 5]})
    rows = rows.with_columns(a=pl.lit(3), b=pl.Series([3, None, 3, 3, 3]))
    report = rows.metrics.forecast_report(
        "y", ["a", "b"], series="id", order_by="t", levels=[[]], metrics="mae"
    )
    assert report["mae"].to_list() == pytest.approx([(3 + 2) / 2, math.nan], nan_ok=True)


@pytest.mark.parametrize("season", [1, 3])
@pytest.mark.parametrize("skip", [False, True])
def test_scales_of_short_and_broken_histories(season, skip):
    random = np.random.default_rng(season)
    pasts = [random.choice([0, 0, 0, 1, 4, np.nan], random.integers(0, 12)) for _ in range(150)]

    def scale(values):
        while skip and len(values) and not values[0] > 0:
            values = values[1:]
        sizes = [abs(a - b) for a, b in zip(values[season:], values, strict=False) if a + b >= 0]
        return sum(sizes) / len(sizes) if any(sizes) else None

    rows = [(i, t, y) for i, past in enumerate(pasts) for t, y in enumerate(past.tolist())]
    past = pl.DataFrame(rows, ["id", "t", "y"], orient="row")
    ahead = pl.DataFrame({"id": range(150)}).join(
        pl.DataFrame({"c": [-1, 3, 4, 8, 20]}), how="cross"
    )
    ahead = ahead.with_columns(t=50, y=1.0, p=0.0)
    scales = [scale(pasts[i][: c + 1]) for i, c in ahead.select("id", "c").rows()]
    expected = [size and 1 / size for size in scales]
    options = {"order_by": "t", "season": season, "skip_leading_zeros": skip}
    report = partial(
        ahead.metrics.forecast_report, "y", "p", series="id", cutoff="c", history=past, **options
    )
    assert report(by=["id", "c"])["mase"].to_list() == pytest.approx(expected)
    mean = pytest.approx(pl.Series(expected).mean())
    assert report(metrics="mase").row(0) == ("p", 750, mean, expected.count(None))
    frame = pl.concat([past, ahead.filter(c=20)], how="diagonal_relaxed")
    query = frame.group_by("id").agg(Y.metrics.mase("p", history=pl.col("t") < 50, **options))
    assert query.sort("id")["y"].to_list() == pytest.approx(expected[4::5])


def test_a_metric_may_have_its_own_season(backtest, history):
    report = mase_report(backtest, history, season=1, metrics=["mase", "mase(season=7)"])
    assert report["mase(season=7)"].item() == pytest.approx(
        peer("mase", backtest, history)["m"].mean()
    )
    assert report["mase"].item() != pytest.approx(report["mase(season=7)"].item())


def test_scales_of_hard_numbers():
    def mase(values, prediction, name="mase"):
        past = [True] * (len(values) - 1) + [False]
        return getattr(pl.Series(values).metrics, name)(prediction, history=past, order_by=None)

    assert mase([2**60 + v for v in (1, 3, 7, 9)], 2**60 + 3) == 2
    assert mase([0.3, 0.1 + 0.2, 0.3, 5], 4) is None
    assert mase([1e-200, 3e-200, 7e-200], 1e-200) == pytest.approx(3)
    for values in ([1e-200, 3e-200, 1], [1e200, 3e200, 1]):
        with pytest.raises(ps.DataError, match="do not fit Float64"):
            mase(values, 0, "rmsse")
    with pytest.raises(ps.DataError, match="holds inf"):
        mase([1.0, math.inf, 2], 0)


def test_a_model_without_the_columns_or_the_predictions_is_nan(backtest):
    models = {"point": "m", "ends": {0.1: "m-lo-80", 0.9: "m-hi-80"}, "none": pl.lit(None)}
    options = {"metrics": ["mae", "coverage(level=0.8)", "coverage(level=0.5)", "crps"]}
    for report in (
        backtest.metrics.report("y", models, **options),
        backtest.metrics.forecast_report(
            "y", models, cutoff="cutoff", missing="drop", **KEYS, **options
        ),
    ):
        assert report.select(cs.float().is_nan()).rows() == [
            (True, False, True, False),
            (True, True, True, True),
            (False, True, True, True),
        ]


def test_an_interval_includes_its_ends_and_must_not_cross():
    frame = pl.DataFrame({"y": [1, 3, 9], "low": [1.0, -math.inf, 2], "high": [2, 3, 4]})
    assert frame.select(Y.metrics.coverage("low", "high")).item() == pytest.approx(2 / 3)
    with pytest.raises(ps.DataError, match="column 'high' is above column 'low'"):
        frame.select(Y.metrics.interval_score("high", "low", level=0.9))
    crossed = {"m": {0.05: "high", 0.95: "low"}}
    assert math.isnan(frame.metrics.report("y", crossed, metrics="coverage(level=0.9)")[0, -1])


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("polars_scale.reports.scales._ROWS_IN_MEMORY", 90)
    monkeypatch.setattr("polars_scale.reports.batches._BATCH_ROWS", 40)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("extension", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize("split_by", ["state", "ds", None])
@pytest.mark.parametrize("levels", [None, [[], ["state"], ["unique_id"]]])
def test_files_give_what_frames_give(backtest, history, extension, split_by, levels, tmp_path):
    by_key = history.sort(split_by or pl.int_range(pl.len()).shuffle(0))
    past = history.partition_by("state") if split_by == "state" else by_key.iter_slices(200)
    for name, parts in (("past", past), ("ahead", backtest.iter_slices(100))):
        for i, part in enumerate(parts):
            getattr(part, f"write_{extension}")(tmp_path / f"{name}{i}.{extension}")
    options = {"season": 7, "cutoff": "cutoff", "by": "horizon", "levels": levels, **KEYS}
    options |= {"series_weights": "size", "baseline": "naive", "confidence": 0.9, "n_resamples": 20}
    expected = backtest.metrics.forecast_report("y", ["m", "naive"], history=history, **options)
    with ThreadPoolExecutor(2) as executor:
        options |= {"history": tmp_path / "past*", "executor": executor}
        assert_frame_equal(ps.score(tmp_path / "ahead*", "y", ["m", "naive"], **options), expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda time: time.cast(pl.String),
        lambda time: time.cast(pl.Datetime("ns")).dt.replace_time_zone("Asia/Tokyo"),
        lambda time: time.cast(pl.Int32).cast(pl.UInt16),
        lambda time: time.cast(pl.Int32) / 8,
        lambda time: (time.cast(pl.Int32) - 17_700).cast(pl.String) + "-05",
    ],
    ids=["text", "zoned", "integers", "floats", "months"],
)
def test_times_and_keys_of_any_type(backtest, history, convert):
    times = convert(cs.date().as_expr())
    converted = backtest.with_columns(times).cast({"unique_id": pl.Categorical})
    assert_frame_equal(
        mase_report(converted, history.with_columns(times).lazy()), mase_report(backtest, history)
    )


def test_the_users_names_never_clash_with_ours(backtest, history):
    names = {
        "unique_id": "time",
        "ds": "series",
        "cutoff": "^end$",
        "state": "group",
        "size": "weight",
    }
    options = {
        "series": "time",
        "order_by": "series",
        "cutoff": "^end$",
        "series_weights": "weight",
    }
    shared = {"confidence": 0.9, "n_resamples": 20}
    renamed = mase_report(
        backtest.rename(names),
        history.rename(names, strict=False),
        by="group",
        levels=[["time"], []],
        **options,
        **shared,
    )
    plain = mase_report(
        backtest, history, by="state", series_weights="size", levels=[["unique_id"], []], **shared
    )
    assert_frame_equal(renamed[:, 2:], plain[:, 2:])


def test_no_forecasts(backtest, history):
    report = mase_report(backtest.clear(), history, confidence=0.9)
    assert report.row(0) == ("m", 0, None, None, None, 0, None, None, None, 0)
    assert mase_report(backtest.clear(), history, by="state", levels=[[]]).is_empty()


def test_a_selector_skips_the_keys_times_and_weights():
    rows = pl.DataFrame({"id": 1, "t": [2, 3], "c": 1, "w": 2, "y": [1, 2], "p": [2, 4]})
    options = {"series": "id", "order_by": "t", "cutoff": "c", "series_weights": "w"}
    report = rows.metrics.forecast_report("y", cs.numeric(), **options)
    assert report.select("prediction", "mae").rows() == [("p", 1.5)]


def test_reading_options_go_to_the_table_that_takes_them(backtest, history, tmp_path):
    backtest.write_csv(ahead := tmp_path / "ahead.csv", separator="|")
    history.write_parquet(past := tmp_path / "past.parquet")
    options = {"season": 7, "cutoff": "cutoff", "metrics": ["mase", "rmsse"], **KEYS}
    report = ps.score(ahead, "y", "m", history=past, read_options={"separator": "|"}, **options)
    assert_frame_equal(report, mase_report(backtest, history))


def test_a_selector_skips_the_keys_of_folders(tmp_path):
    rows = pl.DataFrame({"year": [1, 1, 2], "t": [1, 2, 3], "y": [1, 2, 3], "p": [2, 4, 6]})
    rows.write_parquet(tmp_path, partition_by="year")
    assert ps.score(tmp_path, "y", cs.numeric())["prediction"].to_list() == ["p", "t"]


def test_workers_in_other_processes(backtest, history):
    options = {"history": history.partition_by("state"), "cutoff": "cutoff", **KEYS}
    models, parts = {"m": QUANTILES, "high": pl.col("m") + 1}, [backtest[:99], backtest[99:]]
    shared = {"metrics": ["r2", "crps"], "confidence": 0.9, "n_resamples": 20}
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for own in (shared, shared | options | {"metrics": "mase"}):
            result = ps.score(parts, "y", models, executor=executor, **own)
            assert_frame_equal(result, ps.score(backtest, "y", models, **own))


def same(frame):
    return frame


@pytest.mark.parametrize(
    ("forecasts", "past", "options", "words"),
    [
        (lambda f: f.with_columns(cutoff=day(31)), same, {}, "not after its cutoff 2024-02-01"),
        (lambda f: pl.concat([f, f[-1]]), same, {}, "forecasts.*'s11' has ds = 2024-02-19 twice"),
        (same, same, {"cutoff": None}, "twice.*cutoff="),
        (same, lambda f: pl.concat([f, f[0]]), {}, "history.*'s0' has ds = 2024-01-01 twice"),
        (same, same, {"series_weights": "horizon"}, "'horizon' vary within.*'s0'"),
        (same, same, {"series_weights": -pl.col("size")}, "not negative"),
        (same, lambda f: f.with_columns(unique_id="state"), {}, "none of the forecasts' series"),
        (same, lambda f: f.with_columns(unique_id=1), {}, "Int32. in the history"),
        (same, lambda f: f.drop("y"), {}, "missing column 'y'"),
        (same, lambda f: f.with_columns(DAY.cast(int)), {}, "'ds' has type Int64"),
        (same, lambda f: f.with_columns(DAY.shift()), {}, "'ds' holds null"),
        (lambda f: f.with_columns(DAY.dt.strftime("%d/%m/%Y")), same, {}, "ISO 8601"),
        (same, same, {"levels": [["horizon"]]}, "'horizon' varies within a series"),
        (lambda f: f.with_columns(up=Y > 5), same, {"levels": [[]], "by": "up"}, "differ in"),
        (same, same, {"resample": "horizon", "confidence": 0.9}, "varies within a series"),
    ],
)
def test_bad_data_names_its_cause(backtest, history, forecasts, past, options, words):
    with pytest.raises(ps.DataError, match=words):
        mase_report(forecasts(backtest), past(history), **options)


def test_bad_arguments_raise_at_once(backtest, history):
    lazy, grids = backtest.lazy(), {"a": QUANTILES, "b": {0.5: "m"}}
    for run, words in [
        (lambda: mase_report(lazy, None), "history="),
        (lambda: mase_report(lazy, history, season=0), "season"),
        (lambda: mase_report(lazy, history, levels=["state"]), "each level"),
        (lambda: mase_report(lazy, history, metrics="coverage(level=80)"), "between 0 and 1"),
        (lambda: lazy.metrics.forecast_report("y", {"m": QUANTILES}, levels=[[]], **KEYS), "add"),
        (lambda: lazy.metrics.report("y", "m", metrics="mase"), "forecast_report"),
        (lambda: lazy.metrics.report("y", QUANTILES), "each model's name"),
        (lambda: ps.score(lazy, "y", "m", history=history), "series="),
        (lambda: ps.score(lazy, "y", "m", weights="size", **KEYS), "series_weights="),
        (lambda: Y.metrics.crps({10: "m"}), "between 0 and 1"),
        (lambda: Y.metrics.mase("m", history=history, order_by="ds"), "forecast_report"),
        (lambda: mase_report(lazy, history, cutoff=day(30)), "cutoff must name a column"),
        (lambda: ps.score(lazy, Y / Y.max(), "m", history=history, **KEYS), "to both as a column"),
        (lambda: lazy.metrics.report("y", grids, metrics="crps", baseline="a"), "same quantiles"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            run()


def test_a_query_refuses_a_history_that_is_not_one_series(history):
    with pytest.raises(ps.DataError, match="'ds' holds 2024-01-02, which a history has twice"):
        history.select(Y.metrics.mase(0, **PAST))
    with pytest.raises(ps.DataError, match="history must be Boolean"):
        history.select(Y.metrics.mase(0, history="y", order_by=None))


def test_a_series_takes_arrays_and_lists():
    y = pl.Series([1, 2, 6])
    for p in ([2, 2.5, 3], (2, 2.5, 3), np.array([2, 2.5, 3]), np.array([[2], [2.5], [3]])):
        assert y.metrics.mae(p, weights=np.array([2, 2, 1])) == pytest.approx(6 / 5)
    for p in ([2, None, 3], np.ma.masked_equal([2, 0, 3], 0)):
        assert y.metrics.mae(p, missing="drop") == 2
    for p, words in (([1, 2], "2 rows"), (np.ones((3, 2)), "shape")):
        with pytest.raises(ValueError, match=words):
            y.metrics.mae(p)
