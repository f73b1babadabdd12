"""A source as the partitions of one table: frames, and files with the keys of their folders."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
from polars.exceptions import PanicException, PolarsError

from polars_scale.errors import DataError
from polars_scale.files.discovery import Found, absolute, each_once, find_files
from polars_scale.files.formats.base import Description, Result, Scan
from polars_scale.files.formats.csv.format import CsvFormat
from polars_scale.files.formats.registry import type_of
from polars_scale.files.formats.text import TextFormat
from polars_scale.files.keys import typed_folder_keys
from polars_scale.files.names import respellings

OneSource = pl.DataFrame | pl.LazyFrame | str | os.PathLike[str]
Source = OneSource | Sequence[OneSource]

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class FolderKey(NamedTuple):
    """The value of a `key=value` folder."""

    text: str | None
    value: Any
    dtype: pl.DataType


class FramePartition:
    """A DataFrame or a LazyFrame."""

    is_csv = is_text = False

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self.frame = frame

    def describe(self, *, thorough: bool) -> Description:
        """The columns."""
        return Description(dict(self.frame.collect_schema()), {})

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows."""
        yield self.frame.lazy()

    def read(self, work: Callable[[pl.LazyFrame], Result], numbers: Collection[str] = ()) -> Result:
        """`work` on the rows."""
        return work(self.frame.lazy())


class FilePartition:
    """A file, under the table's names for its columns. Every error in reading it names it."""

    def __init__(self, found: Found, options: Mapping[str, Any], *, is_in_folder: bool) -> None:
        self.name, self.is_in_source_folder = str(found.path), is_in_folder
        self.path, self.root = absolute(found.path), absolute(found.root)
        if not self.path.is_relative_to(self.root):  # A glob may climb out with "..".
            self.root = self.path.parent
        with self.naming_errors():
            file_type = type_of(self.path)
        self.format = file_type.format(self.path, file_type, options)
        self.is_csv = isinstance(self.format, CsvFormat)
        self.is_text = isinstance(self.format, TextFormat)
        self.folder_keys: dict[str, FolderKey] = {}
        self.own_names: dict[str, str] = {}
        """The file's spelling of each column that the table spells differently."""
        self.conflicts: Mapping[str, str] = {}
        """Why a column cannot be read as numbers together with the table's other files."""

    @cached_property
    def keys_in_path(self) -> dict[str, FolderKey]:
        """The folder keys that the file itself lacks."""
        own = {*self.format.names, *self.own_names} if self.folder_keys else ()
        return {name: key for name, key in self.folder_keys.items() if name not in own}

    @property
    def last_folders(self) -> list[str]:
        """The `key=value` folders directly above the file."""
        return last_key_folders(Path(self.name).parent) if self.folder_keys else []

    @property
    def identifiers(self) -> list[str]:
        """Its folder keys and its pandas index. A folder higher up may share a column's name."""
        near = [unquote(folder.partition("=")[0]) for folder in self.last_folders]
        with self.naming_errors():
            return [*near, *self.keys_in_path, *self.format.index_columns]

    def adopt_names(self, names: Collection[str], description: Description) -> Description:
        """Answer to these names, where a text file has them in another letter case.

        Returns the file's description under those names, and with its folder keys.
        """
        if self.is_text:
            self.own_names = respellings(description.stored, names)
        new = {own: name for name, own in self.own_names.items()}
        with self.naming_errors():
            keys = {name: key.dtype for name, key in self.keys_in_path.items()}
        return Description(
            {new.get(name, name): dtype for name, dtype in description.stored.items()} | keys,
            {new.get(name, name): survey for name, survey in description.surveys.items()},
        )

    def own_numbers(self, numbers: Collection[str]) -> list[str]:
        """The file's names for the columns that are to be read as numbers."""
        for name in self.conflicts.keys() & set(numbers):
            raise DataError(self.conflicts[name])
        return self.as_own(numbers)

    def as_own(self, names: Collection[str]) -> list[str]:
        """The file's names for these columns."""
        return [self.own_names.get(name, name) for name in names]

    def describe(self, *, thorough: bool) -> Description:
        """The file's own columns, as it spells them."""
        with self.naming_errors():
            return self.format.describe(thorough=thorough)

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows, with the columns in `numbers` parsed."""
        with self.naming_errors(), self.format.scan(self.own_numbers(numbers)) as scan:
            yield self._completed(scan)

    def read(self, work: Callable[[pl.LazyFrame], Result], numbers: Collection[str] = ()) -> Result:
        """`work` on the rows of `scan`. It is quicker, but may run `work` again from the start."""
        with self.naming_errors():
            return self.format.read(
                lambda scan: work(self._completed(scan)), self.own_numbers(numbers)
            )

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file's name before any error about its data."""
        try:
            yield
        except (PolarsError, PanicException, OSError, EOFError, zlib.error) as error:
            kind = type(error) if isinstance(error, DataError | OSError) else DataError
            raise kind(f"{self.name}: {error}") from error

    def _completed(self, scan: Scan) -> pl.LazyFrame:
        rows = scan.through(scan.parse) if scan.parse else scan.rows
        if self.own_names:
            rows = rows.rename({own: name for name, own in self.own_names.items()})
        keys = [pl.lit(key.value, key.dtype).alias(n) for n, key in self.keys_in_path.items()]
        return rows.with_columns(keys) if keys else rows


Partition = FramePartition | FilePartition


def partitions_of(source: Source, read_options: Mapping[str, Any] | None) -> list[Partition]:
    """The partitions, in order. A file counts once, however many of the sources lead to it."""
    options = dict(read_options or {})
    use_folders = options.pop("hive_partitioning", True) is not False
    items: list[FramePartition | Found] = []
    in_folders: set[Found] = set()
    for item in source if isinstance(source, list | tuple) else [source]:
        if isinstance(item, pl.DataFrame | pl.LazyFrame):
            items.append(FramePartition(item))
        elif isinstance(item, str | os.PathLike):
            found = find_files(os.fspath(item))
            items += found
            in_folders.update(found if Path(item).expanduser().is_dir() else ())
        else:
            raise TypeError(
                "a source is a Polars DataFrame or LazyFrame, a path, a glob or a list of them, "
                f"not {type(item).__module__}.{type(item).__name__}"
            )
    if not items:
        raise ValueError("the list of sources is empty")
    chosen = each_once([item for item in items if isinstance(item, Found)])
    files = {own: FilePartition(own, options, is_in_folder=own in in_folders) for own in chosen}
    _check_options(options, list(files.values()))
    if use_folders:
        _add_folder_keys(list(files.values()))
    parts = (files.pop(item, None) if isinstance(item, Found) else item for item in items)
    return [part for part in parts if part is not None]


def is_key_folder(name: str) -> bool:
    """Whether a folder's name has the form `key=value`."""
    return "=" in name[1:]


def last_key_folders(folder: Path) -> list[str]:
    """The `key=value` folders that a path ends with."""
    return list(takewhile(is_key_folder, reversed(folder.parts)))[::-1]


def _check_options(options: Collection[str], files: list[FilePartition]) -> None:
    formats = {type(file.format) for file in files}
    for name in options if formats else ():
        if not any(kind.takes(name) for kind in formats):
            raise TypeError(f"the reading option {name!r} applies to none of these files")


def _add_folder_keys(files: list[FilePartition]) -> None:
    found = []
    for file in files:
        folders = Path(os.path.normpath(file.name)).parent.parts
        pairs = (name.split("=", 1) for name in folders if is_key_folder(name))
        found.append({unquote(name): unquote(text) for name, text in pairs})
    for name in dict.fromkeys(name for keys in found for name in keys):
        texts = pl.Series([keys.get(name) for keys in found], dtype=pl.String)
        texts = texts.replace(_NULL_FOLDER, None)
        values = typed_folder_keys(texts)
        for file, text, value in zip(files, texts, values, strict=True):
            file.folder_keys[name] = FolderKey(text, value, values.dtype)
