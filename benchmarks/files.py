"""Parquet files larger than the memory that we use. Needs 14 GB in the temporary folder."""

import re
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import polars_scale as ps
from benchmarks.harness import duration, isolated, memory_mib, print_header, print_row, verdict

NAMES = ["a", "b", "c", "d"]
JOBS = [("robust", None), ("quantile", None), ("yeo_johnson", None), ("robust", "g")]
LEVELS = [0.25, 0.5, 0.75]


def write(path: Path, millions: int) -> None:
    def part(seed: int) -> pl.DataFrame:
        random, n = np.random.default_rng(seed), 1_000_000
        columns = (
            random.normal(size=n),
            random.lognormal(size=n),
            random.uniform(100, 101, n),
            random.gamma(2, 9, n) - 5,
        )
        return pl.DataFrame(
            dict(zip(NAMES, columns, strict=True)) | {"g": random.integers(0, 1000, n)}
        )

    pieces = path.with_suffix("")
    pieces.mkdir()
    for seed in range(millions):
        part(seed).write_ipc(pieces / f"{seed}.arrow")
    pl.scan_ipc(pieces / "*.arrow").sink_parquet(path)
    shutil.rmtree(pieces)


def fit_and_write(path: Path, name: str, by: str | None) -> tuple[float, ...]:
    """The seconds of each, and the whole process's peak memory after each."""
    start = time.perf_counter()
    scaler = ps.fit(path, getattr(ps.step(NAMES), name)(), by=by, progress=False)
    fitted, fit_peak = time.perf_counter(), memory_mib("VmHWM")
    (output,) = scaler.transform_files(path, path.parent / "out", progress=False)
    result = fitted - start, time.perf_counter() - fitted, fit_peak, memory_mib("VmHWM")
    output.unlink()
    return result


def quartiles(path: Path, engine: str) -> tuple[float, float, np.ndarray]:
    """The seconds, the peak memory, and each column's median and IQR."""
    if engine == "DuckDB":
        import duckdb

        duckdb.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    if engine == "ours":
        stats = ps.fit(path, ps.step(NAMES).robust(), progress=False).stats
        result = stats["value"].to_numpy().reshape(-1, 3)[:, 1:]
    else:
        if engine == "Polars":
            query = pl.scan_parquet(path).select(pl.col(NAMES).quantile(LEVELS, "linear"))
            row = query.collect(engine="in-memory").row(0)
        else:
            row = (
                duckdb.read_parquet(str(path))
                .aggregate(", ".join(f"quantile_cont({name}, {LEVELS})" for name in NAMES))
                .fetchall()[0]
            )
        result = np.array([[median, high - low] for low, median, high in row])
    return time.perf_counter() - start, memory_mib("VmHWM"), result


def beside_peers(path: Path) -> None:
    targets = {"ours": None, "Polars": 1, "DuckDB": 4}
    rounds = [{engine: isolated(quartiles, path, engine) for engine in targets} for _ in range(3)]
    times = {engine: np.median([runs[engine][0] for runs in rounds]) for engine in targets}
    print_header("exact quartiles, 50M × 4", "time", "peak MiB", "ratio", "target")
    for engine, (_, peak, result) in rounds[0].items():
        np.testing.assert_allclose(rounds[0]["ours"][2], result, 1e-12)
        ratio = (
            verdict(times[engine] / times["ours"], targets[engine])
            if engine != "ours"
            else ("", "")
        )
        print_row(engine, duration(times[engine]), f"{peak:,.0f}", *ratio)


def main(pattern: str) -> None:
    with TemporaryDirectory() as folder:
        paths = {millions: Path(folder, f"{millions}.parquet") for millions in (20, 50, 200)}
        for millions, path in paths.items():
            isolated(write, path, millions)
        beside_peers(paths[50])
        print_header(
            "4 columns",
            "fit, 20M",
            "fit, 200M",
            "write, 20M",
            "write, 200M",
            "time grows",
            "peak MiB of the fit and of both, 20M",
            "the same, 200M",
        )
        for name, by in JOBS:
            if re.search(pattern, name):
                small, large = (isolated(fit_and_write, paths[n], name, by) for n in (20, 200))
                times = [duration(run[i]) for i in (0, 1) for run in (small, large)]
                growth = f"{sum(large[:2]) / sum(small[:2]):.1f}×"
                print_row(
                    name + ", 1,000 groups" * bool(by),
                    *times,
                    growth,
                    *(f"{run[2]:.0f}, {run[3]:.0f}" for run in (small, large)),
                )
