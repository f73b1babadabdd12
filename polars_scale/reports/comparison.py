"""Whether a difference is real: each score beside a baseline's, and bootstrap intervals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.bridge.columns import to_floats, to_series
from polars_scale.kernels.bootstrap import percentile_interval, resampled_sums
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks
from polars_scale.reports.layout import cell
from polars_scale.scores.metric import probability

BUCKETS = 1024
"""A group with more units is dealt at random into this many buckets, which are resampled instead.

The buckets are independent, so their sums vary as much as the units' do. This moves an interval's
ends by about 1% of its width, which is less than a change of seed does.
"""
_SCORES_AT_ONCE = 1 << 19


class Resampled(NamedTuple):
    """A score as a function of sums. The sum `size` is positive in the units that it scores."""

    score: pl.Expr
    size: pl.Expr


class Comparison(NamedTuple):
    """The checked options. `baseline` is the number of a model."""

    baseline: int | None
    confidence: float | None
    n_resamples: int
    seed: int
    resample: list[str]

    @classmethod
    def of(
        cls,
        models: Sequence[str],
        baseline: str | None,
        confidence: float | None,
        n_resamples: int,
        seed: int,
        resample: list[str],
    ) -> Comparison:
        """Check the options."""
        if resample and confidence is None:
            raise ValueError("resample only affects intervals; pass confidence=0.95 too")
        return cls(
            None
            if baseline is None
            else models.index(arguments.choice("baseline", baseline, models)),
            None if confidence is None else probability("confidence", confidence),
            arguments.integer("n_resamples", n_resamples, 2, 100_000),
            arguments.integer("seed", seed, 0, 2**64 - 1),
            resample,
        )

    @property
    def _estimates(self) -> list[str]:
        return [""] if self.baseline is None else ["", "_diff"]

    @property
    def suffixes(self) -> list[str]:
        """Those of the columns that it adds for each metric."""
        ends = [""] if self.confidence is None else ["", "_low", "_high"]
        return [estimate + end for estimate in self._estimates for end in ends][1:]

    def differences(self, n_models: int, metrics: Collection[str]) -> list[pl.Expr]:
        """The cells that hold each score less the baseline's."""
        if self.baseline is None:
            return []
        return [
            (pl.col(cell(i, name)) - pl.col(cell(self.baseline, name))).alias(
                cell(i, name, "_diff")
            )
            for i in range(n_models)
            for name in metrics
        ]

    def with_intervals(
        self, wide: pl.DataFrame, units: pl.DataFrame, scores: dict[tuple[int, str], Resampled]
    ) -> pl.DataFrame:
        """The wide form, with an interval for each model and metric in `scores`.

        `units` has a row of sums for each unit, sorted by "group": the number of a row of `wide`.
        """
        assert self.confidence is not None
        formulas = [item.score.alias(cell(*name)) for name, item in scores.items()]
        models, metrics = {i for i, _ in scores}, {metric for _, metric in scores}
        read = {name for formula in formulas for name in formula.meta.root_names()}
        constants = wide.select(read.intersection(wide.columns))
        cells = [(*name, estimate) for name in scores for estimate in self._estimates]
        ends = np.full((len(cells), 2, wide.height), np.nan)
        for groups, sums in self._resamples(units, wide.height):
            if constants.width:
                sums = sums.hstack(constants[groups.repeat(self.n_resamples)])
            drawn = sums.with_columns(formulas).with_columns(self.differences(len(models), metrics))
            for end, name in zip(ends, cells, strict=True):
                matrix = to_floats(drawn[cell(*name)]).reshape(len(groups), -1)
                end[:, groups] = percentile_interval(matrix, self.confidence)

        group, intervals = units["group"].to_numpy(), {}
        has_few = {
            name: np.bincount(group, units.select(item.size > 0).to_series(), wide.height) < 2
            for name, item in scores.items()
        }
        for end, (i, metric, suffix) in zip(ends, cells, strict=True):
            estimate = wide[cell(i, metric, suffix)]
            nulls = estimate.is_null().to_numpy() | has_few[i, metric]
            if suffix and self.baseline is not None:
                nulls |= has_few[self.baseline, metric]
            has_failed = estimate.is_nan().fill_null(False).to_numpy()
            for side, values in zip(("_low", "_high"), end, strict=True):
                values[has_failed] = np.nan
                intervals[cell(i, metric, suffix + side)] = to_series(values, nulls & ~has_failed)
        return wide.with_columns(**intervals)

    def _resamples(
        self, units: pl.DataFrame, n_groups: int
    ) -> Iterator[tuple[Array, pl.DataFrame]]:
        """Sets of groups with equally many units, and their sums: a row for each resample."""
        sizes = np.bincount(units["group"].to_numpy(), minlength=n_groups)
        starts, sums = offsets_of(sizes), units.drop("group")
        matrix = np.array([to_floats(column) for column in sums])
        for size in np.unique(sizes[sizes > 1]):
            alike = np.flatnonzero(sizes == size)
            for block in blocks(len(alike), max(1, _SCORES_AT_ONCE // self.n_resamples)):
                groups = alike[block]
                own = self._in_buckets(matrix[:, starts[groups, None] + np.arange(size)])
                drawn = resampled_sums(own, self.n_resamples, self.seed).reshape(sums.width, -1)
                yield groups, pl.DataFrame(dict(zip(sums.columns, drawn, strict=True)))

    def _in_buckets(self, sums: Array) -> Array:
        if (n_units := sums.shape[-1]) <= BUCKETS:
            return sums
        shuffled = sums[..., np.random.default_rng([self.seed, 1]).permutation(n_units)]
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(shuffled, np.arange(BUCKETS) * n_units // BUCKETS, axis=-1)
