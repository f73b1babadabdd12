"""The charts of scores, and the scikit-learn scorers."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import vl_convert
from metric_peers import PEERS
from operations import METRICS, ids
from scipy import stats
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import cross_val_score

import polars_scale as ps

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.random((60, 2)), RANDOM.random(60)
TARGET = RANDOM.gamma(2, 1 + X[:, 0])


@pytest.mark.parametrize("op", METRICS, ids=ids(METRICS))
def test_a_scorer_is_signed_so_that_greater_is_better(op):
    scorer, model = pickle.loads(pickle.dumps(ps.sklearn.scorer(op.text))), PoissonRegressor()
    prediction = model.fit(X, TARGET).predict(X)
    score = scorer(model, X, pd.Series(TARGET), sample_weight=WEIGHTS)
    expected = PEERS[op.name](TARGET, prediction, sample_weight=WEIGHTS, **op.options)
    assert abs(score) == pytest.approx(abs(expected))
    assert score < scorer(model, X, prediction)


def test_a_scorer_in_cross_validation():
    ours, theirs = (
        cross_val_score(PoissonRegressor(), X, TARGET, scoring=scoring)
        for scoring in (ps.sklearn.scorer("mae"), "neg_mean_absolute_error")
    )
    np.testing.assert_allclose(ours, theirs)
    assert math.isnan(ps.sklearn.scorer("r2")(PoissonRegressor().fit(X, TARGET), X[:1], [1.0]))
    for metric in ("mase", "crps"):
        with pytest.raises(ValueError, match="quantiles or a history"):
            ps.sklearn.scorer(metric)


def svg(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict())


def test_the_chart_of_scores_shows_the_report():
    name = "a.b[0] <i>'"
    frame = pl.DataFrame(
        {"y": TARGET, name: X[:, 0], "flat": 2, "failed": None, "g": X[:, 1] > 0.5}
    )
    options = {"metrics": {"m.a.e": "mae", "r2": "r2"}, "baseline": "flat", "confidence": 0.9}
    report = frame.lazy().metrics.report("y", [name, "flat", "failed"], by="g", **options)
    for differences, column in ((False, "r2"), (True, "r2_diff")):
        chart = ps.plot.scores(report, differences=differences)
        panels = chart.concat
        assert [panel.title for panel in panels] == ["g = False"] * 2 + ["g = True"] * 2
        expected = report.select("prediction", column, f"{column}_low", f"{column}_high").collect()
        assert tuple(panels[3].data.values[0].values()) == pytest.approx(expected.row(3))
        assert "a.b[0] &lt;i&gt;'" in svg(chart)
        assert "failed (nan)" in svg(chart)
    plain = frame.metrics.report("y", "flat")
    assert "rmsle" in svg(ps.plot.scores(plain))
    with pytest.raises(ValueError, match="baseline="):
        ps.plot.scores(plain, differences=True)
    with pytest.raises(ValueError, match="48 panels"):
        ps.plot.scores(frame.metrics.report("y", "flat", by=name))


def test_the_calibration_chart_shows_observed_shares():
    frame, levels = pl.DataFrame({"y": [None, *RANDOM.normal(size=20_000)]}), (0.1, 0.5, 0.9)
    models = {
        name: {q: stats.norm.ppf(q) * width for q in levels}
        for name, width in (("narrow", 0.5), ("right", 1))
    }
    chart = ps.plot.calibration(frame.lazy(), "y", models)
    expected = [*stats.norm.cdf(list(models["narrow"].values())), *levels]
    observed = [point["observed"] for point in chart.layer[1].data.values]
    assert observed == pytest.approx(expected, abs=0.01)
    assert "narrow" in svg(chart)
    with pytest.raises(ValueError, match="quantile: column"):
        ps.plot.calibration(frame, "y", {"point": "y"})
