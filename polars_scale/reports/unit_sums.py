"""The sums of a report's row terms in each unit that the bootstrap draws, from one pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale.bridge import unstable
from polars_scale.files.sources import Partition
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import BLOCK
from polars_scale.key_index import KeyIndex
from polars_scale.reports.batches import Needed, batches_of, collected, groups_of
from polars_scale.reports.comparison import BUCKETS
from polars_scale.reports.layout import cell
from polars_scale.reports.report import Report
from polars_scale.scheduler.table import Table
from polars_scale.scores.aggregates import QueryAggregates
from polars_scale.scores.resampled import ResampledAggregates

_GROUP, _UNIT = "polars_scale group", "polars_scale unit"


def with_intervals(
    table: Table, index: KeyIndex | None, report: Report, needed: Needed, wide: pl.DataFrame
) -> pl.DataFrame:
    """Add the confidence intervals to the wide form, whose rows are the groups of `index`."""
    scores = report.resampled(sums := ResampledAggregates(QueryAggregates()))
    resample = report.comparison.resample
    n_rows = pl.max_horizontal(cell(i, "n") for i in range(len(report.models)))
    read = {name for term in sums.terms.values() for name in term.meta.root_names()}
    work = _UnitSums(
        report,
        needed,
        index,
        units=table.index(resample) if resample else None,
        has_few_rows=wide.select(n_rows <= BUCKETS).to_series().to_numpy(),
        constants=[wide[name] for name in read.intersection(wide.columns)],
    )
    units = _merged(table.map(work, list(enumerate(table.partitions))))
    is_scored = pl.any_horizontal(item.size > 0 for item in scores.values())
    units = units.filter(is_scored).sort(_GROUP, _UNIT).drop(_UNIT).rename({_GROUP: "group"})
    return report.comparison.with_intervals(wide, units, scores)


@dataclass
class _UnitSums:
    """The work on one numbered partition. It builds its terms where it runs, as `_Reader` does."""

    report: Report
    needed: Needed
    index: KeyIndex | None
    units: KeyIndex | None
    has_few_rows: Array
    constants: list[pl.Series]

    def __call__(self, numbered: tuple[int, Partition]) -> pl.DataFrame:
        return _merged(self._of_batches(*numbered))

    def _of_batches(self, number: int, partition: Partition) -> Iterator[pl.DataFrame]:
        keys = [*self.report.by, *self.report.comparison.resample]
        random = np.random.default_rng([self.report.comparison.seed, 2, number])
        first_row = BUCKETS + (number << 40)  # no bucket and no other row has these numbers
        for batch in batches_of("report", partition, self.needed, keys):
            sums = ResampledAggregates(QueryAggregates())
            self.report.retyped(batch.schema).resampled(sums)
            group: Any = 0 if self.index is None else groups_of(self.index, batch, partition)
            constants = (pl.lit(column[group]).alias(column.name) for column in self.constants)
            frame = batch.lazy().with_columns(constants)
            if not keys and not self.has_few_rows.any():
                yield _in_buckets(frame, sums.terms, random)
                continue

            if self.units is not None:
                unit = groups_of(self.units, batch, partition)
            else:
                unit = random.integers(0, BUCKETS, batch.height, np.uint16)
                if self.has_few_rows.any():  # in such a group, each row is a unit of its own
                    rows = np.arange(first_row, first_row + batch.height)
                    unit = np.where(self.has_few_rows[group], rows, unit)
            first_row += batch.height
            groups = np.broadcast_to(group, batch.height).astype(np.int32)
            frame = frame.with_columns(pl.Series(_GROUP, groups), pl.Series(_UNIT, unit))
            totals = {name: term.sum().cast(pl.Float64) for name, term in sums.terms.items()}
            yield collected(frame.group_by(_GROUP, _UNIT).agg(**totals), batch)


def _in_buckets(
    frame: pl.LazyFrame, terms: dict[str, pl.Expr], random: np.random.Generator
) -> pl.DataFrame:
    """The sums for rows of one group, dealt at random. It is twice as fast as a `group_by`.

    Every block of rows is dealt in the same random pattern, and a random rotation of the buckets
    makes the blocks independent.
    """
    pattern, sums = random.integers(0, BUCKETS, BLOCK), np.zeros((len(terms), BUCKETS))
    sizes = np.bincount(pattern, minlength=BUCKETS)

    def dealt(values: pl.Series) -> Array:
        if values.dtype == pl.Boolean and values.sum() == BLOCK:
            return sizes
        totals = np.zeros(BUCKETS)  # `bincount` is slower, since it first finds the largest bucket
        np.add.at(totals, pattern[: len(values)], values.cast(pl.Float64).to_numpy())
        return totals

    rows = frame.select(term.fill_null(strategy="zero").alias(name) for name, term in terms.items())
    with np.errstate(invalid="ignore"):
        for batch in unstable.batches(rows, BLOCK):
            for block in batch.iter_slices(BLOCK):
                sums += np.roll([dealt(term) for term in block], random.integers(BUCKETS), axis=1)
    return pl.DataFrame({_GROUP: 0, _UNIT: range(BUCKETS), **dict(zip(terms, sums, strict=True))})


def _merged(parts: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Add up the rows of each unit, often enough that memory follows the number of units."""

    def total() -> pl.DataFrame:
        rows = pl.concat(held, how="vertical_relaxed")
        return rows.group_by(_GROUP, _UNIT).sum().select(rows.columns) if held[1:] else rows

    held: list[pl.DataFrame] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) > 2 * len(held[0]) + 100_000:
            held = [total()]
    return total()
