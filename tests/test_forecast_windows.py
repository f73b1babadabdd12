"""Windows for forecasts: `gap`, `values`, `inverse` and `ewm`. No result depends on the future."""

import math
from datetime import date, datetime, timedelta

import exact
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from operations import assert_close, both_engines, call, ids

import polars_scale as ps
from polars_scale.transforms.affine import Standard

X = pl.col("x")
WINDOWS = [
    call("rolling", 4, min_samples=2),
    call("rolling", "6i"),
    call("expanding"),
    call("ewm", 1.5),
    call("ewm", "3i"),
]
ENDS = [{}, {"include_current": False}, {"gap": 1}, {"gap": 3}, {"gap": "2i"}]
SCALERS = [
    call("standard"),
    call("standard", center=False),
    call("mean_abs"),
    call("standard", ddof=1),
    call("min_max", -1, 2),
    call("max_abs"),
    call("robust", unit_variance=True),
]
PAIRS = [(w, op) for w in WINDOWS for op in (SCALERS[:3] if w.name == "ewm" else SCALERS)]
pairs = pytest.mark.parametrize(("window", "op"), PAIRS, ids=lambda c: c.text)
windows = pytest.mark.parametrize("window", WINDOWS, ids=ids(WINDOWS))
ends = pytest.mark.parametrize("end", ENDS, ids=str)


def is_present(value):
    return value is not None and value == value


def weights_by_definition(window, end, times, row):
    """The weight of each row in the window of `row`, for times in order."""
    (extent,), gap, now = window.args or [None], end.get("gap"), times[row]
    if isinstance(gap, str):
        now -= int(gap[:-1])
        rows = [i for i, t in enumerate(times) if t <= now]
    elif end:
        rows = list(range(times.index(now) + 1 - (gap or 1)))
        now = times[rows[-1]] if gap and rows else now - 1
    else:
        counts = isinstance(extent, int | float)
        rows = [i for i, t in enumerate(times) if (i <= row if counts else t <= now)]
    clock, size = (times, int(extent[:-1])) if isinstance(extent, str) else (range(999), extent)
    if window.name == "ewm":
        return {i: mpmath.mpf(2) ** (mpmath.mpf(clock[i]) / size) for i in rows}
    if isinstance(extent, str):
        return {i: 1 for i in rows if times[i] > now - size}
    return dict.fromkeys(rows[-(size or len(times)) :], 1)


def by_definition(name, window, end, times, column, values):
    """`standard` or `mean_abs` with flat="one", row by row, in 50 digits."""
    results = []
    for row, value in enumerate(values):
        weights = weights_by_definition(window, end, times, row)
        held = [(w, exact.real(column[i])) for i, w in weights.items() if is_present(column[i])]
        if len(held) < 2 or not is_present(value):
            results.append(None if len(held) < 2 else value)
            continue
        total = sum(w for w, _ in held)
        centre, spread = 0, sum(w * abs(x) for w, x in held) / total
        if name == "standard":
            centre = held[0][1] + sum(w * (x - held[0][1]) for w, x in held) / total
            spread = mpmath.sqrt(sum(w * (x - centre) ** 2 for w, x in held) / total)
        results.append(float((exact.real(value) - centre) / (spread or 1)))
    return pl.Series(results, dtype=pl.Float64)


@windows
@ends
@pytest.mark.parametrize("name", ["standard", "mean_abs"])
def test_shuffled_groups_with_ties_equal_the_definition(window, end, name, frame):
    frame = frame[:75].with_columns(X - 4, t=np.random.default_rng(0).integers(0, 30, 75))
    frame = frame.with_row_index()
    past = window.on(X.scale, order_by="t", flat="one", **end)
    exprs = call(name).on(past), call(name).on(past, values=cs.by_name("y", "w"))
    result = both_engines(frame, lambda f: f.with_columns(e.over("g") for e in exprs))
    lists = both_engines(frame, lambda f: f.group_by("g").agg("index", *exprs).sort("g"))
    exploded = lists.explode("index", "x", "y", "w").sort("index")
    for column in ("x", "y", "w"):
        assert_close(exploded[column], result[column])
        for part in frame.sort("t", maintain_order=True).partition_by("g"):
            data = (part[c].to_list() for c in ("t", "x", column))
            expected = by_definition(name, window, end, *data)
            assert_close(result[column][part["index"]], expected, 1e-12)


@windows
@pytest.mark.parametrize("name", ["standard", "mean_abs"])
@pytest.mark.parametrize("unit", ["wide", 3e305, 1e-300])
def test_hard_magnitudes(window, name, unit):
    steps = np.random.default_rng(1).integers(0, 500, (2, 30)).tolist()
    x, other = ([2**62 + 1 + s if unit == "wide" else s * unit for s in row] for row in steps)
    past = window.on(pl.Series(x).scale, order_by=pl.Series(range(30)), gap=2)
    expected = by_definition(name, window, {"gap": 2}, list(range(30)), x, other)
    assert_close(call(name).on(past, values=pl.Series(other)), expected, 1e-12)


NUMBERS = {
    pl.Float64: st.floats(-1e300, 1e300) | st.sampled_from([math.nan, 0.0, 0.3, 0.1 + 0.2, 1e-300]),
    pl.Float32: st.floats(width=32, allow_infinity=False) | st.sampled_from([0.0, 1.0]),
    pl.Int64: st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2) | st.just(2**62 + 1),
}


@windows
@ends
@settings(max_examples=settings().max_examples // 6)
@given(st.data())
def test_changing_a_future_row_never_changes_an_earlier_result(window, end, data):
    flat = data.draw(st.sampled_from(["inf", "null", "one"]))
    dtype = data.draw(st.sampled_from(list(NUMBERS)))
    number = st.none() | NUMBERS[dtype]
    past, future = (
        data.draw(st.lists(st.tuples(st.integers(0, 1), times, number, number), min_size=n))
        for times, n in [(st.integers(0, 12), 8), (st.integers(13, 20), 1)]
    )
    trailing = window.on(X.scale, order_by="t", flat=flat, **end)
    exprs = {
        f"{op.text} {use}": op.on(trailing, strict=False, **use).over("g")
        for op in (op for w, op in PAIRS if w is window)
        for use in ({}, {"values": "v"}, {"values": "v", "inverse": True})
    }

    def run(rows):
        schema = {"g": pl.Int8, "t": pl.Int64, "x": dtype, "v": dtype}
        return pl.DataFrame(rows, schema, orient="row").select(**exprs)

    assert run(future + past)[len(future) :].equals(run(past))


@pairs
@pytest.mark.parametrize("gap", [4, "4i"])
def test_the_rows_inside_the_gap_do_not_matter(window, op, gap):
    x, lag = map(pl.Series, np.random.default_rng(2).normal(size=(2, 30)))
    known, unknown = (
        op.on(window.on(s.scale, order_by=pl.Series(range(30)), gap=gap), values=lag)
        for s in (x, x.clone().scatter(range(26, 30), None))
    )
    assert known.equals(unknown)
    assert known[20:].is_finite().all(ignore_nulls=False)


@pairs
def test_a_gap_of_rows_is_a_shift(window, op):
    frame = pl.DataFrame({"x": np.random.default_rng(3).normal(size=40), "t": range(40)})
    result = frame.select(
        gap=op.on(window.on(X.scale, order_by="t", gap=7)),
        shift=op.on(window.on(X.shift(7).scale, order_by="t"), values="x"),
    )
    assert_close(result["gap"], result["shift"], 1e-12)
    assert result["gap"].null_count() == 8


@pairs
@pytest.mark.parametrize(("dtype", "tolerance"), [(pl.Float64, 1e-12), (pl.Float32, 1e-5)])
def test_the_inverse_undoes_the_scaling(window, op, dtype, tolerance, frame):
    frame = frame.with_columns(pl.col("y").cast(dtype), t=pl.int_range(pl.len()).reverse() // 2)
    past = window.on(X.scale, order_by="t", gap=2, flat="one")
    scaled = frame.with_columns(op.on(past, values="y").over("g"))
    back = both_engines(scaled, lambda f: f.select(op.on(past, values="y", inverse=True).over("g")))
    assert_close(back["y"], frame["y"].set(scaled["y"].is_null(), None), tolerance)
    assert back["y"].count() > len(frame) / 3


@pytest.mark.parametrize(
    ("op", "level", "flat", "expected"),
    [
        (call("standard"), 7, "inf", [7, 7, 7]),
        (call("robust"), 7, "null", [7, 7, 7]),
        (call("min_max", 2, 5), 7, "inf", [7, 7, 7]),
        (call("mean_abs"), 0, "inf", [0, 0, 0]),
        (call("standard"), 7, "one", [7, 9, math.inf]),
        (call("mean_abs"), 0, "one", [0, 2, math.inf]),
        (call("standard", scale=False), 7, "inf", [7, 9, math.inf]),
    ],
    ids=str,
)
def test_the_inverse_after_a_window_with_no_spread(op, level, flat, expected):
    past = pl.Series([level] * 2 + [None] * 5).scale.expanding(order_by=None, gap=1, flat=flat)
    z = pl.Series([0, 0, 0, 2, math.inf, None, math.nan], strict=False)
    result = op.on(past, values=z, inverse=True)
    assert_close(result, pl.Series([None, None, *expected, None, math.nan], dtype=pl.Float64))


@pytest.mark.parametrize(("flat", "jump"), [("inf", -math.inf), ("null", None), ("one", -2)])
@windows
def test_values_after_a_window_with_no_spread(window, flat, jump):
    x = pl.Series([0.3, 0.1 + 0.2, 0.3, 0.1 + 0.2, 0.3])
    past = window.on(x.scale, order_by=pl.Series(range(5)), gap=1, flat=flat)
    result = past.standard(values=pl.Series([0, 0, 0.1 + 0.2, -1.7, None], strict=False))
    assert result.to_list() == pytest.approx([None, None, 0, jump, None], abs=1e-15)


def test_values_keep_their_names_and_precision_alone_and_in_a_struct(frame):
    frame = frame.with_columns(pl.col("y").cast(pl.Float32)).rename({"p": "^p$"})
    names, past = ["y", "^p$", "w"], X.scale.rolling(5, order_by=None, gap=1, min_samples=3)
    apart = both_engines(frame, lambda f: f.select(past.robust(values=names).over("g")))
    assert apart.schema == {"y": pl.Float32, "^p$": pl.Float64, "w": pl.Float64}
    struct = past.robust(values=pl.struct(cs.by_name(names)).alias("lags"))
    for query in (frame.select, lambda e: frame.lazy().select(e).collect()):
        assert query(struct.over("g")).unnest("lags").equals(apart)
    assert frame.clear().select(struct).unnest("lags").schema == apart.schema
    assert frame["x"].scale.expanding(order_by=None).standard(values=frame["w"]).name == "w"


@pytest.mark.parametrize("lazy", [False, True])
def test_a_struct_of_values_learns_each_window_once(lazy, frame, monkeypatch):
    windows_learned, measure = [], Standard.measure

    def counting(self, sample):
        windows_learned.append(len(sample.start))
        return measure(self, sample)

    monkeypatch.setattr(Standard, "measure", counting)
    lags = X.scale.expanding(order_by=None).standard(values=pl.struct("y", "p", "w")).over("g")
    (frame.lazy() if lazy else frame).select(lags=lags).unnest("lags").lazy().collect()
    assert sum(windows_learned) == len(frame)


def test_a_constant_inverts_to_a_band():
    past = X.scale.rolling(2, order_by=None, gap=1)
    band = past.standard(values=pl.lit(2), inverse=True).alias("upper")
    frame = pl.DataFrame({"x": [1, 3, 7, None], "g": 0})
    result = both_engines(frame, lambda f: f.select(band, grouped=band.over("g")))
    assert result.rows() == [(None, None), (None, None), (4, 4), (9, 9)]


@pytest.mark.parametrize("half_life", [0.5, 10, 5000])
@pytest.mark.parametrize("n_groups", [1, 300])
def test_ewm_by_rows_equals_pandas(half_life, n_groups):
    random = np.random.default_rng(4)
    x = np.where(random.random(150_000) < 0.1, np.nan, random.normal(size=150_000).cumsum())
    frame = pl.DataFrame({"x": x, "g": random.integers(0, n_groups, len(x))})
    theirs = pd.Series(x).groupby(frame["g"].to_numpy()).ewm(halflife=half_life, min_periods=5)
    mean, std = (s.droplevel(0).sort_index() for s in (theirs.mean(), theirs.std(bias=True)))
    ours = X.scale.ewm(half_life, order_by=None, min_samples=5)
    assert_allclose(frame.select(ours.standard().over("g"))["x"], (x - mean) / std, atol=1e-8)


@pytest.mark.parametrize("half_life", ["36h", "1d12h", timedelta(hours=36)])
@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Europe/Paris"), pl.String], ids=str
)
def test_ewm_by_a_duration_equals_pandas(half_life, dtype):
    random = np.random.default_rng(5)
    days, x = pl.Series(random.integers(1, 5, 200).cumsum()).cast(pl.Date), random.normal(size=200)
    decay = {"halflife": "36h", "times": days.to_numpy().astype("M8[ns]"), "min_periods": 2}
    mean, square = (pd.Series(power).ewm(**decay).mean() for power in (x, x * x))
    ours = pl.Series(x).scale.ewm(half_life, order_by=days.cast(dtype)).standard()
    assert_allclose(ours, (x - mean) / np.sqrt(square - mean**2), atol=1e-9)


@pytest.mark.parametrize("name", ["standard", "mean_abs"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int64], ids=str)
@pytest.mark.parametrize("length", [100, 300, 1070, 2100, 3000])
def test_ewm_is_flat_once_the_last_sale_has_faded(name, dtype, length):
    x = pl.Series([3, *[0] * length, 1]).cast(dtype)
    result = call(name).on(x.scale.ewm(1, order_by=None, gap=1))
    assert result[2:-1].abs().max() < 1
    assert result[-2:].to_list() == [0, math.inf]


@windows
def test_long_stretches_with_no_window_are_null(window):
    x = pl.Series(np.random.default_rng(7).normal(size=40))
    blank = pl.Series([None] * 140_000, dtype=pl.Float64)
    short, long = (
        window.on(s.scale, order_by=pl.int_range(len(s), eager=True), gap=1).standard()
        for s in (x, pl.concat([blank, x, blank]))
    )
    assert_close(long, pl.concat([blank, short, blank]), 1e-12)


def test_a_huge_value_fades_from_ewm():
    x = pl.Series(np.random.default_rng(6).normal(size=3000))
    clean, spiked = (
        s.scale.ewm(1, order_by=None).standard() for s in (x, x.clone().scatter(9, 1e300))
    )
    assert spiked[9] == pytest.approx(math.sqrt(511 / 512))
    assert_close(spiked[2200:], clean[2200:], 1e-12)


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        ("1mo", [None, None, 4, 4]),
        (timedelta(days=1), [None, 2, 2, 2]),
        ("1ns", [None, 2, 2, 2]),
    ],
)
def test_a_gap_in_calendar_time(gap, expected):
    days = pl.Series([date(2021, 1, 31), date(2021, 2, 28), date(2021, 3, 1), date(2021, 3, 31)])
    past = pl.Series([1, 2, 4, 8]).scale.rolling("1y", order_by=days, gap=gap, min_samples=1)
    assert past.max_abs().to_list() == expected


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda s: s.rolling(3, order_by="t", gap=0), "gap must be at least 1"),
        (lambda s: s.rolling(3, order_by="t", gap=1.5), "gap must be an integer"),
        (lambda s: s.expanding(order_by="t", gap=timedelta(-1)), "gap must be a positive"),
        (lambda s: s.expanding(order_by=None, gap="1d"), "'1d' needs order_by"),
        (lambda s: s.ewm("1d", order_by=None), "'1d' needs order_by"),
        (lambda s: s.ewm(0, order_by="t"), "half_life must be above 0"),
        (lambda s: s.ewm("1mo", order_by="t"), "months vary in length"),
        (lambda s: s.ewm(2, order_by="t").standard(inverse=True), "needs values="),
        (lambda s: s.ewm(2, order_by="t").standard(values=3), "values must be a column"),
    ],
)
def test_a_bad_argument_raises_at_once(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build(X.scale)


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (X.scale.ewm("2i", order_by="t").standard(), "ewm: order_by column 't' has type Datetime"),
        (
            X.scale.rolling("2d", order_by="t", gap="1i").standard(),
            "does not fit the duration '1i'",
        ),
        (X.scale.ewm(2, order_by="t").standard(values="t"), "column 't' has type Datetime"),
        (X.scale.ewm(2, order_by="t").standard(values=pl.struct("x", "t")), "column 't' has type"),
        (ps.scale("v").ewm(2, order_by="t").standard(values="x"), "'v' holds inf"),
        (ps.scale("v").expanding(order_by="t").mean_abs(values="x"), "'v' holds inf"),
        (X.scale.ewm(2, order_by="t").standard(values="z", inverse=True), "'z' .* strict=False"),
    ],
    ids=range(7),
)
def test_bad_data_names_its_column(expr, words):
    times = [datetime(2024, 1, day) for day in (1, 2)]
    frame = pl.DataFrame({"x": [1, 90], "v": [1, math.inf], "z": 1e308, "t": times}, strict=False)
    with pytest.raises(ps.DataError, match=words):
        frame.select(expr)
