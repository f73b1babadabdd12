import math
from datetime import date, datetime, timedelta

import exact
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from operations import WINDOWED, assert_close, both_engines, call, ids
from polars.exceptions import InvalidOperationError

every = pytest.mark.parametrize("op", WINDOWED, ids=ids(WINDOWED))
X = pl.col("x")
WINDOWS = [
    call("rolling", 5),
    call("rolling", 7, min_samples=2, include_current=False),
    call("rolling", "6i"),
    call("rolling", "9i", min_samples=3, include_current=False),
    call("expanding"),
    call("expanding", min_samples=4, include_current=False),
]
windows = pytest.mark.parametrize("window", WINDOWS, ids=ids(WINDOWS))


def by_definition(op, window, times, values):
    """Row by row, in exact arithmetic."""
    size, current = (window.args or [None])[0], window.options.get("include_current", True)
    least = window.options.get("min_samples", size if isinstance(size, int) else 2)
    order, results = sorted(range(len(times)), key=times.__getitem__), list(values)
    for place, row in enumerate(order):
        if isinstance(size, str):
            ages = {i: times[row] - times[i] for i in order}
            rows = [i for i in order if 1 - current <= ages[i] <= int(size[:-1]) - current]
        elif current and size:
            rows = order[: place + 1][-size:]
        else:
            rows = [i for i in order if times[i] < times[row] + current][-(size or len(order)) :]
        fitted = [values[i] for i in rows if values[i] is not None and values[i] == values[i]]
        if len(fitted) < least:
            results[row] = None
        elif values[row] is not None and values[row] == values[row]:
            results[row] = exact.affine(op.name, fitted, [values[row]])[0][0]
            if results[row] and not exact.centre_and_spread(op.name, fitted)[1]:
                results[row] = math.copysign(math.inf, results[row])
    return pl.Series(results, dtype=pl.Float64, strict=False)


def test_the_suite_covers_every_method():
    expanding, ewm = X.scale.expanding(order_by=None), X.scale.ewm(1, order_by=None)
    assert {n for n in dir(expanding) if n[0] != "_"} == {op.name for op in WINDOWED} | {"mean_abs"}
    assert {n for n in dir(ewm) if n[0] != "_"} == {"standard", "mean_abs"}


@every
@windows
def test_shuffled_groups_with_ties_and_gaps_equal_the_definition(op, window, frame):
    frame = frame.with_columns(
        t=np.random.default_rng(0).integers(0, 90, len(frame))
    ).with_row_index()
    expr = op.on(window.on(cs.by_name("x", "y").scale, order_by="t"))
    result = both_engines(frame, lambda f: f.with_columns(expr.over("g")))
    lists = both_engines(frame, lambda f: f.group_by("g").agg("index", expr).sort("g"))
    assert_close(lists.explode("index", "x", "y").sort("index")["x"], result["x"])
    for part in frame.partition_by("g"):
        for name in ("x", "y"):
            expected = by_definition(op, window, part["t"].to_list(), part[name].to_list())
            assert_close(result[name][part["index"]], expected, 1e-12)
            assert_close(op.on(window.on(part[name].scale, order_by=part["t"])), expected, 1e-12)


@every
@windows
@pytest.mark.parametrize("kind", ["wide", "huge", "tiny"])
def test_hard_magnitudes(op, window, kind):
    steps = np.random.default_rng(1).integers(0, 500, 30).tolist()
    values = {
        "wide": [2**62 + 1 + s for s in steps],
        "huge": [s * 1e300 for s in steps],
        "tiny": [s * 1e-300 for s in steps],
    }[kind]
    result = op.on(window.on(pl.Series(values).scale, order_by=pl.Series(range(30))))
    assert_close(result, by_definition(op, window, range(30), values), 1e-12)


@every
@pytest.mark.parametrize("huge", [1e17, 1e300])
def test_a_huge_value_leaves_no_trace(op, huge):
    x = pl.Series(np.random.default_rng(2).normal(size=60_000))
    clean, spiked = (
        op.on(s.scale.rolling(20, order_by=None)) for s in (x, x.clone().scatter(100, huge))
    )
    assert spiked[120:].equals(clean[120:])


@pytest.mark.parametrize("name", ["standard", "min_max", "robust"])
def test_a_flat_window_gives_exactly_zero(name):
    x = pl.Series([1e9, -3.7, *[0.1] * 60])
    assert set(call(name).on(x.scale.rolling(7, order_by=None))[8:]) == {0}


@pytest.mark.parametrize("size", [33, 64, 300, 50_000, None])
def test_long_columns_equal_pandas(size):
    x = pd.Series(np.random.default_rng(3).normal(size=120_000).cumsum())
    theirs = x.rolling(size) if size else x.expanding(2)
    scale = pl.Series(x.to_numpy()).scale
    ours = scale.rolling(size, order_by=None) if size else scale.expanding(order_by=None)
    assert_allclose(ours.standard(ddof=1), (x - theirs.mean()) / theirs.std(), atol=1e-7)
    assert_allclose(ours.min_max(), (x - theirs.min()) / (theirs.max() - theirs.min()), atol=1e-12)
    assert_allclose(
        ours.robust(),
        (x - theirs.median()) / (theirs.quantile(0.75) - theirs.quantile(0.25)),
        atol=1e-11,
    )


@every
def test_an_expanding_window_gives_the_same_bits_in_long_and_short_groups(op):
    x = np.random.default_rng(4).normal(size=100_000)
    frame = pl.DataFrame({"x": x, "g": np.maximum(np.arange(len(x)) - 30_000, 0) // 50})
    expr = op.on(X.scale.expanding(order_by=None))
    assert frame.select(expr.over("g"))[:30_000].equals(frame.select(expr)[:30_000])


@pytest.mark.parametrize("duration", ["2d", "48h", timedelta(days=2)])
@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo")], ids=str
)
def test_durations(duration, dtype):
    days = pl.Series([date(2020, 3, day) for day in (9, 1, 2, 2, 3)]).cast(dtype)
    result = pl.Series([5, 8, 4, 2, 1]).scale.rolling(duration, order_by=days).max_abs()
    assert result.to_list() == [None, None, 0.5, 0.25, 0.25]


def test_calendar_months_enum_order_and_float32():
    times = pl.Series([datetime(2021, 2, 27), datetime(2021, 3, 26), datetime(2021, 3, 28)])
    result = pl.Series([8, 4, 2], dtype=pl.Float32).scale.rolling("1mo", order_by=times).max_abs()
    assert (result.dtype, result.to_list()) == (pl.Float32, [None, 0.5, 0.5])
    seasons = pl.Series(["autumn", "spring"], dtype=pl.Enum(["spring", "autumn"]))
    assert pl.Series([2, 8]).scale.expanding(order_by=seasons).max_abs().to_list() == [0.25, None]
    assert pl.Series([], dtype=pl.Int8).scale.rolling(2, order_by=None).robust().to_list() == []


@pytest.mark.parametrize(
    ("x", "t", "words"),
    [
        ([1, math.inf], [1, 2], "'x' holds inf"),
        ([1, 2], [1, None], "'t' holds null"),
        ([1, 2], ["a", "b"], "'t' has type String"),
    ],
)
def test_bad_data(x, t, words):
    with pytest.raises(InvalidOperationError, match=words):
        pl.DataFrame({"x": x, "t": t}, strict=False).select(
            X.scale.rolling("2i", order_by="t").standard()
        )


@pytest.mark.parametrize(
    "build",
    [
        lambda s: s.rolling(3),
        lambda s: s.expanding(),
        lambda s: s.expanding(order_by="t", flat="zero"),
        lambda s: s.rolling(0, order_by="t"),
        lambda s: s.rolling("-1d", order_by="t"),
        lambda s: s.rolling("0d", order_by="t"),
        lambda s: s.rolling("1d", order_by=None),
        lambda s: s.rolling(3, order_by="t", min_samples=4),
        lambda s: s.rolling(3, order_by="t").robust(spread="mad"),
        lambda s: s.rolling(3, order_by="t").standard(weights="w"),
    ],
)
def test_a_bad_argument_raises_at_once(build):
    with pytest.raises((TypeError, ValueError)):
        build(X.scale)


def test_several_order_columns_are_one_key():
    frame = pl.DataFrame({"year": [2, 1, 1], "month": [1, 3, 2], "x": [2, 4, 8], "y": [2, 4, 8]})
    result = frame.select(pl.col("x", "y").scale.rolling(2, order_by=["year", "month"]).max_abs())
    assert result.rows() == [(0.5, 0.5), (0.5, 0.5), (None, None)]


@every
@pytest.mark.parametrize("window", [w for w in WINDOWS if w.args != (5,)], ids=lambda w: w.text)
def test_rows_of_one_time_come_in_any_order(op, window, frame):
    # Each time has seven rows, so that the count of 7 never cuts a time in two.
    frame = frame[:238].with_row_index().with_columns(t=pl.col("index") // 7)
    expr = op.on(window.on(X.scale, order_by="t"))
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0).with_columns(expr).sort("index")
    assert_close(shuffled["x"], frame.select(expr)["x"], 1e-12)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-09-01", "2024-10-01", "2024-11-01"],
        ["2024-09-01T12:00+09:00", "2024-09-01 05:00:00Z", "2024-09-01T01:00:00.5-05:00"],
        ["2024-09-01", "2024-09-01T00:00:01", "20240902"],
        ["2024-09", "2024-W40", "2025"],
        ["09:00", "09:00:01", "23:00"],
    ],
    ids=lambda times: times[1],
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical], ids=str)
def test_text_is_read_as_iso_8601(times, dtype):
    frame = pl.DataFrame({"t": pl.Series(times, dtype=dtype), "x": [1, 4, 2], "k": 0}).reverse()
    for window in (
        X.scale.expanding(order_by="t"),
        X.scale.expanding(order_by=["k", "t"]),
        X.scale.rolling("1y", order_by="t"),
    ):
        result = both_engines(frame, lambda f, w=window: f.select(w.max_abs()))
        assert result["x"].to_list() == [0.5, 1, None]


@pytest.mark.parametrize(
    ("time", "words"),
    [
        ("9/1/2024", "'9/1/2024', which is not an ISO 8601 time"),
        ("01-02-24", "not an ISO 8601 time"),
        ("2024-02-30", "not an ISO 8601 time"),
        ("2024-01-01T00:00Z", "no UTC offset"),
        ("2024-01-01T00:00:00.000000001", "finer than a microsecond"),
        (None, "null"),
    ],
)
@pytest.mark.parametrize("order_by", ["t", ["x", "t"]], ids=str)
def test_other_text_is_refused(time, words, order_by):
    frame = pl.DataFrame({"t": ["2024-01-01", time], "x": [1, 2]})
    with pytest.raises(InvalidOperationError, match=f"column 't' holds .*{words}"):
        frame.select(X.scale.expanding(order_by=order_by).standard())


@pytest.mark.parametrize(
    ("op", "flat", "expected"),
    [
        (call("standard"), "inf", [0, math.inf, -math.inf]),
        (call("robust"), "null", [0, None, None]),
        (call("standard"), "one", [0, 2, -1]),
        (call("standard", scale=False), "null", [0, 2, -1]),
        (call("robust", center=False), "inf", [math.inf, math.inf, -math.inf]),
        (call("min_max", 2, 5), "inf", [2, math.inf, -math.inf]),
        (call("min_max", 2, 5, clip=True), "inf", [2, 5, 2]),
        (call("min_max", clip=True), "null", [0, None, None]),
    ],
    ids=str,
)
def test_after_a_window_with_no_spread(op, flat, expected):
    x = pl.Series([0.3, 0.1 + 0.2, 0.3, 0.3, 0.1 + 0.2, 2.3, -0.7])
    past = x.scale.expanding(
        order_by=pl.Series([1, 2, 3, 4, 5, 5, 5]), include_current=False, flat=flat
    )
    assert op.on(past)[4:].to_list() == pytest.approx(expected)


def test_a_jump_of_one_is_infinite_in_integers_of_any_size_and_after_zeros():
    for level in (0, 2**50, -(2**62)):
        past = (pl.Series([0, 0, 0, 1]) + level).scale.rolling(
            2, order_by=None, include_current=False
        )
        assert past.standard().to_list() == past.min_max().to_list() == [None, None, 0, math.inf]
    zeros = pl.Series([0, 0, 0, -3]).scale.rolling(2, order_by=None, include_current=False)
    assert zeros.max_abs().to_list() == [None, None, 0, -math.inf]


LONG_SERIES = {
    "an outlier first": lambda noise: np.append(1e9, noise[1:]),
    "a high level": lambda noise: 1e9 + noise,
    "a jump": lambda noise: noise + 1e7 * (np.arange(len(noise)) >= 4096),
    "a trend": lambda noise: np.arange(len(noise)) * 0.1 + noise,
}


@pytest.mark.parametrize("kind", LONG_SERIES)
def test_a_long_expanding_window_keeps_its_digits(kind):
    values = LONG_SERIES[kind](np.random.default_rng(0).normal(size=300_000))
    scaled = pl.Series(values).scale.expanding(order_by=None).standard()
    for row in (15, 16, 255, 256, 4096, 4097, 20_480, 131_072, 299_999):
        past = values[: row + 1].astype(np.longdouble)
        expected = (past[-1] - past.mean()) / past.std()
        rounding_of_mean = float(2e-16 * abs(past.mean()) / past.std())
        assert scaled[row] == pytest.approx(
            float(expected), rel=1e-12, abs=1e-12 + rounding_of_mean
        )
        shorter = pl.Series(values[: row + 1]).scale.expanding(order_by=None).standard()
        assert shorter[row] == scaled[row]


def test_an_expanding_window_of_one_huge_integer_has_no_spread():
    values = pl.Series([3**70] * 40, dtype=pl.Int128)
    assert values.scale.expanding(order_by=None).standard().to_list() == [None] + [0.0] * 39
