"""Every scaler through every interface, on many shapes and kinds of input, to find cliffs.

A cell is nanoseconds a value, the best of up to three runs. The last column is scikit-learn on
the same values as an array, without groups.
"""

import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn import preprocessing as sk

import polars_scale as ps
from benchmarks.harness import print_header, print_row, seconds
from tests.operations import Call, call

BINS = partial(sk.KBinsDiscretizer, 5, encode="ordinal", quantile_method="linear")
OPERATIONS = [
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
ALL = cs.exclude("g").as_expr()


def table(rows: int, columns: int = 1, groups: int = 10) -> pl.DataFrame:
    random = np.random.default_rng(1)
    frame = pl.DataFrame({f"x{i}": random.weibull(1.3, rows) * 5 + 0.01 for i in range(columns)})
    return frame.with_columns(g=random.integers(0, groups, rows))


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
INTERFACES = [
    "eager",
    "lazy",
    "Series",
    "over",
    "agg",
    "fitted",
    "fitted by",
    "inverse",
    "files",
    "files by",
]


def interfaces(op: Call, frame: pl.DataFrame, path: Path) -> list[Callable[[], object] | None]:
    expr, step = op.on(ALL.scale), op.on(ps.step(ALL))
    scaler = ps.fit(frame, step)
    scaled = scaler.transform(frame)
    return [
        lambda: frame.select(expr),
        lambda: frame.lazy().select(expr).collect(),
        lambda: [op.on(series.scale) for series in frame.drop("g")],
        lambda: frame.select(expr.over("g")),
        lambda: frame.group_by("g").agg(expr),
        lambda: ps.fit(frame, step).transform(frame),
        lambda: ps.fit(frame, step, by="g").transform(frame),
        None if op.name == "binarize" else lambda: scaler.inverse_transform(scaled),
        *(partial(on_files, step, path, by) for by in (None, "g")),
    ]


def on_files(step: ps.Step, path: Path, by: str | None) -> None:
    scaler = ps.fit(path, step, by=by, progress=False)
    scaler.transform_files(path, path.parent / "out", existing="overwrite", progress=False)


def cell(run: Callable[[], object] | None, n_values: int) -> str:
    if run is None:
        return ""
    times = [seconds(run)]
    times += [seconds(run) for _ in range(2 * (times[0] < 0.2))]
    return f"{min(times) / n_values * 1e9:,.1f}"


def main(pattern: str) -> None:
    warnings.simplefilter("ignore", UserWarning)
    for name, make in INPUTS.items():
        chosen = [pair for pair in OPERATIONS if re.search(pattern, f"{name}: {pair[0].name}")]
        if not chosen:
            continue
        frame = make()
        values = frame.select(ALL).to_numpy()
        print_header(name, *INTERFACES, "scikit-learn")
        with TemporaryDirectory() as folder:
            frame.write_ipc(path := Path(folder, "data.arrow"))
            for op, peer in chosen:
                takes_it = peer is not None and (
                    not frame["x0"].has_nulls() or peer.__sklearn_tags__().input_tags.allow_nan
                )
                runs = [
                    *interfaces(op, frame, path),
                    partial(peer.fit_transform, values) if takes_it else None,
                ]
                print_row(op.name, *(cell(run, values.size) for run in runs))
