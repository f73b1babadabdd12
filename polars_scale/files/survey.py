"""What the cells of a text column show: whether they are numbers, and in which notation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.files.numbers import digits_pattern, has_words, is_missing, take_apart
from polars_scale.kernels.rows import Array
from polars_scale.kernels.threads import blocks, in_parallel


class Survey(NamedTuple):
    """A column's cells, counted by kind. Each cell is of one of the kinds up to `marked`."""

    integer: int = 0
    wide_integer: int = 0
    """Beyond Int64."""
    zero_padded: int = 0
    point: int = 0
    """A number only if the decimal mark is a point: 2.5, or 1,250.5."""
    comma: int = 0
    unclear_point: int = 0
    """1.250, where the mark may be decimal or separate thousands."""
    unclear_comma: int = 0
    other_number: int = 0
    """The same with either mark: 1 250, or 1e5."""
    address: int = 0
    """192.168.100.200, which could also be a number."""
    boolean: int = 0
    text: int = 0
    marked: int = 0
    """Missing, but not empty."""
    formatted: int = 0
    """Those that Polars' own parser may not read."""
    bracketed: int = 0
    percent: int = 0
    currencies: frozenset[str] = frozenset()
    widths: frozenset[int] = frozenset()
    """The least and the greatest length of the integers."""

    def merged(self, other: Survey) -> Survey:
        """The survey of the cells of both."""
        pairs: Any = zip(self, other, strict=True)
        return Survey._make(a + b if isinstance(a, int) else a | b for a, b in pairs)

    @property
    def numbers(self) -> int:
        """How many cells are numbers."""
        unclear = self.unclear_point + self.unclear_comma
        return self._integers + self.point + self.comma + unclear + self.other_number

    @property
    def decimal_marks(self) -> str:
        """The marks that some cell proves to be decimal."""
        return "." * bool(self.point) + "," * bool(self.comma or self.address)

    @property
    def units(self) -> frozenset[str]:
        """The currencies and "%". Beside "%", the empty text stands for a bare number."""
        if not self.percent:
            return self.currencies
        return self.currencies | ({"%", ""} if self.percent < self.numbers else {"%"})

    @property
    def number_type(self) -> pl.DataType:
        """The type that holds the cells, if they are read as numbers."""
        if self.boolean and not self.numbers:
            return pl.Boolean()
        if self.percent or not 0 < self._integers == self.numbers + self.address:
            return pl.Float64()
        return pl.Int128() if self.wide_integer else pl.Int64()

    @property
    def dtype(self) -> pl.DataType:
        """The type that a selector sees. A few odd cells do not make a column text."""
        numbers = self.numbers
        others = self.address + self.boolean + self.text
        if not numbers + others:
            return pl.Null()
        if not numbers and self.boolean >= others - self.boolean:
            return pl.Boolean()
        if numbers < others or self.bracketed == numbers or self._holds_codes:
            return pl.String()
        return self.number_type

    @property
    def has_long_integers(self) -> bool:
        """Whether a float might round some of the integers."""
        return max(self.widths, default=0) > 15

    @property
    def is_lossless(self) -> bool:
        """Whether every cell would keep its value and its meaning as a number or a Boolean."""
        # With no fraction in sight, 1,250 is ambiguous and 555 123 456 may be a phone number.
        is_unclear = (self.unclear_comma or self.other_number) and not self.decimal_marks
        losses = (
            self.wide_integer or (self.has_long_integers and self._integers < self.numbers),
            self.text or self.address or (self.boolean and self.numbers),
            is_unclear or len(self.decimal_marks) > 1,
            self.zero_padded or self.units,
        )
        return not any(losses)

    @property
    def _integers(self) -> int:
        return self.integer + self.wide_integer + self.zero_padded

    @property
    def _holds_codes(self) -> bool:
        """Postal codes and the like have leading zeros, in one width or in many cells."""
        if not self.zero_padded or self._integers < self.numbers:
            return False
        return len(self.widths) == 1 or 10 * self.zero_padded >= self.numbers


_COUNTS = Survey._fields.index("currencies")
_KINDS = {name: i for i, name in enumerate(Survey._fields[:_COUNTS])}
_EMPTY = _COUNTS
_CELLS_A_TASK = 1 << 17
_FRACTION = r"(?:(?:0[0-9]*|[0-9]{{4,}})?{0}[0-9]+|[0-9]+{0}(?:[0-9]{{1,2}}|[0-9]{{4,}}))"
# One pattern settles most cells, so only the rest are taken apart.
_COMMON = {
    "point": "^-?" + _FRACTION.format(r"\.") + "(?:[eE][+-]?[0-9]+)?$",
    "integer": "^-?(?:0|[1-9][0-9]{0,17})$",
    "unclear_point": r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$",
    "comma": "^-?" + _FRACTION.format(",") + "$",
}
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9])"
_ADDRESS = rf"^(?:{_OCTET}|[1-9][0-9]?)(?:\.{_OCTET}){{3}}$"


def survey_columns(
    data: Mapping[str, pl.Series], markers: Mapping[str, tuple[str, ...]]
) -> dict[str, Survey]:
    """Survey the columns that `markers` names. Many short columns are surveyed as one long one."""
    alike = defaultdict(list)
    for name, own in markers.items():
        alike[own].append(name)
    height = len(next(iter(data.values())))
    width = max(1, _CELLS_A_TASK // max(height, 1))
    parts = [names[block] for names in alike.values() for block in blocks(len(names), width)]

    def survey(names: list[str]) -> list[Survey]:
        cells = pl.concat([data[name] for name in names], rechunk=True).alias("")
        return _survey(cells, len(names), markers[names[0]])

    results = zip(parts, in_parallel(survey, parts), strict=True)
    return {name: s for names, found in results for name, s in zip(names, found, strict=True)}


def _survey(cells: pl.Series, width: int, markers: tuple[str, ...]) -> list[Survey]:
    """`cells` holds `width` columns of one length, end to end."""
    height = len(cells) // width
    kinds, rest = _common_kinds(cells, markers)
    details = _classify(cells.gather(rest), markers) if len(rest) else None
    if details is not None:
        kinds[rest] = details["kind"].to_numpy()
    owners = np.repeat(np.arange(width), height)
    size = _COUNTS + 1
    counts = np.bincount(owners * size + kinds, minlength=width * size).reshape(width, size)
    counts[:, _KINDS["formatted"]] = counts[:, _KINDS["comma"]] + counts[:, _KINDS["marked"]]
    currencies: dict[int, set[str]] = defaultdict(set)
    if details is not None:
        counts[:, _KINDS["formatted"]] += np.bincount(owners[rest], minlength=width)
        numbers = details.with_columns(owner=owners[rest]).filter(
            pl.col("kind") < _KINDS["address"]
        )
        for name, test in (
            ("bracketed", pl.col("sign") == "()"),
            ("percent", pl.col("unit") == "%"),
        ):
            counts[:, _KINDS[name]] = np.bincount(numbers.filter(test)["owner"], minlength=width)
        for owner, unit in numbers.select("owner", "unit").unique().iter_rows():
            currencies[owner] |= {unit} - {"", "%"}

    is_integer = (kinds <= _KINDS["zero_padded"]).reshape(width, height)
    lengths = cells.str.len_bytes().fill_null(0).to_numpy().reshape(width, height)
    least = lengths.min(axis=1, where=is_integer, initial=2**31).tolist()
    greatest = lengths.max(axis=1, where=is_integer, initial=0).tolist()
    return [
        Survey._make((*row, frozenset(currencies.get(i, ())), frozenset((a, b) if b else ())))
        for i, (row, a, b) in enumerate(zip(counts[:, :-1].tolist(), least, greatest, strict=True))
    ]


def _common_kinds(cells: pl.Series, markers: tuple[str, ...]) -> tuple[Array, Array]:
    """The kind of each cell that a quick test settles, and the places of the others."""
    kinds = np.full(len(cells), _EMPTY)
    rest, text = cells.is_not_null().to_numpy().nonzero()[0], cells.drop_nulls()

    def settle(kind: str, test: Callable[[pl.Series], pl.Series]) -> None:
        nonlocal rest, text
        if len(rest):
            matches = test(text)
            found = matches.to_numpy()
            kinds[rest[found]] = _KINDS[kind]
            rest, text = rest[~found], text.filter(~matches)

    if markers:
        settle("marked", partial(is_missing, markers=markers))
    for kind, pattern in _COMMON.items():
        settle(kind, partial(_matches, pattern))
    settle("marked", partial(is_missing, markers=()))
    settle("text", has_words)
    return kinds, rest


def _matches(pattern: str, cells: pl.Series) -> pl.Series:
    return cells.str.contains(pattern)


def _classify(cells: pl.Series, markers: tuple[str, ...]) -> pl.DataFrame:
    """The `kind`, `sign` and `unit` of any cells. Each distinct cell is examined once."""
    distinct = cells.unique()
    cell, digits = pl.col("cell"), pl.col("digits")
    as_point, as_comma = (digits.str.contains(digits_pattern(mark)) for mark in ".,")
    tests = {
        "marked": pl.col("is_missing"),
        "boolean": cell.str.contains(r"^\s*(?i:true|false)\s*$"),
        "text": ~(as_point | as_comma).fill_null(False),
        "address": cell.str.strip_chars().str.contains(_ADDRESS),
        "point": ~as_comma,
        "comma": ~as_point,
        "unclear_point": digits.str.contains(".", literal=True),
        "unclear_comma": digits.str.contains(",", literal=True),
        "zero_padded": digits.str.contains("^0[0-9]+$") & (pl.col("sign") == ""),
        "integer": digits.cast(pl.Int64, strict=False).is_not_null(),
        "wide_integer": digits.cast(pl.Int128, strict=False).is_not_null(),
    }
    firsts = (pl.when(test).then(_KINDS[name]) for name, test in tests.items())
    parts = take_apart(distinct).with_columns(
        cell=distinct, is_missing=is_missing(distinct, markers)
    )
    found = parts.select("cell", "sign", "unit", kind=pl.coalesce(*firsts, _KINDS["other_number"]))
    return cells.to_frame("cell").join(found, "cell", "left", maintain_order="left")


def is_of_kind(cells: pl.Series, markers: tuple[str, ...], *kinds: str) -> pl.Series:
    """Which cells are of one of these kinds."""
    return _classify(cells, markers)["kind"].is_in([_KINDS[kind] for kind in kinds])
