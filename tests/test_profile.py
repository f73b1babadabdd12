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
    for column, skew, suggestion in (
        frame.scale.profile().select("column", "skew", "suggestion").rows()
    ):
        if suggestion is None:
            assert frame[column].n_unique() == 1
            continue
        result = getattr(frame[column].scale, suggestion)()
        assert result.null_count() == frame[column].null_count()
        if suggestion in ("log1p", "box_cox", "yeo_johnson"):
            assert abs(stats.skew(result.drop_nulls())) < abs(skew)
