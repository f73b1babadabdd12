"""Forecasts arranged by series and cutoff, checked, and summed to the levels of a hierarchy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns, times
from polars_scale.bridge.unstable import Typed
from polars_scale.errors import DataError, bad_value
from polars_scale.files.keys import as_key, key_type, typed_keys
from polars_scale.files.sources import Partition
from polars_scale.kernels.rows import Array
from polars_scale.key_index import KeyIndex, numbered
from polars_scale.reports.batches import groups_of
from polars_scale.reports.report import Report
from polars_scale.scores import integers
from polars_scale.scores.history import in_time_order

_UTC_OFFSET = r"\d[T ]\d[\d:.,]*(Z|[+-]\d\d:?(\d\d)?)\s*$"


class Timeline(NamedTuple):
    """The series that have forecasts, and the type that all times are compared in."""

    operation: str
    series: KeyIndex
    order_by: str
    cutoff: str | None
    dtype: pl.DataType
    is_zoned: bool

    @classmethod
    def of(
        cls,
        operation: str,
        frame: pl.DataFrame,
        series: list[str],
        order_by: str,
        cutoff: str | None,
    ) -> Timeline:
        """From the forecasts."""
        time = columns.unnamed(frame.get_column(order_by))
        dtype = key_type(order_by, time.dtype)
        is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        if dtype == pl.String:  # it stays text if it is a short form, such as a month
            distinct = time.unique().cast(dtype)
            typed, is_zoned = typed_keys(distinct).dtype, distinct.str.contains(_UTC_OFFSET).any()
            dtype = typed if typed.is_temporal() else dtype
        elif not dtype.is_temporal() and dtype != pl.Float32:
            dtype = pl.Float64() if dtype.is_float() or dtype.is_decimal() else pl.Int64()
        index, _ = numbered(frame[series].get_columns())
        return cls(operation, index, order_by, cutoff, dtype, is_zoned)

    def series_of(self, history: pl.DataFrame, partition: Partition) -> Array:
        """The number of each row's series, or the count of series if it has no forecasts."""
        try:
            return groups_of(self.series, history, partition)
        except DataError as error:
            raise DataError(
                f"{self.operation}: the series keys have types {history[self.series.names].dtypes} "
                f"in the history, but {self.series.keys.dtypes} in the forecasts; cast them"
            ) from error

    def ticks(self, name: str, given: pl.Series, *, is_text: bool = False) -> Array:
        """Times as numbers that can be compared. A missing time is an error."""
        given = columns.unnamed(given)
        given = given.cast(key_type(name, given.dtype))
        if given.dtype != pl.String or given.has_nulls() or given.is_empty():
            return self._ticks(name, given, is_text=is_text)
        distinct = given.unique(maintain_order=True)  # series share their times, so parse each once
        ticks = self._ticks(name, distinct, is_text=is_text)
        if len(odd := distinct.filter(distinct.str.contains(_UTC_OFFSET) != self.is_zoned)):
            problem = "cannot be compared with the forecasts; give all times a UTC offset, or none"
            raise bad_value(self.operation, name, repr(odd[0]), problem)
        return given.replace_strict(distinct, ticks).to_numpy()

    def _ticks(self, name: str, given: pl.Series, *, is_text: bool) -> Array:
        if given.has_nulls() or given.dtype == self.dtype:
            return self._checked(name, given)
        mismatch = DataError(
            f"{self.operation}: column {name!r} has type {given.dtype}, but the times of the "
            f"forecasts have type {self.dtype}; give both tables one type"
        )
        # A time that Float32 rounded down would pass for the past of its own forecast.
        if pl.Float32 in (given.dtype, self.dtype) and given.dtype.is_numeric():
            raise mismatch
        try:
            time, is_intact = as_key(name, given, self._time(0), is_text=is_text)
        except DataError as error:
            raise mismatch from error
        if not np.all(is_intact):
            problem = f"is not a time of type {self.dtype}, as the forecasts have; cast one of them"
            raise bad_value(self.operation, name, given.filter(~is_intact)[0], problem)
        return self._checked(name, time)

    def _checked(self, name: str, time: pl.Series) -> Array:
        """Float32 is widened, since its ticks would be ranks, which differ between tables."""
        time = time.cast(pl.Float64) if time.dtype == pl.Float32 else time
        return times.ticks(times.checked(self.operation, name, time))

    def _time(self, tick: float) -> pl.Series:
        return pl.Series([tick]).cast(pl.Datetime("us") if self.dtype == pl.String else self.dtype)

    def describe(self, series: int) -> str:
        """A series, for a message."""
        key = self.series.keys.row(series, named=True)
        return ", ".join(f"{name} = {value!r}" for name, value in key.items())

    def repeated(self, table: str, series: int, tick: float) -> DataError:
        """The error for a time that a series has twice."""
        return DataError(
            f"{self.operation}: in {table}, the series with {self.describe(series)} has "
            f"{self.order_by} = {self._time(tick)[0]} twice; remove duplicates, "
            "or name every key in series="
            + " and the cutoff in cutoff="
            * (table == "the forecasts")
        )


class Level(NamedTuple):
    """The forecasts at one level of a hierarchy. An origin is one series at one cutoff.

    `rows` has the inputs of `report`, its segments and units under their `alias`, and the number
    of each row's "origin". `origins` is sorted by "series" and by the "end" of the history, and
    has any "weight". `parents` maps each series as given to its sum, if this level is a sum.
    """

    report: Report
    rows: pl.DataFrame
    origins: pl.DataFrame
    parents: Array | None = None


def alias(name: str) -> str:
    """A name for one of the user's columns that clashes with none of ours."""
    return f"given {name}"


def bottom_level(timeline: Timeline, frame: pl.DataFrame, report: Report, keys: list[str]) -> Level:
    """The series as they were given. `report.weights` are the series weights."""
    inputs, report = report.on_columns()
    rows = frame.with_columns(**inputs).select(list(inputs))
    time = timeline.ticks(timeline.order_by, frame[timeline.order_by])
    series = groups_of(timeline.series, frame)
    rows = rows.with_columns(
        *(frame[name].alias(alias(name)) for name in keys), series=series, time=time
    )
    if timeline.cutoff is not None:
        end = timeline.ticks(timeline.cutoff, frame[timeline.cutoff])
        if len(early := np.flatnonzero(time <= end)):
            row = int(early[0])
            raise DataError(
                f"{timeline.operation}: the series with {timeline.describe(int(series[row]))} has "
                f"a forecast for {frame[timeline.order_by][row]}, which is not after its cutoff "
                f"{frame[timeline.cutoff][row]}; a cutoff is the last time that a forecast knew"
            )
        rows = rows.with_columns(end=end)
    rows, origins = _with_origins(rows)
    owners = origins["series"]
    in_time_order(
        rows.select("time", series="origin"),
        lambda origin, tick: timeline.repeated("the forecasts", owners[origin], tick),
    )
    if report.weights is not None:
        weight = _series_weights(timeline, rows, owners, report.weights)
        origins = origins.with_columns(weight=weight)
    return Level(report._replace(weights=None), rows, origins)


def _with_origins(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Number the origins. Without a cutoff, a series has one, which ends at its first forecast."""
    if "end" not in rows:
        origins = rows.group_by("series").agg(end=pl.col("time").min()).sort("series")
        return rows.with_columns(origin="series"), origins
    index, grouping = numbered([rows["series"], rows["end"]])
    return rows.with_columns(origin=grouping.each_row), index.keys


def _series_weights(
    timeline: Timeline, rows: pl.DataFrame, owners: pl.Series, given: Typed
) -> pl.Series:
    """One for each origin, with 0 for a missing weight, and scaled so that no sum overflows."""
    columns.require_numbers(timeline.operation, given.name, given.dtype)
    weight = integers.rounded(given).fill_nan(0).fill_null(0)
    ends = rows.group_by("origin").agg(low=weight.min(), high=weight.max()).sort("origin")
    low, high = ends["low"], ends["high"]
    if len(bad := low.filter(low < 0).append(high.filter(high.is_infinite()))):
        problem = "is no weight; series weights must be finite and not negative"
        raise bad_value(timeline.operation, given.name, bad[0], problem)
    if len(varying := (low != high).arg_true()):
        raise DataError(
            f"{timeline.operation}: series_weights {given.name!r} vary within the series with "
            f"{timeline.describe(owners[varying[0]])}; give it one weight for each cutoff"
        )
    return high / (high.to_numpy().max(initial=0) or 1)


def summed_level(timeline: Timeline, bottom: Level, keys: Sequence[str]) -> Level:
    """The sums of the series that share some keys."""
    report, rows = bottom.report, bottom.rows
    segments = report.by
    # A segment that takes whole series, such as a store, splits the sums and so their history.
    candidates = [alias(name) for name in dict.fromkeys([*keys, *segments])]
    traits = rows.group_by("series").agg(pl.col(candidates).unique()).sort("series")
    varying = [name for name in candidates if (traits[name].list.len() > 1).any()]
    for name in keys:
        if alias(name) in varying:
            raise DataError(
                f"{timeline.operation}: level {name!r} varies within a series; add it to series="
            )
    fixed = (pl.col(name).list.first() for name in candidates if name not in varying)
    traits = traits.with_columns(series=0).select("series", *fixed)
    index, grouping = numbered(traits.get_columns())
    parents = grouping.each_row
    if index.n_groups == len(parents):
        return bottom

    place = ["series", "time", *["end"] * (timeline.cutoff is not None)]
    inputs, on_sums = report.with_inputs(addable).on_columns()
    rows = rows.with_columns(series=parents[rows["series"].to_numpy()])
    sums = rows.lazy().group_by(*place, *map(alias, segments))
    units = pl.col([alias(name) for name in report.comparison.resample if name not in segments])
    totals = {name: total(expr) for name, expr in inputs.items()}
    rows = sums.agg(units.unique(), **totals).collect()
    if rows.select(place).is_duplicated().any():
        raise DataError(
            f"{timeline.operation}: the series that level {list(keys)} adds up differ in "
            f"{segments} at one time; with levels, segment by series, time, cutoff or horizon"
        )
    rows, origins = _with_origins(rows)
    # Sums that span several units of the bootstrap are not independent, so they make one unit.
    rows = rows.with_columns(pl.when(units.list.len().max() == 1).then(units.list.first()))
    if "weight" in bottom.origins:
        members = bottom.origins.with_columns(series=parents[bottom.origins["series"].to_numpy()])
        origin = ["series", *place[2:]]
        weights = members.group_by(origin).agg(pl.col("weight").sum()).sort(origin)
        origins = origins.with_columns(weights["weight"])
    return Level(on_sums, rows, origins, parents)


def addable(number: Typed) -> Typed:
    """A column in a type whose sums neither overflow nor lose digits."""
    number = integers.with_whole_decimals_as_integers(number)
    dtype = pl.Int128() if columns.is_wide(number.dtype) else pl.Float64()
    return Typed(number.expr.cast(dtype), dtype, number.name)


def total(values: pl.Expr) -> pl.Expr:
    """The sum, which is missing if a value is."""
    return pl.when(values.null_count() == 0).then(values.sum()).alias(values.meta.output_name())
