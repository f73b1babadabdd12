import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from operations import both_engines
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal, assert_series_equal
from sklearn.preprocessing import normalize

import polars_scale as ps

MATRIX = np.random.default_rng(0).normal(size=(300, 5))
UNIT = pl.col("v").scale.unit_norm_rows()


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_every_layout_equals_scikit_learn(norm, dtype):
    matrix = (MATRIX * 30).astype(dtype)
    array, plain = pl.Series("v", matrix), pl.DataFrame(matrix)
    frame = pl.DataFrame(
        {"array": array, "list": array.arr.to_list(), "^struct$": plain.to_struct()}
    )
    expr = pl.all().scale.unit_norm_rows(norm)
    results = [
        frame.select(expr),
        frame.lazy().select(expr).collect(),
        frame.select(expr.over(pl.int_range(300) % 7)),
        ps.fit(frame, ps.step(pl.all()).unit_norm_rows(norm)).transform(frame),
    ]
    together = both_engines(plain, ps.fit(plain, ps.step(pl.all()).unit_norm_rows(norm)).transform)
    expected = normalize(matrix.astype(float), norm)
    assert set(together.dtypes) == {pl.Float32 if dtype is np.float32 else pl.Float64}
    tolerance = 2e-7 if dtype is np.float32 else 1e-14
    assert_allclose(together, expected, tolerance)
    for result in results:
        assert result.schema == frame.lazy().select(expr).collect_schema()
        assert result["array"].to_list() == result["list"].to_list()
        assert_allclose(result["array"].to_numpy(), together, tolerance)
        assert_allclose(result["^struct$"].struct.unnest(), together, tolerance)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 3)], ids=str)
def test_missing_zero_and_extreme_rows(dtype):
    rows = [
        [3, None, 4],
        None,
        [math.nan, 0, -2],
        [0, 0, 0],
        [3e300, 4e300, 0],
        [3e-310, 0, 4e-310],
    ]
    expected = [[0.6, None, 0.8], None, [math.nan, 0, -1], [0, 0, 0], [0.6, 0.8, 0], [0.6, 0, 0.8]]
    for part in (slice(None), slice(1, 4), slice(1, 2), slice(0, 0)):
        frame = pl.DataFrame({"v": pl.Series(rows, dtype=dtype, strict=False)})[part]
        assert_series_equal(
            both_engines(frame, lambda f: f.select(UNIT))["v"],
            pl.Series("v", expected, dtype, strict=False)[part],
        )


def test_lists_of_any_length_and_lists_that_were_nulled():
    frame = pl.DataFrame({"v": [[], [-5.0], [1.0, 1, 1, 1], [9.0, 9]]})
    frame = frame.select(pl.when(pl.int_range(4) != 1).then("v"))
    assert frame.select(UNIT)["v"].to_list() == [[], None, [0.5] * 4, [pytest.approx(0.5**0.5)] * 2]


def test_bad_vectors():
    with pytest.raises(InvalidOperationError, match="unit_norm_rows: column 'v' holds inf"):
        pl.DataFrame({"v": [[1, math.inf]]}, strict=False).select(UNIT)
    for dtype in (
        pl.Float64,
        pl.List(pl.String),
        pl.Struct({"v": pl.Date}),
        pl.Array(pl.Int8, (2, 2)),
    ):
        with pytest.raises(InvalidOperationError, match="unit_norm_rows: column 'v' has type"):
            pl.LazyFrame(schema={"v": dtype}).select(UNIT).collect_schema()


def test_a_vector_inside_a_chain(tmp_path):
    frame = pl.DataFrame(MATRIX[:, :3], ["a", "b", "c"])
    steps = ps.step("a").max_abs(), ps.step("a", "b").unit_norm_rows(), ps.step("b", "c").min_max()
    ps.fit(frame.lazy(), *steps).save(tmp_path / "s.json")
    scaler = ps.load(tmp_path / "s.json")
    unit = pl.struct(pl.col("a").scale.max_abs(), "b").scale.unit_norm_rows().struct.unnest()
    expected = frame.with_columns(unit).with_columns(pl.col("b", "c").scale.min_max())
    assert_frame_equal(both_engines(frame, scaler.transform), expected)
    only_b = both_engines(frame, lambda f: scaler.transform(f, columns="b"))
    assert_frame_equal(only_b, frame.with_columns(expected["b"]))
    assert_series_equal(frame.select(scaler.expr("b"))["b"], expected["b"])
    with pytest.raises(ValueError, match="unit_norm_rows.*no inverse"):
        scaler.inverse_transform(expected)
    assert_series_equal(scaler.inverse_transform(expected, columns="c")["c"], frame["c"])
