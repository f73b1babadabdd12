"""Last rows of a CSV file that are not data: a total, a note, or a row that was cut short."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_scale.bridge import unstable
from polars_scale.files.formats.base import rows_a_batch
from polars_scale.files.formats.csv.layout import Layout
from polars_scale.files.formats.csv.records import filled_length, read_records
from polars_scale.files.numbers import (
    Notation,
    UnreadableCellError,
    by_name,
    looks_like_number,
    parse_columns,
)

_MOST_ROWS = 10
_TOTAL = re.compile(
    r"\b((sub)?totals?|total[et]|totaal|totaux|sum|summ?[ae]|soma|somme|overall|all|(ins)?gesamt\w*"
    r"|razem|celkem|toplam|yhteensä|i alt|итого|всего)\b|[合总總][计計]|^計$|합계",
    re.IGNORECASE,
)
# A spreadsheet rounds cells for display, so their sum is only near the total that it shows.
# It may be off by one in its last digit, within these shares of the total.
_TOLERANCES = 0.002, 0.02


class LastRow(NamedTuple):
    """One of the last rows that are not blank."""

    cells: list[str]
    rows_below: int
    has_line_end: bool


def last_rows(backwards: Iterable[str], layout: Layout, comment: str | None) -> list[LastRow]:
    """A few rows from the last one up, given the lines in that order."""
    rows: list[LastRow] = []
    held: list[str] = []
    quotes = below = 0
    for line in (line for line in backwards if not line.startswith(comment or ())):
        held.append(line)
        quotes += line.count(layout.quote) if layout.quote else 0
        if quotes % 2 == 0:
            cells: list[str] = next(
                read_records(reversed(held), layout.separator, layout.quote), []
            )
            if filled_length(cells):
                rows.append(LastRow(cells, below, held[0].endswith("\n")))
            if len(rows) >= min(layout.sampled_rows, _MOST_ROWS):
                break
            held, below = [], below + 1
    return rows


def first_short_row(rows: list[LastRow], layout: Layout) -> LastRow | None:
    """The first of the short rows that end a file, if they are cut or are notes.

    Some programs leave out the empty cells at the end of every row, but they do end its line.
    """
    width = layout.width - layout.has_extra_separator
    short = list(takewhile(lambda row: len(row.cells) < width, rows))
    if not short or (layout.is_ragged and short[0].has_line_end):
        return None
    return short[0 if layout.is_ragged else -1]


def possible_total(rows: list[LastRow], layout: Layout) -> LastRow | None:
    """The last row of numbers that is labelled as a total, or is alone in having no label.

    An average or a note may follow one whose label comes first in its row.
    """
    rows = [row for row in rows if any(map(looks_like_number, row.cells))]
    for row in rows:
        labels = row.cells if row is rows[0] else row.cells[:1]
        is_unlabelled = row is rows[0] and layout.has_labels and not row.cells[0].strip()
        if is_unlabelled or names_a_total(labels):
            return row
    return None


def names_a_total(cells: list[str]) -> bool:
    """Whether a cell is a label such as "Total"."""
    return any(len(cell) < 40 and _TOTAL.search(cell) for cell in cells)


def summed_column(
    cells: pl.LazyFrame,
    totals: Mapping[str, str],
    notations: Mapping[str, Notation],
    is_labelled: bool,
) -> tuple[str, bool] | None:
    """A column whose last cell is the sum of the others, and whether they include subtotals.

    Only a row that is labelled as a total is tried as a total of subtotals.
    """
    marks = {name: own.decimal_mark[:1] or "." for name, own in notations.items()}

    def sum_of(name: str, text: pl.Series) -> float:
        notation = notations[name]._replace(dtype=pl.Float64(), decimal_mark=marks[name])
        with suppress(UnreadableCellError):
            numbers = parse_columns({"": notation}, text.to_frame("")).to_series()
            return float(numbers.fill_nan(None).sum())
        return math.nan

    sums = dict.fromkeys(totals, 0.0)
    for rows in unstable.batches(cells.select(cs.by_name(totals)), rows_a_batch(len(totals))):
        sums = {name: sums[name] + sum_of(name, text) for name, text in by_name(rows).items()}
    for name, total in totals.items():
        claimed = sum_of(name, pl.Series([total]))
        last_digit = 10.0 ** -sum(map(str.isdigit, total.partition(marks[name])[2]))
        least, most = (share * abs(claimed) for share in _TOLERANCES)
        for copies in (2, 3) if is_labelled else (2,):
            if abs(sums[name] - copies * claimed) < min(max(1.5 * last_digit, least), most):
                return name, copies == 3
    return None
