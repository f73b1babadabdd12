"""Numbers as people write them: decimal and thousands marks, signs, currencies and percent."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from polars_scale.errors import DataError

MISSING_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "\\N"]

_LOOKALIKES = {
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
    **dict.fromkeys("−–", "-"),
    "’": "'",
    **dict(zip("０１２３４５６７８９．，－＋％（）￥", "0123456789.,-+%()¥", strict=True)),
}
# Python's patterns lack \p{Sc}, so the signs are listed.
_CURRENCY = (
    "[A-Z]{0,2}[$¢-¥֏؋৳฿៛\u20a0-\u20cf﷼＄￠￡￥￦]"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|SEK|NOK|DKK|PLN|CZK|kr\.?|zł|Kč|円|元"
)
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_DECORATED = (
    rf"^(?<s1>[-+( ]*)(?<lead>{_CURRENCY})?(?<s2>[-+( ]*)"
    rf"(?<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?{_EXPONENT}|-|(?i:nan|inf|infinity))"
    rf"(?<s3>[) ]*)(?<trail>{_CURRENCY}|%)?(?<s4>[-) ]*)$"
)
_LOOSE = re.compile(
    rf"(?:[-−–+(\s]|{_CURRENCY})*[.,]?\d[\d.,'’\s]*{_EXPONENT}(?:[-)%\s]|{_CURRENCY})*"
)


class Notation(NamedTuple):
    """How one column writes its numbers."""

    dtype: pl.DataType
    decimal_mark: str = "."
    """Empty while it is unknown. A cell with a point or a comma is then unreadable."""
    unit: str = ""
    """A currency, which a cell may omit, or "%", which it may not."""
    markers: tuple[str, ...] = ()
    """The user's own markers of a missing value."""


class UnreadableCellError(DataError):
    """A cell is neither missing nor a number in its column's notation."""

    def __init__(self, cell: str, columns: list[str]) -> None:
        super().__init__(cell, columns)
        self.cell, self.columns = cell, columns


def by_name(rows: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns. Looking each one up in a wide frame would take far longer."""
    return dict(zip(rows.columns, rows.get_columns(), strict=True))


def parse_columns(notations: Mapping[str, Notation], rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with these columns as numbers. Columns of one notation are parsed as one."""
    if not notations:
        return rows
    data = by_name(rows)
    alike = defaultdict(list)
    for name, notation in notations.items():
        alike[notation, data[name].dtype].append(name)
    for (notation, dtype), names in alike.items():
        cells = pl.concat([data[name] for name in names]).alias("")
        numbers = _parsed(cells, notation, names) if dtype == pl.String else cells
        if notation.markers and notation.dtype.is_numeric():
            numbers = numbers.set(_is_marker(numbers, notation), None)
        for i, name in enumerate(names):
            data[name] = numbers.slice(i * rows.height, rows.height)
    return pl.DataFrame(data)


def is_missing(cells: pl.Series, markers: tuple[str, ...]) -> pl.Series:
    """Which cells spell a missing value."""
    return cells.str.strip_chars().is_in([*MISSING_MARKERS, *markers]).fill_null(True)


def looks_like_number(cell: str) -> bool:
    """A loose test of one cell, which is enough to tell a row of data from a header."""
    return len(cell) < 80 and _LOOSE.fullmatch(cell) is not None


def has_words(cells: pl.Series) -> pl.Series:
    """Which cells have letters that no number or Boolean has. It is a quick test for text."""
    known = f"{_CURRENCY}|[0-9.,][eE][-+0-9]|(?i:nan|inf|true|false)"
    return cells.str.contains("[A-Za-z]") & ~cells.str.contains(known)


def take_apart(cells: pl.Series) -> pl.DataFrame:
    """Each cell's `digits` with their marks, `sign` and `unit`. Text has null digits."""
    text = cells.str.replace_many(_LOOKALIKES).str.strip_chars()
    text = text.str.replace(r"([0-9][.,])-+", "${1}00")  # "5,-" is a round price.
    parts = text.str.extract_groups(_DECORATED).struct.unnest()
    digits, lead, trail = pl.col("digits"), pl.col("lead"), pl.col("trail")
    sign = pl.concat_str("s1", "s2", "s3", "s4").str.replace_all(" ", "", literal=True)
    unit = pl.coalesce(lead, trail, pl.lit(""))
    is_number = sign.is_in(["", "+", "-", "()"]) & (lead.is_null() | trail.is_null())
    is_zero = (digits == "-") & ~unit.is_in(["", "%"])  # Accountants write "$ -".
    return parts.select(
        digits=pl.when(is_number).then(pl.when(is_zero).then(pl.lit("0")).otherwise(digits)),
        sign=sign,
        unit=unit,
    )


def digits_pattern(decimal_mark: str) -> str:
    """Matches digits with this decimal mark, and with any other mark between thousands."""
    thousands = " '" + {".": ",", ",": ".", "": ""}[decimal_mark]
    groups = [f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in thousands]
    if decimal_mark == ".":
        groups.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # Indian lakhs and crores
    fraction = f"(?:[{decimal_mark}][0-9]*)?" if decimal_mark else ""
    plain = f"[0-9]+{fraction}" + (f"|[{decimal_mark}][0-9]+" if decimal_mark else "")
    return f"^(?:(?:{plain}){_EXPONENT}|(?:{'|'.join(groups)}){fraction}|(?i:nan|inf|infinity))$"


def _parsed(cells: pl.Series, notation: Notation, columns: list[str]) -> pl.Series:
    """A cast reads most cells. Only those that it refuses are taken apart."""
    numbers = _cast(cells, notation)
    if numbers.null_count() == cells.null_count():
        return numbers
    places = (numbers.is_null() & cells.is_not_null()).arg_true()
    places = places.filter(~is_missing(cells.gather(places), notation.markers))
    if places.is_empty():
        return numbers
    rest = cells.gather(places)
    if notation.dtype == pl.Boolean:
        values = _cast(rest.str.strip_chars(), notation)
        unread = values.is_null()
    else:
        text = _without_formatting(rest, notation)
        values, floats = (text.cast(t, strict=False) for t in (notation.dtype, pl.Float64))
        if notation.dtype.is_integer():  # A given integer type also takes "12.0".
            whole = floats.set(~((floats % 1 == 0) & (floats.abs() < 2**53)).fill_null(True), None)
            values = values.fill_null(whole.cast(notation.dtype, strict=False))
        unread = values.is_null() & ~_is_marker(floats, notation)
    if unread.any():
        raise UnreadableCellError(rest.filter(unread)[0], columns)
    return numbers.scatter(places, values)


def _cast(cells: pl.Series, notation: Notation) -> pl.Series:
    if notation.dtype == pl.Boolean:
        flags = {"true": True, "false": False}
        return cells.str.to_lowercase().replace_strict(flags, default=None, return_dtype=pl.Boolean)
    if notation.unit == "%":
        return cells.clear(len(cells)).cast(notation.dtype)
    if notation.decimal_mark != "." and not notation.dtype.is_integer():
        cells = cells.str.replace(".", "?", literal=True)
        if notation.decimal_mark:
            cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(notation.dtype, strict=False)


def _without_formatting(cells: pl.Series, notation: Notation) -> pl.Series:
    """Each cell as a cast reads it, or null if it breaks the notation."""
    digits, mark = pl.col("digits"), notation.decimal_mark
    units = ["%"] if notation.unit == "%" else ["", notation.unit]
    fits = digits.str.contains(digits_pattern(mark)) & pl.col("unit").is_in(units)
    bare = digits.str.replace_all("[ '.]" if mark == "," else "[ ',]", "").str.replace(",", ".")
    minus = pl.when(pl.col("sign").is_in(["-", "()"])).then(pl.lit("-")).otherwise(pl.lit(""))
    percent = pl.lit("e-2" if notation.unit == "%" else "")  # Dividing would round twice.
    return take_apart(cells).select(pl.when(fits).then(minus + bare + percent)).to_series()


def _is_marker(numbers: pl.Series, notation: Notation) -> pl.Series:
    """Markers that are numbers match by value, so -999 also marks -999.0."""
    found = numbers.is_null() & False
    for marker in notation.markers:
        with suppress(ValueError):
            text = marker.replace(",", ".") if notation.decimal_mark == "," else marker
            value = pl.Series([float(text)]).cast(numbers.dtype, strict=False)
            if numbers.dtype.is_integer() and text.lstrip("-").isdecimal():
                value = pl.Series([text]).cast(numbers.dtype, strict=False)
            if numbers.dtype.is_float() or float(text).is_integer() or numbers.dtype.is_decimal():
                found |= (numbers == value).fill_null(False)
    return found
