"""Running summaries: a few numbers for each group, from which a fit can go on without its rows.

A summary is a table with an entry for each group:

- "count";
- "min" and "max", which are NaN where they were not measured;
- what its kind adds: "weight", "mean" and "std", or "weight" and "mean_abs", or "norm";
- for wide integers, the residuals: what Float64 drops from "min", "max" and "mean";
- "bits", "noisy" and "wide", which describe the column's type.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from polars_scale.kernels.noise import NOISE, is_noise
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.requests import Extremes, Moments, MomentsRequest
from polars_scale.statistics.sample import BasicSample, Sample, between

Kind = Literal["extremes", "moments", "mean_size", "total_size"]
Running = dict[str, Array]

_OWN_NAMES = {
    "extremes": (),
    "moments": ("weight", "mean", "std"),
    "mean_size": ("weight", "mean_abs"),
    "total_size": ("norm",),
}
_TYPE = ("bits", "noisy", "wide")
RESIDUALS = {"min": "min_residual", "max": "max_residual", "mean": "residual"}
_FLOATS: dict[int, type[np.floating[Any]]] = {16: np.float16, 32: np.float32}


def names_in(kind: Kind) -> tuple[str, ...]:
    """What a summary of this kind holds, apart from any residuals."""
    return ("count", "min", "max", *_OWN_NAMES[kind], *_TYPE)


async def summarize(sample: Sample, kind: Kind, *, with_ends: bool) -> Running:
    """A sample's summary. It takes one pass, but for wide integers and rounding noise."""
    running: Running = {}
    if with_ends:
        sample.expect_extremes()
    if kind == "moments":
        running = dict(zip(("count", *_OWN_NAMES[kind]), await sample.moments(), strict=True))
    elif kind != "extremes":
        count, weight, mean, total = await sample.sizes()
        own = {"weight": weight, "mean_abs": mean} if kind == "mean_size" else {"norm": total}
        running = {"count": count, **own}

    if with_ends or kind == "extremes":
        running["count"], running["min"], running["max"] = await sample.extremes()
    else:
        running["min"], running["max"] = await _ends_of_noise(sample, running)
    if sample.wide:
        running |= await _residuals(sample, running, with_ends=with_ends or kind == "extremes")
    facts = np.finfo(sample.precision).bits, sample.noise > 0, sample.wide
    for name, fact in zip(_TYPE, facts, strict=True):
        running[name] = np.full(sample.n_groups, fact, np.int8)
    return running


async def _ends_of_noise(sample: Sample, running: Running) -> tuple[Array, Array]:
    """The extremes where the std may be rounding noise. Elsewhere, the std tells if x varies."""
    if "std" in running:
        is_flat = is_noise(running["std"], running["mean"], sample.noise) & (running["std"] > 0)
        if is_flat.any():
            _, low, high = await sample.extremes()
            return np.where(is_flat, low, np.nan), np.where(is_flat, high, np.nan)
    unknown = np.full(sample.n_groups, np.nan)
    return unknown, unknown


async def _residuals(sample: Sample, running: Running, *, with_ends: bool) -> Running:
    exact: Running = {}
    if "mean" in running:
        is_rounded = np.abs(running["mean"]) + running["std"] >= 2**52
        moments = await sample.minus(np.where(is_rounded, running["mean"], 0)).moments()
        exact = {"residual": np.where(is_rounded, moments.mean, 0), "std": moments.std}
    if with_ends:
        low, high = running["min"], running["max"]
        exact["min_residual"] = (await sample.minus(low).extremes()).min
        exact["max_residual"] = (await sample.minus(high).extremes()).max
    return exact


def merged(a: Running, b: Running) -> Running:
    """The summary of the rows of two summaries."""
    zeros = dict.fromkeys(a.keys() ^ b.keys(), np.zeros(len(a["count"])))
    a, b = zeros | a, zeros | b
    both = {name: np.maximum(a[name], b[name]) for name in _TYPE} | _merged_ends(a, b)
    if "norm" in a:
        both["norm"] = a["norm"] + b["norm"]
    if "weight" in a:
        both["weight"] = a["weight"] + b["weight"]
    if "mean_abs" in a:
        both["mean_abs"] = between(a["mean_abs"], b["mean_abs"], b["weight"] / both["weight"])
    if "mean" in a:
        both |= _merged_moments(a, b)
    return {"count": a["count"] + b["count"]} | {
        name: np.where(b["count"] == 0, a[name], np.where(a["count"] == 0, b[name], value))
        for name, value in both.items()
    }


def _merged_ends(a: Running, b: Running) -> Running:
    # Beside moments, an unknown end marks a group that varies, so it stays unknown.
    least, greatest = (np.minimum, np.maximum) if "mean" in a else (np.fmin, np.fmax)
    both = {}
    for end, pick in (("min", least), ("max", greatest)):
        both[end] = pick(_end(a, end), _end(b, end))
        if (name := RESIDUALS[end]) in a:
            at_end = (np.where(own[end] == both[end], own[name], np.nan) for own in (a, b))
            both[name] = np.nan_to_num((np.fmin if end == "min" else np.fmax)(*at_end))
    return both


def _end(running: Running, end: str) -> Array:
    """An extreme. With a std of 0, it is the mean."""
    if "std" not in running:
        return running[end]
    return np.where(np.isnan(running[end]) & (running["std"] == 0), running["mean"], running[end])


def _merged_moments(a: Running, b: Running) -> Running:
    """Chan's formula. Wide integers are measured from the heavier mean, so nothing is lost."""
    is_exact = "residual" in a
    origin = np.where(a["weight"] < b["weight"], b["mean"], a["mean"]) if is_exact else 0
    parts = (
        Moments(
            own["count"], own["weight"], own["mean"] - origin + own.get("residual", 0), own["std"]
        )
        for own in (a, b)
    )
    _, _, offset, std = MomentsRequest().merge(*parts)
    mean = origin + offset
    return {"mean": mean, "std": std} | ({"residual": offset - (mean - origin)} if is_exact else {})


def taken(running: Running, entries: Array) -> Running:
    """Some entries of a summary. The entry -1 has no rows."""
    return {name: np.append(values, 0)[entries] for name, values in running.items()}


def pooled(running: Running, n_columns: int) -> Running:
    """One entry for each column, of all its groups, merged in pairs."""
    while (n_groups := len(running["count"]) // n_columns) > 1:
        table = np.arange(n_columns * n_groups).reshape(n_columns, -1)
        entries = np.pad(table, ((0, 0), (0, n_groups % 2)), constant_values=-1).ravel()
        running = merged(taken(running, entries[::2]), taken(running, entries[1::2]))
    return running


class RunningSample(BasicSample):
    """The statistics that a summary holds, less a per-group `origin` if one is given."""

    def __init__(self, running: Running, origin: Array | None = None) -> None:
        self._running, self._origin = running, origin
        self._is_filled = running["count"] > 0
        self.n_groups = len(self._is_filled)
        self._is_full = self._is_filled.all()
        filled = slice(None) if self._is_full else self._is_filled
        bits, noisy, wide = (int(running[name][filled].max(initial=0)) for name in _TYPE)
        self.precision = _FLOATS.get(bits, np.float64)
        if origin is None:
            self.noise, self.wide = NOISE * noisy, bool(wide)

    def _get(self, name: str) -> Array:
        values = self._running[name]
        if self._origin is not None and name in RESIDUALS:
            values = values - self._origin + self._running.get(RESIDUALS[name], 0)
        return values if self._is_full else np.where(self._is_filled, values, np.nan)

    def minus(self, origin: Array) -> RunningSample:
        return RunningSample(self._running, origin)

    def in_groups(self, run: slice) -> RunningSample:
        """A run of groups, renumbered."""
        return RunningSample({name: values[run] for name, values in self._running.items()})

    def only(self, groups: Array) -> RunningSample:
        """The same column, in which every group outside a mask is empty."""
        return RunningSample(self._running | {"count": self._running["count"] * groups})

    async def count(self) -> Array:
        return self._running["count"]

    async def extremes(self) -> Extremes:
        low, high = self._get("min"), self._get("max")
        if (is_unknown := np.isnan(low) & self._is_filled).any():
            low, high = np.where(is_unknown, 0, [low, high])
        return Extremes(await self.count(), low, high)

    async def is_constant(self) -> Array:
        return np.asarray(await super().is_constant() & ~np.isnan(self._running["min"]))

    async def moments(self) -> Moments:
        return Moments(await self.count(), *map(self._get, _OWN_NAMES["moments"]))

    async def mean_size(self) -> Array:
        """The weighted mean of |x|."""
        return self._get("mean_abs")

    async def total_size(self) -> Array:
        """The weighted sum of |x|."""
        return self._get("norm")

    async def order_statistics(self, ranks: Segments) -> Array:
        raise NotImplementedError("a running summary holds no order statistics")
