"""Last rows of a CSV file that are not data: a total, a note, or a row that was cut short."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.expressions import column
from polars_scale.files.formats.csv.layout import Layout
from polars_scale.files.formats.csv.records import filled_length, read_records
from polars_scale.files.formats.text import LINES_A_BATCH
from polars_scale.files.numbers import (
    Notation,
    UnreadableCellError,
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

    An average or a note may follow a labelled one.
    """
    rows = [row for row in rows if any(map(looks_like_number, row.cells))]
    if rows and layout.has_labels and not rows[0].cells[0].strip():
        return rows[0]
    labelled = (row for row in rows if any(len(c) < 40 and _TOTAL.search(c) for c in row.cells))
    return next(labelled, None)


def times_summed(cells: pl.LazyFrame, name: str, total: str, notation: Notation) -> int:
    """How often the cells above `total`, the last, add up to it: twice with subtotals, or 0."""
    mark = notation.decimal_mark[:1] or "."
    notations = {"": notation._replace(dtype=pl.Float64(), decimal_mark=mark)}

    def sum_of(rows: pl.DataFrame) -> float:
        return float(parse_columns(notations, rows).to_series().fill_nan(None).sum())

    try:
        claimed = sum_of(pl.DataFrame({"": [total]}))
        batches = unstable.batches(cells.select(column(name).alias("")), LINES_A_BATCH)
        others = sum(map(sum_of, batches)) - claimed
    except UnreadableCellError:
        return 0
    last_digit = 10.0 ** -sum(map(str.isdigit, total.partition(mark)[2]))
    least, most = (share * abs(claimed) for share in _TOLERANCES)
    tolerance = min(max(1.5 * last_digit, least), most)
    return next((n for n in (1, 2) if abs(others - n * claimed) < tolerance), 0)
