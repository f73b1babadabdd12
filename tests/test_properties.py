"""Seeded property tests. Run them longer with `--hypothesis-profile=deep`."""

import operator
from contextlib import contextmanager
from inspect import signature
from itertools import pairwise

import exact
import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from operations import LEARNED, STATELESS, assert_close, call, statistic

import polars_scale as ps

INTEGER_TYPES = {
    getattr(pl, f"{'U' * unsigned}Int{bits}"): (0, 2**bits - 1)
    if unsigned
    else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for bits in (8, 16, 32, 64, 128)
    for unsigned in (False, True)
}


@st.composite
def floats(draw, positive=False):
    """One magnitude or many, with ties."""
    exponents = (
        st.integers(-300, 297) if draw(st.booleans()) else st.just(draw(st.integers(-300, 297)))
    )
    digits = st.integers(1 if positive else -999, 999)
    pool = draw(
        st.lists(st.builds(lambda d, e: d * 10.0**e, digits, exponents), min_size=1, max_size=12)
    )
    return pl.Series("x", draw(st.lists(st.sampled_from(pool), min_size=1, max_size=25)))


@st.composite
def integers(draw):
    dtype = draw(st.sampled_from(list(INTEGER_TYPES)))
    low, high = INTEGER_TYPES[dtype]
    ends = [st.integers(low, low + 99), st.integers(high - 99, high)]
    small = st.integers(max(low, -99), 99)
    every_size = st.builds(operator.rshift, st.integers(low, high), st.integers(0, 127))
    mixed = [st.one_of(ends), st.one_of(*ends, small), every_size]
    values = draw(st.sampled_from([*ends, *mixed, st.integers(low, high)]))
    return pl.Series("x", draw(st.lists(values, min_size=1, max_size=25)), dtype)


def with_gaps(series):
    gaps = [None, np.nan] if series.dtype.is_float() else [None]
    return pl.concat([series, pl.Series(gaps, dtype=series.dtype)])


@given(
    st.sampled_from(["standard", "min_max", "max_abs", "robust", "unit_norm"]),
    floats() | integers(),
    st.integers(0, 25),
)
def test_affine_scalers_equal_exact_arithmetic_in_every_mode(name, x, cut):
    expected, ratio = exact.affine(name, x.to_list())
    expected = np.where(np.isinf(expected), np.nan, expected)
    tolerance = 1e-12 * (max(1, ratio) if x.dtype.is_float() else 1)
    frame, op = with_gaps(x).to_frame(), call(name, strict=False)
    in_passes = ps.fit([frame[cut:], frame[:cut]], op.on(ps.step("x"))).transform(frame)
    grouped = pl.concat([frame.with_columns(g=1), frame[:1].with_columns(g=2)]).select(
        op.on(pl.col("x").scale).over("g")
    )
    for result in (op.on(frame["x"].scale), in_passes["x"], grouped["x"]):
        assert_allclose(result[: len(x)], expected, tolerance, tolerance)


ORDERED = [
    op
    for op in LEARNED + STATELESS
    if op.name != "bin_width" and not {"output", "labels", "standardize"} & op.options.keys()
]


@given(st.sampled_from(ORDERED), st.data())
def test_scalers_keep_order(op, data):
    x = data.draw(
        floats(positive=True) if op.name in ("log", "log1p", "box_cox") else floats() | integers()
    ).sort()
    lenient = {"strict": False} if op.name in ("robust", "yeo_johnson") else {}
    with unless_refused_as_too_close():
        result = op.on(x.scale, **lenient).cast(pl.Float64).drop_nulls()
    assert all(a <= b for a, b in pairwise(result))
    assert result.is_finite().all()


@contextmanager
def unless_refused_as_too_close():
    try:
        yield
    except ps.DataError as error:
        assume("would round together" not in str(error))
        raise


@settings(max_examples=300)
@given(st.sampled_from(LEARNED + STATELESS), floats() | integers(), st.booleans())
def test_one_row_never_changes_another_in_a_fitted_transform(op, x, lazy):
    train = pl.DataFrame({"x": [0.5, 2, 3, 7, 20, 90] * 4, "g": [0] * 12 + [1] * 12})
    lenient = (
        {"strict": False}
        if "strict" in signature(getattr(ps.step("x"), op.name)).parameters
        else {}
    )
    scaler = ps.fit(train, op.on(ps.step("x"), **lenient), by="g")
    frame = x.to_frame().with_columns(g=pl.int_range(len(x)) % 2)

    def run(rows):
        return scaler.transform(rows.lazy()).collect() if lazy else scaler.transform(rows)

    assert run(frame).equals(pl.concat(map(run, frame.iter_slices(1))))


@given(
    st.sampled_from(
        ["standard", "min_max", "max_abs", "unit_norm", "quantile", "box_cox", "yeo_johnson", "log"]
    ),
    st.data(),
)
def test_inverses_return_the_input(name, data):
    x = data.draw(floats(positive=name in ("log", "box_cox")))
    scaler = ps.fit(x.to_frame(), call(name).on(ps.step("x")))
    back = scaler.inverse_transform(scaler.transform(x.to_frame()))["x"]
    is_relative = name in ("quantile", "box_cox", "log")
    assert_allclose(back, x, 1e-6, 0 if is_relative else 1e-6 * x.abs().max())


@given(
    st.sampled_from([op for op in LEARNED if op.name != "bin_kmeans"]),
    st.lists(st.integers(1, 60), min_size=1, max_size=40),
    st.randoms(),
)
def test_results_do_not_depend_on_row_order_or_partitioning(op, values, random):
    frame = with_gaps(pl.Series("x", values, pl.Float64)).to_frame()
    shuffled = frame.sample(fraction=1, shuffle=True, seed=random.randrange(99))
    cuts = sorted(random.choices(range(len(frame)), k=3))
    parts = [shuffled[a:b] for a, b in pairwise([0, *cuts, len(frame)])]
    assert_close(
        ps.fit(parts, op.on(ps.step("x"))).transform(frame)["x"], op.on(frame["x"].scale), 1e-6
    )


@given(floats() | integers(), st.randoms())
def test_integer_weights_equal_repeated_rows(x, random):
    frame = pl.DataFrame({"x": x, "w": [2, *random.choices(range(4), k=len(x) - 1)]})
    repeated = frame.select(pl.col("x").repeat_by("w").explode())
    weighted, plain = (
        ps.fit(frame, ps.step("x").standard(weights="w", ddof=1)),
        ps.fit(repeated, ps.step("x").standard(ddof=1)),
    )
    assert statistic(weighted, "std") == pytest.approx(statistic(plain, "std"), rel=1e-9, abs=0)
    assert_close(weighted.transform(repeated)["x"], plain.transform(repeated)["x"])


@given(
    st.sampled_from(["box_cox", "yeo_johnson"]),
    st.lists(st.integers(-999, 999), min_size=3, max_size=20, unique=True),
    st.integers(-12, 12),
    st.sampled_from([0, 1000, 10**6]),
)
def test_lambda_is_the_maximiser_or_stops_where_the_extremes_invert(name, digits, exponent, offset):
    x = (np.array(digits) + offset + 1000 * (name == "box_cox")) * 10.0**exponent
    frame = pl.DataFrame({"x": x})
    scaler = ps.fit(frame, call(name).on(ps.step("x")))
    result = scaler.transform(frame)
    assert result["x"].n_unique() == len(x)
    assert_allclose(scaler.inverse_transform(result)["x"], x, 1e-6, 1e-9 * np.ptp(x))
    if not exact.is_maximiser(name, x, statistic(scaler, "lmbda")[0]):
        flattest = np.min(np.diff(np.sort(result["x"])) / np.diff(np.sort(x))) * np.ptp(x)
        assert flattest < 1e-3
