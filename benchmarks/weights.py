"""Weighted fits beside unweighted ones and scikit-learn, and `update` beside a fit."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from sklearn.preprocessing import KBinsDiscretizer

import polars_scale as ps
from benchmarks.harness import Case, Peer, compare, duration, print_header, print_row, verdict

ROWS = 3_000_000
X = ps.step("x")


def table(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": random.lognormal(size=ROWS),
            "positive": random.gamma(2, size=ROWS),
            "a quarter zero": random.integers(0, 4, ROWS).astype(float),
            "g": random.integers(0, 1000, ROWS),
        }
    )


def fit(*args: object, **options: object) -> int:
    """The harness compares numbers, so this gives the number of columns that were fitted."""
    return len(ps.fit(*args, **options).columns)


def our_edges(frame: pl.DataFrame, weights: str) -> pl.Series:
    stats = ps.fit(frame, X.bin_quantile(10), weights=weights).stats
    return stats.filter(pl.col("statistic").str.starts_with("edges"))["value"]


def their_edges(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """On all rows, as ours are: by default, scikit-learn takes a subsample."""
    options = {"quantile_method": "inverted_cdf", "subsample": None, "encode": "ordinal"}
    return KBinsDiscretizer(10, **options).fit(x, sample_weight=weights).bin_edges_[0][1:-1]


def cases() -> Iterator[tuple[str, Case]]:
    frame, old = table(0), table(1)
    for weights in ("positive", "a quarter zero"):
        for name in ("standard", "min_max"):
            for by in (None, "g"):
                run = partial(fit, frame, getattr(X, name)(), by=by)
                case = Case(partial(run, weights=weights), [Peer("unweighted", run, 0.333, None)])
                yield f"{name}{' by 1,000 keys' * bool(by)}, weights {weights}", case
        theirs = partial(their_edges, frame.select("x").to_numpy(), frame[weights].to_numpy())
        case = Case(partial(our_edges, frame, weights), [Peer("scikit-learn", theirs, 3, 1e-4)])
        yield f"bin_quantile, weights {weights}", case
    for by in (None, "g"):
        scaler = ps.fit(old, X.standard(), by=by)
        peer = Peer("a fit of the new rows", partial(fit, frame, X.standard(), by=by), 0.9, None)
        case = Case(lambda scaler=scaler: len(scaler.update(frame).columns), [peer])
        yield f"update{' by 1,000 keys' * bool(by)}", case


def main(pattern: str) -> None:
    print_header("3M rows", "ours", "peer", "theirs", "speed", "target")
    for name, case in cases():
        if re.search(pattern, name):
            (row,) = compare(case, budget=0.7)
            speed = verdict(row["theirs"] / row["ours"], row["target"])
            print_row(name, duration(row["ours"]), row["peer"], duration(row["theirs"]), *speed)
