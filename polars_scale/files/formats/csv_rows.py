"""Checks that every row of a CSV file is read once and whole.

Polars takes any quote to open a quoted cell, and then merges rows without a word. So it reads a
file directly only if the quotes follow RFC 4180. The standard library rewrites any other file.
"""

from __future__ import annotations

import csv
import mmap
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.errors import DataError
from polars_scale.files.formats.csv_layout import (
    LONGEST_CELL,
    Layout,
    filled_length,
    looks_like_number,
    read_records,
)
from polars_scale.files.formats.text import LINES_A_BATCH, option, scan_lines

QUOTING_STYLES = ("standard", "padded", "backslash")


class BadRowError(DataError):
    """A row cannot be read."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row} {self.problem}"


def last_lines_if_standard(path: Path, layout: Layout, *, is_packed: bool) -> Iterator[str] | None:
    """The lines from the last one backwards, or None if the file's quotes are not standard."""
    if not is_packed and not (layout.quote and _contains(path, layout.quote.encode())):
        return lines_backwards(path)
    line, is_open = pl.col("line"), False
    lines = scan_lines(path, layout.title_lines)
    is_row = line.str.contains(_row_pattern(layout)).fill_null(True) if layout.quote else True
    last: deque[pl.Series] = deque(maxlen=2)
    for batch in unstable.batches(lines.with_columns(is_row=is_row), LINES_A_BATCH):
        last.append(batch["line"])
        if is_open or not batch["is_row"].all():
            is_sound, is_open = _check_long_cells(batch, layout, starts_open=is_open)
            if not is_sound:
                return None
    if is_open:
        return None
    return (
        (f"{own or ''}\n" for b in reversed(last) for own in b.reverse())
        if is_packed
        else lines_backwards(path)
    )


def lines_backwards(path: Path) -> Iterator[str]:
    """The lines of an uncompressed file with their ends, from the last to the first."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data)
        while end:
            start = data.rfind(b"\n", 0, end - 1) + 1
            yield data[start:end].decode()
            end = start


def rewrite(
    lines: Iterator[str],
    copy: IO[str],
    layout: Layout,
    style: str,
    *,
    comment: str | None,
    footer: int,
    truncate: bool,
) -> None:
    """Write the header and the rows with standard quotes, less the last `footer` rows of text."""
    separator, quote, width = layout.separator, layout.quote, layout.width
    body = (
        line
        for line in islice(lines, layout.title_lines, None)
        if not line.startswith(comment or ())
    )
    source: list[str] = []
    reader = read_records(
        _standardized(_without_footer(body, footer, separator), source, layout, style),
        separator,
        quote,
        strict=True,
        skipinitialspace=style == "padded",
    )
    writer = csv.writer(
        copy,
        delimiter=separator,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
    )
    row, padded_quote = layout.title_lines, f" {quote}"
    try:
        for cells in reader:
            row += 1
            if len(cells) > width and not truncate and (filled_length(cells) or len(source) > 1):
                raise BadRowError(
                    row,
                    f"has more cells than the header ({len(cells)}, not {width}); quote the text "
                    f"that holds {separator!r}, or set the separator with "
                    + option("separator", ";"),
                )
            if len(source) > 1 and _are_whole_rows(source, layout):
                raise BadRowError(
                    row, f"has a quote that takes in the rows below it. {_QUOTE_REMEDY}"
                )
            if (
                style == "standard"
                and padded_quote in source[0]
                and _has_padded_quote(cells, quote)
            ):
                raise BadRowError(row, "has a space before a quoted cell")
            if row == layout.title_lines + 1 and layout.header:
                cells += [""] * (width - len(cells))
            writer.writerow(cells[:width] if cells != [""] else [])
            is_ended = source[-1].endswith(("\r", "\n"))
            source.clear()
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"has a cell of more than {LONGEST_CELL:,} characters, or an open quote"
        elif "end of data" in str(error):
            problem = "has a quote that is never closed, or the file is cut short"
        else:
            problem = "has a stray quote in a quoted cell"
        raise BadRowError(row + 1, f"{problem}. {_QUOTE_REMEDY}") from None
    copy.flush()
    if row > layout.title_lines and not is_ended:  # A cut row must still look cut.
        copy.truncate(copy.tell() - len("\r\n"))


_QUOTE_REMEDY = (
    "Put the cell in quotes and double the quotes inside it, or read all quotes as text with "
    + option("quote_char", None, "--quote-char ''")
)


def _contains(path: Path, byte: bytes) -> bool:
    block = bytearray(1 << 18)
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(block):
            if block.find(byte, 0, size) >= 0:
                return True
    return False


def _row_pattern(layout: Layout) -> str:
    separator, quote = (f"\\x{ord(mark or ' '):02x}" for mark in (layout.separator, layout.quote))
    cell = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{separator}]*)"
    return f"^\ufeff?{cell}(?:{separator}{cell})*$"


def _check_long_cells(
    batch: pl.DataFrame, layout: Layout, *, starts_open: bool
) -> tuple[bool, bool]:
    """Whether cells that span lines explain the odd quotes, and whether the last one is open."""
    line, quote = pl.col("line").fill_null(""), pl.lit(layout.quote)
    toggles = line.str.count_matches(quote, literal=True) % 2
    lines = batch.select(line, toggles=toggles, after=(toggles.cum_sum() + starts_open) % 2 == 1)
    after = pl.col("after")
    before = after != (pl.col("toggles") == 1)
    closed = pl.concat_str(
        pl.when(before).then(quote), line, pl.when(after).then(quote), ignore_nulls=True
    )
    # Two stray quotes can pass for one long cell. The lines around them then look like rows.
    is_full = line.str.count_matches(layout.separator, literal=True) == layout.width - 1
    swallows = before & is_full & is_full.shift(1, fill_value=True)
    is_sound = closed.str.contains(_row_pattern(layout)) & ~swallows
    return bool(lines.select(is_sound.all()).item()), lines["after"][-1]


def _without_footer(lines: Iterable[str], footer: int, separator: str) -> Iterator[str]:
    """All lines but the last `footer` that hold text."""
    if not footer:
        yield from lines
        return
    held: deque[list[str]] = deque([[]])
    for line in lines:
        if line.replace(separator, "").strip():
            held.append([])
        held[-1].append(line)
        if len(held) > footer:
            yield from held.popleft()


def _standardized(
    lines: Iterable[str], seen: list[str], layout: Layout, style: str
) -> Iterator[str]:
    """The lines with a style's quotes made standard. Each is also appended to `seen`."""
    quote = layout.quote or '"'
    padding = re.compile(rf"{re.escape(quote)} +(?=[{re.escape(layout.separator)}\r\n]|$)")
    escape = re.compile(rf"\\(\\|{re.escape(quote)})")
    for line in lines:
        seen.append(line)
        if style == "padded":
            yield padding.sub(quote, line)
        elif style == "backslash":
            yield escape.sub(lambda match: match[1] * 2, line)
        else:
            yield line


def _has_padded_quote(cells: list[str], quote: str | None) -> bool:
    return any(cell.startswith(" ") and cell.lstrip(" ")[:1] == quote for cell in cells)


def _are_whole_rows(lines: list[str], layout: Layout) -> bool:
    """Whether each line would be a row of data, if quotes were text."""
    rows = [line.rstrip("\r\n").split(layout.separator) for line in lines if line.strip()]
    if len(rows) < 2 or any(len(cells) != layout.width for cells in rows):
        return False
    places = [i for i in range(layout.width) if looks_like_number(rows[0][i])]
    return any(looks_like_number(rows[-1][i]) for i in places)
