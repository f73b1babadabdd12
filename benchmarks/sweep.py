"""Every operation through every interface, on many shapes and kinds of input, to find cliffs.

A cell is nanoseconds a value, the best of up to three runs. The peer is scikit-learn, or NumPy for
a metric that it lacks. It gets arrays: the whole columns, one part for each of up to 100 groups, or
what Polars reads from the file. `-k` matches "input: operation: interface".
"""

import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn import preprocessing as sk
from sklearn.utils import get_tags

import polars_scale as ps
from benchmarks.harness import print_header, print_row, seconds
from tests.metric_peers import PEERS
from tests.operations import METRICS, QUANTILE_METRICS, SCALED_METRICS, WINDOWED, Call, call

BINS = partial(sk.KBinsDiscretizer, 5, encode="ordinal", quantile_method="linear")
SCALERS = [
    (call("standard"), sk.StandardScaler()),
    (call("min_max"), sk.MinMaxScaler()),
    (call("max_abs"), sk.MaxAbsScaler()),
    (call("mean_abs"), None),
    (call("robust"), sk.RobustScaler()),
    (call("unit_norm"), sk.FunctionTransformer(partial(sk.normalize, axis=0))),
    (call("log"), sk.FunctionTransformer(np.log)),
    (call("log1p"), sk.FunctionTransformer(np.log1p)),
    (call("asinh"), sk.FunctionTransformer(np.arcsinh)),
    (call("box_cox"), None),  # scikit-learn takes minutes here; see the headline table
    (call("yeo_johnson"), None),
    (call("quantile"), sk.QuantileTransformer()),
    (call("quantile", n_quantiles=None), None),
    (call("winsorize"), None),
    (call("clip_outliers"), None),
    (call("binarize", 3), sk.Binarizer(threshold=3)),
    (call("bin_width", 2), None),
    (call("bin_edges", [1, 2, 4, 8]), None),
    (call("bin_uniform", 5), BINS(strategy="uniform")),
    (call("bin_quantile", 5), BINS(strategy="quantile")),
    (call("bin_kmeans", 5), BINS(strategy="kmeans")),
    (call("standard", weights="y"), None),
    (call("robust", weights="y"), None),
]
WINDOWS = [
    *(
        (window, op)
        for window in (call("rolling", 50, order_by=None), call("expanding", order_by=None))
        for op in (*WINDOWED, call("mean_abs"))
    ),
    (call("rolling", 50, order_by="t", gap=7), call("standard")),
    (call("ewm", 24, order_by=None), call("standard")),
]
ALL = cs.starts_with("x").as_expr()


def table(rows: int, columns: int = 1, groups: int = 10) -> pl.DataFrame:
    random = np.random.default_rng(1)
    frame = pl.DataFrame({f"x{i}": random.weibull(1.3, rows) * 5 + 0.01 for i in range(columns)})
    truth = np.random.default_rng(2).gamma(2, 3, rows)
    return frame.with_columns(g=random.integers(0, groups, rows), y=truth, t=np.arange(rows))


MILLION = partial(table, 1_000_000)
INPUTS: dict[str, Callable[[], pl.DataFrame]] = {
    "1,000 rows": partial(table, 1000),
    "1M rows": MILLION,
    "20M rows": partial(table, 20_000_000),
    "50,000 rows × 100 columns": partial(table, 50_000, 100),
    "1,000 rows × 2,000 columns": partial(table, 1000, 2000),
    "1M rows in 10,000 groups": partial(MILLION, groups=10_000),
    "1M rows by 10,000 sorted keys": lambda: MILLION(groups=10_000).sort("g", "t"),
    "1M rows by 1,000 text keys": lambda: MILLION(groups=1000).with_columns(
        g=pl.format("store {}", "g")
    ),
    "3M rows in 1M groups": partial(table, 3_000_000, groups=1_000_000),
    "1M Float32": lambda: MILLION().with_columns(ALL.cast(pl.Float32)),
    "1M integers": lambda: MILLION().with_columns((ALL * 1000).cast(pl.Int64) + 1),
    "1M with 10% nulls": lambda: MILLION().with_columns(
        pl.when(pl.col("g").shift() != 0).then(ALL)
    ),
    "1M with heavy ties": lambda: MILLION().with_columns((ALL / 4).ceil()),
    "1M sorted values": lambda: MILLION().sort("x0"),
    "1M in 1,000 chunks": lambda: pl.concat(MILLION().iter_slices(1000), rechunk=False),
}
WITH_COMMAND = ("1M rows", "20M rows", "1M rows by 1,000 text keys")
Runs = dict[str, Callable[[], object]]
PEER_OF = {
    **dict.fromkeys(["eager", "lazy", "Series", "fitted", "apply"], "peer"),
    **dict.fromkeys(["over", "lazy over", "agg", "lazy agg", "fitted by", "apply by"], "peer by"),
    "files": "peer, files",
    "command": "peer, script",
}
INTERFACES = [*PEER_OF, "files by", "inverse", *dict.fromkeys(PEER_OF.values())]


def in_queries(expr: pl.Expr, frame: pl.DataFrame) -> Runs:
    return {
        "eager": lambda: frame.select(expr),
        "lazy": lambda: frame.lazy().select(expr).collect(),
        "over": lambda: frame.select(expr.over("g")),
        "lazy over": lambda: frame.lazy().select(expr.over("g")).collect(),
        "agg": lambda: frame.group_by("g").agg(expr),
        "lazy agg": lambda: frame.lazy().group_by("g").agg(expr).collect(),
    }


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def as_step(op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    step, out, saved = op.on(ps.step(ALL)), path.parent / "out", path.parent / "scaler.json"

    def on_files(by: str | None) -> None:
        scaler = ps.fit(path, step, by=by, progress=False)
        scaler.transform_files(path, out, existing="overwrite", progress=False)

    def command() -> None:
        python("-m", "polars_scale", "fit", path, "--step", f"{op.text}:x0", "-o", saved)
        python("-m", "polars_scale", "transform", saved, path, "-o", out, "--existing=overwrite")

    @cache
    def fitted() -> tuple[ps.Scaler, pl.DataFrame]:
        scaler = ps.fit(frame, step)
        return scaler, scaler.transform(frame)

    runs = {
        "fitted": lambda: ps.fit(frame, step).transform(frame),
        "fitted by": lambda: ps.fit(frame, step, by="g").transform(frame),
        "apply": lambda: frame.scale.apply(step),
        "apply by": lambda: frame.scale.apply(step, by="g"),
        "files": partial(on_files, None),
        "files by": partial(on_files, "g"),
    }
    if step.transform.invertible:
        runs["inverse"] = lambda: fitted()[0].inverse_transform(fitted()[1])
    return runs if step.training else runs | {"command": command}


def with_peers(
    work: Callable[[pl.DataFrame], Callable[[], Any]], frame: pl.DataFrame, path: Path
) -> Runs:
    """`work` takes the arrays from a frame, and gives the call to time."""

    def on_file() -> None:
        if isinstance(result := work(rows := pl.read_ipc(path))(), np.ndarray):
            scaled = pl.from_numpy(result, rows.select(ALL).columns)
            rows.with_columns(scaled).write_ipc(path.with_name("peer.arrow"))

    def script() -> None:
        python("-c", "import polars, sklearn.metrics, sklearn.preprocessing")
        on_file()

    runs = {"peer": work(frame), "peer, files": on_file, "peer, script": script}
    if frame["g"].n_unique() <= 100:
        runs["peer by"] = lambda: [work(part)() for part in frame.partition_by("g")]
    return runs


def scaler_peers(peer: Any, frame: pl.DataFrame, path: Path) -> Runs:
    if peer is None or (frame["x0"].has_nulls() and not get_tags(peer).input_tags.allow_nan):
        return {}
    return with_peers(
        lambda rows: partial(peer.fit_transform, rows.select(ALL).to_numpy()), frame, path
    )


def scaler(op: Call, peer: Any, frame: pl.DataFrame, path: Path) -> Runs:
    runs = in_queries(op.on(ALL.scale), frame) | as_step(op, frame, path)
    if "weights" not in op.options:
        runs["Series"] = lambda: [op.on(series.scale) for series in frame.select(ALL)]
    return runs | scaler_peers(peer, frame, path)


def vectors(frame: pl.DataFrame, path: Path) -> Runs:
    return {
        **in_queries(pl.struct(ALL).scale.unit_norm_rows(), frame),
        "Series": frame.select(pl.struct(ALL)).to_series().scale.unit_norm_rows,
        **as_step(call("unit_norm_rows"), frame, path),
        **scaler_peers(sk.Normalizer(), frame, path),
    }


def trailing(window: Call, op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    runs = in_queries(op.on(window.on(ALL.scale)), frame)
    if window.options["order_by"] is None:
        runs["Series"] = lambda: [op.on(window.on(series.scale)) for series in frame.select(ALL)]
    return runs


def metric(op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    """Each column is a prediction of the truth "y"."""
    score = partial(ps.score, path, "y", ALL, metrics=op.text, progress=False)
    options = "--truth=y", "--prediction=x0", f"--metric={op.text}"
    runs = {
        **in_queries(op.on(pl.col("y").metrics, ALL), frame),
        "Series": lambda: [op.on(frame["y"].metrics, series) for series in frame.select(ALL)],
        "files": score,
        "files by": partial(score, by="g"),
        "command": partial(python, "-m", "polars_scale", "score", path, *options),
    }

    def work(rows: pl.DataFrame) -> Callable[[], list[float]]:
        truth, columns = rows["y"].to_numpy(), [x.to_numpy() for x in rows.select(ALL)]
        peer = partial(PEERS[op.name], sample_weight=None, **op.options)
        return lambda: [peer(truth, prediction) for prediction in columns]

    return runs if frame["x0"].has_nulls() else runs | with_peers(work, frame, path)


def forecast_metric(op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    """The first half of the rows is the history. The suite `forecasts` has the peers."""
    truth, past = pl.col("y").metrics, {"history": pl.col("t") < len(frame) // 2, "order_by": "t"}
    if op in QUANTILE_METRICS:
        return in_queries(op.on(truth, ALL), frame)
    return in_queries(op.on(truth, {0.9: ALL} if "pinball" in op.name else ALL, **past), frame)


OPERATIONS: dict[str, Callable[[pl.DataFrame, Path], Runs]] = {
    **{op.text: partial(scaler, op, peer) for op, peer in SCALERS},
    "unit_norm_rows()": vectors,
    **{
        f"{window.name}{'(gap=7)' * ('gap' in window.options)}.{op.name}": partial(
            trailing, window, op
        )
        for window, op in WINDOWS
    },
    **{op.name: partial(metric, op) for op in METRICS},
    **{op.name: partial(forecast_metric, op) for op in QUANTILE_METRICS + SCALED_METRICS},
}


def best_time(run: Callable[[], object]) -> float:
    first = seconds(run)
    return min([first, *(seconds(run) for _ in range(2 if first < 0.2 else first < 3))])


def chosen(pattern: str, name: str, operation: str) -> list[str]:
    """The interfaces to time, and their peers."""
    ways = [way for way in INTERFACES if way not in PEER_OF.values()]
    ways = [way for way in ways if way != "command" or name in WITH_COMMAND]
    ways = [way for way in ways if re.search(pattern, f"{name}: {operation}: {way}")]
    return ways + list({PEER_OF[way] for way in ways if way in PEER_OF})


def sweep(name: str, pattern: str) -> dict[str, dict[str, float]]:
    """Print one input's table, and return its cells."""
    wanted = {op: ways for op in OPERATIONS if (ways := chosen(pattern, name, op))}
    if not wanted:
        return {}
    frame, rows = INPUTS[name](), {}
    n_values = frame.height * frame.select(ALL).width
    shown = [way for way in INTERFACES if any(way in ways for ways in wanted.values())]
    print_header(name, *shown)
    with TemporaryDirectory() as folder:
        frame.write_ipc(path := Path(folder, "data.arrow"))
        for operation, ways in wanted.items():
            runs = OPERATIONS[operation](frame, path)
            row = {way: best_time(runs[way]) / n_values * 1e9 for way in ways if way in runs}
            print_row(operation, *(f"{row[way]:,.1f}" if way in row else "" for way in shown))
            rows[operation] = row
    return rows


def print_losses(name: str, rows: dict[str, dict[str, float]]) -> None:
    ratios = {
        f"{operation} {way}": row[peer] / row[way]
        for operation, row in rows.items()
        for way, peer in PEER_OF.items()
        if way in row and peer in row
    }
    if ratios:
        slower = sorted((cell for cell in ratios if ratios[cell] < 1), key=ratios.get)
        worst = ", ".join(f"{cell} {ratios[cell]:.2f}×" for cell in slower[:8])
        median = f"{np.median(list(ratios.values())):.2g}×"
        print_row(name, median, f"{len(slower)} of {len(ratios)}", worst)


def main(pattern: str) -> None:
    warnings.simplefilter("ignore", UserWarning)
    tables = {name: sweep(name, pattern) for name in INPUTS}
    print_header("input", "median ratio", "cells slower than the peer", "the worst")
    for name, rows in tables.items():
        print_losses(name, rows)
