"""How the time grows with rows, columns, groups and chained steps. Four times the work is 4×."""

import re
from collections.abc import Callable
from functools import reduce

import polars as pl

import polars_scale as ps
from benchmarks.harness import duration, print_header, print_row, seconds
from benchmarks.sweep import ALL, table

SIZES = {"rows": 2_000_000, "columns": 1000, "groups": 100_000, "steps": 100}
"""The smaller size of each. The larger is four times as much."""
Way = Callable[[pl.DataFrame, list[str], str | None], object]


def chained(names: list[str], by: str | None) -> pl.Expr:
    expr = reduce(lambda expr, name: getattr(expr.scale, name)(), names, ALL)
    return expr.over(by) if by else expr


def steps(names: list[str]) -> list[ps.Step]:
    return [getattr(ps.step(ALL), name)() for name in names]


def in_stages(frame: pl.DataFrame, names: list[str], by: str | None) -> pl.DataFrame:
    stages = (chained([name], by) for name in names)
    return reduce(pl.LazyFrame.with_columns, stages, frame.lazy()).collect()


WAYS: dict[str, Way] = {
    "one expression": lambda frame, names, by: frame.select(chained(names, by)),
    "one expression, lazy": lambda frame, names, by: (
        frame.lazy().select(chained(names, by)).collect()
    ),
    "a stage for each step, lazy": in_stages,
    "apply": lambda frame, names, by: frame.scale.apply(steps(names), by=by),
    "apply, lazy": lambda frame, names, by: frame.lazy().scale.apply(steps(names), by=by).collect(),
    "fit and transform": lambda frame, names, by: ps.fit(frame, steps(names), by=by).transform(
        frame
    ),
    "fit and lazy transform": lambda frame, names, by: (
        ps.fit(frame, steps(names), by=by).transform(frame.lazy()).collect()
    ),
}


def job(dimension: str, size: int) -> tuple[pl.DataFrame, list[str], str | None]:
    return {
        "rows": lambda: (table(size), ["robust"], None),
        "columns": lambda: (table(1000, size), ["robust"], None),
        "groups": lambda: (table(5 * size, groups=size), ["robust"], "g"),
        "steps": lambda: (table(10_000), ["standard", "asinh"] * (size // 2), None),
    }[dimension]()


def main(pattern: str) -> None:
    print_header("what grows", "interface", "time", "at four times the size", "growth")
    for dimension, size in SIZES.items():
        jobs = [job(dimension, size), job(dimension, 4 * size)]
        for name, way in WAYS.items():
            if re.search(pattern, f"{dimension}: {name}"):
                small, large = (
                    min(seconds(lambda way=way, own=own: way(*own)) for _ in range(3))
                    for own in jobs
                )
                growth = f"{large / small:.1f}×"
                print_row(f"{size:,} {dimension}", name, duration(small), duration(large), growth)
