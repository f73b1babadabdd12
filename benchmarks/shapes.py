"""Groups, sorted panels and wide frames, beside the fastest other way to scale each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from coreforecast import scalers as coreforecast
from coreforecast.grouped_array import GroupedArray
from sklearn.preprocessing import StandardScaler

import polars_scale as ps
from benchmarks.harness import Case, Peer, print_cases
from benchmarks.headline import ALL, BARE, table
from polars_scale.bridge import expressions
from polars_scale.bridge.unstable import with_types

ROWS = 3_000_000
CENTRES_AND_SPREADS = {
    "standard": (ALL.mean(), ALL.std(ddof=0)),
    "min_max": (ALL.min(), ALL.max() - ALL.min()),
    "robust": (ALL.median(), ALL.quantile(0.75, "linear") - ALL.quantile(0.25, "linear")),
}
KEYS = {"1,000 text keys": 1000, "30,000 integer keys": 30_000}


def shuffled(keys: str) -> pl.DataFrame:
    frame = table(ROWS, KEYS[keys]).select("x0", "x1", "x2", "x3", "g")
    return frame.with_columns(g=pl.format("store {}", "g")).rechunk() if "text" in keys else frame


def wide(height: int, width: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    return pl.DataFrame({f"x{i}": random.normal(i % 50, 1 + i % 7, height) for i in range(width)})


def step(name: str) -> ps.Step:
    return getattr(ps.step(ALL), name)()


def by_groups(name: str, keys: str) -> Case:
    """Which of Polars' spellings is the fastest depends on the statistic and on the keys."""
    frame, (centre, spread) = shuffled(keys), CENTRES_AND_SPREADS[name]
    lazy, names, target = frame.lazy(), frame.columns[:-1], 2 if name == "robust" else 0.7
    statistics = lazy.group_by("g").agg(centre.name.suffix("c"), spread.name.suffix("s"))
    spellings = {
        "`over` on each statistic": lazy.select(
            (ALL - centre.over("g")) / spread.over("g")
        ).collect,
        "`over` on the formula, eager": lambda: frame.select(((ALL - centre) / spread).over("g")),
        "`group_by` and a join": lazy.join(statistics, "g", how="left", maintain_order="left")
        .select((pl.col(x) - pl.col(x + "c")) / pl.col(x + "s") for x in names)
        .collect,
    }
    return Case(
        lambda: lazy.scale.apply(step(name), by="g").drop("g").collect(),
        [Peer(f"Polars, {spelling}", run, target) for spelling, run in spellings.items()],
    )


def sorted_panel(name: str, way: str, *, is_ragged: bool) -> Case:
    """The peer, too, starts from the frame, and finds where each series ends."""
    frame = table(ROWS, 30_000).select("x1", "g").sort("g")
    frame = frame if is_ragged else frame.with_columns(g=pl.int_range(ROWS) // 100).rechunk()
    scaler, target = {
        "standard": (coreforecast.LocalStandardScaler, 0.5),
        "robust": (partial(coreforecast.LocalRobustScaler, "iqr"), 1),
    }[name]

    def peer() -> np.ndarray:
        keys = frame["g"].to_numpy()
        offsets = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [ROWS]])
        groups = GroupedArray(
            frame["x1"].to_numpy(), offsets.astype(np.int32), num_threads=pl.thread_pool_size()
        )
        return scaler().fit_transform(groups)

    ways = {
        "apply": lambda: frame.scale.apply(step(name), by="g")["x1"],
        "fit and transform": lambda: ps.fit(frame, step(name), by="g").transform(frame)["x1"],
    }
    return Case(ways[way], [Peer("coreforecast", peer, target)])


def wide_fit(height: int, width: int) -> Case:
    frame = wide(height, width)

    def peer() -> pl.DataFrame:
        return pl.from_numpy(StandardScaler().fit_transform(frame.to_numpy()), frame.columns)

    return Case(
        lambda: ps.fit(frame, step("standard")).transform(frame), [Peer("scikit-learn", peer, 1)]
    )


def wide_apply() -> Case:
    frame = wide(1000, 2000)
    return Case(
        lambda: frame.lazy().scale.apply(step("standard")).collect(),
        [
            Peer("bare formula", frame.lazy().select(BARE["standard"]).collect, 10),
            Peer("bare formula, eager", lambda: frame.select(BARE["standard"])),
        ],
    )


def empty_kernel() -> pl.Expr:
    """A scaler's expression that hands its column back: the cost of calling Python from a plan."""

    def build(inputs: list[Any]) -> pl.Expr:
        return expressions.per_group([inputs[0].expr], lambda series, _: series[0], pl.Float64())

    return with_types([ALL], build)


def short_columns() -> Case:
    frame = wide(1000, 2000)
    return Case(
        lambda: frame.select(ALL.scale.standard()),
        [Peer("an empty kernel", lambda: frame.select(empty_kernel()), 1 / 2.5, None)],
    )


def lazy_over(keys: str) -> Case:
    lazy = shuffled(keys).lazy()
    return Case(
        lazy.select(ALL.scale.standard().over("g")).collect,
        [Peer("an empty kernel", lazy.select(empty_kernel().over("g")).collect, 1 / 1.3, None)],
    )


CASES: dict[str, Callable[[], Case]] = {
    **{
        f"apply {name}, 3M × 4 by {keys}, lazy": partial(by_groups, name, keys)
        for name in CENTRES_AND_SPREADS
        for keys in KEYS
    },
    **{
        f"{way} {name}, 3M rows in 30,000 {kind} series": partial(
            sorted_panel, name, way, is_ragged=kind == "ragged"
        )
        for name in ("standard", "robust")
        for way in ("apply", "fit and transform")
        for kind in ("equal", "ragged")
    },
    "fit and transform standard, 1,000 × 2,000": partial(wide_fit, 1000, 2000),
    "fit and transform standard, 200 × 20,000": partial(wide_fit, 200, 20_000),
    "apply standard, 1,000 × 2,000, lazy": wide_apply,
    "standard as an expression, 1,000 × 2,000, eager": short_columns,
    **{f"standard over {keys}, 3M × 4, lazy": partial(lazy_over, keys) for keys in KEYS},
}


def main(pattern: str) -> None:
    print_cases(CASES, pattern)
