"""Every operation through every interface, on many shapes and kinds of input, to find cliffs.

A cell is nanoseconds a value, the best of up to three runs. The last column is scikit-learn (NumPy
for a metric that it lacks) on the same values as an array, without groups or files.
"""

import re
import warnings
from collections.abc import Callable
from functools import partial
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
from tests.operations import METRICS, WINDOWED, Call, call

BINS = partial(sk.KBinsDiscretizer, 5, encode="ordinal", quantile_method="linear")
SCALERS = [
    (call("standard"), sk.StandardScaler()),
    (call("min_max"), sk.MinMaxScaler()),
    (call("max_abs"), sk.MaxAbsScaler()),
    (call("robust"), sk.RobustScaler()),
    (call("unit_norm"), sk.FunctionTransformer(partial(sk.normalize, axis=0))),
    (call("log"), sk.FunctionTransformer(np.log)),
    (call("log1p"), sk.FunctionTransformer(np.log1p)),
    (call("box_cox"), None),  # scikit-learn takes minutes here; see the headline table
    (call("yeo_johnson"), None),
    (call("quantile"), sk.QuantileTransformer()),
    (call("winsorize"), None),
    (call("binarize", 3), sk.Binarizer(threshold=3)),
    (call("bin_width", 2), None),
    (call("bin_edges", [1, 2, 4, 8]), None),
    (call("bin_uniform", 5), BINS(strategy="uniform")),
    (call("bin_quantile", 5), BINS(strategy="quantile")),
    (call("bin_kmeans", 5), BINS(strategy="kmeans")),
]
ALL = cs.starts_with("x").as_expr()


def table(rows: int, columns: int = 1, groups: int = 10) -> pl.DataFrame:
    random = np.random.default_rng(1)
    frame = pl.DataFrame({f"x{i}": random.weibull(1.3, rows) * 5 + 0.01 for i in range(columns)})
    truth = np.random.default_rng(2).gamma(2, 3, rows)
    return frame.with_columns(g=random.integers(0, groups, rows), y=truth)


MILLION = partial(table, 1_000_000)
INPUTS: dict[str, Callable[[], pl.DataFrame]] = {
    "1,000 rows": partial(table, 1000),
    "1M rows": MILLION,
    "20M rows": partial(table, 20_000_000),
    "50,000 rows × 100 columns": partial(table, 50_000, 100),
    "1,000 rows × 2,000 columns": partial(table, 1000, 2000),
    "1M rows in 10,000 groups": partial(MILLION, groups=10_000),
    "3M rows in 1M groups": partial(table, 3_000_000, groups=1_000_000),
    "1M Float32": lambda: MILLION().with_columns(ALL.cast(pl.Float32)),
    "1M integers": lambda: MILLION().with_columns((ALL * 1000).cast(pl.Int64)),
    "1M with 10% nulls": lambda: MILLION().with_columns(
        pl.when(pl.col("g").shift() != 0).then(ALL)
    ),
    "1M with heavy ties": lambda: MILLION().with_columns((ALL / 4).ceil()),
    "1M sorted": lambda: MILLION().sort("x0"),
    "1M in 1,000 chunks": lambda: pl.concat(MILLION().iter_slices(1000), rechunk=False),
}
Runs = dict[str, Callable[[], object]]
PEER = "scikit-learn"
LIKE_PEER = ["eager", "lazy", "Series", "fitted"]
INTERFACES = [*LIKE_PEER, "inverse", "over", "agg", "fitted by", "files", "files by", PEER]


def in_queries(expr: pl.Expr, frame: pl.DataFrame) -> Runs:
    return {
        "eager": lambda: frame.select(expr),
        "lazy": lambda: frame.lazy().select(expr).collect(),
        "over": lambda: frame.select(expr.over("g")),
        "agg": lambda: frame.group_by("g").agg(expr),
    }


def as_step(step: ps.Step, frame: pl.DataFrame, path: Path) -> Runs:
    def on_files(by: str | None) -> None:
        scaler = ps.fit(path, step, by=by, progress=False)
        scaler.transform_files(path, path.parent / "out", existing="overwrite", progress=False)

    runs = {
        "fitted": lambda: ps.fit(frame, step).transform(frame),
        "fitted by": lambda: ps.fit(frame, step, by="g").transform(frame),
        "files": partial(on_files, None),
        "files by": partial(on_files, "g"),
    }
    if step.scaling.invertible:
        scaler = ps.fit(frame, step)
        runs["inverse"] = partial(scaler.inverse_transform, scaler.transform(frame))
    return runs


def with_peer(peer: Any, frame: pl.DataFrame) -> Runs:
    if peer is None or (frame["x0"].has_nulls() and not get_tags(peer).input_tags.allow_nan):
        return {}
    return {PEER: partial(peer.fit_transform, frame.select(ALL).to_numpy())}


def scaler(op: Call, peer: Any, frame: pl.DataFrame, path: Path) -> Runs:
    return {
        **in_queries(op.on(ALL.scale), frame),
        "Series": lambda: [op.on(series.scale) for series in frame.select(ALL)],
        **as_step(op.on(ps.step(ALL)), frame, path),
        **with_peer(peer, frame),
    }


def vectors(frame: pl.DataFrame, path: Path) -> Runs:
    rows = frame.select(pl.struct(ALL)).to_series()
    return {
        **in_queries(pl.struct(ALL).scale.unit_norm_rows(), frame),
        "Series": rows.scale.unit_norm_rows,
        **as_step(ps.step(ALL).unit_norm_rows(), frame, path),
        **with_peer(sk.Normalizer(), frame),
    }


def trailing(window: Call, op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    return {
        **in_queries(op.on(window.on(ALL.scale)), frame),
        "Series": lambda: [op.on(window.on(series.scale)) for series in frame.select(ALL)],
    }


def metric(op: Call, frame: pl.DataFrame, path: Path) -> Runs:
    """Each column is a prediction of the truth "y"."""
    score = partial(ps.score, path, "y", ALL, metrics=op.text, progress=False)
    runs = {
        **in_queries(op.on(pl.col("y").metrics, ALL), frame),
        "Series": lambda: [op.on(frame["y"].metrics, series) for series in frame.select(ALL)],
        "files": score,
        "files by": partial(score, by="g"),
    }
    if not frame["x0"].has_nulls():
        truth, columns = frame["y"].to_numpy(), [x.to_numpy() for x in frame.select(ALL)]
        peer = partial(PEERS[op.name], sample_weight=None, **op.options)
        runs[PEER] = lambda: [peer(truth, prediction) for prediction in columns]
    return runs


OPERATIONS: dict[str, Callable[[pl.DataFrame, Path], Runs]] = {
    **{op.name: partial(scaler, op, peer) for op, peer in SCALERS},
    "unit_norm_rows": vectors,
    **{
        f"{window.name}.{op.name}": partial(trailing, window, op)
        for window in (call("rolling", 50, order_by=None), call("expanding", order_by=None))
        for op in WINDOWED
    },
    **{op.name: partial(metric, op) for op in METRICS},
}


def best_time(run: Callable[[], object]) -> float:
    first = seconds(run)
    return min([first, *(seconds(run) for _ in range(2 * (first < 0.1)))])


def sweep(name: str, operations: list[str]) -> dict[str, dict[str, float]]:
    """Print one input's table, and return its cells."""
    frame = INPUTS[name]()
    n_values = frame.height * frame.select(ALL).width
    print_header(name, *INTERFACES)
    rows = {}
    with TemporaryDirectory() as folder:
        frame.write_ipc(path := Path(folder, "data.arrow"))
        for operation in operations:
            runs = OPERATIONS[operation](frame, path)
            rows[operation] = {way: best_time(run) / n_values * 1e9 for way, run in runs.items()}
            cells = (rows[operation].get(way) for way in INTERFACES)
            print_row(operation, *(f"{cell:,.1f}" if cell else "" for cell in cells))
    return rows


def losses(rows: dict[str, dict[str, float]], way: str) -> str:
    """How many operations are slower than the peer, the median ratio and the worst."""
    ratios = {op: row[PEER] / row[way] for op, row in rows.items() if PEER in row and way in row}
    if not ratios:
        return ""
    worst, n_slower = min(ratios, key=ratios.get), sum(ratio < 1 for ratio in ratios.values())
    median = np.median(list(ratios.values()))
    return f"{median:.2g}×; {n_slower} of {len(ratios)}; {worst} {ratios[worst]:.2g}×"


def main(pattern: str) -> None:
    warnings.simplefilter("ignore", UserWarning)
    chosen = {
        name: [op for op in OPERATIONS if re.search(pattern, f"{name}: {op}")] for name in INPUTS
    }
    tables = {name: sweep(name, operations) for name, operations in chosen.items() if operations}
    print_header("median ratio; operations slower; the worst", *LIKE_PEER)
    for name, rows in tables.items():
        print_row(name, *(losses(rows, way) for way in LIKE_PEER))
