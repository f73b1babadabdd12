"""Text files as lines and bytes: their encoding and their compression."""

from __future__ import annotations

import gzip
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.errors import DataError
from polars_scale.files.formats.base import option

_BYTES_A_BLOCK, _LINES_A_BLOCK = 1 << 19, 1 << 14


class TextFile(NamedTuple):
    """A text file, and how to turn its bytes into text."""

    path: Path
    compression: str | None = None
    encoding: str = "utf8"
    line_end: str | None = None
    """A character that ends lines in place of the usual ones."""

    @property
    def is_utf8(self) -> bool:
        """Whether Polars can read it as it is."""
        return self.encoding.lower().replace("-", "") in ("utf8", "utf8sig")

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        """The lines, with their ends."""
        if self.compression not in (None, "gzip") and self.is_utf8:
            blocks = (io.StringIO(block.decode(), newline="") for block in self.blocks())
            yield chain.from_iterable(blocks)
            return
        with self._open() as file:
            end = self.line_end
            yield (f"{own}\n" for line in file for own in line.split(end)) if end else file

    @contextmanager
    def as_utf8(self) -> Iterator[TextFile]:
        """This file, or a temporary copy in UTF-8."""
        if self.is_utf8:
            yield self
            return
        with self._open() as file, temporary_text() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield TextFile(Path(copy.name))

    def lazy_lines(self) -> pl.LazyFrame:
        """The lines of a UTF-8 file in the column `line`. A blank one is null."""
        return pl.scan_csv(
            self.path,
            has_header=False,
            separator="\x1f",
            quote_char=None,
            schema={"line": pl.String},
            truncate_ragged_lines=True,
            glob=False,
        )

    def blocks(self) -> Iterator[bytes]:
        """A UTF-8 file in blocks of whole lines. Polars unpacks it if it is compressed."""
        if self.compression:
            for batch in unstable.batches(self.lazy_lines(), _LINES_A_BLOCK):
                block = io.BytesIO()
                batch.write_csv(block, include_header=False, quote_style="never")
                yield block.getvalue()
            return
        with self.path.open("rb") as file:
            while own := file.read(_BYTES_A_BLOCK):
                yield own + file.readline()

    @contextmanager
    def naming_the_encoding(self) -> Iterator[None]:
        """Turn an error in decoding into one that names the option."""
        try:
            yield
        except (UnicodeError, pl.exceptions.ComputeError) as error:
            if isinstance(error, UnicodeError) or "invalid utf" in str(error).lower():
                raise DataError(
                    f"the text is not in the encoding {self.encoding}; name its encoding (such "
                    f"as cp932, cp1252 or utf-16) with {option('encoding', 'cp932')}"
                ) from None
            raise

    def _open(self) -> IO[str]:
        if self.compression not in (None, "gzip"):
            raise DataError(f"text compressed with {self.compression} must be UTF-8; unpack it")
        opener: Any = gzip.open if self.compression else open
        encoding, lossy, _ = self.encoding.partition("-lossy")
        errors = "replace" if lossy else "strict"
        file: IO[str] = opener(self.path, "rt", encoding=encoding, errors=errors, newline="")
        return file


def without_bom(lines: Iterator[str]) -> Iterator[str]:
    """The lines, less any byte-order mark."""
    first = next(lines, "").removeprefix("\ufeff")
    return chain([first] if first else [], lines)


def write_text(file: IO[bytes], lines: list[str], end: str, compression: str | None) -> None:
    """Append lines to a file, each followed by `end`."""
    pl.DataFrame({"line": lines}).write_csv(
        file,
        include_header=False,
        quote_style="never",
        line_terminator=end,
        **compressed(compression),
    )


def compressed(compression: str | None) -> dict[str, Any]:
    """The options that make a Polars writer compress."""
    return {"compression": compression or "uncompressed", "check_extension": False}


@contextmanager
def temporary_text() -> Iterator[IO[str]]:
    """A UTF-8 file that only this user can read, and that is deleted afterwards."""
    with (
        TemporaryDirectory() as folder,
        Path(folder, "copy").open("w", encoding="utf8", newline="") as file,
    ):
        yield file
