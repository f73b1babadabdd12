"""The text of a CSV file in a form that Polars reads row for row."""

from __future__ import annotations

import codecs
import io
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

from polars.exceptions import ComputeError

from polars_scale.errors import DataError
from polars_scale.files.formats.csv import repair
from polars_scale.files.formats.csv.footer import LastRow, last_rows
from polars_scale.files.formats.csv.layout import Layout
from polars_scale.files.formats.csv.quotes import QuoteCheck
from polars_scale.files.formats.encoding import TextFile, temporary_text, without_bom


class Readable(NamedTuple):
    """A file for Polars to scan, and the lines to skip above its header."""

    path: Path
    skip: int


class Body:
    """The file itself if it is standard CSV in UTF-8, and otherwise a temporary copy that is."""

    def __init__(self, file: TextFile, layout: Layout, given: Mapping[str, Any]) -> None:
        self._file, self._layout, self._given = file, layout, given
        self.last_rows: list[LastRow] | None = None
        """Known once all of the text has been inspected."""
        self.style: str | None = None
        """The style of quotes that a repair found."""
        self.needs_repair = bool(
            layout.has_old_line_ends
            or layout.has_extra_separator
            or given.get("skip_footer")
            or file.line_end
        )

    @property
    def unchecked(self) -> Readable | None:
        """The file itself, if it is compressed and may yet prove to be standard."""
        is_due = self.last_rows is None and not self.needs_repair
        if is_due and self._file.compression and self._file.is_utf8:
            return Readable(self._file.path, self._layout.title_lines)
        return None

    @contextmanager
    def readable(self) -> Iterator[Readable]:
        """Inspect the text if that is still due, and give a file with standard quotes."""
        if not self.needs_repair:
            with self._file.as_utf8() as file:
                if self.last_rows is None:
                    self.inspect(file)
                if not self.needs_repair:
                    try:
                        yield Readable(file.path, self._layout.title_lines)
                    except ComputeError:
                        with self._repaired():  # Polars does not name a bad row, and this does.
                            raise
                    return
        with self._repaired() as path:
            if self.last_rows is None:
                self.last_rows = self._read_through(TextFile(path), QuoteCheck(self._layout))
            yield Readable(path, 0)

    def inspect(self, file: TextFile) -> None:
        """Read all of the text, to check its quotes and find its last rows."""
        check = QuoteCheck(self._layout)
        rows = self._read_through(file, check)
        self.needs_repair = not check.is_standard
        self.last_rows = None if self.needs_repair else rows

    def _read_through(self, file: TextFile, check: QuoteCheck) -> list[LastRow]:
        blank = b" \r\n" + self._layout.separator.encode()
        tail: deque[bytes] = deque(maxlen=2)
        blank_lines = 0
        for block in file.blocks():
            check.add(block if tail else block.removeprefix(codecs.BOM_UTF8))
            if block[:1].strip(blank) or block.strip(blank):
                tail.append(block)
                blank_lines = 0
            else:
                blank_lines += block.count(b"\n")
        if not check.is_standard and not self.needs_repair:
            return []
        lines = map(bytes.decode, reversed(io.BytesIO(b"".join(tail)).readlines()))
        backwards = chain(repeat("\n", blank_lines), lines)
        return last_rows(backwards, self._layout, self._given.get("comment_prefix"))

    @contextmanager
    def _repaired(self) -> Iterator[Path]:
        """A copy with standard quotes, by the first style of quotes that explains every row."""
        errors = []
        for style in [self.style] if self.style else repair.QUOTING_STYLES:
            with temporary_text() as copy:
                try:
                    with self._file.lines() as lines:
                        repair.rewrite(without_bom(lines), copy, self._layout, style, self._given)
                except repair.BadRowError as error:
                    errors.append(error)
                    continue
                self.style = style
                yield Path(copy.name)
                return
        raise DataError(str(max(reversed(errors), key=lambda error: error.row)))
