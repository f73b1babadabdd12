"""Every public operation, with arguments, and ways to run one. The contract suites use these."""

from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from polars.testing import assert_series_equal


class Call(NamedTuple):
    name: str
    args: tuple = ()
    options: dict | None = None

    def on(self, namespace, *args, **extra):
        return getattr(namespace, self.name)(*args, *self.args, **(self.options or {}), **extra)

    @property
    def text(self):
        options = [f"{key}={value!r}" for key, value in (self.options or {}).items()]
        return f"{self.name}({', '.join([*map(repr, self.args), *options])})"

    def models(self, name):
        """A report's `predictions` for the column of this name."""
        return name


class QuantileCall(Call):
    """A metric of an 80% interval or its two quantiles, which are made from one prediction."""

    def on(self, namespace, prediction, **extra):
        (quantiles,) = self.models(prediction).values()
        given = [quantiles] if "crps" in self.name else quantiles.values()
        options = self.options if self.name == "interval_score" else {}
        return getattr(namespace, self.name)(*given, **options, **extra)

    def models(self, prediction):
        lower = cs.by_name(prediction) if isinstance(prediction, str) else prediction
        lower = lower.as_expr() if isinstance(lower, cs.Selector) else lower
        return {"p": {0.1: prediction, 0.9: lower + 5}}


def call(name, *args, **options):
    return Call(name, args, options)


LOSSLESS = [
    call("standard"),
    call("standard", center=False, ddof=1),
    call("min_max", -0.3, 0.9),
    call("max_abs"),
    call("mean_abs"),
    call("robust"),
    call("robust", spread="mad", unit_variance=True),
    call("unit_norm"),
    call("unit_norm", "l1"),
    call("box_cox"),
    call("box_cox", 0.5, shift=2, standardize=True),
    call("yeo_johnson"),
    call("yeo_johnson", standardize=False, bounds=(-1, 2)),
    call("quantile"),
    call("quantile", "normal", n_quantiles=20),
    call("quantile", "normal", n_quantiles=None),
]
LEARNED = [
    *LOSSLESS,
    call("min_max", clip=True),
    call("winsorize", 0.1, 0.8),
    call("bin_width", 5, lower=5, upper=20, output="value"),
    call("bin_width", 2, min_count=9),
    call("bin_edges", [2, 5, 30], min_count=8, output="label"),
    call("clip_outliers", 1),
    call("clip_outliers", 1.5, spread="mad"),
    call("clip_outliers", 0.5, spread="iqr"),
    call("bin_uniform", 4),
    call("bin_uniform", 5, digits=2, output="label"),
    call("bin_quantile", 4, output="label"),
    call("bin_quantile", 3, output="value"),
    call("bin_kmeans", 3),
    call("bin_kmeans", 2, labels=["low", "high"]),
]
STATELESS_LOSSLESS = [
    call("asinh", 3),
    call("log"),
    call("log", 2, shift=1),
    call("log1p"),
    call("yeo_johnson", 0.3),
]
STATELESS = [
    *STATELESS_LOSSLESS,
    call("binarize", 4),
    call("bin_width", 2.5, origin=1),
    call("bin_width", 10, output="label"),
    call("bin_edges", [2, 5, 30]),
]
SCALERS = LEARNED + STATELESS
WINDOWED = [call("standard"), call("min_max"), call("max_abs"), call("robust")]

STREAMING_METRICS = [
    *(call(name) for name in ("mse", "rmse", "mae", "msle", "rmsle", "r2", "explained_variance")),
    *(call(name) for name in ("max_error", "mape", "smape", "wape", "bias", "log_cosh")),
    call("adjusted_r2", n_features=2),
    call("pinball", alpha=0.8),
    call("huber", delta=1.5),
    call("poisson_deviance"),
    call("gamma_deviance"),
    call("tweedie_deviance", power=1.4),
]
METRICS = [
    *STREAMING_METRICS,
    call("median_ae"),
    call("d2_absolute_error"),
    call("d2_pinball", alpha=0.3),
    call("d2_tweedie", power=1.7),
]
QUANTILE_METRICS = [
    QuantileCall("coverage", (), {"level": 0.8}),
    QuantileCall("interval_score", (), {"level": 0.8}),
    QuantileCall("crps", (), {}),
    QuantileCall("scaled_crps", (), {}),
]
SCALED_METRICS = [call(name, season=2) for name in ("mase", "rmsse", "scaled_pinball")]


def ids(calls):
    return [item.text for item in calls]


def both_engines(frame, query):
    """The result of `query`, after checking that eager and lazy agree and the schema is true."""
    eager, lazy = query(frame), query(frame.lazy())
    assert lazy.collect_schema() == eager.schema
    for a, b in zip(eager, lazy.collect(), strict=True):
        assert_close(a, b)
    return eager


def assert_close(a, b, tolerance=1e-9):
    assert_series_equal(a, b, check_names=False, rel_tol=tolerance, abs_tol=tolerance)


def scaled(values, operation, dtype=None):
    """One column through a scaler, as a list."""
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype, strict=False)})
    return both_engines(frame, lambda f: f.select(operation.on(pl.col("x").scale)))["x"].to_list()


def statistic(scaler, name):
    return scaler.stats.filter(pl.col("statistic") == name)["value"].to_numpy()


def sample_frame(n=240, seed=0):
    """Positive, skewed values with ties, nulls and NaN, in three groups."""
    random = np.random.default_rng(seed)
    x = np.round(random.lognormal(1.5, 0.8, n), 1) + 0.5
    x[::17] = np.nan
    return pl.DataFrame(
        {
            "x": pl.Series(x).scatter(range(5, n, 23), None),
            "y": random.gamma(2, 4, n) + 0.1,
            "p": random.gamma(2, 4, n) + 0.1,
            "w": random.integers(0, 4, n),
            "g": random.choice(["a", "b", "c"], n),
            "train": pl.Series(random.random(n) < 0.7).scatter([1, 2], None),
        }
    )
