"""python -m benchmarks [SUITE ...] [-k PATTERN]: print Markdown tables of ratios to peers."""

import argparse
import os
from importlib import import_module
from importlib.metadata import version

SUITES = (
    "headline",
    "shapes",
    "serving",
    "weights",
    "windows",
    "metrics",
    "forecasts",
    "files",
    "csv_files",
    "growth",
    "sweep",
)
PACKAGES = (
    "polars",
    "numpy",
    "scikit-learn",
    "scipy",
    "pandas",
    "polars-ds",
    "gators",
    "coreforecast",
    "duckdb",
    "utilsforecast",
    "rapidstats",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default"
    )
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the cases that match")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))
    for suite in arguments.suites or SUITES:
        import_module(f"benchmarks.{suite}").main(arguments.k)
