"""Scalers that follow each other share a kernel, and give what separate stages would."""

from functools import reduce

import numpy as np
import polars as pl
import pytest
from operations import both_engines, call, sample_frame
from polars.testing import assert_frame_equal
from scipy.stats import zscore

import polars_scale as ps

X = pl.col("x")
CHAINS = {
    "learning last": [call("log1p"), call("asinh"), call("standard")],
    "learning first": [call("robust"), call("asinh"), call("binarize", 0.2)],
    "own rows": [
        call("winsorize", fit_on="train"),
        call("asinh"),
        call("standard", fit_on="train", weights="w"),
        call("min_max", weights="y"),
    ],
    "labels": [call("bin_uniform", 9), call("max_abs"), call("bin_quantile", 3, output="label")],
}
CONTEXTS = {
    "select": lambda frame, expr: frame.select(expr),
    "over": lambda frame, expr: frame.select(expr.over("g")),
    "agg": lambda frame, expr: frame.group_by("g").agg(expr).sort("g"),
    "no rows": lambda frame, expr: frame.head(0).select(expr),
}


def chained(source, ops, between=lambda expr: expr):
    return reduce(lambda expr, op: between(op.on(expr.scale)), ops, source)


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("source", [X, pl.col("x", "p").cast(pl.Float32)], ids=["one", "two"])
@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_equals_its_scalers_one_by_one(chain, source, context):
    frame, run = sample_frame(), CONTEXTS[context]
    apart = chained(source, CHAINS[chain], lambda expr: expr.name.suffix(""))
    together = chained(source, CHAINS[chain])
    assert_frame_equal(both_engines(frame, lambda f: run(f, together)), run(frame, apart))


def test_two_chains_can_share_their_start():
    logs, values = X.scale.log(), np.array([1.0, 2, 9])
    result = pl.DataFrame({"x": values}).select(
        a=logs.scale.standard(), b=logs.scale.max_abs(), c=logs
    )
    expected = [zscore(np.log(values)), np.log(values) / np.log(9), np.log(values)]
    np.testing.assert_allclose(result.to_numpy().T, expected, atol=1e-15)


def test_a_chain_deeper_than_polars_could_plan():
    values = expected = np.random.default_rng(0).lognormal(size=50)
    for _ in range(1000):
        expected = np.arcsinh(zscore(expected))
    expr = chained(X, [call("standard"), call("asinh")] * 1000)
    np.testing.assert_allclose(pl.DataFrame({"x": values}).select(expr)["x"], expected, atol=1e-9)


def test_an_error_names_the_scaler_that_failed():
    with pytest.raises(ps.DataError, match=r"log: column 'x'"):
        pl.DataFrame({"x": [1, 2]}).select(X.scale.standard().scale.log().scale.min_max())
