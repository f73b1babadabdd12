"""Durations, and an `order_by` column as numbers that sort in time order."""

import re
from datetime import UTC, datetime, timedelta

import polars as pl

from polars_scale.bridge.columns import unnamed
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels.rows import Array

_PART = re.compile(r"(\d+)(ns|us|ms|s|mo|m|h|d|w|q|y)")
_DURATION = re.compile(rf"({_PART.pattern})+|\d+i")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6} | {u: n * 10**9 for u, n in _SECONDS.items()}
_TEXT = (pl.String, pl.Categorical)
# ISO 8601 forms that Python reads only once they are whole: a year, a month and a time of day.
_SHORT_FORMS = {r"\d{4}": "{}-01-01", r"\d{4}-\d\d": "{}-01", r"\d\d:\d\d.*": "1970-01-01T{}"}


def duration(name: str, value: str | timedelta) -> str:
    """`value` as a positive duration in Polars' notation."""
    if isinstance(value, timedelta):
        value = f"{value // timedelta(microseconds=1)}us"
    if not _DURATION.fullmatch(value) or not re.search("[1-9]", value):
        raise ValueError(f"{name} must be a positive duration such as '7d', not {value!r}")
    return value


def fixed_duration(name: str, value: str | timedelta) -> str:
    """`value` as a duration that is equally long at all times. A day counts as 24 hours."""
    text = duration(name, value)
    if any(unit not in _NANOSECONDS for _, unit in _PART.findall(text)):
        raise ValueError(
            f"{name} cannot be {text!r}, since months vary in length; give days, or a count of rows"
        )
    return text


def require_clock(operation: str, column: str, dtype: pl.DataType, duration: str) -> None:
    """Refuse a type that the duration cannot be subtracted from."""
    counts = duration.endswith("i")
    if not (dtype.is_integer() if counts else dtype in (pl.Date, pl.Datetime, *_TEXT)):
        raise DataError(
            f"{operation}: order_by column {column!r} has type {dtype}, which does not fit the "
            f"duration {duration!r}; use dates or datetimes with '7d', and integers with '7i'"
        )


def ticks(time: pl.Series) -> Array:
    """Numbers that sort as the times do. Those of a clock also measure time."""
    is_plain = time.dtype.is_temporal() or time.dtype in (pl.Int64, pl.Int32, pl.Float64)
    return (time.to_physical() if is_plain else time.rank("dense")).to_numpy()


def as_clock(time: pl.Series) -> pl.Series:
    """Integers as Int64 and dates as Datetime, so that a duration can be subtracted."""
    if time.dtype.is_integer():
        return time.cast(pl.Int64)
    return time.cast(pl.Datetime("us")) if time.dtype == pl.Date else time


def before(clock: pl.Series, duration: str) -> pl.Series:
    """Each time less a duration."""
    if duration.endswith("i"):
        return clock - int(duration[:-1])
    return clock.dt.offset_by(f"-{duration}")


def in_ticks(duration: str, clock: pl.Series) -> float:
    """The length of a fixed duration in the unit of a clock."""
    if not isinstance(clock.dtype, pl.Datetime):
        return int(duration[:-1])
    nanoseconds = sum(int(n) * _NANOSECONDS[unit] for n, unit in _PART.findall(duration))
    return float(nanoseconds / _NANOSECONDS[clock.dtype.time_unit])


def checked(operation: str, column: str, time: pl.Series) -> pl.Series:
    """The times, with text parsed. A missing time is an error."""
    if time.has_nulls() or (time.dtype.is_float() and time.is_nan().any()):
        problem = "is no place in time; fill it or filter those rows out"
        raise bad_value(operation, column, "null" if time.has_nulls() else "NaN", problem)
    if time.dtype == pl.Struct:
        fields = time.struct.unnest().get_columns()
        parts = {f.name: checked(operation, f.name, unnamed(f)) for f in fields}
        return pl.DataFrame(parts).to_struct()
    if time.dtype not in _TEXT:
        return time
    text = time.cast(pl.String)
    distinct = text.unique(maintain_order=True)
    moments = [_from_iso(operation, column, value) for value in distinct]
    if len({moment.tzinfo is None for moment in moments}) > 1:
        problem = "has no UTC offset, though other times have one; give all of them one"
        raise bad_value(operation, column, min(m for m in moments if not m.tzinfo), problem)
    naive = [m.astimezone(UTC).replace(tzinfo=None) if m.tzinfo else m for m in moments]
    dtype = pl.Datetime("us")
    return text.replace_strict(distinct, pl.Series(naive, dtype=dtype)).cast(dtype)


def _from_iso(operation: str, column: str, text: str) -> datetime:
    form = next((form for short, form in _SHORT_FORMS.items() if re.fullmatch(short, text)), "{}")
    problem = "is not an ISO 8601 time such as '2024-09-01'; parse it with str.to_datetime"
    if re.search(r"[.,]\d{6}0*[1-9]", text):
        problem = "is finer than a microsecond; parse it with str.to_datetime(time_unit='ns')"
        raise bad_value(operation, column, repr(text), problem)
    try:
        return datetime.fromisoformat(form.format(text))
    except ValueError:
        raise bad_value(operation, column, repr(text), problem) from None
