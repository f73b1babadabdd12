"""Long columns take shortcuts. Each must give what the plain way gives, on any distribution."""

import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polars_scale as ps
from polars_scale.kernels.ranks import at_ranks
from polars_scale.kernels.search import search
from polars_scale.kernels.segments import Segments

N = 600_000


def signs(random):
    return random.choice([-1.0, 1.0], N)


def among_normals(*special):
    return lambda r: np.where(r.random(N) < 0.03, r.choice(special, N), r.normal(size=N))


DRAWS = {
    "normal": lambda r: r.normal(size=N),
    "skewed": lambda r: r.lognormal(0, 5, N),
    "heavy tails": lambda r: r.standard_cauchy(N),
    "every magnitude": lambda r: 10.0 ** r.uniform(-320, 308, N) * signs(r),
    "the largest floats": lambda r: r.uniform(1e308, 1.79e308, N) * signs(r),
    "subnormal": lambda r: r.integers(-(10**7), 10**7, N) * 5e-324,
    "neighbouring floats": lambda r: 1 + r.integers(0, 10**5, N) * 2.0**-52,
    "two clusters": lambda r: r.normal(size=N) + 1e9 * signs(r),
    "infinities": among_normals(-np.inf, np.inf),
    "both zeros": among_normals(-0.0, 0.0),
    "ties": lambda r: r.poisson(2, N).astype(float),
    "sorted": lambda r: np.sort(r.random(N)),
    # Any strided subsample whose step shares a factor with the period sees only a part.
    **{
        f"period {period}": lambda r, period=period: r.random(N) + np.arange(N) % period
        for period in (43, 301)
    },
}


@pytest.fixture(params=DRAWS)
def values(request):
    return DRAWS[request.param](np.random.default_rng(5))


@pytest.mark.parametrize("n_ranks", [1, 2, 5, 8, 20, 2000, 50_000])
def test_ranks_equal_a_sort(values, n_ranks):
    before = values.copy()
    for ranks in (np.linspace(0, N - 1, n_ranks), np.random.default_rng(1).uniform(0, N, n_ranks)):
        with np.errstate(all="ignore"):
            found = at_ranks(values, ranks.astype(int))
        assert_array_equal(found, np.sort(values)[ranks.astype(int)])
    assert_array_equal(values, before)


@pytest.mark.parametrize("n_entries", [25, 1000, 70_000])
def test_a_guided_search_equals_a_binary_one(values, n_entries):
    entries = np.sort(values[:n_entries])
    with np.errstate(all="ignore"):
        beside = np.nextafter(entries, [[-np.inf], [np.inf]]).ravel()
        wanted = np.concatenate([values, beside, [-np.inf, -0.0, 0.0, np.inf]])
        found = search(Segments(entries), wanted, 0)
    assert_array_equal(found, entries.searchsorted(wanted, "right"))


@pytest.mark.parametrize("offset", [0, 3, 9, 1e6])
@pytest.mark.parametrize("factor", [1, 1e-170, 1e170])
def test_moments_equal_exact_sums(offset, factor):
    x = (np.random.default_rng(2).normal(size=N) + offset) * factor
    mean = math.fsum(x) / N
    std = math.sqrt(math.fsum(((x - mean) / factor) ** 2) / N) * factor
    tolerance = 1e-12 * max(offset, 1)
    assert_allclose(pl.Series(x).scale.standard(), (x - mean) / std, rtol=0, atol=tolerance)


@pytest.mark.parametrize("first_missing", [0, N - 50])
@pytest.mark.parametrize("n_groups", [1, 5, 50_000])
def test_missing_values_and_weights_stay_with_their_groups(first_missing, n_groups):
    random = np.random.default_rng(3)
    x = random.normal(size=N)
    x[first_missing:][random.random(N - first_missing) < 0.2] = np.nan
    frame = pl.DataFrame({"x": x, "w": random.integers(1, 4, N), "g": np.arange(N) * n_groups // N})
    known = pl.col("x").fill_nan(None)
    weight = pl.when(known.is_not_null()).then("w")
    mean = (known * weight).sum() / weight.sum()
    expected = frame.select(
        mean=mean.over("g"), min=known.min().over("g"), median=known.median().over("g")
    )
    steps = ps.step("x").standard(weights="w"), ps.step("x").min_max(), ps.step("x").robust()
    first_rows = frame["g"].is_first_distinct()
    for step, column in zip(steps, expected.filter(first_rows), strict=True):
        stats = ps.fit(frame, step, by="g").stats
        assert_allclose(stats.filter(statistic=column.name)["value"], column, atol=1e-12)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_one_overflow_among_many_rows_is_found(missing):
    scaler = ps.fit(pl.DataFrame({"x": [0, 1e-10]}, strict=False), ps.step("x").standard())
    x = pl.Series("x", np.ones(N)).scatter([5], missing).scatter([N - 7], 1e305)
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"1e\+305"):
        scaler.transform(x.to_frame())


def test_a_signalling_nan_is_missing_too():
    x = np.arange(N, dtype=float)
    x.view(np.int64)[[0, 7, N - 3, N - 2]] = 0x7FF0000000000001
    stats = ps.fit(pl.DataFrame({"x": x}), ps.step("x").min_max()).stats
    assert stats["value"].to_list() == [N - 4, 1, N - 1, N - 2]


@pytest.mark.parametrize("share_missing", [0.1, 0.9999, 1])
def test_quantiles_skip_missing_values(values, share_missing):
    x = np.where(np.random.default_rng(4).random(N) < share_missing, np.nan, values)
    x = x.clip(-1e300, 1e300)
    expected = x if share_missing == 1 else x.clip(*np.nanquantile(x, [0.2, 0.9]))
    assert_allclose(pl.Series(x).scale.winsorize(0.2, 0.9).to_numpy(), expected, 1e-9, 1e-322)


def test_very_many_groups_are_learned_in_chunks():
    random = np.random.default_rng(6)
    # Only the last groups hold integers that need more than Float64.
    g = random.integers(0, 100_000, 300_000)
    frame = pl.DataFrame({"g": g, "x": random.integers(0, 99, len(g)) + (g > 90_000) * 2**60})
    small = pl.col("x") % 2**60
    spread = (small.max() - small.min()).replace(0, 1)
    expected = frame.select(((small - small.min()) / spread).over("g"))["x"]
    assert_allclose(frame.select(pl.col("x").scale.min_max().over("g"))["x"], expected, 1e-15)
    assert_allclose(ps.fit(frame, ps.step("x").min_max(), by="g").transform(frame)["x"], expected)
