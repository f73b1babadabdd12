"""CSV written in the style of the file that it came from."""

import csv
import io
from typing import IO

import polars as pl

from polars_scale.files.formats.csv.layout import Layout
from polars_scale.files.formats.encoding import compressed, write_text


def write_like(
    layout: Layout,
    rows: pl.LazyFrame,
    file: IO[bytes],
    *,
    header: str | None,
    separator: str,
    decimal_mark: str,
    compression: str | None,
) -> None:
    """Write a header as it is given, and the rows with the layout's line ends and quotes."""
    if header is not None:
        write_text(file, ["\ufeff" * layout.has_bom + header], layout.line_end, compression)
    rows.sink_csv(
        file,
        include_header=False,
        include_bom=layout.has_bom and header is None,
        separator=separator,
        line_terminator=layout.line_end,
        quote_char=layout.quote or '"',
        quote_style="necessary" if layout.quote or separator != layout.separator else "never",
        decimal_comma=decimal_mark == ",",
        **compressed(compression),
    )


def extended_header(layout: Layout, added: list[str], separator: str, *, verbatim: bool) -> str:
    """The header as the file spells it, and then any new names."""
    added = [""] * bool(layout.has_extra_separator and added) + added
    if not verbatim or separator != layout.separator:
        return joined([*(layout.header or ()), *added], separator)
    return layout.header_text + (joined(["", *added], separator) if added else "")


def joined(cells: list[str], separator: str) -> str:
    """One line of CSV, without its end."""
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
