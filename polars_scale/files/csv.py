"""CSV as people save it. Every cell is read as text, and only the numbers in use are parsed."""

from __future__ import annotations

import csv
import gzip
import io
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TextIO

import polars as pl

from polars_scale.bridge.expressions import column, per_row
from polars_scale.errors import DataError
from polars_scale.files.text import MISSING_MARKERS, option, parse_numbers

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 1000
# A mark before exactly three digits may separate thousands. Anywhere else it is a decimal mark.
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d?\d?{mark}\d\d\d$"
_WITH_MARK = r"^[+-]?\d*{mark}\d+([eE][+-]?\d+)?$"
_LAYOUT_REMEDY = option("skip_rows", 1, "If there is a title above the header, pass") + option(
    "separator", ";", "; if not, set the separator with"
)


class Dialect(NamedTuple):
    """How a file is laid out."""

    separator: str
    line_end: str
    has_bom: bool
    header: list[str]


class CsvFormat:
    """One CSV file and the options that its user gave."""

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path, self.options = path, dict(options)
        self._encoding = self.options.pop("encoding", "utf8")
        self._decimal_comma: bool | None = self.options.pop("decimal_comma", None)
        self.known_types: dict[str, pl.DataType] = {}
        """Types judged on all rows. Without them, all but wide integers are read as floats."""
        self._null_values = self.options.pop("null_values", [])

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows, with the columns in `numbers` parsed and all others as text."""
        with self._text() as text:
            schema = text.collect_schema()
            names = [name for name in numbers if schema.get(name) == pl.String]
            if not names:
                yield text
                return
            comma = self._uses_decimal_comma(text, names)
            types = self._types(text.head(_HEAD_ROWS), names)
            parsed = []
            for name, (dtype, largest) in types.items():
                if (known := self.known_types.get(name, pl.String())) not in (pl.String, pl.Null):
                    dtype = known
                elif dtype != pl.Boolean and not (dtype.is_integer() and largest >= 2**52):
                    dtype = pl.Float64()
                parse = partial(parse_numbers, name, dtype, self._missing(name), comma)
                parsed.append(per_row([column(name)], parse, dtype).alias(name))
            yield text.with_columns(parsed)

    def schema(self, *, thorough: bool) -> pl.Schema:
        """The type that each column's text stands for, judged on all rows or on the first."""
        with self._text() as text:
            schema = text.collect_schema()
            names = [name for name, dtype in schema.items() if dtype == pl.String]
            types = self._types(text if thorough else text.head(_HEAD_ROWS), names)
            return pl.Schema({**schema, **{name: dtype for name, (dtype, _) in types.items()}})

    def sink(self, frame: pl.LazyFrame, path: Path) -> None:
        """Write in this file's dialect, in UTF-8."""
        dialect = self._dialect
        restored = {bare: padded for padded, bare in self._padded_names(dialect.header).items()}
        frame.rename(restored, strict=False).sink_csv(
            path,
            separator=dialect.separator,
            line_terminator=dialect.line_end,
            include_bom=dialect.has_bom,
            include_header=self.options.get("has_header", True),
            quote_char=self.options.get("quote_char") or '"',
            decimal_comma=bool(self._decimal_comma),
            compression="gzip" if self.path.suffix.lower() == ".gz" else "uncompressed",
            check_extension=False,
        )

    @contextmanager
    def _text(self) -> Iterator[pl.LazyFrame]:
        try:
            with self._as_utf8() as path:
                options: dict[str, Any] = {
                    "separator": self._dialect.separator,
                    "infer_schema": False,
                    "glob": False,
                }
                text = pl.scan_csv(path, **(options | self.options))
                text = text.rename(self._padded_names(text.collect_schema().names()))
                if len(self._dialect.header) > 1:  # in one column, a blank line is a missing value
                    text = text.filter(_has_content(len(text.collect_schema())))
                yield text
        except csv.Error as error:
            raise DataError(f"the first rows are not CSV: {error}; check their quotes") from None
        except (UnicodeError, pl.exceptions.ComputeError) as error:
            if isinstance(error, UnicodeError) or "invalid utf-8" in str(error).lower():
                raise self._wrong_encoding() from None
            if "more fields" in str(error):
                raise DataError(
                    f"a row has more cells than the header. {_LAYOUT_REMEDY}, "
                    "or quote the text that holds it"
                ) from None
            raise

    @staticmethod
    def _padded_names(names: list[str]) -> dict[str, str]:
        return {name: name.strip() for name in names if name.strip() not in (name, "")}

    def _wrong_encoding(self) -> DataError:
        example = option(
            "encoding", "cp932", "name its encoding (such as cp932, cp1252 or utf-16) with"
        )
        return DataError(f"the text is not in the encoding {self._encoding}; {example}")

    def _open(self) -> TextIO:
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        encoding, lossy, _ = self._encoding.partition("-lossy")
        errors = "replace" if lossy else "strict"
        file: TextIO = opener(self.path, "rt", encoding=encoding, errors=errors, newline="")
        return file

    @contextmanager
    def _as_utf8(self) -> Iterator[Path]:
        if self._encoding.lower().replace("-", "") in ("utf8", "utf8sig"):
            yield self.path
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder, "utf8.csv")
            with self._open() as source, copy.open("w", encoding="utf8", newline="") as target:
                shutil.copyfileobj(source, target)
            yield copy

    @cached_property
    def _dialect(self) -> Dialect:
        with self._open() as file:
            start = file.read(1 << 20)
        if "\0" in start:
            raise self._wrong_encoding()
        skip = self.options.get("skip_rows", 0) + self.options.get("skip_lines", 0)
        comment = self.options.get("comment_prefix") or "\0"
        lines = io.StringIO(start.removeprefix("\ufeff"), newline="").readlines()
        lines = lines[: -1 if len(start) == 1 << 20 and len(lines) > 1 else None][skip:]
        lines = [line for line in lines if line.strip() and not line.startswith(comment)]
        has_header = self.options.get("has_header", True)
        if not lines:
            raise DataError("the file is empty; it needs at least a header")
        line_end = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
        if line_end == "\r":
            self.options.setdefault("eol_char", line_end)

        # With decimal commas, a first line of one cell says that the commas separate nothing.
        is_one_column = (
            self._decimal_comma
            and '"' not in start
            and not set(lines[0]) & set(";\t|")
            and lines[0].count(",") <= (not has_header)
        )
        marks = _SEPARATORS.replace(",", "") if is_one_column else _SEPARATORS
        separator = self.options.get("separator") or _sniff(lines, marks)
        quote = self.options.get("quote_char", '"')
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        header, *rows = islice(
            csv.reader(lines, delimiter=separator, quotechar=quote, quoting=quoting), 30
        )
        if has_header:
            _check_header(header, rows, lines[1:30], marks)
        return Dialect(separator, line_end, start.startswith("\ufeff"), header)

    def _missing(self, name: str) -> list[str]:
        given = self._null_values
        given = given.get(name, []) if isinstance(given, Mapping) else given
        return [*MISSING_MARKERS, *([given] if isinstance(given, str) else given)]

    def _uses_decimal_comma(self, text: pl.LazyFrame, names: list[str]) -> bool:
        """From the columns in use, else from any: the first rows if they tell, else all."""
        if self._decimal_comma is not None or self._dialect.separator == ",":
            return bool(self._decimal_comma)
        everything = [name for name, dtype in text.collect_schema().items() if dtype == pl.String]
        head = text.head(_HEAD_ROWS)
        for rows, chosen in ((head, names), (text, names), (head, everything)):
            comma, point = _any_cell(
                rows, chosen, partial(_is_decimal, ","), partial(_is_decimal, r"\.")
            )
            if comma or point:
                self._decimal_comma = bool(comma)
                return self._decimal_comma
        marks = "[,.]" if self._dialect.separator == ";" else ","
        unclear = _MAYBE_THOUSANDS.format(mark=marks)
        (found,) = _any_cell(text, names, lambda cell: cell.str.contains(unclear))
        if found:
            raise DataError(
                f"column {found[0]!r} holds {found[1]!r}, which is ambiguous: its mark may be "
                "decimal or separate thousands. For a decimal comma pass "
                'read_options={"decimal_comma": True} (--decimal-comma), and for a decimal point '
                "False (--decimal-point); thousands separators must be removed"
            )
        self._decimal_comma = False
        return False

    def _types(self, text: pl.LazyFrame, names: list[str]) -> dict[str, tuple[pl.DataType, float]]:
        """Each column's type and largest size. Mostly numbers is numeric, unless like 00712."""
        counts = []
        for name in names:
            cell = column(name).str.strip_chars()
            number = cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            facts = pl.struct(
                present=(~cell.is_in(self._missing(name))).sum(),
                numbers=number.count(),
                integers=cell.str.contains(r"^[+-]?\d+$").sum(),
                codes=cell.str.contains(r"^0\d+$").sum(),
                flags=cell.str.contains("^(?i)(true|false)$").sum(),
                largest=number.abs().max().fill_null(0),
            )
            counts.append(facts.alias(name))
        found = text.select(counts).collect().row(0, named=True) if names else {}
        return {name: (_type_of(**facts), facts["largest"]) for name, facts in found.items()}


def _type_of(
    present: int, numbers: int, integers: int, codes: int, flags: int, largest: float
) -> pl.DataType:
    if present and flags == present:
        return pl.Boolean()
    if not present:
        return pl.Null()
    if codes or 2 * numbers < present:
        return pl.String()
    if integers < numbers or largest > 1e38:
        return pl.Float64()
    return pl.Int64() if largest < 9e18 else pl.Int128()


def _sniff(lines: list[str], marks: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = [*"\t;|,"]  # where two would fit, the comma is the one inside the cells
    try:
        return sniffer.sniff(
            "".join(line[:2000].rstrip("\r\n") + "\n" for line in lines[:20]), marks
        ).delimiter
    except csv.Error:  # one column, or a layout that the header's check will name
        return max(marks, key=lines[0].count)


def _check_header(header: list[str], rows: list[list[str]], lines: list[str], marks: str) -> None:
    named = [name.strip() for name in header if name.strip()]
    unquoted = re.sub('"[^"]*"', "", "".join(lines))
    splits = len(header) == 1 and any(mark in unquoted for mark in marks)
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if (
        splits
        or usual > len(header)
        or (rows and len(header) > 2 and not "".join(header[1:]).strip())
    ):
        raise DataError(
            f"the first line ({' '.join(named)[:60]!r}) has fewer names than the rows have cells. "
            + _LAYOUT_REMEDY
            + option("decimal_comma", True, ". For one column with decimal commas, pass") * splits
        )
    if repeated := [name for name, count in Counter(named).items() if count > 1]:
        raise DataError(f"the header names column {repeated[0]!r} twice; rename one")


def _has_content(width: int) -> pl.Expr:
    """Not a blank line. It reads every column, so that Polars checks the length of each row."""
    first = pl.nth(0).cast(pl.String).str.strip_chars().str.len_bytes().fill_null(0) > 0
    return (
        first | pl.any_horizontal(pl.nth(*range(1, width)).is_not_null())
        if width > 1
        else pl.lit(True)
    )


def _is_decimal(mark: str, cell: pl.Expr) -> pl.Expr:
    has_mark = cell.str.contains(_WITH_MARK.format(mark=mark))
    return has_mark & ~cell.str.contains(_MAYBE_THOUSANDS.format(mark=mark))


def _any_cell(text: pl.LazyFrame, names: list[str], *tests: Any) -> list[tuple[str, str] | None]:
    """For each test, a column and one of its cells that passes, if any does."""
    cells = [column(name).str.strip_chars() for name in names]
    examples = [pl.when(test(cell)).then(cell).max() for test in tests for cell in cells]
    row = text.select(example.alias(str(i)) for i, example in enumerate(examples)).collect().row(0)
    by_test = (
        zip(names, row[i : i + len(names)], strict=True) for i in range(0, len(row), len(names))
    )
    return [next(((name, cell) for name, cell in found if cell), None) for found in by_test]
