"""The rows of a CSV file as lists of cells, from the standard library's reader."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

LONGEST_CELL = 1 << 26

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CHARACTERS = 100, 30, 1 << 15


class Row(NamedTuple):
    """A row's cells. The lines from `start` up to `end` hold them."""

    cells: list[str]
    start: int
    end: int


def filled_length(cells: list[str]) -> int:
    """The length of a row without the blank cells at its end."""
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def read_records(lines: Iterable[str], separator: str, quote: str | None, **options: Any) -> Any:
    """The standard library's reader, allowing long cells."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quotechar=quote, quoting=quoting, **options)


def with_doubled_quotes(line: str, quote: str) -> str:
    """The line, with each quote that a backslash escapes doubled instead."""
    return re.sub(rf"\\(\\|{re.escape(quote)})", lambda match: match[1] * 2, line)


def first_rows(
    lines: Iterable[str], separator: str, given: Mapping[str, Any], skip: int
) -> list[Row]:
    """The first rows that are not blank, read leniently. The strict check comes later."""
    comment = given.get("comment_prefix") or ()
    # A quote inside a cell shows that backslashes escape. At a cell's end, they may be text.
    escape = re.compile(rf'\\"(?![{re.escape(separator)}"\r\n]|$)')
    kept = (
        "\n"
        if line.startswith(comment)
        else with_doubled_quotes(line, '"')
        if escape.search(line)
        else line
        for line in islice(lines, skip, None)
    )
    reader = read_records(kept, separator, given.get("quote_char", '"'), skipinitialspace=True)
    rows: list[Row] = []
    start = size = 0
    with suppress(csv.Error):
        for cells in reader:
            if filled_length(cells):
                rows.append(Row(cells, skip + start, skip + reader.line_num))
                size += len(cells) + sum(map(len, cells))
            start = reader.line_num
            if len(rows) >= (_FEWEST_ROWS if size > _SAMPLE_CHARACTERS else _SAMPLE_ROWS):
                break
    return rows
