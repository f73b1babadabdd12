import pickle

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import polars_scale as ps
from polars_scale.sklearn import ScaledTargetRegressor, ScaleTransformer

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"price": RANDOM.random(90), "store": [*"abc"] * 30, "day": np.arange(90)},
    index=RANDOM.permutation(90),
)
NUMBERS = TABLE[["price", "day"]]
SALES = np.tile([1, 50, 900], 30) * np.exp(RANDOM.normal(-TABLE["price"], 0.2))
SERIES = pd.Series(SALES, TABLE.index, name="sales")
WEIGHTS = RANDOM.random(90)
STANDARD, ALL = ps.step("sales").standard(), ps.step(cs.numeric())
KINDS = {
    "pandas": (TABLE, SERIES, "store"),
    "categories": (TABLE.astype({"store": "category"}), SERIES.rename("other"), "store"),
    "polars": (pl.from_pandas(TABLE), pl.Series(SALES), ["store"]),
    "objects": (TABLE.to_numpy(), SALES, "x1"),
    "floats": (TABLE.assign(store=[1, 2, 3] * 30).to_numpy(), SALES, "x1"),
    "lists": (TABLE.to_numpy().tolist(), SALES.tolist(), "x1"),
}


def by_store(regressor, steps=STANDARD, **options):
    return ScaledTargetRegressor(regressor, steps, **{"by": "store", "drop_keys": True} | options)


def by_hand(regressor, table, **params):
    groups = SERIES.groupby(TABLE["store"])
    mean, std = groups.transform("mean"), groups.transform("std", ddof=0)
    return regressor.fit(table, (SERIES - mean) / std, **params).predict(table) * std + mean


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("steps", [ALL.standard(), [ALL.yeo_johnson(), ALL.min_max()]], ids=str)
def test_check_estimator(steps):
    results = check_estimator(ScaledTargetRegressor(Ridge(), steps))
    assert {result["status"] for result in results} <= {"passed", "skipped"}


@pytest.mark.parametrize("kind", KINDS)
def test_it_equals_scaling_each_group_in_pandas(kind):
    table, y, by = KINDS[kind]
    model = clone(by_store(Ridge(), by=by)).fit(table, y, sample_weight=WEIGHTS)
    expected = by_hand(Ridge(), NUMBERS, sample_weight=WEIGHTS)
    assert_allclose(model.predict(table), expected)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(table[::-1]), expected[::-1])


def test_the_regressor_sees_the_keys():
    encoder = make_column_transformer((OneHotEncoder(), ["store"]), remainder="passthrough")
    inner = make_pipeline(encoder, Ridge())
    model = ScaledTargetRegressor(inner, STANDARD, by="store").fit(TABLE, SALES)
    assert_allclose(model.predict(TABLE), by_hand(inner, TABLE))


def test_a_search_of_a_pipeline_equals_scikit_learn_s():
    def scores(model, grid):
        pipeline = make_pipeline(ScaleTransformer(ALL.standard()), model)
        name = pipeline.steps[-1][0]
        grid = {f"{name}__{k}": v for k, v in (grid | {"regressor__alpha": [1, 99]}).items()}
        return GridSearchCV(pipeline, grid, cv=3).fit(NUMBERS, SALES).cv_results_["mean_test_score"]

    ours = scores(
        ScaledTargetRegressor(Ridge(), []), {"steps": [STANDARD, [ALL.box_cox(), STANDARD]]}
    )
    theirs = scores(
        TransformedTargetRegressor(Ridge()),
        {"transformer": [StandardScaler(), PowerTransformer("box-cox")]},
    )
    assert_allclose(ours, theirs, 1e-4)


def test_weights_are_routed():
    def scores(model):
        model.set_score_request(sample_weight=True)
        return cross_val_score(model, NUMBERS, SALES, params={"sample_weight": WEIGHTS})

    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=True)
        assert_allclose(scores(ScaledTargetRegressor(ridge, STANDARD)), scores(ridge))


@pytest.mark.parametrize(
    ("container", "name"),
    [(pd.DataFrame, "b"), (pl.DataFrame, "b"), (lambda y: pd.DataFrame(y).to_numpy(), "y1")],
)
def test_several_targets(container, name):
    y = container({"a": SALES, "b": SALES})
    model = ScaledTargetRegressor(DummyRegressor(), ps.step(name).log()).fit(TABLE, y)
    assert_allclose(model.predict(TABLE[:1]), [[SALES.mean(), np.exp(np.log(SALES).mean())]])
    with pytest.raises(ps.DataError, match="missing column 'sales'"):
        model.set_params(steps=STANDARD).fit(TABLE, y)


def test_steps_read_features_and_scale_only_the_target():
    rows = (pl.col("day") < 30) & (pl.col("sales") > 0)
    model = by_store(DummyRegressor(strategy="constant", constant=1), ALL.max_abs(fit_on=rows))
    assert model.fit(TABLE, SERIES).scaler_.columns == ["sales"]
    assert_allclose(model.predict(TABLE[:3]), SALES[:30].reshape(-1, 3).max(axis=0))


def test_a_key_may_be_called_y():
    table, model = TABLE.rename(columns={"store": "y"}), by_store(Ridge(), ALL.standard(), by="y")
    assert_allclose(model.fit(table, SALES).predict(table), by_hand(Ridge(), NUMBERS))
    with pytest.raises(ValueError, match="both a key and a target"):
        model.fit(table, SERIES.rename("y"))


def test_new_groups():
    new, centre = TABLE[:2].assign(store=["a", "z"]), DummyRegressor()
    with pytest.raises(ps.DataError, match="'z'"):
        by_store(centre).fit(TABLE, SALES).predict(new)
    for unseen, expected in [("global", SALES.mean()), ("null", np.nan)]:
        model = by_store(centre, unseen=unseen).fit(TABLE, SALES)
        assert_allclose(model.predict(new), [SALES[::3].mean(), expected])


def test_a_prediction_with_no_inverse():
    table, y = np.arange(1.0, 10)[:, None], np.arange(2.0, 11) ** 2
    model = ScaledTargetRegressor(LinearRegression(), ALL.box_cox()).fit(table, y)
    wild, (tame,) = [[-1000], [5]], model.predict([[5]])
    with pytest.raises(ps.DataError, match="box_cox"):
        model.predict(wild)
    assert_allclose(model.set_params(outside="null").predict(wild), [np.nan, tame])
    assert_allclose(model.set_params(outside="clip").predict(wild), [4, tame])


@pytest.mark.parametrize(
    ("options", "table", "error", "words"),
    [
        ({"steps": ps.step("price").log()}, TABLE, ValueError, "'price' is a column of X"),
        ({"steps": ps.step("a", "b").log()}, TABLE, ps.DataError, "missing column 'b'"),
        ({"steps": ALL.binarize()}, TABLE, ValueError, "no inverse"),
        ({"by": "shop"}, TABLE, ps.DataError, "missing column 'shop'"),
        ({"outside": "wrap"}, TABLE, ValueError, "outside"),
        ({}, TABLE[:5], ValueError, "inconsistent numbers of samples"),
        ({"by": "x0"}, sparse.csr_array(NUMBERS), TypeError, "dense data is required"),
    ],
)
def test_mistakes_fail_in_fit(options, table, error, words):
    with pytest.raises(error, match=words):
        by_store(Ridge(), **options).fit(table, SALES)
