import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, RobustScaler, StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

import polars_scale as ps
from polars_scale.sklearn import ScaleTransformer

ALL = ps.step(cs.numeric())
TABLE, TARGET = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
KINDS = {"numpy": TABLE.to_numpy(), "pandas": TABLE, "polars": pl.from_pandas(TABLE)}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "steps", [[ALL.standard()], [ALL.yeo_johnson(), ALL.min_max()], ALL.quantile()], ids=str
)
def test_check_estimator(steps):
    assert {result["status"] for result in check_estimator(ScaleTransformer(steps))} <= {
        "passed",
        "skipped",
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_search_equals_one_on_scikit_learn_s_scalers(kind):
    def search(scaler, grid):
        return (
            GridSearchCV(make_pipeline(scaler, Ridge(50)), grid, cv=3)
            .fit(KINDS[kind], TARGET)
            .cv_results_["mean_test_score"]
        )

    ours = search(
        ScaleTransformer([]), {"scaletransformer__steps": [[ALL.standard()], [ALL.robust()]]}
    )
    assert_allclose(
        ours, search(StandardScaler(), {"standardscaler": [StandardScaler(), RobustScaler()]})
    )


@pytest.mark.parametrize("kind", KINDS)
def test_sample_weight_equals_that_of_scikit_learn(kind):
    weights = np.random.default_rng(0).random(len(TABLE)).round(1)
    ours = ScaleTransformer(ALL.standard()).fit_transform(KINDS[kind], sample_weight=weights)
    assert_allclose(ours, StandardScaler().fit_transform(TABLE, sample_weight=weights), atol=1e-12)
    with pytest.raises(ValueError, match="X has 442 rows"):
        ScaleTransformer(ALL.standard()).fit(KINDS[kind], sample_weight=weights[1:])


def test_a_transformed_target():
    ours, theirs = (
        TransformedTargetRegressor(Ridge(), transformer=t).fit(TABLE, TARGET).predict(TABLE)
        for t in (ScaleTransformer([ALL.box_cox()]), PowerTransformer("box-cox"))
    )
    assert_allclose(ours, theirs, 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("output", "container"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("default", None)]
)
def test_set_output_and_feature_names(kind, output, container):
    transformer = ScaleTransformer([ALL.standard()]).set_output(transform=output)
    result = transformer.fit_transform(KINDS[kind])
    names = [f"x{i}" for i in range(10)] if kind == "numpy" else list(TABLE)
    assert isinstance(result, container or type(KINDS[kind]))
    assert (
        list(transformer.get_feature_names_out())
        == list(getattr(result, "columns", names))
        == names
    )
    assert_allclose(np.asarray(result), StandardScaler().fit_transform(TABLE), atol=1e-12)


def test_groups_keep_the_index_and_keys_can_be_dropped():
    table = pd.DataFrame({"store": ["a", "a", "b", "b"], "x": [1, 3, 10, 30]}, index=[9, 7, 5, 3])
    transformer = ScaleTransformer([ALL.standard()], by="store")
    result = transformer.fit_transform(table)
    pd.testing.assert_frame_equal(result, table.assign(x=[-1.0, 1, -1, 1]))
    pd.testing.assert_frame_equal(transformer.inverse_transform(result), table.astype({"x": float}))
    model = make_pipeline(transformer.set_params(drop_keys=True), Ridge(1e-9)).fit(
        table, [0, 2, 0, 2]
    )
    assert list(model[0].get_feature_names_out()) == ["x"]
    assert_allclose(model.predict(table), [0, 2, 0, 2], atol=1e-6)


def test_a_column_of_mixed_objects_passes_through():
    result = ScaleTransformer([ALL.max_abs()]).fit_transform(
        pd.DataFrame({"x": [1, 2], "o": [1, "a"]})
    )
    assert result.to_dict("list") == {"x": [0.5, 1], "o": [1, "a"]}


@pytest.mark.parametrize(
    "check",
    [name for name in dir(estimator_checks) if re.match("check_(set_output|global_)", name)],
)
def test_the_set_output_checks(check):
    getattr(estimator_checks, check)("ScaleTransformer", ScaleTransformer([ALL.standard()]))


def test_objects_that_are_numbers_are_scaled_and_categories_are_not():
    table = pd.DataFrame(
        {
            "decimal": [Decimal("1.5"), None, Decimal(3)],
            "mixed": pd.Series([1, pd.NA, 2.0], dtype=object),
            "nullable": pd.array([2, None, 4], dtype="Int64"),
            "code": pd.Categorical([10, 20, 10]),
        }
    )
    transformer = ScaleTransformer([ALL.max_abs()])
    result = transformer.fit_transform(table)
    assert_allclose(result.iloc[:, :3], [[0.5] * 3, [np.nan] * 3, [1] * 3])
    pd.testing.assert_series_equal(result["code"], table["code"])
    record = pd.DataFrame([{"decimal": None, "mixed": pd.NA, "nullable": 1, "code": 10}])
    assert_allclose(transformer.transform(record).astype(float), [[np.nan, np.nan, 0.25, 10]])
    with pytest.raises(ps.DataError, match="'code' has type Categorical"):
        ScaleTransformer([ps.step("code").max_abs()]).fit(table)
    by_code = ScaleTransformer([ALL.max_abs()], by="code", unseen="null").fit(table)
    assert by_code.transform(record)["nullable"].item() == 0.25


def test_columns_that_are_not_used_are_not_converted():
    class Untouchable:
        def __str__(self):
            raise AssertionError("converted")

    table = pd.DataFrame(
        {
            "x": [1, 2],
            "objects": [Untouchable(), Untouchable()],
            "complex": [1j, 2j],
            "period": pd.period_range("2020", periods=2, freq="Y"),
        }
    )
    result = ScaleTransformer([ALL.max_abs()]).fit_transform(table)
    pd.testing.assert_frame_equal(result, table.assign(x=[0.5, 1]))


@pytest.mark.filterwarnings("error")
def test_the_inverse_takes_columns_by_position():
    transformer = ScaleTransformer([ALL.max_abs()]).fit(pd.DataFrame({"a": [2], "b": [10]}))
    for z in ([[1, 1]], pd.DataFrame([[1, 1]]), pl.DataFrame({"p": [1], "q": [1]})):
        assert np.asarray(transformer.inverse_transform(z)).tolist() == [[2, 10]]
    assert transformer.inverse_transform(pl.DataFrame({"b": [1], "a": [1]})).row(0) == (10, 2)
    with pytest.raises(ValueError, match="1 features"):
        transformer.inverse_transform([[1]])
