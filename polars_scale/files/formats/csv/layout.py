"""The layout of a CSV file, judged from its first rows: the separator, the title and the header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from polars_scale.errors import DataError
from polars_scale.files.formats.csv.header import best_reading
from polars_scale.files.formats.csv.records import first_rows

# Where two separators fit equally well, the later one is the likelier to be inside the cells.
_SEPARATORS = "\t;|,"


class Layout(NamedTuple):
    """How a file is laid out."""

    separator: str
    quote: str | None
    line_end: str
    has_bom: bool
    title_lines: int
    header: list[str] | None
    header_text: str
    width: int
    """The cells in a row."""
    sampled_rows: int
    is_ragged: bool
    """Whether some of the first rows leave out cells at their end."""
    has_labels: bool
    """Whether all of the first rows have a first cell."""
    has_old_line_ends: bool
    """Whether some lines end in a bare carriage return."""

    @property
    def has_extra_separator(self) -> bool:
        """Whether the rows end in a separator that the header lacks."""
        return self.header is not None and self.width > len(self.header)


def find_layout(
    lines: Iterator[str], given: Mapping[str, Any], expected: Collection[str]
) -> tuple[Layout, list[list[str]]]:
    """The layout that fits the most rows, and the first rows. `given` holds the user's options."""
    if len(given.get("separator", ",").encode()) != 1:
        raise ValueError(f"separator must be one ASCII character, not {given['separator']!r}")
    first = next(lines, "")
    has_bom, first = first.startswith("\ufeff"), first.removeprefix("\ufeff")
    if "\0" in first:
        raise UnicodeError
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', first, re.IGNORECASE)
    skip = given.get("skip_rows", 0) + given.get("skip_lines", 0)
    separators = given.get("separator") or (declared[1] if declared else _SEPARATORS)
    text, *copies = tee(chain([first], lines), len(separators) + 1)
    samples = {
        separator: first_rows(own, separator, given, skip or bool(declared))
        for separator, own in zip(separators, copies, strict=True)
    }
    separator, rows, place, *_ = best_reading(samples, given, expected)

    has_header = given.get("has_header", True)
    top, seen = rows[place], list(islice(text, rows[-1].end))
    body = [
        row.cells for row in rows[place + has_header + given.get("skip_rows_after_header", 0) :]
    ]
    width = len(top.cells)
    if body and all(len(cells) == width + 1 and not cells[-1].strip() for cells in body):
        width += 1
    header_text = "".join(seen[top.start : top.end])
    bare = header_text.rstrip("\r\n")
    layout = Layout(
        separator=separator,
        quote=given.get("quote_char", '"'),
        line_end=header_text[len(bare) :] or "\n",
        has_bom=has_bom,
        title_lines=top.start,
        header=top.cells if has_header else None,
        header_text=bare,
        width=width,
        sampled_rows=len(body),
        is_ragged=_is_ragged([len(cells) < len(top.cells) for cells in body]),
        has_labels=len(body) > 3 and all(cells[0].strip() for cells in body[:-1]),
        has_old_line_ends=any(line.endswith("\r") for line in seen),
    )
    return layout, body


def column_names(layout: Layout, given: Mapping[str, Any]) -> list[str]:
    """A distinct name for each column. Those without one are named as Polars names them."""
    names = [f"column_{i}" for i in range(layout.width)]
    if layout.header is not None:
        names = [name.strip() for name in layout.header] + [""] * layout.has_extra_separator
        unnamed = [i for i, name in enumerate(names) if not name]
        for number, place in enumerate(unnamed[1:]):
            names[place] = f"_duplicated_{number}"
    chosen = list(given.get("new_columns") or given.get("schema") or ())
    if len(chosen) > layout.width:
        raise DataError(f"{len(chosen)} columns were given, but the file has {layout.width}")
    names = list(given.get("with_column_names", list)(chosen + names[len(chosen) :]))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"the header names column {repeated[0]!r} twice; rename one")
    return names


def _is_ragged(is_short: list[bool]) -> bool:
    """Short rows that only follow all the full ones are notes, and prove nothing."""
    return is_short != sorted(is_short) or (len(is_short) > 1 and is_short[0])
