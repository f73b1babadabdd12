"""Every scaler and inverse gives the same results in NumPy, Polars, Python, SQL and ONNX."""

import math
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pytest
from back_ends import BACK_ENDS, EXPORTS, RAISING, in_numpy, in_python
from numpy.testing import assert_allclose
from operations import SCALERS, call, ids, sample_frame
from polars.testing import assert_frame_equal
from scipy import special

import polars_scale as ps

others = pytest.mark.parametrize("name", [name for name in BACK_ENDS if name != "numpy"])
everywhere = pytest.mark.parametrize("name", BACK_ENDS)
X = ps.step("x")
TRAIN = sample_frame().select("g", "x", "y")
NEW = pl.concat(
    [
        TRAIN,
        pl.DataFrame(
            {"g": ["a", "b", "new", "new"], "x": [1e-3, 500, 3, None], "y": 1.0}, strict=False
        ),
    ]
)
ENDLESS_LABELS = call("bin_width", 10, output="label")
OPERATIONS = [
    *(op for op in SCALERS if op != ENDLESS_LABELS),
    call("bin_width", 2.5, lower=1, upper=9, output="label"),
    call("bin_width", 0.3, upper=9, output="value"),
    call("bin_edges", [2, 5], output="value"),
    call("bin_uniform", 40),
    call("log", 0.5),
    call("log", 10),
]


def lenient(op):
    has_strict = "strict" in signature(getattr(X, op.name)).parameters
    return op.on(X, **({"strict": False} if has_strict else {}))


def assert_same(name, result, expected, tolerance=1e-9):
    """Classes and labels must be equal. An export has one missing value, for both NaN and null."""
    for ours, theirs in zip(result, expected, strict=True):
        ours, theirs = ours.alias(""), theirs.alias("")
        if not (theirs.dtype.is_numeric() or theirs.dtype == pl.Boolean):
            assert ours.to_list() == theirs.to_list()
            continue
        if name in RAISING:
            assert ours.is_null().equals(theirs.is_null())
            assert ours.dtype in (theirs.dtype, pl.Null) or (name, ours.dtype) == (
                "python",
                pl.Int64,
            )
        assert_allclose(ours.cast(float), theirs.cast(float), tolerance, tolerance)


def assert_agrees(name, scaler, frame, *, inverse=False, tolerance=1e-9):
    expected = in_numpy(scaler, frame, inverse=inverse)
    assert_same(name, BACK_ENDS[name](scaler, frame, inverse=inverse), expected, tolerance)
    return frame.with_columns(expected)


@others
@pytest.mark.parametrize("op", OPERATIONS, ids=ids(OPERATIONS))
@pytest.mark.parametrize("unseen", [None, "global", "null"])
def test_every_scaler_and_its_inverse(op, unseen, name):
    scaler = ps.fit(TRAIN, op.on(X), **({"by": "g", "unseen": unseen} if unseen else {}))
    scaled = assert_agrees(name, scaler, NEW)
    if op.name != "binarize":
        assert_agrees(name, scaler, scaled, inverse=True)


FIRST = [
    call("log1p"),
    call("log", 0.5),
    call("standard"),
    call("yeo_johnson"),
    call("box_cox", 0.3),
    call("quantile", "normal"),
]
JUMPING = [call("bin_quantile", 7), call("quantile", n_quantiles=30), call("bin_uniform", 3)]


@everywhere
@pytest.mark.parametrize("last", JUMPING, ids=ids(JUMPING))
@pytest.mark.parametrize("first", FIRST, ids=ids(FIRST))
@pytest.mark.parametrize("by", [None, "g"])
def test_a_tied_value_on_a_learned_edge_after_other_steps(first, last, by, name):
    random = np.random.default_rng(0)
    values = random.lognormal(2, 2, (6, 5))
    frame = pl.DataFrame({"g": np.arange(6).repeat(50), "x": values.repeat(10).ravel()})
    chain = last.on(first.on(pl.col("x").scale).scale.robust().scale)
    expected = frame.select(chain.over(by) if by else chain)
    scaler = ps.fit(frame, first.on(X), X.robust(), last.on(X), by=by)
    assert_same(name, BACK_ENDS[name](scaler, frame), expected)


@others
@pytest.mark.parametrize("by", [None, "g"])
def test_long_chains_of_several_columns_and_their_inverses(by, name):
    both = ps.step("x", "y")
    steps = [both.log1p(), X.yeo_johnson(), both.min_max(1, 9), X.box_cox(), both.yeo_johnson(0.5)]
    steps += [ps.step("y").quantile("normal"), both.standard(), X.bin_quantile(5), X.log1p()]
    scaler = ps.fit(TRAIN, steps, by=by)
    assert_agrees(name, scaler, assert_agrees(name, scaler, TRAIN), inverse=True)


@others
@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_row_norms(norm, name):
    extreme = pl.DataFrame(
        {"g": "a", "x": [0, 3e300, 3e-310], "y": [0, -4e300, 4e-310]}, strict=False
    )
    vector = ps.step("x", "y").unit_norm_rows(norm)
    assert_agrees(name, ps.fit(TRAIN, vector), pl.concat([TRAIN, extreme]))
    chain = ps.fit(TRAIN, X.log1p(), vector, ps.step("y").bin_quantile(3), by="g")
    assert_agrees(name, chain, TRAIN)


@everywhere
@pytest.mark.parametrize("by", [None, "g"])
def test_exact_end_points(by, name):
    ends = np.random.default_rng(1).integers(1, 999, (2, 40)) / 7 + [[0], [150]]
    frame = (
        pl.DataFrame(ends)
        if by is None
        else pl.DataFrame({"x": ends.ravel(), "g": [*range(40)] * 2})
    )
    every = ps.step(pl.selectors.float())
    for step, expected in [
        (every.min_max(), {0, 1}),
        (every.min_max(-0.3, 0.9), {-0.3, 0.9}),
        (every.quantile(), {0, 1}),
    ]:
        result = BACK_ENDS[name](ps.fit(frame, step, by=by), frame)
        assert set(result.to_numpy().ravel()) == expected
    powers = pl.DataFrame({"x": [2.0**29, 2.0**-31], "y": [1e3, 1e15]})
    logarithms = ps.fit(powers, X.log(2), ps.step("y").log(10))
    assert BACK_ENDS[name](logarithms, powers).rows() == [(29, 3), (-31, 15)]


@others
@pytest.mark.parametrize("by", [None, "g"])
def test_plain_arithmetic_gives_the_same_bits(by, name):
    scaler = ps.fit(TRAIN, X.robust(), X.min_max(-0.3, 0.9), X.standard(), by=by)
    scaled = assert_agrees(name, scaler, TRAIN, tolerance=0)
    assert_agrees(name, scaler, scaled, inverse=True, tolerance=0)


@others
def test_constants_next_to_0_and_1_are_not_dropped(name):
    frame = pl.DataFrame({"x": [0, 1 + 1e-8], "y": [1e-60, 3e-60]}, strict=False)
    scaler = ps.fit(frame, ps.step("x", "y").min_max())
    assert BACK_ENDS[name](scaler, frame).rows() == [(0, 0), (1, 1)]


EXTREMES = [
    0.0,
    -0.0,
    5e-324,
    1e-300,
    1e-17,
    0.5,
    1,
    2,
    700,
    1e17,
    1e300,
    sys.float_info.max,
    math.inf,
]
HARD = pl.DataFrame(
    {"x": [*EXTREMES, *(-value for value in EXTREMES), math.nan, None], "g": "a"}, strict=False
)


@others
@pytest.mark.parametrize("op", OPERATIONS, ids=ids(OPERATIONS))
@pytest.mark.parametrize("by", [None, "g"])
def test_extreme_values_and_those_with_no_result(op, by, name):
    scaler = ps.fit(TRAIN.with_columns(pl.col("x") / 50), lenient(op), by=by)
    assert_agrees(name, scaler, HARD)
    if "strict=False" in repr(scaler) and scaler.transform(HARD)["x"].dtype.is_numeric():
        assert_agrees(name, scaler, HARD, inverse=True)


FAILURES = {
    "domain": ([X.log()], -1.0, False, r"log: column 'x' holds -1.0, which is not above 0"),
    "overflow": (
        [X.standard()],
        1e308,
        False,
        r"standard: column 'x' holds 1e\+?308, which overflows",
    ),
    "later step": ([X.min_max(), X.log1p()], 0.0, False, "log1p: column 'x' holds -1.0"),
    "before bins": ([X.log1p(), X.bin_uniform(2)], -5.0, False, "log1p: column 'x' holds -5.0"),
    "no inverse": ([X.box_cox(0.5)], -2.0, True, "holds -2.0, which .* has no inverse"),
    "no such bin": ([X.bin_uniform(2)], 2.0, True, "holds 2.0, which .* has no inverse"),
    "foreign label": (
        [X.bin_uniform(2, output="label")],
        "{}",
        True,
        "'{}', which is not one of its",
    ),
    "other group's label": (
        [X.bin_uniform(2, output="label")],
        "[15, inf)",
        True,
        r"'\[15, inf\)'",
    ),
}


@everywhere
@pytest.mark.parametrize("failure", FAILURES)
def test_an_error_is_raised_or_else_gives_no_number(failure, name):
    steps, value, inverse, words = FAILURES[failure]
    train = pl.DataFrame({"g": [*"aabb"], "x": [0.25, 0.5, 10, 20]})
    scaler = ps.fit(train, steps, by="g")
    good = (scaler.transform(train) if inverse else train)[1:2]
    frame = pl.concat([good.cast({"x": type(value)}), pl.DataFrame({"g": "a", "x": value})])
    if name in EXPORTS:
        first, second = BACK_ENDS[name](scaler, frame, inverse=inverse).to_series().fill_nan(None)
        assert (first is None, second) == (False, None)
    else:
        with pytest.raises(ps.DataError, match=words):
            BACK_ENDS[name](scaler, frame, inverse=inverse)


@everywhere
@pytest.mark.parametrize(
    "op", [call("standard"), call("winsorize"), call("bin_uniform", 2)], ids=str
)
@pytest.mark.parametrize(
    ("key", "words"), [("new", "g='new'; fit"), ("empty", "g='empty' with a value")]
)
def test_an_unseen_group_is_raised_or_else_gives_no_number(key, words, op, name):
    train = pl.DataFrame({"g": ["a", "a", "empty"], "x": [1.0, 3, None]})
    scaler, frame = ps.fit(train, op.on(X), by="g"), pl.DataFrame({"g": ["a", key], "x": [3.0, 3]})
    assert_agrees(name, scaler, train)
    if name in EXPORTS:
        assert BACK_ENDS[name](scaler, frame)["x"].fill_nan(None).is_null().to_list() == [
            False,
            True,
        ]
    else:
        with pytest.raises(ps.DataError, match=f"never saw the group {words}"):
            BACK_ENDS[name](scaler, frame)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_error_in_one_column_voids_its_row_norm(name):
    scaler = ps.fit(TRAIN, X.log(), ps.step("x", "y").unit_norm_rows())
    frame = pl.DataFrame({"x": [-1, math.inf, None], "y": 2.0}, strict=False)
    assert BACK_ENDS[name](scaler, frame)["y"].fill_nan(None).to_list() == [None, None, 1]


@others
def test_names_keys_and_labels_stay_text(name):
    odd = ["x'); DROP TABLE given; --", '"a" {} %s :a ?', "\\", "売上\n", "__import__('os')", "^x$"]
    frame = pl.DataFrame({"k'\"{}": odd * 2} | {column: np.arange(12.0) ** 2 for column in odd})
    steps = ps.step(odd).standard(), ps.step(odd[0]).bin_edges([0], labels=odd[1:3])
    assert_agrees(name, ps.fit(frame, steps, by="k'\"{}"), frame)


@others
@pytest.mark.parametrize(
    "key",
    [
        [-(2**63), 2**63 - 1, 5],
        ["", None, "a"],
        [True, False, None],
        [date(1, 1, 1), date(2026, 5, 1), None],
    ],
    ids=str,
)
def test_two_keys_of_each_type(key, name):
    frame = pl.DataFrame({"k": key * 4, "j": [1] * 6 + [2] * 6, "x": np.arange(12.0) ** 2})
    scaler = ps.fit(
        frame[:-1].filter(pl.col("x") != 64), X.max_abs(), by=["k", "j"], unseen="global"
    )
    if name == "onnx" and not isinstance(key[0], str) and None in key:
        with pytest.raises(ps.DataError, match="ONNX cannot express the .* keys of column 'k'"):
            scaler.to_onnx()
    else:
        assert_agrees(name, scaler, frame.drop_nulls() if name == "onnx" else frame)


@pytest.mark.parametrize("name", ["polars", "python"])
@pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
def test_integers(op, name):
    frame = pl.DataFrame({"x": [1, 127, 4, None, 9, 4, 100, 31, 2, 17, 60, 3]})
    scaler = ps.fit(frame, op.on(X))
    if op == ENDLESS_LABELS:
        assert_agrees(name, scaler, scaler.transform(frame), inverse=True)
    assert_agrees(name, scaler, frame)
    if op.name in ("standard", "min_max", "robust"):
        wide = frame.select(pl.col("x") + 2**62)
        assert_agrees(name, ps.fit(wide, op.on(X)), wide)


@pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float16, pl.Decimal(9, 1), pl.UInt8], ids=str)
def test_native_polars_on_other_types(op, dtype):
    frame = TRAIN.fill_nan(None).with_columns((pl.col("x") + 1).cast(dtype))
    for steps in ([op.on(X)], [X.log1p(), op.on(X)]):
        assert_agrees("polars", ps.fit(frame, steps, by="g"), frame, tolerance=1e-6)


@everywhere
def test_the_normal_tails_equal_scipy(name):
    n = 2**40
    saved = ps.fit(pl.DataFrame({"x": [0, 1]}), X.quantile("normal"))
    saved._steps[0].statistics["count"][:] = n  # As if the two knots came from so many values.
    positions = np.append(0, 2.0 ** -np.linspace(1, 45, 300))
    z = special.ndtri((positions * (n - 1) + 0.5) / n)
    assert_allclose(BACK_ENDS[name](saved, pl.DataFrame({"x": positions}))["x"], z, 0, 2e-13)
    back = BACK_ENDS[name](saved, pl.DataFrame({"x": z}), inverse=True)["x"]
    assert_allclose(back, positions, 1e-12, 3e-13)


def test_a_native_plan_serializes_without_python(tmp_path):
    scaler = ps.fit(
        TRAIN,
        X.yeo_johnson(),
        X.quantile("normal"),
        ps.step("y").bin_quantile(3, output="label"),
        by="g",
    )
    (tmp_path / "plan").write_bytes(scaler.transform(TRAIN.lazy()).serialize())
    script = "import sys; sys.modules['cloudpickle'] = sys.modules['polars_scale'] = None\n"
    script += "import polars as pl; pl.LazyFrame.deserialize('plan').sink_parquet('out.parquet')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), scaler.transform(TRAIN))


@pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
@pytest.mark.parametrize("by", [None, "g"])
def test_a_native_plan_streams_and_lets_filters_and_projections_reach_the_scan(
    op, by, frame, tmp_path
):
    frame.write_parquet(tmp_path / "f.parquet")
    scaler = ps.fit(frame, op.on(ps.step("x", "y")), by=by)
    query = (
        scaler.transform(pl.scan_parquet(tmp_path / "f.parquet"))
        .filter(pl.col("w") > 1)
        .select("y")
    )
    scan = query.explain().partition("Parquet SCAN")[2]
    assert f"PROJECT {2 + bool(by and len(scaler.stats))}/6 COLUMNS" in scan
    assert 'col("w")' in scan.partition("SELECTION:")[2]
    graph = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert not any(
        node in graph for node in ("in-memory-map", "in-memory-join", "columnar-function")
    )


def test_the_size_of_a_plan_and_of_a_query_grows_with_the_steps_and_no_faster():
    def sizes(n_steps):
        scaler = ps.fit(TRAIN, [X.yeo_johnson()] * n_steps)
        plan = scaler.transform(TRAIN.lazy()).explain()
        return np.array(
            [len(text.split()) for text in (plan, scaler.to_sql("t", dialect="sqlite"))]
        )

    assert (sizes(8) < 5 * sizes(2)).all()


def test_a_record_takes_any_mapping_of_numbers_and_builds_no_frame(monkeypatch):
    scaler = ps.fit(
        pl.DataFrame({"k": [1, 1], "x": [0, 10], "y": [0, 1]}),
        ps.step("x", "y").min_max(),
        by="k",
        unseen="global",
    )
    (
        scaler.transform_row({"k": 1, "x": 1, "y": 1}),
        scaler.transform_row({"k": 1, "x": 1}, columns="x"),
    )
    monkeypatch.setattr(pl.DataFrame, "__init__", None)
    for x in (5, 5.0, np.int64(5), np.float64(5), Decimal(5)):
        record = {"note": [1], "k": np.int64(1), "x": x, "y": True}
        assert scaler.transform_row(record) == record | {"x": 0.5, "y": 1.0}
        assert record["x"] is x
    assert scaler.transform_row({"k": 9, "x": None, "y": "left"}, columns="x") == {
        "k": 9,
        "x": None,
        "y": "left",
    }


def test_a_record_with_a_vector_or_a_key_in_another_type():
    frame = pl.DataFrame({"day": [date(2026, 1, 2)] * 2, "x": [0, 10], "v": [[3, 4], [1, 0]]})
    scaler = ps.fit(frame, X.min_max(), ps.step("v").unit_norm_rows(), by="day")
    assert_frame_equal(in_python(scaler, frame), in_numpy(scaler, frame))
    assert scaler.transform_row({"day": date(2026, 1, 2), "x": 1, "v": None})["v"] is None
    for day in ("2026-01-02", datetime(2026, 1, 2)):
        assert scaler.transform_row({"day": day, "x": 5}, columns="x") == {"day": day, "x": 0.5}
        query = scaler.transform(pl.LazyFrame({"day": [day], "x": [5]}), columns="x")
        assert query.collect().row(0) == (day, 0.5)


@pytest.mark.parametrize(
    ("record", "error", "words"),
    [
        ({"g": "a"}, ps.DataError, "missing column 'x'"),
        ({"x": 1}, ps.DataError, "missing column 'g'"),
        ({"g": "a", "x": "1"}, ps.DataError, "'x' has type String"),
        ({"g": 1, "x": 1}, ps.DataError, "key column 'g' has type Int64"),
        ([("g", "a"), ("x", 1)], TypeError, "a record is a mapping"),
    ],
)
def test_a_bad_record(record, error, words):
    with pytest.raises(error, match=words):
        ps.fit(TRAIN, X.standard(), by="g", unseen="global").transform_row(record)


@pytest.mark.parametrize(
    ("columns", "step", "words"),
    [
        ({"x": [2**62 + 1, 2**62 + 2]}, X.min_max(), "the integers beyond 2⁵³ of column 'x'"),
        ({"x": [2**62, 2**62 + 1024]}, X.min_max(), "the integers beyond 2⁵³ of column 'x'"),
        ({"x": [[1, 2]]}, X.unit_norm_rows(), "the vectors in column 'x'"),
        ({"x": [1]}, ENDLESS_LABELS.on(X), "the endless labels of column 'x'"),
        ({"x": [1], "g": [0.5]}, X.max_abs(), "the Float64 keys of column 'g'"),
        ({"x": [1], "g": [2**64 - 1]}, X.max_abs(), "the U?Int.* keys of column 'g'"),
        ({"x": range(200)}, X.quantile(), "[0-9,]+ statistics, above its limit of 100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_export_cannot_express_is_refused(columns, step, words, monkeypatch):
    monkeypatch.setattr("polars_scale.fitted.exports.MAX_NUMBERS", {"SQL": 100, "ONNX": 100})
    scaler = ps.fit(pl.DataFrame(columns), step, by="g" if "g" in columns else None)
    for export in (scaler.to_onnx, lambda: scaler.to_sql("t", dialect="duckdb")):
        with pytest.raises(ps.DataError, match=f"cannot express {words}"):
            export()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pd.DataFrame({"x": [1]}), "pl.from_pandas"),
        (TRAIN.to_arrow(), "pl.from_arrow"),
        (np.ones((1, 1)), "pl.from_numpy"),
        ({"x": 1}, "transform_row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_transform_says_how_to_convert_other_data(data, words):
    with pytest.raises(TypeError, match=words):
        ps.fit(TRAIN, X.standard()).transform(data)


def test_a_wide_query_runs_or_is_refused():
    frame = pl.DataFrame(np.random.default_rng(2).lognormal(size=(9, 300))).with_columns(
        k=pl.int_range(9) % 3
    )
    every = ps.step(pl.selectors.float())
    assert_agrees("sqlite", ps.fit(frame, every.standard(), by="k"), frame)
    with pytest.raises(ps.DataError, match="intermediate columns, above its limit"):
        ps.fit(frame, every.yeo_johnson(), by="k").to_sql("t", dialect="postgres")


@pytest.mark.parametrize("name", ["duckdb", "sqlite", "postgres"])
def test_a_number_matches_one_text_key_at_most(name):
    scaler = ps.fit(pl.DataFrame({"k": ["01", "1"], "x": [1, 4]}), X.max_abs(), by="k")
    assert BACK_ENDS[name](scaler, pl.DataFrame({"k": [1], "x": [2.0]})).rows() == [(0.5,)]


def test_a_record_tells_apart_the_two_times_of_a_repeated_hour():
    hours = pl.Series([datetime(2013, 11, 3, hour) for hour in (5, 6, 9)]).dt.replace_time_zone(
        "UTC"
    )
    frame = pl.DataFrame({"h": hours.dt.convert_time_zone("America/New_York"), "x": [1, 10, 3]})
    assert in_python(ps.fit(frame, X.max_abs(), by="h"), frame)["x"].to_list() == [1, 1, 1]


def test_a_record_may_hold_any_integer():
    scaler = ps.fit(pl.DataFrame({"x": [2]}), X.max_abs())
    assert scaler.transform_row({"x": 10**40}) == {"x": 5e39}


def test_an_unseen_group_raises_only_for_rows_and_columns_that_are_used():
    scaler = ps.fit(TRAIN, X.standard(), by="g")
    query = scaler.transform(pl.LazyFrame({"g": ["a", "new"], "x": [1.0, None]}))
    assert (query.head(1).collect().height, query.select("g").collect().height) == (1, 2)
    with pytest.raises(ps.DataError, match="g='new'"):
        query.collect()


@everywhere
@pytest.mark.parametrize("op", JUMPING, ids=ids(JUMPING))
@pytest.mark.parametrize("by", [None, "g"])
def test_float32_values_keep_their_place_when_they_are_served_as_float64(op, by, name):
    typed = pl.DataFrame({"x": np.repeat([0.1, 0.3, 0.5, 0.7, 0.9, 1.3], 10), "g": [0, 1] * 30})
    narrow = typed.cast({"x": pl.Float32})
    scaler = ps.from_json(ps.fit(narrow, op.on(X), by=by).to_json())
    expected = in_numpy(scaler, narrow).cast({pl.Float32: pl.Float64})
    for frame in (typed, narrow.cast({"x": pl.Float64})):
        assert_same(name, BACK_ENDS[name](scaler, frame), expected, 1e-6)
