"""The main operations beside their fastest peers, each peer with its best input and call."""

import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import polars_ds as pds
from coreforecast import scalers as coreforecast
from coreforecast.grouped_array import GroupedArray
from gators import scalers as gators
from polars_ds.pipeline import Blueprint
from scipy import stats
from sklearn import metrics as sk_metrics
from sklearn import preprocessing as sk

import polars_scale as ps
from benchmarks.harness import (
    Case,
    Peer,
    duration,
    print_cases,
)

ROWS, METRIC_ROWS = 2_000_000, 12_000_000
NAMES = [f"x{i}" for i in range(8)]
ALL = cs.float().as_expr()
BARE = {
    "standard": (ALL - ALL.mean()) / ALL.std(ddof=0),
    "min_max": (ALL - ALL.min()) / (ALL.max() - ALL.min()),
    "max_abs": ALL / ALL.abs().max(),
}
# The fastest spelling by groups is a lazy query with `over` on each statistic.
BARE_BY_GROUP = {
    "standard": (ALL - ALL.mean().over("g")) / ALL.std(ddof=0).over("g"),
    "min_max": (ALL - ALL.min().over("g")) / (ALL.max() - ALL.min()).over("g"),
    "max_abs": ALL / ALL.abs().max().over("g"),
}


def table(rows: int = ROWS, groups: int = 0, shift: float = 0) -> pl.DataFrame:
    """Skewed columns, each with a shape of its own."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {name: random.gamma(1 + i, 3, rows) - shift for i, name in enumerate(NAMES)}
    )
    return frame.with_columns(g=random.integers(0, groups, rows)) if groups else frame


def matrix(frame: pl.DataFrame) -> np.ndarray:
    return frame.select(ALL).to_numpy(order="fortran")


def zscores(values: np.ndarray) -> np.ndarray:
    return stats.zscore(np.asarray(values), axis=-1).T


def box_cox() -> Case:
    frame = table()
    columns = [series.to_numpy() for series in frame]

    def peer() -> list[np.ndarray]:
        return [coreforecast.boxcox(x, coreforecast.boxcox_lambda(x, "loglik")) for x in columns]

    return Case(
        lambda: frame.select(ALL.scale.box_cox()), [Peer("coreforecast", peer, 10, 1e-3, zscores)]
    )


def yeo_johnson() -> Case:
    frame = table(shift=4)
    peer = Peer(
        "SciPy", lambda: [stats.yeojohnson(x.to_numpy())[0] for x in frame], 15, 1e-5, zscores
    )
    return Case(lambda: frame.select(ALL.scale.yeo_johnson()), [peer])


def box_cox_over() -> Case:
    frame = table(1_000_000, 10_000).select("x1", "g")

    def peer() -> pl.DataFrame:
        ordered = frame.with_row_index().sort("g")
        ends = ordered["g"].rle().struct["len"].cum_sum().to_numpy()
        groups = GroupedArray(
            ordered["x1"].to_numpy(),
            np.append(0, ends).astype(np.int32),
            num_threads=pl.thread_pool_size(),
        )
        return ordered.with_columns(
            x1=coreforecast.LocalBoxCoxScaler("loglik", lower=-2, upper=3)
            .fit(groups)
            .transform(groups)
        )

    def as_ours(result: pl.DataFrame) -> pl.DataFrame:
        return result.sort("index").select(BARE["standard"].over("g"))

    return Case(
        lambda: frame.select(ALL.scale.box_cox().over("g")),
        [Peer("coreforecast", peer, 2, 1e-3, as_ours)],
    )


def quantile(output: str, target: float) -> Case:
    frame = table()
    values = matrix(frame)
    peer = sk.QuantileTransformer(output_distribution=output, random_state=0)
    exact = partial(stats.norm.ppf if output == "normal" else np.asarray)

    def as_ours(_: np.ndarray) -> np.ndarray:
        """Its default subsample is its fastest call; the check uses the exact quantiles."""
        levels = np.linspace(0, 1, 1000)
        p = np.array([np.interp(x, np.quantile(x, levels), levels) for x in values.T]).T
        return exact((p * (ROWS - 1) + 0.5) / ROWS if output == "normal" else p)

    return Case(
        lambda: frame.select(ALL.scale.quantile(output)),
        [Peer("scikit-learn", lambda: peer.fit_transform(values), target, 1e-8, as_ours)],
    )


def log1p() -> Case:
    frame = table()
    values = matrix(frame)
    return Case(
        lambda: frame.select(ALL.scale.log1p()),
        [
            Peer("Polars", lambda: frame.select(ALL.log1p()), 3),
            Peer("Polars, lazy", frame.lazy().select(ALL.log1p()).collect, 3),
            Peer("NumPy", lambda: np.log1p(values)),
        ],
    )


def in_query(name: str) -> Case:
    frame = table()
    values = matrix(frame)
    scaler, target = {
        "standard": (sk.StandardScaler, 2.5),
        "robust": (sk.RobustScaler, 8),
        "min_max": (sk.MinMaxScaler, None),
        "max_abs": (sk.MaxAbsScaler, None),
    }[name]
    peers = [Peer("scikit-learn", lambda: scaler().fit_transform(values), target)]
    if name in BARE:
        peers.append(Peer("bare formula", lambda: frame.select(BARE[name]), 0.7))
        peers.append(Peer("bare formula, lazy", frame.lazy().select(BARE[name]).collect, 0.7))
        peers.append(Peer("memory floor", lambda: (frame.sum(), frame.select(ALL * 2)), 0.8, None))
    return Case(lambda: frame.select(getattr(ALL.scale, name)()), peers)


def like_bare(name: str, *, lazy: bool, over: bool) -> Case:
    """The peer is a lazy query, whichever engine runs ours."""
    frame = table(groups=1000 * over)
    ours, bare = getattr(ALL.scale, name)(), BARE[name]
    if over:
        ours, bare = ours.over("g"), BARE_BY_GROUP[name]
    peers = [Peer("bare formula, lazy", frame.lazy().select(bare).collect, 0.7)]
    return Case(frame.lazy().select(ours).collect if lazy else partial(frame.select, ours), peers)


def fitted(name: str) -> Case:
    frame, target = table(), 1.3 if name == "robust" else 1.1

    def polars_ds() -> pl.DataFrame:
        plan = Blueprint(frame)
        plan = (
            plan.robust_scale(NAMES, 0.25, 0.75)
            if name == "robust"
            else plan.scale(NAMES, method=name.replace("max_abs", "abs_max"))
        )
        return plan.materialize().transform(frame)

    peers = [
        Peer("polars-ds", polars_ds, target, 1e-4, _centred if name == "robust" else lambda r: r)
    ]
    if kind := {
        "standard": gators.StandardScaler,
        "min_max": gators.MinmaxScaler,
        "robust": gators.RobustScaler,
    }.get(name):
        peers.append(Peer("gators", lambda: kind().fit(frame).transform(frame), target, 1e-4))
    return Case(lambda: ps.fit(frame, getattr(ps.step(NAMES), name)()).transform(frame), peers)


def _centred(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(ALL - ALL.median())


def fitted_by_group(name: str) -> Case:
    frame = table(groups=1000)
    values = frame.to_pandas()

    def pandas() -> pd.DataFrame:
        groups = values.groupby("g", sort=False)
        if name == "standard":
            return (values[NAMES] - groups.transform("mean")) / groups.transform("std", ddof=0)
        spread = groups.transform("quantile", 0.75) - groups.transform("quantile", 0.25)
        return (values[NAMES] - groups.transform("median")) / spread

    spread = ALL.quantile(0.75, "linear") - ALL.quantile(0.25, "linear")
    bare = BARE_BY_GROUP.get(name, ((ALL - ALL.median()) / spread).over("g"))
    polars = frame.lazy().select(bare).collect if name in BARE else partial(frame.select, bare)
    return Case(
        lambda: ps.fit(frame, getattr(ps.step(NAMES), name)(), by="g").transform(frame).drop("g"),
        [Peer("pandas", pandas, 2), Peer("bare formula", polars)],
    )


def bin_quantile() -> Case:
    frame = table()
    values = matrix(frame)
    exact = sk.KBinsDiscretizer(10, encode="ordinal", quantile_method="linear", subsample=None)
    fastest = sk.KBinsDiscretizer(10, encode="ordinal", quantile_method="linear")
    peers = [
        Peer(
            "scikit-learn",
            lambda: fastest.fit_transform(values),
            4,
            0,
            lambda _: exact.fit_transform(values),
        ),
        Peer("Polars", lambda: frame.select(ALL.bin_quantiles(10, labels=False)), 0.8, 1),
    ]
    return Case(lambda: frame.select(ALL.scale.bin_quantile(10)), peers)


def unit_norm_rows() -> Case:
    values = np.random.default_rng(0).standard_normal((200_000, 384), np.float32)
    frame = pl.DataFrame({"v": values})
    return Case(
        lambda: frame.select(pl.col("v").scale.unit_norm_rows()),
        [Peer("scikit-learn", lambda: sk.normalize(values), 2, 1e-6)],
    )


def one_row(groups: int) -> Case:
    frame = table(100_000, groups)
    scaler = ps.fit(frame, ps.step(NAMES).standard(ddof=1), by="g" if groups else None)
    pipeline = Blueprint(frame).scale(NAMES, method="standard").materialize()
    row = frame[:1]
    name = "polars-ds, no groups" if groups else "polars-ds"
    return Case(
        lambda: scaler.transform(row),
        [
            Peer(
                name,
                lambda: pipeline.transform(row),
                None if groups else 2,
                None if groups else 1e-4,
            )
        ],
    )


def rolling(name: str, window: int | None) -> Case:
    frame = table(5_000_000, 1000).select("x1", "g", t=pl.int_range(pl.len()))
    values = frame.to_pandas()
    scale = pl.col("x1").scale
    ours = getattr(
        scale.rolling(window, order_by="t") if window else scale.expanding(order_by="t"), name
    )()

    def pandas() -> pd.Series:
        groups, x = values.groupby("g", sort=False)["x1"], values["x1"]
        past = groups.rolling(window) if window else groups.expanding(2)
        if name == "standard":
            centre, spread = past.mean(), past.std(ddof=0)
        elif name == "min_max":
            centre = past.min()
            spread = past.max() - centre
        else:
            centre, spread = past.median(), past.quantile(0.75) - past.quantile(0.25)
        rows, result = centre.index.get_level_values(1), np.empty(len(x))
        result[rows] = (x.to_numpy()[rows] - centre.to_numpy()) / spread.to_numpy()
        return result

    peers = [Peer("pandas", pandas, 2, 1e-7)]
    if window:  # The rows are in time order, so the bare formula need not sort them.
        x = pl.col("x1")
        quartile = partial(x.rolling_quantile, interpolation="linear", window_size=window)
        bare = {
            "standard": (x - x.rolling_mean(window)) / x.rolling_std(window, ddof=0),
            "min_max": (x - x.rolling_min(window))
            / (x.rolling_max(window) - x.rolling_min(window)),
            "robust": (x - quartile(0.5)) / (quartile(0.75) - quartile(0.25)),
        }[name].over("g")
        peers.append(Peer("bare formula", lambda: frame.select(bare), None, 1e-7))
        peers.append(Peer("bare formula, lazy", frame.lazy().select(bare).collect, None, 1e-7))
    return Case(lambda: frame.select(ours.over("g")), peers)


def trailing_standard(window: int | None) -> Case:
    """With no groups, running sums serve the peers. They lose digits after an outlier."""
    frame, x = table().select("x1"), pl.col("x1")
    values = frame["x1"].to_pandas()
    past = values.rolling(window) if window else values.expanding(2)
    ours = x.scale.rolling(window, order_by=None) if window else x.scale.expanding(order_by=None)
    target = 1.2 if window else 1
    peers = [Peer("pandas", lambda: (values - past.mean()) / past.std(ddof=0), target, 1e-7)]
    if window:
        bare = (x - x.rolling_mean(window)) / x.rolling_std(window, ddof=0)
        peers.append(Peer("bare formula", lambda: frame.select(bare), None, 1e-7))
        peers.append(Peer("bare formula, lazy", frame.lazy().select(bare).collect, None, 1e-7))
    return Case(lambda: frame.select(ours.standard()), peers)


def predictions(rows: int = METRIC_ROWS) -> pl.DataFrame:
    random = np.random.default_rng(0)
    y = random.gamma(2, 20, rows)
    return pl.DataFrame(
        {
            "y": y,
            "p": y * random.lognormal(0, 0.2, rows),
            "w": random.random(rows),
            "g": random.integers(0, 100, rows),
        }
    )


def metric(name: str) -> Case:
    frame = predictions()
    y, p, lazy = frame["y"].to_numpy(), frame["p"].to_numpy(), frame.lazy()
    function, target, expr = {
        "rmse": (sk_metrics.root_mean_squared_error, 3, pds.query_l2("y", "p").sqrt()),
        "mae": (sk_metrics.mean_absolute_error, 3, pds.query_l1("y", "p")),
        "r2": (sk_metrics.r2_score, 3, pds.query_r2("y", "p")),
        "rmsle": (sk_metrics.root_mean_squared_log_error, 2.5, None),
    }[name]
    peers = [Peer("scikit-learn", lambda: function(y, p), target)]
    if expr is not None:
        peers.append(Peer("polars-ds", lambda: lazy.select(expr).collect(), 1))
    return Case(lambda: lazy.select(getattr(pl.col("y").metrics, name)("p")).collect(), peers)


def report() -> Case:
    frame = predictions()
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()

    def peer() -> list[float]:
        functions = (
            "root_mean_squared_error",
            "mean_absolute_error",
            "root_mean_squared_log_error",
            "r2_score",
        )
        error = p - y
        return [
            *(getattr(sk_metrics, name)(y, p) for name in functions),
            np.abs(error).sum() / np.abs(y).sum(),
            error.mean(),
        ]

    return Case(
        lambda: frame.lazy().metrics.report("y", "p").collect()[:, 3:],
        [Peer("scikit-learn", peer, 4)],
    )


CASES: dict[str, Callable[[], Case]] = {
    "box_cox": box_cox,
    "yeo_johnson": yeo_johnson,
    "box_cox over 10,000 groups, 1M × 1": box_cox_over,
    "quantile, uniform": partial(quantile, "uniform", 12),
    "quantile, normal": partial(quantile, "normal", 10),
    "log1p": log1p,
    "bin_quantile": bin_quantile,
    "unit_norm_rows, 200,000 × 384 Float32": unit_norm_rows,
    **{name: partial(in_query, name) for name in ("robust", *BARE)},
    **{f"{name}, lazy": partial(like_bare, name, lazy=True, over=False) for name in BARE},
    **{
        f"{name} over 1,000 groups": partial(like_bare, name, lazy=False, over=True)
        for name in BARE
    },
    **{
        f"{name} over 1,000 groups, lazy": partial(like_bare, name, lazy=True, over=True)
        for name in BARE
    },
    **{f"{name}, fit and transform": partial(fitted, name) for name in ("robust", *BARE)},
    **{
        f"{name}, fit and transform by 1,000 groups": partial(fitted_by_group, name)
        for name in ("standard", "robust")
    },
    "transform of one row": partial(one_row, 0),
    "transform of one row, 10,000 groups": partial(one_row, 10_000),
    **{
        f"rolling(100).{name}, 5M × 1 in 1,000 groups": partial(rolling, name, 100)
        for name in ("standard", "min_max", "robust")
    },
    "expanding().robust, 5M × 1 in 1,000 groups": partial(rolling, "robust", None),
    "rolling(100).standard, 2M × 1": partial(trailing_standard, 100),
    "expanding().standard, 2M × 1": partial(trailing_standard, None),
    **{f"{name}, 12M rows, lazy": partial(metric, name) for name in ("rmse", "mae", "r2", "rmsle")},
    "default report, 12M rows, lazy": report,
}


def import_time() -> float:
    script = (
        "import time, polars, numpy; start = time.perf_counter(); "
        "import polars_scale; print(time.perf_counter() - start)"
    )
    return np.median(
        [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9)]
    )


def main(pattern: str) -> None:
    print_cases(CASES, pattern)
    if re.search(pattern, "import"):
        print(f"\n`import polars_scale` adds {duration(import_time())} (target: 100 ms).")
