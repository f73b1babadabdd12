"""Inverses of wild predictions, and of lists of predictions."""

import math
from pathlib import Path

import polars as pl
import pytest
from back_ends import BACK_ENDS
from numpy.testing import assert_allclose
from operations import both_engines

import polars_scale as ps

X = ps.step("x")
TRAIN = pl.DataFrame({"g": [*"aaaaabbbbb"], "x": [1.0, 2, 4, 7, 30, 50, 90, 95, 99, 100]})
WILD = pl.DataFrame(
    {"g": [*"ab"] * 7, "x": [z for z in (-1e6, -9, 0, 1, 9, 1e6, None) for _ in "ab"]}, strict=False
)
CHAINS = {
    "bins": [X.bin_uniform(3)],
    "box_cox": [X.box_cox()],
    "yeo_johnson later": [X.standard(), X.yeo_johnson()],
    "min_max first": [X.min_max(1, 2), X.box_cox(-1)],
    "falling": [X.log(0.5), X.yeo_johnson(), X.max_abs()],
}


@pytest.mark.parametrize("name", BACK_ENDS)
@pytest.mark.parametrize("chain", CHAINS)
def test_only_values_with_no_inverse_are_null_or_clipped(chain, name):
    scaler = ps.fit(TRAIN, CHAINS[chain], by="g")
    nulled, clipped = (
        BACK_ENDS[name](scaler, WILD, inverse=True, outside=outside)["x"].cast(float).fill_nan(None)
        for outside in ("null", "clip")
    )
    n_clipped, ends = 0, {"a": (1, 30), "b": (50, 100)}
    for row, (group, z) in enumerate(WILD.iter_rows()):
        try:
            expected = scaler.inverse_transform(WILD[row])["x"].item()
            assert nulled[row] == pytest.approx(expected)
        except ps.DataError:
            expected, n_clipped = ends[group][(z > 0) != (chain == "falling")], n_clipped + 1
            assert nulled[row] is None
        assert clipped[row] == pytest.approx(expected)
    assert n_clipped >= 2


def test_outside_overrules_strict_in_every_inverse(tmp_path):
    scaler = ps.fit(TRAIN, X.min_max(1, 2), X.box_cox(-1, strict=False))
    wild = pl.DataFrame({"x": [5.0, math.nan]})
    wild.write_parquet(tmp_path / "wild.parquet")

    def inverses(outside):
        yield lambda: scaler.inverse_transform(wild, outside=outside)["x"][0]
        yield lambda: wild.select(scaler.inverse_expr("x", outside=outside))["x"][0]
        yield lambda: scaler.inverse_transform_row({"x": 5}, outside=outside)["x"]
        options = {"inverse": True, "outside": outside}
        files = tmp_path / "wild.parquet", tmp_path / str(outside)
        yield lambda: pl.read_parquet(scaler.transform_files(*files, **options))["x"][0]

    assert [run() for run in inverses(None)] == [None] * 4
    assert [run() for run in inverses("clip")] == [100] * 4
    for run in inverses("raise"):
        with pytest.raises(ps.DataError, match="no inverse; pass outside="):
            run()
    assert math.isnan(
        both_engines(wild, lambda f: scaler.inverse_transform(f, outside="clip"))["x"][1]
    )
    with pytest.raises(ValueError, match="outside must be one of"):
        scaler.inverse_transform(wild, outside="nan")
    with pytest.raises(ValueError, match="inverse=True"):
        scaler.to_onnx(outside="clip")


def test_clipping_needs_a_side_and_fitted_extremes():
    with pytest.raises(ps.DataError, match="holds 0.5, which .* no inverse"):
        ps.fit(TRAIN, X.bin_uniform(3)).inverse_transform_row({"x": 0.5}, outside="clip")
    with pytest.raises(ps.DataError, match="its steps learn nothing"):
        ps.fit(TRAIN, X.box_cox(1)).inverse_transform(WILD, outside="clip")
    released = ps.load(Path(__file__).parent / "fixtures" / "version_1.json")
    with pytest.raises(ps.DataError, match="saved without them; refit it"):
        released.inverse_transform_row({}, columns="box_cox", outside="clip")
    plain = ps.fit(TRAIN, X.standard())
    assert plain.inverse_transform(WILD, outside="clip").equals(plain.inverse_transform(WILD))


@pytest.mark.parametrize(
    "dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 2), pl.List(pl.Int8)], ids=str
)
def test_lists_and_arrays_go_element_by_element(dtype):
    scaler = ps.fit(TRAIN, X.min_max(), by="g")
    frame = pl.DataFrame(
        {"g": [*"baab"], "q": pl.Series([[0, 1], None, [2, None], [1, 1]], dtype=dtype)}
    )
    back = both_engines(frame, lambda f: f.with_columns(scaler.inverse_expr("x", "q")))
    assert back["q"].to_list() == [[50, 100], None, [59, None], [100, 100]]
    assert back["q"].dtype.base_type() is dtype.base_type()
    assert back.select(scaler.expr("x", "q"))["q"].to_list() == frame["q"].to_list()


def test_sample_paths_in_nested_lists():
    scaler = ps.fit(TRAIN, X.log(), X.min_max(), by="g")
    frame = pl.DataFrame({"g": [*"ab"], "paths": [[[0.0], [], [1.0, 1e6]], [[1.0, 0.0]]]})
    paths = frame.select(scaler.inverse_expr("x", "paths", outside="clip"))["paths"]
    assert [[len(path) for path in row] for row in paths.to_list()] == [[1, 0, 2], [2]]
    assert_allclose(
        [x for row in paths.to_list() for path in row for x in path], [1, 30, 30, 100, 50]
    )
