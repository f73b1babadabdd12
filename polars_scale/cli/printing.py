"""Tables and reports as text that is safe to show in a terminal."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import click
import polars as pl

import polars_scale as ps
from polars_scale.scheduler.table import Table

_MOST_FILES, _MOST_COLUMNS = 3, 40


def print_table(table: pl.DataFrame, *, as_json: bool) -> None:
    """Print aligned columns, or a JSON list of objects."""
    if as_json:
        click.echo(printable_json(table.write_json()))
        return
    columns = []
    for series in table:
        cells = [plain(series.name), *map(_cell, series)]
        widths = [_width(cell) for cell in cells]
        widest, on_left = max(widths), series.dtype.is_numeric()
        pads = (" " * (widest - width) for width in widths)
        columns.append(
            [pad + cell if on_left else cell + pad for cell, pad in zip(cells, pads, strict=True)]
        )
    click.echo("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def printable_json(text: str) -> str:
    """The same JSON, with escapes for the control characters that it may hold as they are."""
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text.rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return "null" if value is None else plain(unicodedata.normalize("NFC", str(value)))


def plain(text: str) -> str:
    """Control characters spelled out, so that data cannot drive the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def _width(text: str) -> int:
    return (
        len(text)
        if text.isascii()
        else sum(
            1 + (unicodedata.east_asian_width(c) in "WF")
            for c in text
            if not unicodedata.combining(c)
        )
    )


def describe_fit(
    table: Table, scaler: ps.Scaler, exclude: Sequence[str], fit_on: str | None, weights: str | None
) -> list[str]:
    """The files, rows and columns that a fit used, and the columns that it left, with the cause."""
    used, identifiers = {*scaler.columns, *scaler.by, fit_on, weights}, table.never_selected

    def left(name: str, dtype: pl.DataType) -> str:
        survey = table.columns.surveys.get(name)
        if name in exclude or name in identifiers:
            return f"{name} ({'excluded' if name in exclude else 'a folder key or an index'})"
        if dtype == pl.String and survey and survey.numbers:
            return f"{name} (text, with {_counted(survey.numbers, 'number')})"
        kind = {pl.Null: "empty", pl.String: "text"}.get(type(dtype), dtype.base_type())
        return f"{name} ({'in no step' if dtype.is_numeric() else kind})"

    names = [file.name for file in table.files]
    lists = {
        "scaled": scaler.columns,
        "grouped by": scaler.by,
        "fitted on": [fit_on] if fit_on else [],
        "weighted by": [weights] if weights else [],
        "left": [left(n, dtype) for n, dtype in table.columns.schema.items() if n not in used],
    }
    return [
        f"read {_counted(table.count_rows(), 'row')} from {_counted(len(names), 'file')}: "
        + _shortened(names, _MOST_FILES),
        *(f"{label}: {_shortened(own, _MOST_COLUMNS)}" for label, own in lists.items() if own),
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _shortened(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)
