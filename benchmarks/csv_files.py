"""CSV files beside `pl.read_csv`: long ones as people save them, and wide ones."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_scale as ps
from benchmarks.harness import duration, isolated, memory_mib, print_header, print_row, seconds

LONG, WIDE = 2_000_000, 540
CASES = {
    "2M × 4": (LONG, 4, "a.csv", {}),
    "2M × 4, all in quotes": (LONG, 4, "a.csv", {"quote_style": "always"}),
    "2M × 4, decimal commas": (LONG, 4, "a.csv", {"separator": ";", "decimal_comma": True}),
    "2M × 4, gzip": (LONG, 4, "a.csv.gz", {"compression": "gzip", "compression_level": 1}),
    "540 × 1,000 (4 MB)": (WIDE, 1_000, "a.csv", {}),
    "540 × 3,000": (WIDE, 3_000, "a.csv", {}),
    "540 × 10,000": (WIDE, 10_000, "a.csv", {}),
}


def write(path: Path, height: int, width: int, options: dict) -> None:
    values = np.random.default_rng(0).normal(size=(height, width)).round(4)
    pl.DataFrame(values).write_csv(path, **options)


def measure(path: Path, width: int, options: dict) -> tuple[list[float], float]:
    """Median seconds of `read_csv` and of each of our jobs, and the peak before the peer ran."""
    dialect = {name: options[name] for name in options.keys() & {"separator", "decimal_comma"}}
    named = ps.step([f"column_{i}" for i in range(width)]).standard()
    scaler = ps.fit(path, named, progress=False)

    def transform() -> None:
        scaler.transform_files(path, path.parent / "out", format="csv", progress=False)
        shutil.rmtree(path.parent / "out")

    jobs = [
        lambda: ps.fit(path, named, progress=False),
        lambda: ps.fit(path, ps.step(cs.numeric()).standard(), progress=False),
        transform,
    ]
    for job in jobs:
        job()
    peak = memory_mib("VmHWM")
    expected = ps.fit(pl.read_csv(path, **dialect), named)
    np.testing.assert_allclose(scaler.stats["value"], expected.stats["value"], 1e-9, 1e-12)
    runs = [lambda: pl.read_csv(path, **dialect), *jobs]
    return np.median([[seconds(run) for run in runs] for _ in range(3)], axis=0).tolist(), peak


def main(pattern: str) -> None:
    print_header("CSV", "`read_csv`", "fit by name", "fit by selector", "transform", "peak MiB")
    for title, (height, width, name, options) in CASES.items():
        if re.search(pattern, title):
            with TemporaryDirectory() as folder:
                isolated(write, Path(folder, name), height, width, options)
                (peer, *ours), peak = isolated(measure, Path(folder, name), width, options)
            ratios = (f"{time / peer:.1f}× as long" for time in ours)
            print_row(title, duration(peer), *ratios, f"{peak:.0f}")
