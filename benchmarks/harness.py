"""Check each result against its peers, time them in turn, and record peak memory."""

import gc
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

_BUDGET = float(os.environ.get("BENCH_SECONDS", 8))
"""About how long the rounds of one case take."""


class Peer(NamedTuple):
    """Another way to get the result, and how many times as fast we mean to be."""

    name: str
    run: Callable[[], Any]
    target: float | None = None
    tolerance: float | None = 1e-9
    """None where the peer computes something else, as the memory floor does."""
    as_ours: Callable[[Any], Any] = lambda result: result
    """Untimed: turns its result into our convention."""


class Case(NamedTuple):
    run: Callable[[], Any]
    peers: list[Peer]


def memory_mib(field: str) -> float:
    """VmRSS, or its high-water mark VmHWM. Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def with_peak(run: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the most memory that the call added."""
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_mib("VmRSS")
    return run(), memory_mib("VmHWM") - before


def seconds(run: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    return (time.perf_counter() - start) / repeats


def as_array(result: Any) -> np.ndarray:
    if isinstance(result, list) and isinstance(result[0], dict):
        result = pl.DataFrame(result).select(pl.col(pl.Float64))
    if isinstance(result, pl.DataFrame):
        result = result.to_series().to_numpy() if result.width == 1 else result.to_numpy()
    return np.asarray(result, dtype=float).squeeze()


def compare(case: Case, budget: float = _BUDGET) -> list[dict[str, Any]]:
    """A row a peer. Times are medians of interleaved rounds: 3 to 60, as the budget allows."""
    ours, our_peak = with_peak(case.run)
    ours, peaks = as_array(ours), []
    for peer in case.peers:
        theirs, peak = with_peak(peer.run)
        peaks.append(peak)
        if peer.tolerance is not None:
            expected = as_array(peer.as_ours(theirs))
            np.testing.assert_allclose(
                ours, expected, peer.tolerance, peer.tolerance, err_msg=peer.name
            )
    ours = theirs = expected = None
    gc.collect()

    runs = [case.run, *(peer.run for peer in case.peers)]
    first = [seconds(run) for run in runs]
    repeats = max(1, int(0.01 / max(first)))
    rounds = int(np.clip(budget / (sum(first) * repeats), 3, 60))
    times = np.median([[seconds(run, repeats) for run in runs] for _ in range(rounds)], axis=0)
    return [
        {
            "ours": times[0],
            "peer": peer.name,
            "theirs": time,
            "target": peer.target,
            "our_peak": our_peak,
            "their_peak": peak,
        }
        for peer, time, peak in zip(case.peers, times[1:], peaks, strict=True)
    ]


def duration(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """A call in a new process, so that no case inherits another's heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def verdict(ratio: float, target: float | None) -> tuple[str, str]:
    """The ratio and the target, marked if it is missed."""
    if target is None:
        return f"{ratio:.3g}×", ""
    return f"{ratio:.3g}×", f"{target:g}×" + " **missed**" * bool(ratio < target)


def _measured(make: Callable[[], Case]) -> list[dict[str, Any]]:
    return compare(make())


def print_cases(cases: dict[str, Callable[[], Case]], pattern: str) -> None:
    """A row for each peer of each case that matches. Each case runs in a process of its own."""
    print_header("case", "time", "peer", "its time", "ratio", "target", "MiB added: ours, its")
    for name in filter(re.compile(pattern).search, cases):
        for row in isolated(_measured, cases[name]):
            ratio = verdict(row["theirs"] / row["ours"], row["target"])
            memory = f"{row['our_peak']:.0f}, {row['their_peak']:.0f}"
            print_row(
                name, duration(row["ours"]), row["peer"], duration(row["theirs"]), *ratio, memory
            )
