"""A fitted scaler in a lazy query and on one record, beside what a user would write by hand."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from sklearn.preprocessing import StandardScaler

import polars_scale as ps
from benchmarks.harness import Case, Peer, print_cases

STANDARD = ps.step(pl.selectors.float()).standard()


def table(rows: int, columns: int, groups: int = 0, unit: float = 3) -> pl.DataFrame:
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.gamma(2, unit, (rows, columns)))
    keys = pl.Series("store", [f"store {i}" for i in range(groups)])
    return frame.with_columns(keys[random.permutation(rows) % groups]) if groups else frame


def wide(unit: float) -> Case:
    frame = table(1000, 2000, unit=unit)
    scaler, lazy = ps.fit(frame, STANDARD), frame.lazy()
    bare = [(pl.col(x.name) - x.mean()) / x.std(ddof=0) for x in frame]
    peer = Peer("bare formula", lambda: lazy.with_columns(bare).collect(), 0.25)
    return Case(lambda: scaler.transform(lazy).collect(), [peer])


def by_text_keys(unit: float) -> Case:
    frame = table(3_000_000, 4, 1000, unit)
    scaler, lazy, floats = ps.fit(frame, STANDARD, by="store"), frame.lazy(), pl.col(pl.Float64)
    known = frame.group_by("store").agg(
        floats.mean().name.suffix(" mean"), floats.std(ddof=0).name.suffix(" std")
    )
    bare = [(pl.col(n) - pl.col(f"{n} mean")) / pl.col(f"{n} std") for n in scaler.columns]
    by_hand = lazy.join(known.lazy(), "store", "left", maintain_order="left").select(bare)
    return Case(
        lambda: scaler.transform(lazy).drop("store").collect(),
        [Peer("hand-written join", by_hand.collect, 0.8)],
    )


def heavy(name: str) -> Case:
    """What a native plan costs where the formula is long."""
    frame = table(3_000_000, 4)
    scaler = ps.fit(frame, getattr(ps.step(pl.all()), name)())
    peer = Peer("eager transform", lambda: scaler.transform(frame))
    return Case(lambda: scaler.transform(frame.lazy()).collect(), [peer])


def records(groups: int) -> Case:
    """1,000 records, each from another group, so that no group's statistics stay in the cache."""
    frame = table(400_000, 8, groups)
    scaler = ps.fit(frame, STANDARD, by="store" if groups else None)
    batch, rows = frame[:1000].to_dicts(), frame[:1000, :8].to_numpy()[:, None]
    theirs = StandardScaler().fit(frame[:, :8].to_numpy())
    peer = Peer(
        "scikit-learn, no groups",
        lambda: [theirs.transform(row) for row in rows],
        20,
        None if groups else 1e-9,
    )
    return Case(lambda: [scaler.transform_row(record) for record in batch], [peer])


def one_row_frame() -> Case:
    frame = table(100_000, 8, 10_000)
    scaler, row = ps.fit(frame, STANDARD, by="store"), frame[:1]
    peer = Peer("lazy transform", lambda: scaler.transform(row.lazy()).drop("store").collect())
    return Case(lambda: scaler.transform(row).drop("store"), [peer])


CASES: dict[str, Callable[[], Case]] = {
    # Only a spread below 1 can overflow, so only then does the plan check for that.
    **{
        f"lazy standard, {shape}, spreads {size} 1": partial(case, unit)
        for shape, case in (("1,000 × 2,000", wide), ("3M × 4 by 1,000 text keys", by_text_keys))
        for size, unit in (("above", 3), ("below", 0.1))
    },
    **{f"lazy {name}, 3M × 4": partial(heavy, name) for name in ("yeo_johnson", "quantile")},
    "transform_row, 8 columns, 1,000 times": partial(records, 0),
    "transform_row, 8 columns, 100,000 groups, 1,000 times": partial(records, 100_000),
    "a frame of one row, 10,000 text keys": one_row_frame,
}


def main(pattern: str) -> None:
    print_cases(CASES, pattern)
