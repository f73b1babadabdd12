"""The shortcuts for many rows in groups, against Polars' and NumPy's own statistics."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polars_scale as ps
from polars_scale.scheduler import passes

ROWS, X = 300_000, pl.col("x")


def panel(kind, n_groups=20):
    random = np.random.default_rng(0)
    group, noise, row = (
        random.integers(0, n_groups, ROWS),
        random.normal(size=ROWS),
        np.arange(ROWS),
    )
    values = {
        "skewed": np.exp(2 * noise + group % 7),
        "far from zero": 1e9 * (group % 11 - 5.0) + noise,
        "counts": np.floor(np.exp(noise)),
        "trend": noise + row / 1000,
        "late ties": np.where(row < ROWS // 3, noise, 0.0),
        "one constant group": np.where(group == 3, 0.1, noise),
        "missing": np.where((row > 5000) & (noise > 1), np.nan, noise),
        "late group": noise,
        "tiny": noise * 1e-305,
    }[kind]
    if kind == "late group":
        group[-700::7] = n_groups
    return pl.DataFrame({"g": group, "x": values})


KINDS = [
    *("skewed", "far from zero", "counts", "trend", "late ties", "one constant group"),
    *("missing", "late group", "tiny"),
]


def of_groups(frame, statistic):
    parts = frame.drop_nans().sort("g").partition_by("g")
    return np.array([statistic(part["x"].to_numpy()) for part in parts], float)


def learned(scaler, *names):
    stats = scaler.stats.pivot("statistic", index="g", values="value").sort("g")
    return stats.select(names).to_numpy()


@pytest.fixture
def full_passes(monkeypatch):
    """Budgets that make these rows a huge file, and a list with an entry for each pass."""
    monkeypatch.setattr(passes, "_BATCH_ROWS", 50_000)
    monkeypatch.setattr(passes, "_BUDGET", 160_000)
    monkeypatch.setattr(passes, "_BUDGET_A_COLUMN", 20_000)
    made, one_pass = [], passes._pass

    def counted(table, index, reader, probes):
        made.extend([] if probes[0].first_rows_only else [probes])
        return one_pass(table, index, reader, probes)

    monkeypatch.setattr(passes, "_pass", counted)
    return made


@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_of_groups_in_files_are_exact(kind, full_passes):
    frame = panel(kind)
    scaler = ps.fit(frame.lazy(), ps.step("x").robust(), by="g")
    low, median, high = of_groups(frame, lambda x: np.quantile(x, [0.25, 0.5, 0.75])).T
    assert_allclose(learned(scaler, "median")[:, 0], median, rtol=1e-14)
    assert_allclose(learned(scaler, "iqr")[:, 0], high - low, rtol=1e-12)
    if kind in ("skewed", "far from zero", "missing", "late group"):
        assert len(full_passes) == 2


def test_a_group_with_no_values_in_a_file_stays_unfitted(full_passes):
    frame = panel("skewed").with_columns(pl.when(pl.col("g") != 19).then(X))
    step = ps.step("x").robust(spread="mad")
    scaler = ps.fit(frame.lazy(), step, by="g", unseen="null")
    assert scaler == ps.fit(frame, step, by="g", unseen="null")


@pytest.mark.parametrize("by", ["g", None])
@pytest.mark.parametrize("growth", [1.01, 50])
def test_values_that_change_between_the_passes_are_refused(by, growth, full_passes):
    def changed(x):
        return x * growth ** len(full_passes)

    rows = (
        panel("skewed").lazy().with_columns(X.map_batches(changed, pl.Float64, is_elementwise=True))
    )
    with pytest.raises(ps.DataError, match="changed between two passes"):
        ps.fit(rows, ps.step("x").bin_quantile(20), by=by)


@pytest.mark.parametrize("n_groups", [20, 40_000])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_moments_and_extremes_of_shuffled_groups(kind, n_groups, source):
    frame, unit = panel(kind, n_groups), 1e305 if kind == "tiny" else 1
    x = X.drop_nans() * unit
    centred = x - x.first()
    expected = (
        frame.group_by("g")
        .agg(mean=x.mean(), std=centred.std(ddof=0), min=x.min(), max=x.max(), size=x.abs().mean())
        .drop_nulls()
        .sort("g")
    )
    for step, names in (
        (ps.step("x").standard(), {"mean": "mean", "std": "std"}),
        (ps.step("x").min_max(), {"min": "min", "max": "max"}),
        (ps.step("x").mean_abs(), {"mean_abs": "size"}),
    ):
        got = learned(ps.fit(source(frame), step, by="g"), *names)
        got, wanted = got[~np.isnan(got[:, 0])] * unit, expected[list(names.values())].to_numpy()
        assert_allclose(got, wanted, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt32, pl.Int64])
def test_integer_keys_at_the_ends_of_their_type(dtype):
    lowest, highest = pl.select(low=dtype.min(), high=dtype.max()).row(0)
    for keys in ([highest, highest - 2] * 50, [lowest + 2, lowest] * 50, [highest, lowest] * 50):
        frame = pl.DataFrame({"g": pl.Series(keys, dtype=dtype), "x": [4, 2] * 50})
        assert frame.scale.apply(ps.step("x").max_abs(), by="g")["x"].to_list() == [1] * 100
        assert learned(ps.fit(frame, ps.step("x").max_abs(), by="g"), "max_abs").tolist() == [
            [2],
            [4],
        ]


@pytest.mark.parametrize("by", ["g", None])
def test_exact_ranks_of_a_file_need_no_search(by, full_passes):
    frame = panel("skewed")
    scaler = ps.fit(frame.lazy(), ps.step("x").quantile(n_quantiles=None), by=by)
    assert len(full_passes) == 2
    position = (X.rank() - 1) / (pl.len() - 1)
    expected = frame.select(position.over(by) if by else position)
    assert_allclose(scaler.transform(frame)["x"], expected["x"], atol=1e-12)
