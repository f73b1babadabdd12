"""JSON with an object for each row: one a line (NDJSON), or all in one array."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import compress, islice
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.exceptions import ComputeError

from polars_scale.errors import DataError
from polars_scale.files.formats.base import Description, FileType, Format, Origins
from polars_scale.files.formats.encoding import (
    TextFile,
    compressed,
    temporary_text,
    without_bom,
    write_text,
)
from polars_scale.files.formats.text import LINES_A_BATCH, TextFormat
from polars_scale.kernels.threads import blocks, in_parallel

# How a field's value starts in the file's text, or an element of it if it is a list.
_NUMBER = "[-0-9]|NaN|Infinity"
_NOT_TEXT = r'[\s\[]*(?:"(?:[^"\\]|\\.)*"\s*,[\s\[]*)*[-0-9tf{]'
_WIDE_INTEGER = r"(?:\[[^\]]*?[\s,\[]|\[)?-?[0-9]{16}"
_NAMES_A_PATTERN, _BLOCKS_AT_ONCE, _LARGE = 200, 32, 1 << 22


class NdjsonFormat(TextFormat):
    """Newline-delimited JSON. Types come from all rows, so that no late field or float is lost."""

    scanner = staticmethod(pl.scan_ndjson)

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        super().__init__(path, file_type, options)
        self._schema: pl.Schema | None = None
        self._is_irregular = False

    @property
    def names(self) -> list[str]:
        if self._schema is not None:
            return self._schema.names()
        with self._cells() as cells:
            return cells.collect_schema().names()

    def describe(self, *, thorough: bool) -> Description:
        """A field that mixes numbers with text is surveyed. So is any, if no number is bare."""
        with self._cells() as cells:
            stored = dict(cells.collect_schema())
            text = [name for name, dtype in stored.items() if dtype == pl.String]
            mixed = []
            # A search for all fields at once comes first, since it nearly always finds nothing.
            if thorough and any(self._any_line(_has_field(text, _NUMBER))):
                found = self._any_line([_has_field([name], _NUMBER)[0] for name in text])
                mixed = list(compress(text, found))
            if thorough and not mixed and not any(t.is_numeric() for t in stored.values()):
                return Description(stored, {}, self._survey(cells, text))
            return Description(stored, self._survey(cells, mixed))

    def must_be_copied(self, target: FileType) -> bool:
        """Polars gives a field one type: text if it mixes types, and a float if it is too wide."""
        if target.format is not type(self) or not self._is_read_as_stored:
            return False
        with self._cells() as cells:
            fields = list(_fields(cells.collect_schema()))
        suspects = {
            _NOT_TEXT: {name for name, dtype in fields if dtype == pl.String},
            f"true|false|{_WIDE_INTEGER}": {name for name, dtype in fields if dtype.is_float()},
            "true|false": {name for name, dtype in fields if dtype.is_integer()},
        }
        tests = [test for value, own in suspects.items() for test in _has_field(own, value)]
        return self._is_irregular or bool(tests and self._any_line([pl.any_horizontal(tests)])[0])

    def copy(
        self, changes: Iterator[pl.DataFrame], file: IO[bytes], target: FileType, origins: Origins
    ) -> None:
        records = self._records()
        changed = (
            json.dumps(record | row, ensure_ascii=False, separators=(",", ":"))
            for rows in changes
            for row, record in zip(json.loads(rows.write_json()), records, strict=False)
        )
        self._write_records(changed, file, target)

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        rows.sink_ndjson(file, **compressed(target.compression))

    def _write_records(self, records: Iterator[str], file: IO[bytes], target: FileType) -> None:
        while lines := list(islice(records, LINES_A_BATCH)):
            write_text(file, lines, "\n", target.compression)

    def _where(self, index: int) -> str:
        return f"record {index + 1}"

    @contextmanager
    def _cells(self) -> Iterator[pl.LazyFrame]:
        """Python's parser also reads a byte-order mark and NaN, and names the line of an error."""
        with self.file.naming_the_encoding(), ExitStack() as stack:
            cells = None
            if not self._is_irregular:
                with suppress(ComputeError):
                    cells = self._scan(stack.enter_context(self.file.as_utf8()))
            if cells is None:
                self._is_irregular, copy = True, stack.enter_context(temporary_text())
                copy.writelines(f"{json.dumps(own)}\n" for own in self._records(parse_constant=str))
                copy.flush()
                if not copy.tell():
                    raise DataError("the file is empty")
                cells = self._scan(TextFile(Path(copy.name)))
            try:
                yield cells
            except ComputeError:
                self._refuse_bad_record(cells.collect_schema())
                raise

    def _refuse_bad_record(self, schema: pl.Schema) -> None:
        """Name the first record that is not JSON, or that has a Boolean among numbers."""
        numbers = [name for name, dtype in schema.items() if dtype.is_numeric()]
        for index, record in enumerate(self._records()):
            for name in (name for name in numbers if isinstance(record.get(name), bool)):
                raise DataError(
                    f"{self._where(index)}: column {name!r} holds {json.dumps(record[name])}, "
                    "which is not a number; correct it"
                )

    def _scan(self, file: TextFile) -> pl.LazyFrame:
        pattern = glob.escape(str(file.path))
        if self._schema is None and not self.options and file.path.stat().st_size > _LARGE:
            self._schema = _schema_of(file)
        elif self._schema is None:
            options: dict[str, Any] = {"infer_schema_length": None, **self.options}
            options.pop("row_index_name", None)
            options.pop("include_file_paths", None)
            self._schema = pl.scan_ndjson(pattern, **options).collect_schema()
        return pl.scan_ndjson(pattern, **{**self.options, "schema": self._schema})

    def _records(self, **options: Any) -> Iterator[dict[str, Any]]:
        with self.file.lines() as lines:
            for number, line in enumerate(without_bom(lines), 1):
                if line.strip():
                    yield _parsed(line, f"line {number}", dict, options)

    def _any_line(self, tests: list[pl.Expr]) -> tuple[bool, ...]:
        """For each test, whether a line of the file's text passes it."""
        if not tests:
            return ()
        with self.file.as_utf8() as file:
            found = (test.any().alias(str(i)) for i, test in enumerate(tests))
            return file.lazy_lines().select(found).collect(engine="streaming").row(0)


class JsonArrayFormat(NdjsonFormat):
    """One JSON array, which is read into memory whole."""

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        super().__init__(path, file_type, options)
        self._is_irregular = True

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        write_text(file, [rows.collect().write_json()], "\n", target.compression)

    def _write_records(self, records: Iterator[str], file: IO[bytes], target: FileType) -> None:
        write_text(file, ["[" + ",\n".join(records) + "]"], "\n", target.compression)

    def _records(self, **options: Any) -> Iterator[dict[str, Any]]:
        with self.file.lines() as lines:
            records = _parsed("".join(without_bom(lines)), "the file", list, options)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise DataError(f"record {number} is not a JSON object")
            yield record


def _schema_of(file: TextFile) -> pl.Schema:
    """Polars infers types on one core, so find the blocks that show new ones, and give it those."""

    def infer(text: bytes) -> pl.Schema:
        return pl.scan_ndjson(text, infer_schema_length=None).collect_schema()

    examples: dict[tuple[str, pl.DataType], bytes] = {}
    unread = file.blocks()
    while texts := list(islice(unread, _BLOCKS_AT_ONCE)):
        for text, schema in zip(texts, in_parallel(infer, texts), strict=True):
            for field in schema.items():
                examples.setdefault(field, text)
    return infer(b"".join(dict.fromkeys(examples.values())))


def _parsed(text: str, place: str, kind: type, options: Mapping[str, Any]) -> Any:
    try:
        value = json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{place} is cut short, or is not valid JSON: {error.msg}, at "
            f"{text[max(error.pos - 20, 0) : error.pos + 20].strip()!r}"
        ) from None
    except RecursionError:
        raise DataError(f"{place} is nested too deeply") from None
    if not isinstance(value, kind):
        raise DataError(f"{place} is not a JSON object")
    return value


def _fields(schema: Mapping[str, Any]) -> Iterator[tuple[str, pl.DataType]]:
    """The name and the type of every field at any depth. A list counts as its elements."""
    for name, dtype in schema.items():
        while isinstance(dtype, pl.List):
            dtype = dtype.inner
        yield from _fields(dtype.to_schema()) if isinstance(dtype, pl.Struct) else [(name, dtype)]


def _has_field(fields: Collection[str], value: str) -> list[pl.Expr]:
    """Tests for a line in which the value of one of these fields starts as a pattern does."""
    names = list(map(_name_pattern, fields))
    groups = ("|".join(names[block]) for block in blocks(len(names), _NAMES_A_PATTERN))
    return [pl.col("line").str.contains(rf"(?:{own})\s*:\s*(?:{value})") for own in groups]


def _name_pattern(name: str) -> str:
    """Matches a field's name, with or without escapes for letters beyond ASCII."""
    spellings = {json.dumps(name), json.dumps(name, ensure_ascii=False)}
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$#&~-]", r"\\\g<0>", own) for own in spellings)
