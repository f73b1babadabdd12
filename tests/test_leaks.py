"""Which rows a fit learns from, and what a group with too few of them gets."""

import polars as pl
import polars.selectors as cs
import pytest
from operations import LEARNED, both_engines, ids
from polars.testing import assert_frame_equal

import polars_scale as ps

X, Y = ps.step("x"), ps.step("y")
TRAIN = pl.col("train")
sources = pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])


@sources
@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
def test_fit_on_covers_every_step(op, kind, frame):
    steps = X.log1p(), X.min_max(1, 30, clip=True), op.on(X)
    scaler = ps.fit(kind(frame), *steps, by="g", fit_on="train")
    expected = ps.fit(frame.filter(TRAIN), *steps, by="g")
    assert_frame_equal(scaler.transform(frame), expected.transform(frame))


@sources
@pytest.mark.parametrize(
    "steps",
    [
        [X.min_max(fit_on=TRAIN), X.max_abs()],
        [X.min_max(fit_on=TRAIN), X.yeo_johnson(1), X.standard(fit_on=pl.col("w") > 0)],
        [X.min_max(fit_on=TRAIN), ps.step("x", "y").unit_norm_rows(), Y.robust()],
    ],
    ids=["no fit_on", "another fit_on", "through a row norm"],
)
def test_a_step_cannot_learn_from_rows_that_an_earlier_one_holds_out(steps, kind, frame):
    with pytest.raises(ps.DataError, match="would learn from rows of column .* min_max holds out"):
        ps.fit(kind(frame), steps)


@sources
@pytest.mark.parametrize(
    "later",
    [
        Y.standard(),
        X.standard(fit_on=TRAIN & (pl.col("w") > 0)),
        X.standard(weights=TRAIN.cast(pl.Int8)),
        X.standard(fit_on=TRAIN | pl.col("x").is_null()),
    ],
    ids=["another column", "fewer rows", "no weight", "no value"],
)
def test_a_step_that_stays_within_those_rows_is_fitted(later, kind, frame):
    steps = X.min_max(fit_on=TRAIN), later
    expected = ps.fit(frame.filter(TRAIN) if later.training else frame, *steps)
    assert_frame_equal(ps.fit(kind(frame), *steps).stats, expected.stats)


def test_a_step_keeps_its_own_fit_on():
    frame = pl.DataFrame({"x": [1, 2, 4], "y": [1, 2, 4], "t": [1, 2, 3]})
    scaler = ps.fit(frame, X.max_abs(), Y.max_abs(fit_on=pl.col("t") < 2), fit_on=pl.col("t") < 3)
    assert scaler.transform(frame).row(-1) == (2, 4, 3)


def test_selectors_skip_columns_that_are_given_as_weights_or_fit_on(frame):
    every = ps.step(cs.numeric() | cs.boolean())
    steps = every.log1p(), every.standard(weights=pl.col("w"))
    assert ps.fit(frame, *steps, fit_on="train").columns == ["x", "y", "p"]
    # A column that an expression merely reads is a feature like any other, as is one named.
    scaler = ps.fit(frame, every.min_max(fit_on=pl.col("y") < 9), ps.step("w").log1p())
    assert scaler.columns == ["x", "y", "p", "w", "train"]


@sources
def test_min_group_size_counts_the_fitted_values_of_each_column(kind):
    frame = pl.DataFrame(
        {
            "g": [*"aaa", *"bbb", *"ccc"],
            "x": [0, 5, 20, None, None, 10, None, None, None],
            "y": [0, 1, 2, 4, 6, 8, 1, 2, 99],
        }
    )
    steps = ps.step("x", "y").min_max(), ps.step("x", "y").standard(ddof=2, scale=False)
    scaler = ps.fit(kind(frame), *steps, by="g", min_group_size=3, fit_on=pl.col("y") < 99)
    new = pl.DataFrame({"g": [*"abc"], "x": [10, 10, None], "y": [1, 8, 8]})
    expected = {"x": [0.5 - 5 / 12, 0.5 - 7 / 16, None], "y": [0, 0.5, 1 - 3 / 8]}
    result = both_engines(new, scaler.transform)
    for name, values in expected.items():
        assert result[name].to_list() == pytest.approx(values)
    with pytest.raises(ps.DataError, match="g='c' with a value in column 'x'"):
        new.fill_null(1).select(scaler.inverse_expr("x"))


@sources
def test_a_small_group_raises_none_of_its_own_errors(kind):
    frame = pl.DataFrame({"g": [0] * 9 + [1] * 9, "x": [*range(9), 4, 4, *[None] * 7]})
    step = X.bin_quantile(3, labels=["low", "middle", "high"])
    assert ps.fit(kind(frame), step, by="g", min_group_size=3).transform(frame)["x"][9] == "middle"


def test_columns_of_one_row_norm_fall_back_together():
    frame = pl.DataFrame({"g": [0] * 3 + [1] * 3, "x": [1, 2, 4, 8, None, None], "y": range(1, 7)})
    steps = X.max_abs(), ps.step("x", "y").unit_norm_rows(), Y.standard()
    small = ps.fit(frame, *steps, by="g", min_group_size=2).transform(frame[3:])
    assert_frame_equal(small, ps.fit(frame, *steps).transform(frame[3:]))
