"""Numbers and keys that arrive as text: CSV cells and the names of Hive folders."""

import numpy as np
import polars as pl

from polars_scale.errors import DataError

MISSING_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "\\N"]


def option(name: str, example: object, lead: str) -> str:
    """A remedy that names a reading option, for the library and for the command."""
    return f'{lead} read_options={{"{name}": {example!r}}} (--{name.replace("_", "-")})'


def parse_numbers(
    name: str, dtype: pl.DataType, missing: list[str], comma: bool, inputs: list[pl.Series]
) -> pl.Series:
    """Cells as numbers. A cell that is neither a number nor missing is an error."""
    cells = inputs[0]
    if not comma and dtype != pl.Boolean and missing == MISSING_MARKERS:
        numbers = cells.cast(dtype, strict=False)
        if numbers.null_count() == cells.null_count():
            return _unless_rounded(name, cells, numbers)
    text = cells.str.strip_chars()
    text = text.set(text.is_in(missing).fill_null(False), None)
    numbers = _from_text(text.str.replace_many([".", ","], ["?", "."]) if comma else text, dtype)
    if numbers.null_count() == text.null_count():
        return _unless_rounded(name, text, numbers)
    cell = text.filter(numbers.is_null() & text.is_not_null())[0][:60]
    kind = (
        "true or false"
        if dtype == pl.Boolean
        else "an integer"
        if dtype.is_integer()
        else "a number"
    )
    if ("." if comma else ",") in cell:
        kind += f" with a decimal {'comma' if comma else 'point'}"
        remedy = option("decimal_comma", not comma, "remove any thousands separators, or pass")
        remedy = remedy.replace("--decimal-comma", "--decimal-point") if comma else remedy
    else:
        remedy = option("null_values", cell, "correct it, or mark it as missing with")
    raise DataError(f"column {name!r} holds {cell!r}, which is not {kind}; {remedy}")


def _unless_rounded(name: str, cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The first rows chose the type, and may not have shown that the integers are wide."""
    is_wide = (
        np.abs(numbers.to_numpy()) >= 2**53 if numbers.dtype == pl.Float64 else np.zeros(0, bool)
    )
    if is_wide.any():
        exact = cells.filter(is_wide).cast(pl.Int64, strict=False)
        lost = exact.filter(exact != numbers.filter(is_wide).cast(pl.Int64, strict=False))
        if len(lost):
            raise DataError(
                f"column {name!r} holds {lost[0]}, which a float would round; to keep its digits "
                f'pass read_options={{"schema_overrides": {{{name!r}: pl.Int64}}}}'
            )
    return numbers


def _from_text(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where the text is not a value of the type."""
    match dtype:
        case pl.Boolean():
            flags = {"true": True, "false": False}
            return text.str.to_lowercase().replace_strict(flags, default=None, return_dtype=dtype)
        case pl.Datetime(time_unit=unit, time_zone=zone):
            return text.str.to_datetime(time_unit=unit, time_zone=zone, strict=False)
        case pl.Date():
            return text.str.to_date("%Y-%m-%d", strict=False)
        case pl.Time():
            return text.str.to_time(strict=False)
    return text.cast(dtype, strict=False)
