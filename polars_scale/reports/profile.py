"""A description of each numeric column, with a scaler to try."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_scale.bridge.columns import require_numbers
from polars_scale.bridge.selectors import Columns, listed, resolve
from polars_scale.errors import DataError
from polars_scale.files.sources import Source
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.reports.markers import Marker, find_marker
from polars_scale.scheduler.passes import Stream, learn
from polars_scale.scheduler.table import Table
from polars_scale.statistics.requests import Additive, Sums
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.chain import Chain
from polars_scale.transforms.learning import are_merged, learn_statistics
from polars_scale.transforms.power import BoxCox, Log1p, YeoJohnson

_INFINITE = "It holds infinite values, which must be replaced before it is scaled."


class Facts(NamedTuple):
    """One row of the profile. From `min` on, it describes the finite values."""

    n: int
    missing_share: float | None
    min: float | None = None
    q25: float | None = None
    median: float | None = None
    q75: float | None = None
    max: float | None = None
    skew: float | None = None
    zero_share: float | None = None
    outlier_share: float | None = None
    suggestion: str | None = None
    reason: str = ""


def profile(
    source: Source,
    columns: Columns | None = None,
    *,
    executor: Executor | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """`frame.scale.profile`, for any source that `fit` takes.

    Examples
    --------
    >>> parts = [pl.DataFrame({"trips": [0] * 30}), pl.DataFrame({"trips": [4]})]
    >>> ps.profile(parts)["suggestion"].item()
    'binarize'
    """
    with Table("profile", source, executor, progress, read_options) as table:
        schema = table.schema([cs.numeric()] if columns is None else listed(columns))
        skipped = table.never_selected
        if columns is None:
            names = list(cs.expand_selector(schema, cs.numeric() - cs.by_name(skipped)))
        else:
            names = resolve("profile", schema, columns, never=skipped)
        for name in names:
            require_numbers("profile", name, schema[name])
        facts = learn(table, None, _Reader(names, names), [_describe] * len(names)) if names else []
    types = {"count": pl.Int64} | dict.fromkeys(Facts._fields[1:], pl.Float64)
    return pl.DataFrame(
        [(name, *row) for name, row in zip(names, facts, strict=True)],
        {"column": pl.String, **types, "suggestion": pl.String, "reason": pl.String},
        orient="row",
    )


class _Reader(NamedTuple):
    columns: list[str]
    numbers: list[str]

    def streams(self, batch: pl.DataFrame, group: Grouping | None) -> list[Stream]:
        return [Stream("profile", name, batch.get_column(name)) for name in self.columns]


class _RowCounts(Additive):
    """All rows, those with a value, and those with an infinite one."""

    skips_nan = True

    def summarize(self, batch: Segments) -> Array:
        values = batch.values
        return np.array(
            [len(values), np.count_nonzero(values == values), np.count_nonzero(np.isinf(values))]
        )


async def _describe(sample: Sample) -> Facts:
    rows, count, infinite = (int(n) for n in await sample.ask(_RowCounts()))
    facts = Facts(count, 1 - count / rows if rows else None)
    if count == infinite:
        return facts._replace(reason="It has no finite values, so there is nothing to scale.")
    noise = sample.noise
    sample = sample.map(Rows.finite) if infinite else sample
    low, q25, median, q75, high = (
        float(q[0]) for q in await sample.quantiles([0, 0.25, 0.5, 0.75, 1])
    )
    if sample.wide and are_merged(np.array(low), np.array(high)):
        # Only the affine scalers keep the last digits of such integers.
        shifted = await _describe(sample.minus(np.array([low])))
        if shifted.suggestion not in (None, "min_max", "standard", "robust"):
            reason = (
                "It is skewed, but only an affine scaler keeps the last digits of its integers."
            )
            shifted = shifted._replace(suggestion="robust", reason=reason)
        return shifted._replace(min=low, q25=q25, median=median, q75=q75, max=high, zero_share=0)
    if is_noise(np.array(high - low), np.array(max(-low, high)), noise):
        reason = _INFINITE if infinite else "It is constant, so it carries no information to scale."
        return Facts(
            *facts[:2], low, q25, median, q75, high, None, float(low == 0), 0, None, reason
        )
    # Values within rounding noise of the quartiles are no outliers, even if the IQR is 0.
    fence = max(1.5 * (q75 - q25), noise * abs(median))
    skew, kurtosis, zeros, outliers, fractions = await _shape(sample, q25 - fence, q75 + fence)
    facts = Facts(*facts[:2], low, q25, median, q75, high, skew, zeros, outliers)

    # The rules, in order. docs/choosing-a-scaler.md shows them as a table.
    advice: tuple[str | None, str]
    if infinite:
        advice = None, _INFINITE
    elif marker := await find_marker(sample, low, high):
        advice = None, await _about_marker(marker, count)
    elif zeros >= 0.9 and low >= 0:
        advice = "binarize", f"{zeros:.0%} of it is zero, so presence says more than amount."
    elif zeros >= 0.5:
        advice = "max_abs", f"It is sparse ({zeros:.0%} zeros), and this keeps zeros at zero."
    elif not fractions and high - low <= 10:
        advice = "min_max", f"It is bounded, with whole numbers from {low:g} to {high:g}."
    elif abs(skew) > 1 and (remedy := await _remedy_for(skew, sample, low)):
        advice = (
            remedy[0],
            f"It is heavy-tailed, and this takes its skew from {skew:.2f} to {remedy[1]:z.2f}.",
        )
    elif outliers > 0.02 or (outliers and kurtosis > 3):
        advice = (
            "robust",
            f"{outliers:.2%} of it are outliers, which would distort a mean and a range.",
        )
    elif kurtosis < -1:
        advice = "min_max", "It is bounded: it fills its range and has no tails."
    else:
        advice = "standard", "It is roughly normal, with little skew and few outliers."
    return facts._replace(suggestion=advice[0], reason=advice[1])


async def _about_marker(marker: Marker, count: int) -> str:
    rest = await _describe(marker.rest)
    value = f"{marker.value:.{10 if marker.value.is_integer() else 6}g}"
    return (
        f"{value} is likely a missing-value marker: it is in {marker.n_rows:,} rows "
        f"({marker.n_rows / count:.1%}), far from the rest. Replace it with null, then "
        + (f"try {rest.suggestion}." if rest.suggestion else "profile it again.")
    )


async def _shape(sample: Sample, low: float = 0, high: float = 0) -> list[float]:
    """Skew, excess kurtosis, and the shares of zeros, of outliers and of fractions."""
    count, _, mean, std = await sample.moments()
    means = (await sample.ask(Sums(partial(_shape_terms, mean[0], std[0], low, high))))[
        :, 0
    ] / count
    return [float(value) for value in (means[0], means[1] - 3, *means[2:])]


def _shape_terms(mean: float, std: float, low: float, high: float, x: Rows) -> list[Array]:
    z = (x.values - mean) / std
    cube = z * z * z
    return [
        cube,
        cube * z,
        x.values == 0,
        (x.values < low) | (x.values > high),
        x.values != np.floor(x.values),
    ]


def _scaled(transform: Transform, statistics: Statistics, x: Rows) -> Array:
    result = np.empty(len(x.values))
    Chain.of(transform, statistics, "", pl.Float64()).on_rows(x, result)
    return result


async def _remedy_for(skew: float, sample: Sample, low: float) -> tuple[str, float] | None:
    """The simplest transform that the signs allow and that is measured to reduce the skew."""
    candidates: list[tuple[Transform, float]] = [(Log1p(), 0.5)] if low >= 0 and skew > 0 else []
    candidates.append((BoxCox() if low > 0 else YeoJohnson(), abs(skew)))
    for transform, limit in candidates:
        try:
            statistics = await learn_statistics(transform, sample, "")
        except DataError:
            continue
        after = (await _shape(sample.map(partial(_scaled, transform, statistics))))[0]
        if abs(after) < limit:
            return transform.name, after
    return None
