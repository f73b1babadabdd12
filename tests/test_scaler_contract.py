"""The rules that hold for every scaler, in every mode."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from operations import (
    LEARNED,
    LOSSLESS,
    SCALERS,
    STATELESS,
    STATELESS_LOSSLESS,
    assert_close,
    both_engines,
    call,
    ids,
    sample_frame,
    scaled,
)
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal, assert_series_equal

import polars_scale as ps
from polars_scale.transforms.catalog import TRANSFORMS

every = pytest.mark.parametrize("op", SCALERS, ids=ids(SCALERS))
learned = pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
X = pl.col("x")
NAMES = ["売上", "a {b}", "^x$", "*", "", "0", "literal"]


def test_the_suite_covers_every_public_method():
    public = {name for name in dir(X.scale) if not name.startswith("_")}
    windows = {"rolling", "expanding", "ewm"}
    assert public == {op.name for op in SCALERS} | windows | {"unit_norm_rows"}
    assert {n for n in dir(ps.step("x")) if n[0] != "_"} == public - windows == set(TRANSFORMS)


@every
def test_all_contexts_agree(op, frame):
    expr = op.on(X.scale)
    expected = both_engines(frame, lambda f: f.select(expr))["x"]
    assert_close(both_engines(frame, lambda f: f.with_columns(expr))["x"], expected)
    assert_close(op.on(frame["x"].scale), expected)
    assert_close(op.on(ps.scale(frame["x"])), expected)
    assert_close(frame.select(op.on(ps.scale("x")))["x"], expected)
    value = expected[3]
    kept = both_engines(frame.with_row_index(), lambda f: f.filter(expr == value))
    assert kept["index"].to_list() == (expected == value).arg_true().to_list()


@every
def test_lists_and_selectors_scale_each_column_alone(op, frame):
    expected = frame.select(op.on(pl.col(name).scale) for name in ("x", "y", "p"))
    for columns in (pl.col("x", "y", "p").scale, cs.float().scale, ps.scale(["x", "y", "p"])):
        assert_frame_equal(both_engines(frame, lambda f, c=columns: f.select(op.on(c))), expected)


@every
def test_groups_equal_each_group_alone(op, frame):
    frame, expr = frame.with_row_index(), op.on(X.scale)
    alone = pl.concat(part.with_columns(expr) for part in frame.partition_by("g")).sort("index")
    assert_close(both_engines(frame, lambda f: f.select(expr.over("g")))["x"], alone["x"], 1e-7)
    lists = both_engines(frame, lambda f: f.group_by("g").agg("index", expr).sort("g"))
    assert_close(lists.explode("index", "x").sort("index")["x"], alone["x"], 1e-7)


@every
def test_many_small_groups(op):
    frame = (
        sample_frame(600)
        .with_columns(g=pl.int_range(600).sqrt().cast(pl.Int32) ** 2 // 7)
        .reverse()
    )
    alone = pl.concat(
        p.select(op.on(X.scale)) for p in frame.partition_by("g", maintain_order=True)
    )
    assert_close(
        both_engines(frame, lambda f: f.select(op.on(X.scale).over("g")))["x"], alone["x"], 1e-6
    )


@every
@pytest.mark.parametrize("by", [None, "g"])
def test_a_fit_equals_fit_on(op, by, frame, tmp_path):
    expr = op.on(X.scale, **({"fit_on": "train"} if op in LEARNED else {}))
    expected = both_engines(frame, lambda f: f.select(expr.over(by) if by else expr))["x"]
    train = frame.filter("train")
    for source in (train, train.lazy(), [train[:50], train[:0], train[50:]]):
        scaler = ps.fit(source, op.on(ps.step("x")), by=by)
        result = both_engines(frame, scaler.transform)
        assert_close(result["x"], expected, 1e-7)
        assert_frame_equal(result.drop("x"), frame.drop("x"))
    assert_close(both_engines(frame, lambda f: f.select(scaler.expr("x")))["x"], result["x"], 0)

    scaler.save(tmp_path / "scaler.json")
    for copy in (ps.load(tmp_path / "scaler.json"), pickle.loads(pickle.dumps(scaler))):
        assert_frame_equal(copy.transform(frame), result, check_exact=True)
        assert_frame_equal(copy.stats, scaler.stats, check_exact=True)


@pytest.mark.parametrize(
    "op", LOSSLESS + STATELESS_LOSSLESS, ids=ids(LOSSLESS + STATELESS_LOSSLESS)
)
@pytest.mark.parametrize("by", [None, "g"])
def test_the_inverse_returns_the_input(op, by, frame):
    scaler = ps.fit(frame, op.on(ps.step("x")), by=by)
    assert_close(both_engines(scaler.transform(frame), scaler.inverse_transform)["x"], frame["x"])


@every
def test_scaling_an_inverse_gives_the_scaled_value_again(op, frame):
    scaler = ps.fit(frame, op.on(ps.step("x")), by="g")
    output = scaler.transform(frame)
    if op.name == "binarize":
        with pytest.raises(InvalidOperationError, match="binarize.*no inverse"):
            scaler.inverse_transform(output)
    else:
        assert_close(
            scaler.transform(both_engines(output, scaler.inverse_transform))["x"], output["x"]
        )


@every
def test_row_order_and_chunks_do_not_matter(op, frame):
    expected = op.on(frame["x"].scale)
    order = np.random.default_rng(1).permutation(len(frame))
    assert_close(op.on(frame["x"][order].scale), expected[order], 1e-7)
    chunked = pl.concat([frame[i : i + 7] for i in range(0, len(frame), 7)], rechunk=False)
    assert_close(both_engines(chunked, lambda f: f.select(op.on(X.scale)))["x"], expected)


@every
def test_any_name_is_kept(op, frame):
    odd = pl.DataFrame(dict.fromkeys(NAMES, frame["x"]))
    expected = op.on(frame["x"].scale)
    scaler = ps.fit(odd.lazy(), op.on(ps.step(NAMES)))
    for result in (
        both_engines(odd, lambda f: f.select(op.on(pl.all().scale))),
        both_engines(odd, scaler.transform),
    ):
        assert result.columns == NAMES
        for series in result:
            assert_close(series, expected)
    assert [op.on(series.scale).name for series in odd] == NAMES


@every
@pytest.mark.parametrize(
    "dtype",
    [
        pl.Int8,
        pl.Int16,
        pl.Int32,
        pl.Int64,
        pl.Int128,
        pl.UInt8,
        pl.UInt16,
        pl.UInt32,
        pl.UInt64,
        pl.UInt128,
        pl.Float16,
        pl.Float32,
        pl.Decimal(10, 2),
    ],
    ids=str,
)
def test_every_numeric_type(op, dtype):
    values = pl.Series([1, 127, 4, None, 9, 4, 100, 31, 2, 17, 60, 3])
    result, expected = op.on(values.cast(dtype).scale), op.on(values.cast(pl.Float64).scale)
    is_single = dtype == pl.Float32 and expected.dtype.is_float()
    assert result.dtype == (pl.Float32 if is_single else expected.dtype)
    assert_close(result.cast(expected.dtype), expected, 1e-6 if is_single else 1e-12)


@every
def test_booleans_are_zero_and_one(op):
    flags = [True, True, None] if op.name in ("log", "box_cox") else [True, False, None, True]
    assert scaled(flags, op) == scaled([None if f is None else float(f) for f in flags], op)


@every
@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Date, pl.Duration, pl.Categorical, pl.List(pl.Int8)], ids=str
)
def test_other_types_fail_when_the_plan_is_resolved(op, dtype):
    frame = pl.LazyFrame(schema={"x": dtype})
    query = frame.select(op.on(X.scale))
    with pytest.raises(InvalidOperationError, match=f"{op.name}: column 'x' has type"):
        query.collect_schema()
    with pytest.raises(InvalidOperationError, match=f"{op.name}: column 'x' has type"):
        ps.fit(frame, op.on(ps.step("x")))


@every
def test_missing_values_are_left_out_and_pass_through(op, frame):
    result, x = op.on(frame["x"].scale), frame["x"]
    present = x.is_not_nan().fill_null(False)
    assert_close(result.filter(present), op.on(x.filter(present).scale))
    if result.dtype.is_float():
        assert_series_equal(result.is_nan(), x.is_nan())
    else:
        assert_series_equal(result.is_not_null(), present)


@every
def test_empty_and_all_null_columns(op):
    assert scaled([], op, pl.Float64) == []
    assert scaled([None, None], op, pl.Float64) == scaled([None, None], op, pl.Null) == [None, None]
    empty = sample_frame().clear()
    assert both_engines(empty, lambda f: f.select(op.on(X.scale).over("g"))).is_empty()
    assert both_engines(empty, lambda f: f.group_by("g").agg(op.on(X.scale))).is_empty()
    scaler = ps.fit(sample_frame(), op.on(ps.step("x")), by="g")
    assert both_engines(empty, scaler.transform).is_empty()


@learned
def test_nothing_to_fit(op, frame):
    assert frame.select(op.on(pl.col("y").scale, fit_on=pl.lit(False)))["y"].null_count() == len(
        frame
    )
    with pytest.raises(InvalidOperationError, match=f"{op.name}: column 'x' has no values"):
        ps.fit(frame.with_columns(x=pl.lit(math.nan)), op.on(ps.step("x")))
    hollow = frame.with_columns(pl.when(pl.col("g") != "b").then("y"))
    in_query = frame.select(op.on(pl.col("y").scale, fit_on=pl.col("g") != "b").over("g"))["y"]
    assert_series_equal(in_query.is_null(), frame["g"] == "b", check_names=False)
    for source in (hollow, hollow.lazy()):
        raising, nulling, pooling = (
            ps.fit(source, op.on(ps.step("y")), by="g", unseen=unseen)
            for unseen in ("raise", "null", "global")
        )
        assert_close(nulling.transform(frame)["y"], in_query, 1e-7)
        overall = ps.fit(hollow, op.on(ps.step("y"))).transform(frame)
        assert_close(pooling.transform(frame).filter(g="b")["y"], overall.filter(g="b")["y"], 1e-7)
        for kind in (pl.DataFrame, pl.LazyFrame):
            with pytest.raises(
                InvalidOperationError, match="group g='b' with a value in column 'y'"
            ):
                raising.transform(kind(frame)).lazy().collect()
        for gaps in (hollow, hollow.with_columns(pl.col("y").fill_null(math.nan))):
            assert_close(both_engines(gaps, raising.transform)["y"], in_query, 1e-7)


@every
@pytest.mark.parametrize(
    "values", [[6.4], [0.1] * 49, [1e-19] * 3, [7e8] * 1000], ids=["one", "tenths", "tiny", "long"]
)
def test_no_spread_gives_one_finite_value(op, values):
    result = set(scaled(values, op))
    assert len(result) == 1
    (value,) = result
    assert isinstance(value, str) or math.isfinite(value)
    is_centred = (
        op.name in ("standard", "robust", "box_cox", "yeo_johnson")
        and not {"center", "bounds"} & op.options.keys()
    )
    assert value == 0 or not (is_centred and op in LEARNED)


REACH_INFINITY = [
    op
    for op in LEARNED
    if op.name not in ("robust", "winsorize", "bin_edges")
    and op.text != "bin_quantile(4, output='label')"
    and "spread" not in op.options
]


@learned
@pytest.mark.parametrize("mode", ["query", "fit", "passes"])
def test_infinity_is_an_error_only_where_it_reaches_a_statistic(op, mode, frame):
    frame = frame.with_columns(frame["y"].scatter(7, math.inf))

    def run():
        if mode == "query":
            return frame.select(op.on(pl.col("y").scale))
        return ps.fit(frame if mode == "fit" else frame.lazy(), op.on(ps.step("y"))).transform(
            frame
        )

    if op in REACH_INFINITY:
        with pytest.raises(InvalidOperationError, match=f"{op.name}: column 'y' holds .*inf"):
            run()
    else:
        assert run()["y"].null_count() == 0


@every
def test_infinity_outside_the_fit_goes_through_the_formula(op, frame):
    scaler = ps.fit(frame, op.on(ps.step("y")))
    if op.name == "bin_width" and op in STATELESS:
        with pytest.raises(InvalidOperationError, match="inf.*beyond Int32"):
            scaler.transform(pl.DataFrame({"y": [math.inf]}))
        return
    large, infinite = scaler.transform(pl.DataFrame({"y": [1e30, math.inf]}))["y"]
    assert infinite == large or infinite > large


@every
def test_building_an_expression_reads_no_data(op):
    def refuse(_):
        raise AssertionError("read")

    source = pl.LazyFrame({"x": [1.0]}).map_batches(refuse)
    assert "x" in source.select(op.on(X.scale).over(pl.lit(1))).collect_schema()


@every
def test_safe_from_many_threads_and_silent(op):
    values = pl.Series(np.random.default_rng(2).lognormal(size=150_000)).scatter(3, math.nan)
    with np.errstate(all="raise"):
        expected = op.on(values.scale)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: op.on(values.scale), range(4)):
            assert_series_equal(result, expected, check_exact=True)


@every
def test_equal_inputs_give_equal_outputs(op):
    values = np.tile(np.random.default_rng(3).lognormal(size=977), 140)
    result = op.on(pl.Series(values).scale)
    assert pl.DataFrame({"x": values, "z": result}).n_unique() == 977


@pytest.mark.parametrize(
    "op", [call("log"), call("log1p"), call("box_cox", 2), call("box_cox")], ids=str
)
def test_rows_that_were_ruled_out_never_raise(op, tmp_path):
    frame = pl.DataFrame({"x": [-5.0, 2, 30, 900]})
    frame.write_parquet(tmp_path / "x.parquet")
    scaler = ps.fit(frame[1:], op.on(ps.step("x")))
    for source in (frame.lazy(), pl.scan_parquet(tmp_path / "x.parquet")):
        for expr in (op.on(X.scale), scaler.expr("x")):
            assert source.filter(X > 0).filter(expr > -9).collect().height == 3
        assert scaler.transform(source.filter(X > 0)).filter(X > -9).collect().height == 3
        assert source.select(pl.when(X > 0).then(scaler.expr("x"))).collect()["x"].null_count() == 1
    with pytest.raises(
        InvalidOperationError, match=rf"{op.name}: column 'x' holds -5.0.*strict=False"
    ):
        frame.select(op.on(X.scale))
    lenient = op.on(frame["x"].scale, strict=False)
    assert lenient[0] is None
    assert_close(lenient[1:], op.on(frame["x"][1:].scale))


def test_a_chain_uses_its_input_once():
    seen = []
    source = X.map_batches(lambda s: (seen.append(len(s)), s)[1], pl.Float64)
    chain = source.scale.robust().scale.yeo_johnson().scale.min_max().scale.log1p().scale.standard()
    frame = sample_frame()
    result = frame.select(chain)["x"]
    assert seen == [len(frame)]
    assert_close(
        result,
        frame["x"]
        .scale.robust()
        .scale.yeo_johnson()
        .scale.min_max()
        .scale.log1p()
        .scale.standard(),
    )


@pytest.mark.parametrize(
    "op",
    [
        call("standard", ddof=-1),
        call("standard", center="no"),
        call("standard", weights=3),
        call("min_max", 1, 1),
        call("min_max", 0, math.inf),
        call("robust", quantiles=(25, 75)),
        call("robust", quantiles=(0.8, 0.2)),
        call("robust", spread="std"),
        call("robust", quantiles=(0, 1), unit_variance=True),
        call("unit_norm", "l3"),
        call("unit_norm_rows", 2),
        call("log", 1),
        call("log", -2),
        call("log", shift=math.nan),
        call("box_cox", "1"),
        call("box_cox", 1, bounds=(0, 2)),
        call("yeo_johnson", bounds=(2, 1)),
        call("quantile", "gauss"),
        call("quantile", n_quantiles=1),
        call("winsorize", 0.9, 0.1),
        call("winsorize", 0.01, 0.05),
        call("winsorize", 0.6, 0.9),
        call("binarize", None),
        call("bin_width", 0),
        call("bin_width", 1, lower=5, upper=5),
        call("bin_width", 1, labels=["a"]),
        call("bin_edges", []),
        call("bin_edges", [2, 1]),
        call("bin_edges", "12"),
        call("bin_edges", [1], labels=["a"]),
        call("bin_edges", [1], labels=["a", "a"]),
        call("bin_uniform", 0),
        call("bin_uniform", 2.5),
        call("bin_quantile", 10**9),
        call("bin_kmeans", 3, output="onehot"),
        call("bin_quantile", 3, min_count=0),
        call("max_abs", fit_on=True),
    ],
    ids=lambda op: op.text,
)
def test_a_bad_argument_raises_at_once(op):
    for namespace in (X.scale, ps.step("x")):
        with pytest.raises((ValueError, TypeError)):
            op.on(namespace)


def test_fit_on_must_be_boolean(frame):
    with pytest.raises(InvalidOperationError, match="fit_on must be Boolean"):
        frame.lazy().select(X.scale.standard(fit_on="w")).collect_schema()


@every
def test_inside_lists_and_structs(op, frame):
    nested, expected = frame.select(pl.col("x").implode()), op.on(frame["x"].scale)
    assert_close(
        both_engines(nested, lambda f: f.select(X.list.eval(op.on(pl.element().scale)).explode()))[
            "x"
        ],
        expected,
    )
    if op in STATELESS:  # Polars refuses the others: it cannot tell that they keep the length
        inner = pl.struct("x", "y").struct.with_fields(op.on(pl.field("x").scale))
        assert_close(frame.select(inner.struct.field("x"))["x"], expected)


@every
def test_a_scalar_is_repeated_for_every_row(op, frame):
    expr = op.on(pl.col("y").max().scale)
    (expected,) = op.on(pl.Series([frame["y"].max()]).scale)
    assert both_engines(frame, lambda f: f.with_columns(expr))["y"].to_list() == [expected] * 240
    assert both_engines(frame, lambda f: f.with_columns(expr.over("g"))).height == 240


def test_the_documented_guard_works_in_groups():
    frame = pl.DataFrame({"x": [-1.0, 1, 100], "g": [1, 1, 2]})
    guarded = pl.when(X > 0).then(X).scale.log(10)
    assert both_engines(frame, lambda f: f.select(guarded.over("g")))["x"].to_list() == [None, 0, 2]
    lists = both_engines(frame, lambda f: f.group_by("g").agg(guarded).sort("g"))
    assert lists["x"].to_list() == [[None, 0], [2]]


@pytest.mark.parametrize("name", ['a"]) b', "literal", 'pl.field(["z"])'])
def test_a_field_keeps_any_name(name):
    fields = pl.struct(pl.lit(100.0).alias(name)).struct.with_fields(pl.field(name).scale.log(10))
    assert pl.select(fields).item() == {name: 2}
