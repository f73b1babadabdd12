"""The `order_by` column of a window, as numbers that sort in time order."""

import re
from datetime import UTC, datetime

import polars as pl

from polars_scale.bridge.columns import unnamed
from polars_scale.errors import DataError, bad_value
from polars_scale.kernels.rows import Array

_TEXT = (pl.String, pl.Categorical)
# ISO 8601 forms that Python reads only once they are whole: a year, a month and a time of day.
_SHORT_FORMS = {r"\d{4}": "{}-01-01", r"\d{4}-\d\d": "{}-01", r"\d\d:\d\d.*": "1970-01-01T{}"}


def require_clock(column: str, dtype: pl.DataType, duration: str) -> None:
    """Refuse a type that the duration cannot be subtracted from."""
    counts = duration.endswith("i")
    if not (dtype.is_integer() if counts else dtype in (pl.Date, pl.Datetime, *_TEXT)):
        raise DataError(
            f"rolling: order_by column {column!r} has type {dtype}, which does not fit the "
            f"window {duration!r}; use dates or datetimes with '7d', and integers with '7i'"
        )


def sort_keys(operation: str, column: str, order: pl.Series, duration: str | None) -> list[Array]:
    """Each row's time and, for a duration, the time that lies so far before it."""
    time = _checked(operation, column, order)
    if duration is None:
        is_plain = time.dtype.is_temporal() or time.dtype in (pl.Int64, pl.Int32, pl.Float64)
        return [(time.to_physical() if is_plain else time.rank("dense")).to_numpy()]
    if duration.endswith("i"):
        time = time.cast(pl.Int64)
        before = time - int(duration[:-1])
    else:
        time = time.cast(pl.Datetime("us")) if time.dtype == pl.Date else time
        before = time.dt.offset_by(f"-{duration}")
    return [time.to_physical().to_numpy(), before.to_physical().to_numpy()]


def _checked(operation: str, column: str, time: pl.Series) -> pl.Series:
    """The times, with text parsed. A missing time is an error."""
    if time.has_nulls() or (time.dtype.is_float() and time.is_nan().any()):
        problem = "is no place in time; fill it or filter those rows out"
        raise bad_value(operation, column, "null" if time.has_nulls() else "NaN", problem)
    if time.dtype == pl.Struct:
        fields = time.struct.unnest().get_columns()
        checked = {f.name: _checked(operation, f.name, unnamed(f)) for f in fields}
        return pl.DataFrame(checked).to_struct()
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
