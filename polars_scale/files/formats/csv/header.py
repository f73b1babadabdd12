"""Which separator and which header explain the first rows of a CSV file best."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import compress, count, islice, pairwise
from typing import Any, NamedTuple

from polars_scale.errors import DataError
from polars_scale.files.formats.base import option
from polars_scale.files.formats.csv.records import Row, filled_length
from polars_scale.files.names import folded
from polars_scale.files.numbers import MISSING_MARKERS, looks_like_number

_JUDGED_ROWS, _JUDGED_COLUMNS = 20, 64
_PERIOD = re.compile(r"(19|20)\d\d([01]\d([0-3]\d)?)?")


class Reading(NamedTuple):
    """The first rows under one separator."""

    separator: str
    rows: list[Row]
    header: int
    """The header's place among the rows. Without a header, it is that of the first row."""
    width: int
    """The usual length of a row, without blank cells at its end."""
    numbers: list[int]
    """The places of the columns that are mostly numbers."""

    @property
    def top(self) -> list[str]:
        """The header's cells."""
        return self.rows[self.header].cells


def best_reading(
    samples: Mapping[str, list[Row]], given: Mapping[str, Any], expected: Collection[str]
) -> Reading:
    """The reading that splits the most rows as it splits its header, or else a single column.

    `samples` has the rows under each separator, in the order in which they win a tie.
    """
    readings = [_reading(mark, rows, given, expected) for mark, rows in samples.items() if rows]
    if not readings:
        raise DataError("the file is empty; it needs at least a header")
    if given.get("decimal_comma") and readings[1:] and _is_one_column(readings[-1], given):
        readings.pop()
    allows_long_rows = given.get("truncate_ragged_lines")
    valid = [own for own in readings if len(own.top) >= own.width or allows_long_rows]
    tables = [own for own in valid if len(own.top) > 1]
    if tables or len(valid) == len(readings):
        best = max(tables or valid[::-1], key=lambda own: _fit(own, expected))
        if not _has_data_for_names(best, given, expected):
            return best
        if not best.header:
            raise DataError(
                f"the first row ({_shown(best.top)}) holds numbers, not names. If the file has no "
                f"header, pass {option('has_header', False, '--no-header')}; if these are its "
                f"names, pass {option('has_header', True, '--header')}"
            )
    raise DataError(
        f"the first line ({_shown(readings[0].rows[0].cells)}) has fewer names than the rows have "
        f"cells. Add the names, or set the separator with {option('separator', ';')}. For one "
        f"column with decimal commas, pass {option('decimal_comma', True)}"
    )


def _reading(
    separator: str, rows: list[Row], given: Mapping[str, Any], expected: Collection[str]
) -> Reading:
    # The last rows with numbers show the table's shape, which titles and notes do not have.
    last = [row.cells for row in reversed(rows[1:] or rows)]
    with_numbers = (own for own in last if any(map(looks_like_number, own[:_JUDGED_COLUMNS])))
    body = list(islice(with_numbers, _JUDGED_ROWS)) or last[:_JUDGED_ROWS]
    width = _most_common(map(filled_length, body))
    numbers = [i for i in range(min(width, _JUDGED_COLUMNS)) if _mostly_numbers(body, i)]
    if not given.get("has_header", True):
        return Reading(separator, rows, 0, min(width, len(rows[0].cells)), numbers)
    is_placed = given.keys() & {"skip_rows", "skip_lines", "new_columns", "schema"}
    place = 0 if is_placed else _header_place(rows, width, numbers, expected)
    return Reading(separator, rows, place, width, numbers)


def _header_place(
    rows: list[Row], width: int, numbers: list[int], expected: Collection[str]
) -> int:
    """The header has the expected names, or else it names the columns that hold numbers."""
    is_data = (_is_data(row.cells, width, numbers) for row in rows)
    first_data = next(compress(count(), is_data), len(rows))

    def follows_a_gap(place: int) -> bool:
        return rows[place - 1].end < rows[place].start

    # Names such as "2026", and details such as "Year,2026" above a gap, can pass for data.
    for place, (cells, _, _) in enumerate(rows if expected else ()):
        is_possible = len(cells) >= width and (place <= first_data or follows_a_gap(place))
        if is_possible and _has_names(cells, expected):
            return place

    def merit(place: int) -> tuple[bool, int, bool]:
        cells = rows[place].cells
        if len(cells) < width:
            return False, 0, False
        named = sum(cells[i].strip() not in MISSING_MARKERS for i in numbers if i)
        return True, named, filled_length(cells) >= width

    place = max(range(first_data), key=merit, default=0)
    # A title can look as good as the header, but then a blank line parts them.
    for below in range(place + 1, first_data if numbers else 0):
        if not follows_a_gap(below) or merit(below) < merit(place) or not merit(below)[0]:
            break
        if rows[below].cells[numbers[0]].strip() not in MISSING_MARKERS:
            place = below
    return place


def _has_data_for_names(
    reading: Reading, given: Mapping[str, Any], expected: Collection[str]
) -> bool:
    """Whether the header looks like a row of data, and the caller has not said that it is none."""
    top = reading.top
    is_vouched_for = given.keys() & {"has_header", "new_columns", "schema"} or (
        expected and _has_names(top, expected)
    )
    # pandas names an only column "0", and its index not at all.
    if is_vouched_for or top in (["0"], ["", "0"]) or len(reading.rows) == 1:
        return False
    return _is_data(top, len(top), reading.numbers)


def _fit(reading: Reading, expected: Collection[str]) -> tuple[bool, float, float]:
    """Whether it has the expected names, and its shares of fitting rows and numeric columns."""
    size, rows = len(reading.top), reading.rows
    fitting = sum(
        filled_length(cells) <= size <= len(cells) for cells, _, _ in rows[reading.header :]
    )
    numeric = len(reading.numbers) / min(size, _JUDGED_COLUMNS)
    return _has_names(reading.top, expected), fitting / len(rows), numeric


def _has_names(cells: list[str], expected: Collection[str]) -> bool:
    return len(cells) >= len(expected) and set(map(folded, cells)) >= set(map(folded, expected))


def _is_data(cells: list[str], width: int, numbers: list[int]) -> bool:
    """Whether a full row has numbers where the other rows do, and they are not labels."""
    own = (cells[i].strip() for i in numbers if i < len(cells))
    values = [cell for cell in own if cell not in MISSING_MARKERS]
    if len(cells) < width or not values or not all(map(looks_like_number, values)):
        return False
    if filled_length(cells) <= 2 < width - 1:  # This is a padded line such as "Year,2026,,,".
        return False
    return len(values) < 2 or not _are_labels(values, cells)


def _are_labels(values: list[str], cells: list[str]) -> bool:
    """Whether a row's numbers count from 0 as pandas' names do, or rise as periods or a scale."""
    names = cells[1:] if cells[0] == "" else cells
    if any(own == list(map(str, range(len(own)))) for own in (values, names)):
        return True
    with suppress(ValueError):
        rises = all(a < b for a, b in pairwise(map(float, values)))
        return rises and (all(map(_PERIOD.fullmatch, values)) or len(values) > 7)
    return False


def _mostly_numbers(body: list[list[str]], place: int) -> bool:
    cells = [row[place] for row in body if place < len(row)]
    present = [cell for cell in cells if cell.strip() not in MISSING_MARKERS]
    return bool(present) and 2 * sum(map(looks_like_number, present)) >= len(present)


def _most_common(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value))


def _is_one_column(commas: Reading, given: Mapping[str, Any]) -> bool:
    """With decimal commas, a first line of one cell says that the commas separate nothing."""
    return len(commas.rows[0].cells) <= 1 + (not given.get("has_header", True)) and all(
        len(row.cells) <= 2 and "," not in "".join(row.cells) for row in commas.rows
    )


def _shown(cells: list[str]) -> str:
    return repr(" ".join(cells)[:60])
