"""The layout of a CSV file, judged from its first rows: the separator, the title and the header."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, pairwise, tee
from typing import Any, NamedTuple

from polars_scale.errors import DataError
from polars_scale.files.formats.base import option
from polars_scale.files.names import folded
from polars_scale.files.numbers import MISSING_MARKERS

LONGEST_CELL = 1 << 26

# Where two separators fit equally well, the later one is the likelier to be inside the cells.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CHARACTERS = 100, 30, 1 << 15
_JUDGED_ROWS, _JUDGED_COLUMNS = 20, 64
_PERIOD = re.compile(r"(19|20)\d\d([01]\d([0-3]\d)?)?")
_NUMBER = re.compile(r"[-−+( $€£¥]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-) %$€£¥]*")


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


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    """The lines from `start` up to `end` hold it."""


class _Reading(NamedTuple):
    """The first rows under one separator, and the header's place among them."""

    separator: str
    rows: list[_Row]
    numbers: list[int]
    header: int | None


def looks_like_number(cell: str) -> bool:
    """A loose test, which is enough to tell a row of data from a header."""
    return len(cell) < 80 and _NUMBER.fullmatch(cell.strip()) is not None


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
    readings = [
        _reading(
            _first_rows(own, separator, given, skip or bool(declared)),
            separator,
            given,
            expected,
            skip,
        )
        for separator, own in zip(separators, copies, strict=True)
    ]
    if not any(reading.rows for reading in readings):
        raise DataError("the file is empty; it needs at least a header")
    separator, rows, _, place = _best(readings, given, expected)
    assert place is not None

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
        separator,
        given.get("quote_char", '"'),
        header_text[len(bare) :] or "\n",
        has_bom,
        top.start,
        top.cells if has_header else None,
        bare,
        width,
        len(body),
        _is_ragged([len(cells) < len(top.cells) for cells in body]),
        len(body) > 3 and all(cells[0].strip() for cells in body[:-1]),
        any(line.endswith("\r") for line in seen),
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


def _first_rows(
    lines: Iterable[str], separator: str, given: Mapping[str, Any], skip: int
) -> list[_Row]:
    """The first rows that are not blank, read leniently. The strict check comes later."""
    comment = given.get("comment_prefix") or ()
    escaped = re.compile(rf'\\"(?![{re.escape(separator)}"\r\n]|$)')
    kept = (
        "\n" if line.startswith(comment) else escaped.sub('""', line) if "\\" in line else line
        for line in islice(lines, skip, None)
    )
    reader = read_records(kept, separator, given.get("quote_char", '"'), skipinitialspace=True)
    rows: list[_Row] = []
    start = size = 0
    with suppress(csv.Error):
        for cells in reader:
            if filled_length(cells):
                rows.append(_Row(cells, skip + start, skip + reader.line_num))
                size += len(cells) + sum(map(len, cells))
            start = reader.line_num
            if len(rows) >= (_FEWEST_ROWS if size > _SAMPLE_CHARACTERS else _SAMPLE_ROWS):
                break
    return rows


def _reading(
    rows: list[_Row], separator: str, given: Mapping[str, Any], expected: Collection[str], skip: int
) -> _Reading:
    if not rows:
        return _Reading(separator, rows, [], None)
    # The last rows with numbers show the table's shape, which titles and notes do not have.
    last = [row.cells for row in reversed(rows[1:] or rows)]
    with_numbers = (own for own in last if any(map(looks_like_number, own[:_JUDGED_COLUMNS])))
    body = list(islice(with_numbers, _JUDGED_ROWS)) or last[:_JUDGED_ROWS]
    usual = _most_common(map(filled_length, body))
    numbers = [i for i in range(min(usual, _JUDGED_COLUMNS)) if _mostly_numbers(body, i)]
    if not given.get("has_header", True):
        return _Reading(separator, rows, numbers, 0)
    is_fixed = skip or "new_columns" in given or "schema" in given
    place = 0 if is_fixed else _header_place(rows, usual, numbers, expected)
    if place is not None and len(rows[place].cells) < usual and rows[place + 1 :]:
        place = place if given.get("truncate_ragged_lines") else None
    return _Reading(separator, rows, numbers, place)


def _header_place(
    rows: list[_Row], usual: int, numbers: list[int], expected: Collection[str]
) -> int | None:
    """The header is above the first row of data, and names the columns that hold numbers."""
    above = 0
    while above < len(rows) and not _is_data(rows[above].cells, usual, numbers):
        above += 1
    # A row of years or other numeric names can be a header too, if the caller asked for them.
    # So can a row after a blank line, below details such as "Year,2026" that pass for data.
    for place, (cells, start, _) in enumerate(rows if expected else ()):
        is_candidate = place <= above or rows[place - 1].end < start
        if is_candidate and len(cells) >= usual and _names_all(cells, expected):
            return place

    def names_the_numbers(cells: list[str]) -> bool:
        return filled_length(cells) >= usual and all(cells[i].strip() for i in numbers if i)

    for place in range(above):
        if names_the_numbers(rows[place].cells):
            is_title = (
                numbers
                and place + 1 < above
                and rows[place].end < rows[place + 1].start
                and names_the_numbers(rows[place + 1].cells)
                and not any(rows[place + 1].cells[i].strip() in MISSING_MARKERS for i in numbers)
            )
            if not is_title:
                return place
    return max(above - 1, 0)


def _names_all(cells: list[str], expected: Collection[str]) -> bool:
    return len(cells) >= len(expected) and set(map(folded, cells)) >= set(map(folded, expected))


def _is_data(cells: list[str], usual: int, numbers: list[int]) -> bool:
    """Whether a full row has numbers where the other rows do, and they are not labels."""
    own = [cells[i].strip() for i in numbers if i < len(cells)]
    values = [cell for cell in own if cell not in MISSING_MARKERS]
    if len(cells) < usual or not values or not all(map(looks_like_number, values)):
        return False
    if filled_length(cells) <= 2 < usual - 1:  # This is a padded line such as "Year,2026,,,".
        return False
    with suppress(ValueError):
        labels = list(map(float, own))
        is_series = labels[0] == 0 or all(map(_PERIOD.fullmatch, own)) or len(labels) > 7
        rises = all(a < b for a, b in pairwise(labels))
        return not (is_series and rises and len(labels) > 1)
    return True


def _mostly_numbers(body: list[list[str]], place: int) -> bool:
    cells = [row[place] for row in body if place < len(row)]
    present = [cell for cell in cells if cell.strip() not in MISSING_MARKERS]
    return bool(present) and 2 * sum(map(looks_like_number, present)) >= len(present)


def _most_common(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value))


def _best(
    readings: list[_Reading], given: Mapping[str, Any], expected: Collection[str]
) -> _Reading:
    """The reading that splits the most rows as it splits its header, or else a single column."""
    readings = [reading for reading in readings if reading.rows]
    if given.get("decimal_comma") and len(readings) > 1 and _is_one_column(readings[-1], given):
        readings.pop()
    valid = [reading for reading in readings if reading.header is not None]
    tables = [r for r in valid if len(r.rows[r.header or 0].cells) > 1]
    best = max(tables or valid[::-1], key=_fit_of(expected), default=None)
    is_split = len(valid) < len(readings) and not tables
    if best is not None and given.get("has_header") is None:
        top = best.rows[best.header or 0].cells
        if (
            _is_data(top, len(top), best.numbers)
            and best.rows[1:]
            and not _is_asked(top, expected, given)
        ):
            is_split = is_split or bool(best.header)
            if not is_split:
                raise DataError(
                    f"the first row ({_shown(top)}) holds numbers, not names. If the file has no "
                    f"header, pass {option('has_header', False, '--no-header')}; if these are its "
                    f"names, pass {option('has_header', True, '--header')}"
                )
    if best is None or is_split:
        raise DataError(
            f"the first line ({_shown(readings[0].rows[0].cells)}) has fewer names than the rows "
            f"have cells. Add the names, or set the separator with {option('separator', ';')}. "
            f"For one column with decimal commas, pass {option('decimal_comma', True)}"
        )
    return best


def _is_asked(top: list[str], expected: Collection[str], given: Mapping[str, Any]) -> bool:
    is_renamed = "new_columns" in given or "schema" in given
    return is_renamed or top == ["0"] or (bool(expected) and _names_all(top, expected))


def _is_one_column(commas: _Reading, given: Mapping[str, Any]) -> bool:
    """With decimal commas, a first line of one cell says that the commas separate nothing."""
    return len(commas.rows[0].cells) <= 1 + (not given.get("has_header", True)) and all(
        len(row.cells) <= 2 and "," not in "".join(row.cells) for row in commas.rows
    )


def _fit_of(expected: Collection[str]) -> Callable[[_Reading], tuple[bool, float, float]]:
    def fit(reading: _Reading) -> tuple[bool, float, float]:
        top, *body = (row.cells for row in reading.rows[reading.header :])
        fitting = 1 + sum(filled_length(cells) <= len(top) <= len(cells) for cells in body)
        numeric = len(reading.numbers) / min(len(top), _JUDGED_COLUMNS)
        return _names_all(top, expected), fitting / len(reading.rows), numeric

    return fit


def _shown(cells: list[str]) -> str:
    return repr(" ".join(cells)[:60])
