"""A CSV file that Polars would misread, rewritten row by row with the standard library."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import IO, Any

from polars_scale.errors import DataError
from polars_scale.files.formats.base import option
from polars_scale.files.formats.csv.layout import Layout
from polars_scale.files.formats.csv.records import (
    LONGEST_CELL,
    filled_length,
    read_records,
    with_doubled_quotes,
)
from polars_scale.files.numbers import looks_like_number

QUOTING_STYLES = ("standard", "padded", "backslash")


class BadRowError(DataError):
    """A row cannot be read."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row} {self.problem}"


def rewrite(
    lines: Iterator[str], copy: IO[str], layout: Layout, style: str, given: Mapping[str, Any]
) -> None:
    """Write the header and the rows with standard quotes, as the user's options are `given`."""
    comment, footer = given.get("comment_prefix"), given.get("skip_footer", 0)
    truncate = given.get("truncate_ragged_lines")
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
    if row == layout.title_lines:
        raise BadRowError(row + 1, "and all below it would be dropped; lower skip_footer")
    if not is_ended:  # A cut row must still look cut.
        copy.truncate(copy.tell() - len("\r\n"))


_QUOTE_REMEDY = (
    "Put the cell in quotes and double the quotes inside it, or read all quotes as text with "
    + option("quote_char", None, "--quote-char ''")
)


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
    for line in lines:
        seen.append(line)
        if style == "padded":
            yield padding.sub(quote, line)
        elif style == "backslash":
            yield with_doubled_quotes(line, quote)
        else:
            yield line


def _has_padded_quote(cells: list[str], quote: str | None) -> bool:
    return any(cell.startswith(" ") and cell.lstrip(" ")[:1] == quote for cell in cells)


def _are_whole_rows(lines: list[str], layout: Layout) -> bool:
    """Whether the first line and the last would be rows of data, if quotes were text."""
    first, last = (line.split(layout.separator) for line in (lines[0], lines[-1]))
    return len(first) == len(last) == layout.width and any(
        looks_like_number(a) and looks_like_number(b) for a, b in zip(first, last, strict=True)
    )
