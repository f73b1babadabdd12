import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import datasets

import polars_scale as ps

N = 5000
RANDOM = np.random.default_rng(0)
KINDS = {
    "rating": (RANDOM.choice([1, 2, 3, 4, 5], N, p=[0.05, 0.05, 0.1, 0.2, 0.6]), "min_max"),
    "share": (RANDOM.random(N), "min_max"),
    "height": (RANDOM.normal(170, 9, N), "standard"),
    "returns": (np.append(t := RANDOM.standard_t(3, N // 2), -t), "robust"),
    "visits": (RANDOM.lognormal(3, 1, N).round(), "log1p"),
    "concentration": (RANDOM.lognormal(-9, 1, N), "box_cox"),
    "delay": (RANDOM.lognormal(2, 1, N) - 10, "yeo_johnson"),
    "sparse": (RANDOM.normal(size=N) * (RANDOM.random(N) < 0.3), "max_abs"),
    "claims": (RANDOM.gamma(2, 900, N) * (RANDOM.random(N) < 0.03), "binarize"),
    "marked": (np.append(RANDOM.normal(18, 8, N - 200), [-200] * 200), None),
    "constant": (np.full(N, 0.1), None),
    "empty": (np.full(N, math.nan), None),
    "infinite": (np.append(RANDOM.random(N - 1), math.inf), None),
}
FRAME = pl.DataFrame({name: values for name, (values, _) in KINDS.items()}).with_columns(
    text=pl.lit("a")
)


def test_the_rules():
    profile = FRAME.scale.profile()
    assert dict(profile.select("column", "suggestion").rows()) == {
        name: kind[1] for name, kind in KINDS.items()
    }
    assert "constant" in profile.filter(column="constant")["reason"].item()


@pytest.mark.usefixtures("tight_memory")
def test_passes_give_the_same_profile():
    assert_frame_equal(FRAME.lazy().scale.profile(), FRAME.scale.profile(), abs_tol=1e-9)


def test_the_facts_equal_scipy():
    x = np.append(KINDS["delay"][0], [0.0] * 100)
    row = pl.DataFrame({"x": [*x, None, math.nan]}).scale.profile("x").row(0)
    quartiles, fence = np.quantile(x, [0, 0.25, 0.5, 0.75, 1]), 1.5 * stats.iqr(x)
    outliers = np.mean((x < quartiles[1] - fence) | (x > quartiles[3] + fence))
    assert row[1:11] == pytest.approx(
        (len(x), 2 / (len(x) + 2), *quartiles, stats.skew(x), 100 / len(x), outliers)
    )


def test_no_rows_and_no_numbers():
    assert FRAME.clear().scale.profile(cs.integer())["count"].to_list() == [0]
    assert FRAME.select("text").scale.profile().is_empty()
    with pytest.raises(ps.DataError, match="'text' has type String"):
        FRAME.scale.profile("text")


@pytest.mark.parametrize(
    "name", ["flights", "weather", "breast_cancer", "diabetes", "digits", "iris", "wine"]
)
def test_on_real_data_each_suggestion_runs_and_reduces_any_skew_it_is_for(name, flights_folder):
    if name in ("flights", "weather"):
        frame = pl.read_csv(
            flights_folder / f"{name}.csv", null_values="NA", infer_schema_length=None
        )
    else:
        frame = pl.DataFrame(getattr(datasets, f"load_{name}")().data)
    profile = frame.scale.profile()
    assert not profile["reason"].str.contains("marker").any()
    for column, skew, suggestion in profile.select("column", "skew", "suggestion").rows():
        if suggestion is None:
            assert frame[column].n_unique() == 1
            continue
        result = getattr(frame[column].scale, suggestion)()
        assert result.null_count() == frame[column].null_count()
        if suggestion in ("log1p", "box_cox", "yeo_johnson"):
            assert abs(stats.skew(result.drop_nulls())) < abs(skew)


def marker_in(values):
    reason = pl.DataFrame({"x": np.array(values)}).scale.profile()["reason"].item()
    return float(reason.split()[0]) if "missing-value marker" in reason else None


def column(name):
    return KINDS[name][0]


@pytest.mark.parametrize(
    ("rest", "marker", "n_rows"),
    [
        (column("height"), -200, 200),
        (column("height"), -999, 9 * N),
        (column("height").astype(np.float32), -999.9, 50),
        (column("height"), 999.9, 50),
        (column("returns"), -999.25, 5),
        (column("delay"), -9999, 50),
        (column("visits"), 99999, 50),
        (column("rating"), 99, 50),
        (column("rating"), -9, 50),
        (column("claims"), -999, 50),
        (column("share"), 9.96921e36, 50),
        (column("rating"), -(2**63), 50),
        (column("rating"), 65535, 50),
        (RANDOM.gamma(1.5, 160, N).round() + 2, -200, 900),  # No farther than the rest is wide.
    ],
)
def test_a_marker_is_pointed_out(rest, marker, n_rows):
    values = np.append(rest, np.full(n_rows, marker, rest.dtype))
    row, clean = (pl.DataFrame({"x": x}).scale.profile().row(0, named=True) for x in (values, rest))
    assert row["suggestion"] is None
    assert marker_in(values) == pytest.approx(marker)
    assert f"{n_rows:,} rows" in row["reason"]
    assert row["reason"].endswith(f"try {clean['suggestion']}.")


def test_markers_at_both_ends_are_found_in_turn():
    values = np.append(column("returns"), [-999, 999] * 200)
    assert (marker_in(values), marker_in(values[values != -999])) == (-999, 999)


@pytest.mark.parametrize(
    "values",
    [
        [*column("height"), *[0] * 500],
        [*column("height"), -999],
        [-1, 1] * 50,
        [0, 999] * 50,
        [-5, 0, 5, 10] * 50,
        [-1, *[0] * 50, 1] * 50,
        [5, 10, 20, 500] * 50,
        [*[0] * 900, 3, 17, *[255] * 9],
        column("visits").clip(0, 99),
        column("returns").clip(-3, 3),
        (column("delay") * 3).round(),
        np.log(column("claims") + 1e-9),
    ],
)
def test_real_values_are_no_markers(values):
    assert marker_in(values) is None
