"""What every format can do: give its columns, read its rows, and write them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple, TypeVar

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.files.survey import Survey

Result = TypeVar("Result")

_NARROW, _CELLS_A_BATCH, _FEWEST_ROWS, _MOST_ROWS = 64, 1 << 20, 1 << 8, 1 << 17

# With one of these options, the rows that are read are no longer the file's own.
_RESHAPING = {"n_rows", "row_index_name", "schema", "schema_overrides", "include_file_paths"}


class FileType(NamedTuple):
    """A format, the extension that names it, and the compression around a text format."""

    format: type[Format]
    extension: str
    compression: str | None = None

    @property
    def is_writable(self) -> bool:
        """Polars cannot write the others, or would drop their metadata."""
        return self.extension not in (".avro", ".arrows") and self.compression != "zlib"


class Scan(NamedTuple):
    """A file's rows, and the step that parses the numbers which a batch still holds as text."""

    rows: pl.LazyFrame
    parse: Callable[[pl.DataFrame], pl.DataFrame] | None = None

    def through(self, step: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.LazyFrame:
        """The rows after a step on each batch, which sees every column."""
        empty = self.rows.collect_schema().to_frame()
        schema = step(empty).schema
        if empty.width <= _NARROW:
            return self.rows.map_batches(
                step,
                schema=schema,
                streamable=True,
                predicate_pushdown=False,
                projection_pushdown=False,
            )
        # Polars reads a megabyte at a time. In a wide file that is a few rows, and a step's work
        # on each column of each batch would grow with the square of the width.
        size = rows_a_batch(empty.width)
        return unstable.from_batches(lambda: map(step, unstable.batches(self.rows, size)), schema)


class Description(NamedTuple):
    """A file's columns as they are stored, and what the cells show of those stored as text."""

    stored: dict[str, pl.DataType]
    surveys: dict[str, Survey]
    quoted: Mapping[str, Survey] = {}
    """The surveys of a JSON file that has no number outside quotes."""


class Format:
    """One file, and the options for reading it. It pickles, with all that it has learned."""

    scanner: ClassVar[Callable[..., Any]]
    """The Polars function that takes the user's options."""
    own_options: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        self.path, self.file_type = path, file_type
        self.options = {name: value for name, value in options.items() if self.takes(name)}
        self.expected: Collection[str] = ()
        """The columns that the caller named."""
        self.table_types: Mapping[str, pl.DataType] = {}
        """The types that all the files of a table agree on, where they were surveyed."""

    @classmethod
    def takes(cls, option: str) -> bool:
        """Whether a reading option applies to this format."""
        return option in cls.own_options or option in _parameters(cls.scanner)

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return self._rows().collect_schema().names()

    @property
    def index_columns(self) -> list[str]:
        """The columns in which pandas saved its index."""
        return []

    def describe(self, *, thorough: bool) -> Description:
        """The columns. Text is surveyed in every row if `thorough`, and else in the first rows."""
        return Description(dict(self._rows().collect_schema()), {})

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[Scan]:
        """The rows, where the columns in `numbers` are wanted as numbers."""
        yield Scan(self._rows())

    def read(
        self, work: Callable[[Scan], Result], numbers: Collection[str], *, keep_text: bool = False
    ) -> Result:
        """`work` on a scan. A format may try a quick scan first, so `work` may be run again.

        With `keep_text`, the rows keep every cell's text until they are parsed.
        """
        with self.scan(numbers) as scan:
            return work(scan)

    def must_be_copied(self, target: FileType) -> bool:
        """Whether writing it through Polars would alter columns that we do not scale."""
        return False

    def copy(
        self, changes: Iterator[pl.DataFrame], file: IO[bytes], target: FileType, origins: Origins
    ) -> None:
        """Write the file's own records, with the columns of `changes` replaced or added."""
        raise NotImplementedError

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        """Write rows that came from `source`, keeping what this format can of its style."""
        raise NotImplementedError

    def _rows(self) -> pl.LazyFrame:
        raise NotImplementedError

    @property
    def _is_read_as_stored(self) -> bool:
        return _RESHAPING.isdisjoint(self.options) and not self.options.get("ignore_errors")


Origins = Mapping[str, str]
"""For each scaled column of an output, the column of the input that it came from."""


def option(name: str, example: object, flag: str = "") -> str:
    """A reading option as the library and the command spell it."""
    return f'read_options={{"{name}": {example!r}}} ({flag or "--" + name.replace("_", "-")})'


def rows_a_batch(width: int) -> int:
    """Enough rows that the work on a column outweighs the call, and few enough to stay small."""
    return min(max(_CELLS_A_BATCH // max(width, 1), _FEWEST_ROWS), _MOST_ROWS)


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
