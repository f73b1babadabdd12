"""Every metric beside scikit-learn (NumPy where it has none): plain, weighted and per group."""

import re
from functools import partial

import numpy as np
import polars as pl

from benchmarks.harness import Case, Peer, compare, isolated, print_header, print_row, verdict
from benchmarks.headline import predictions
from tests.metric_peers import PEERS
from tests.operations import METRICS, Call


def theirs(op: Call, frame: pl.DataFrame, weights: str | None, grouped: bool) -> list[float]:
    parts = sorted(frame.partition_by("g"), key=lambda part: part["g"][0]) if grouped else [frame]
    return [
        PEERS[op.name](
            part["y"].to_numpy(),
            part["p"].to_numpy(),
            sample_weight=weights and part[weights].to_numpy(),
            **op.options,
        )
        for part in parts
    ]


def ours(op: Call, frame: pl.DataFrame, weights: str | None, grouped: bool) -> np.ndarray:
    expr, lazy = op.on(pl.col("y").metrics, "p", weights=weights), frame.lazy()
    return (
        (lazy.group_by("g").agg(expr).sort("g") if grouped else lazy.select(expr))
        .collect()["y"]
        .to_numpy()
    )


def eager_ratio(op: Call) -> float:
    frame = predictions(12_000_000)
    run = partial(frame.select, op.on(pl.col("y").metrics, "p"))
    (row,) = compare(Case(run, [Peer("scikit-learn", partial(theirs, op, frame, None, False))]), 2)
    return row["theirs"] / row["ours"]


def main(pattern: str) -> None:
    frame = predictions(4_000_000)
    print_header("4M rows, lazy", "plain", "weighted", "100 groups", "both")
    for op in (op for op in METRICS if re.search(pattern, op.name)):
        ratios = []
        for grouped, weights in [(False, None), (False, "w"), (True, None), (True, "w")]:
            run, peer = (partial(side, op, frame, weights, grouped) for side in (ours, theirs))
            (row,) = compare(Case(run, [Peer("scikit-learn", peer)]), budget=0.3)
            ratios.append(f"{row['theirs'] / row['ours']:.1f}×")
        print_row(op.name, *ratios)

    print_header("12M rows, eager", "ratio", "target")
    for op in (op for op in METRICS if re.search(pattern, op.name)):
        print_row(op.name, *verdict(isolated(eager_ratio, op), 2.5 if op.name == "rmsle" else 1.5))
