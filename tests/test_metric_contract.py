"""The rules that hold for every metric, in every mode."""

import math
import re

import polars as pl
import polars.selectors as cs
import pytest
from metric_modes import same, score
from operations import (
    METRICS,
    QUANTILE_METRICS,
    SCALED_METRICS,
    STREAMING_METRICS,
    both_engines,
    call,
    ids,
)
from polars.exceptions import InvalidOperationError

import polars_scale as ps
from polars_scale.scores.formulas import FORMULAS

UNSCALED, STREAMING = METRICS + QUANTILE_METRICS, STREAMING_METRICS + QUANTILE_METRICS
every = pytest.mark.parametrize("op", UNSCALED, ids=ids(UNSCALED))
weighted = pytest.mark.parametrize("weights", [None, "w"])
Y = pl.col("y")


def test_the_suite_covers_every_public_method():
    assert (
        {n for n in dir(Y.metrics) if n[0] != "_"}
        == {op.name for op in UNSCALED + SCALED_METRICS}
        == set(FORMULAS)
    )


@every
@weighted
def test_all_interfaces_agree(op, weights, frame):
    value = score(frame, op, weights=weights)
    assert same(op.on(frame["y"].metrics, frame["p"], weights=weights and frame["w"]), value)
    assert same(frame.select(op.on(ps.metrics("y"), pl.col("p"), weights=weights)).item(), value)
    assert frame.filter(op.on(Y.metrics, "p", weights=weights) > value - 1).height == frame.height


@every
@weighted
def test_groups_equal_each_group_alone(op, weights, frame):
    expr = op.on(Y.metrics, "p", weights=weights)
    alone = {key: part.select(expr).item() for (key,), part in frame.group_by("g")}
    in_passes = ps.score(
        frame.lazy(), "y", op.models("p"), by="g", metrics={"y": op.text}, weights=weights
    )
    for result in (
        both_engines(frame, lambda f: f.group_by("g").agg(expr).sort("g")),
        both_engines(frame, lambda f: f.select("g", expr.over("g"))),
        in_passes,
    ):
        assert all(same(value, alone[key]) for key, value in result.select("g", "y").rows())


@every
def test_names(op, frame):
    frame = frame.select("y", **{"^p$": "p", "売上 {b}": pl.col("p") + 1})
    result = both_engines(frame, lambda f: f.select(op.on(Y.metrics, cs.exclude("y"))))
    assert result.columns == ["^p$", "売上 {b}"]
    assert all(
        same(result[name].item(), frame.select(op.on(Y.metrics, name)).item())
        for name in result.columns
    )
    assert frame.select(op.on(Y.metrics, pl.mean_horizontal(cs.exclude("y")))).columns == ["y"]
    assert frame.select(op.on(cs.exclude("y").metrics, "y")).columns == result.columns


@every
@pytest.mark.parametrize(
    "dtype",
    [pl.UInt8, pl.Int8, pl.Int64, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Decimal(6, 1)],
    ids=str,
)
def test_every_numeric_type(op, dtype):
    frame = pl.DataFrame(
        {"y": [10, 127, 45, 1, 90], "p": [120, 3, 45, 2, 70], "w": [100, 120, 1, 3, 127]}
    )
    assert same(
        score(frame.cast(dtype), op, weights="w"), score(frame.cast(pl.Float64), op, weights="w")
    )


@every
@pytest.mark.parametrize("name", ["y", "p", "w"])
def test_text_fails_when_the_plan_is_resolved(op, name, frame):
    query = frame.lazy().cast({name: pl.String}).select(op.on(Y.metrics, "p", weights="w"))
    with pytest.raises(InvalidOperationError, match=f"{op.name}: column '{name}' has type String"):
        query.collect_schema()


@every
def test_rows_without_a_truth_or_a_weight_are_left_out_of_every_check(op, frame):
    frame = frame.select("y", "p", pl.col("w").cast(pl.Float64))
    ignored = pl.DataFrame(
        [
            (None, -5, -1),
            (math.nan, None, 1),
            (-7, -9, 0),
            (-7, None, None),
            (math.inf, 2, math.nan),
        ],
        frame.schema,
        orient="row",
    )
    assert same(score(pl.concat([ignored, frame]), op, weights="w"), score(frame, op, weights="w"))
    assert same(score(pl.concat([ignored[:2], frame]), op), score(frame, op))


@every
@weighted
@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_missing_prediction(op, weights, gap, frame):
    frame = frame.with_columns(pl.col("w") + 1)
    failing = frame.with_columns(frame["p"].scatter(0, gap))
    assert math.isnan(score(failing, op, weights=weights))
    assert math.isnan(score(failing[:1], op, weights=weights))
    assert math.isnan(score(failing.with_columns(y=2.0), op, weights=weights))
    assert same(
        score(failing, op, weights=weights, missing="drop"), score(frame[1:], op, weights=weights)
    )


@every
@weighted
def test_no_rows_give_null(op, weights, frame):
    assert score(frame.clear(), op, weights=weights) is None
    assert score(frame.with_columns(y=None), op, weights=weights) is None
    assert score(frame.with_columns(p=None), op, weights=weights, missing="drop") is None
    assert score(frame.with_columns(w=0), op, weights="w") is None


@every
@pytest.mark.parametrize("bad", [-2.5, math.inf])
def test_a_bad_weight_is_an_error(op, bad, frame):
    frame = frame.with_columns(frame["w"].cast(pl.Float64).scatter(4, bad))
    expr = op.on(Y.metrics, "p", weights="w")
    for run in (
        lambda: frame.select(expr),
        frame.lazy().group_by("g").agg(expr).collect,
        lambda: ps.score(frame.lazy(), "y", op.models("p"), metrics=op.text, weights="w"),
    ):
        with pytest.raises(InvalidOperationError, match=f"weights of column 'y' hold {bad}"):
            run()


@every
def test_integer_weights_equal_repeated_rows(op, frame):
    repeated = frame.select(pl.col("y", "p").repeat_by("w").explode())
    if op.name == "adjusted_r2":  # it counts rows
        op = call("adjusted_r2", n_features=0)
    assert same(score(frame, op, weights="w"), score(repeated, op))
    assert same(score(frame.with_columns(pl.col("w") * 0.1), op, weights="w"), score(repeated, op))


SKILLS = [op for op in METRICS if op.name[:2] in ("r2", "d2")]


@pytest.mark.parametrize("op", SKILLS, ids=ids(SKILLS))
@weighted
def test_a_constant_truth_and_one_row(op, weights):
    frame = pl.DataFrame({"y": [0.7] * 3, "p": [0.6, 0.7, 0.9], "w": [0.1, 0.3, 7]})
    assert score(frame, op, weights=weights) == 0
    assert score(frame.with_columns(p="y"), op, weights=weights) == 1
    assert score(frame[:1], op, weights=weights) is None


NEED_A_VARIANCE = ("r2", "adjusted_r2", "explained_variance")
NEED_LOGARITHMS = ("msle", "rmsle", "log_cosh", "_deviance")


@pytest.mark.parametrize("op", STREAMING, ids=ids(STREAMING))
@weighted
def test_arithmetic_row_terms_call_no_python(op, weights, frame):
    plan = frame.lazy().select(op.on(Y.metrics, "p", weights=weights)).explain()
    needs_numpy = op.name.endswith(NEED_LOGARITHMS) or bool(weights and op.name in NEED_A_VARIANCE)
    assert ("python" in plan) == needs_numpy


@pytest.mark.parametrize("op", STREAMING, ids=ids(STREAMING))
@weighted
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64], ids=str)
def test_sums_of_row_terms_stream(op, weights, dtype, frame):
    frame = frame.cast({"y": dtype})

    def nodes(query):
        graph = query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
        return set(re.findall(r'label="([\w-]+)', graph))

    if weights and op.name in NEED_A_VARIANCE:
        pytest.skip("a weighted variance takes two passes")
    expr, streaming = (
        op.on(Y.metrics, "p", weights=weights),
        {"in-memory-source", "in-memory-sink", "select", "with-columns", "reduce", "group-by"},
    )
    assert nodes(frame.lazy().select(expr)) <= streaming
    assert nodes(frame.lazy().group_by("g").agg(expr)) <= streaming
    assert not nodes(frame.lazy().group_by("g").agg(Y.metrics.median_ae("p"))) <= streaming


@pytest.mark.parametrize(
    "op",
    [
        call("rmse", missing="skip"),
        call("pinball", alpha=1.5),
        call("huber", delta=0),
        call("tweedie_deviance", power=0.5),
        call("adjusted_r2", n_features=1.5),
        call("mae", weights=2),
    ],
    ids=lambda op: op.text,
)
def test_a_bad_argument_raises_at_once(op):
    with pytest.raises((ValueError, TypeError)):
        op.on(Y.metrics, "p")


@every
@weighted
def test_one_truth_for_all_rows(op, weights, frame):
    result = both_engines(
        frame, lambda f: f.select(op.on(pl.lit(2.5).metrics, "p", weights=weights))
    )
    assert same(result.item(), score(frame.with_columns(y=2.5), op, weights=weights))


def changed(name, row, value):
    return lambda frame: frame.with_columns(frame[name].cast(pl.Float64).scatter(row, value))


@pytest.mark.parametrize("op", SCALED_METRICS, ids=ids(SCALED_METRICS))
@weighted
@pytest.mark.parametrize("missing", ["nan", "drop"])
@pytest.mark.parametrize(
    "change",
    [
        changed("y", 1, None),
        changed("y", 1, math.nan),
        changed("p", 1, None),
        changed("w", 1, None),
        lambda frame: frame.with_columns(y=pl.lit(None, pl.Float64)),
        lambda frame: frame.cast(pl.UInt8),
        lambda frame: frame.cast(pl.Decimal(20, 0)),
    ],
    ids=["null truth", "NaN truth", "no prediction", "no weight", "no rows", "UInt8", "Decimal"],
)
def test_a_scaled_metric_keeps_the_rules_of_its_plain_one(op, weights, missing, change):
    ahead = pl.DataFrame({"t": [7, 8, 9], "y": [9, 2, 5], "p": [4, 8, 6], "w": [1, 2, 3], "g": 0})
    ahead = change(ahead)
    # The differences over a season of 2 are 1 and -7: their mean size is 4, and their RMS is 5.
    past = pl.DataFrame({"t": [4, 1, 3, 2], "y": [1, 3, 4, 8], "g": 0})
    past = past.cast({name: ahead.schema[name] for name in past.columns})
    name, scale = {"mase": ("mae", 4), "rmsse": ("rmse", 5)}.get(op.name, ("pinball", 4))
    expected = score(ahead, call(name), weights=weights, missing=missing)
    expected = expected and expected / scale

    def as_given(prediction):
        return {0.5: prediction} if name == "pinball" else prediction

    frame, options = pl.concat([ahead, past], how="diagonal"), {"missing": missing}
    expr = op.on(
        Y.metrics, as_given("p"), history=pl.col("t") < 5, order_by="t", weights=weights, **options
    )
    results = [
        both_engines(frame, lambda f: f.select(expr)).item(),
        both_engines(frame, lambda f: f.group_by("g").agg(expr))[0, 1],
        both_engines(frame, lambda f: f.select(expr.over("g")))[0, 0],
        op.on(
            frame["y"].metrics,
            as_given(frame["p"]),
            history=frame["t"] < 5,
            order_by=frame["t"],
            weights=weights and frame["w"],
            **options,
        ),
    ]
    if weights is None:
        options |= {"series": "g", "order_by": "t", "metrics": op.text}
        models = {"p": as_given("p")}
        results += [
            ahead.metrics.forecast_report("y", models, history=past, **options)[0, 2],
            ps.score([ahead[:1], ahead[1:]], "y", models, history=[past[:2], past[2:]], **options)[
                0, 2
            ],
        ]
    assert all(same(result, expected) for result in results), results
