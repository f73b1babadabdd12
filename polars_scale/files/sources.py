"""A source as partitions of one table: frames, or files found by path or glob."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from polars_scale.errors import DataError
from polars_scale.files.csv import CsvFormat
from polars_scale.files.keys import typed_folder_keys

OneSource = pl.DataFrame | pl.LazyFrame | str | os.PathLike[str]
Source = OneSource | Sequence[OneSource]

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class TypedFormat:
    """A file that knows the types of its columns."""

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path, self.options = path, dict(options)

    def read(self) -> pl.LazyFrame:
        """The file's own columns."""
        raise NotImplementedError

    def sink(self, frame: pl.LazyFrame, path: Path) -> None:
        """Write in this format."""
        raise NotImplementedError

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows."""
        yield self.read()

    def schema(self, *, thorough: bool) -> pl.Schema:
        """The columns."""
        return self.read().collect_schema()


class ParquetFormat(TypedFormat):
    """Parquet."""

    def read(self) -> pl.LazyFrame:
        return pl.scan_parquet(
            self.path, **{**self.options, "glob": False, "hive_partitioning": False}
        )

    def sink(self, frame: pl.LazyFrame, path: Path) -> None:
        frame.sink_parquet(path)


class IpcFormat(TypedFormat):
    """Arrow IPC."""

    def read(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.path, **{**self.options, "glob": False, "hive_partitioning": False})

    def sink(self, frame: pl.LazyFrame, path: Path) -> None:
        frame.sink_ipc(path)


class NdjsonFormat(TypedFormat):
    """Newline-delimited JSON. Types come from all rows, so that no late field or float is lost."""

    def read(self) -> pl.LazyFrame:
        return pl.scan_ndjson(
            glob.escape(str(self.path)), **{**self.options, "schema": self._schema}
        )

    @cached_property
    def _schema(self) -> pl.Schema:
        options: dict[str, Any] = {"infer_schema_length": None, **self.options}
        return pl.scan_ndjson(glob.escape(str(self.path)), **options).collect_schema()

    def sink(self, frame: pl.LazyFrame, path: Path) -> None:
        frame.sink_ndjson(path, check_extension=False)


_FORMATS: dict[str, type[TypedFormat | CsvFormat]] = {
    **dict.fromkeys((".parquet", ".pq"), ParquetFormat),
    **dict.fromkeys((".arrow", ".ipc", ".feather"), IpcFormat),
    **dict.fromkeys((".ndjson", ".jsonl"), NdjsonFormat),
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz", ".txt"), CsvFormat),
}


class FramePartition:
    """A DataFrame or a LazyFrame."""

    is_csv = False

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self.frame = frame

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows."""
        yield self.frame.lazy()

    def schema(self, *, thorough: bool) -> pl.Schema:
        """The columns."""
        return self.frame.collect_schema()


class FilePartition:
    """A file, with the keys of the Hive folders that it is in."""

    def __init__(self, path: Path, root: Path, options: Mapping[str, Any]) -> None:
        self.name, self.path, self.root = str(path), _absolute(path), _absolute(root)
        kind = _FORMATS.get(_extension(path))
        if kind is None:
            raise DataError(
                f"{path}: unknown file type; the name must end in {', '.join(_FORMATS)}"
            )
        self.format, self.is_csv = kind(self.path, options), kind is CsvFormat
        self.folder_keys: dict[str, tuple[str | None, Any, pl.DataType]] = {}
        """The text, the value and the type of each."""

    @cached_property
    def text_in_path(self) -> dict[str, str | None]:
        """The folder keys that the file itself lacks, as they are written."""
        own: Mapping[str, object] = self.format.schema(thorough=False) if self.folder_keys else {}
        return {name: text for name, (text, *_) in self.folder_keys.items() if name not in own}

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
        """The rows. Errors inside the block name the file."""
        with self._named(), self.format.scan(numbers) as frame:
            keys = (pl.lit(*self.folder_keys[name][1:]).alias(name) for name in self.text_in_path)
            yield frame.with_columns(keys)

    def schema(self, *, thorough: bool) -> pl.Schema:
        """The columns. In a CSV file, `thorough` reads every row to tell their types."""
        with self._named():
            added = {name: self.folder_keys[name][2] for name in self.text_in_path}
            return pl.Schema({**self.format.schema(thorough=thorough), **added})

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            kind = type(error) if isinstance(error, DataError | OSError) else DataError
            raise kind(f"{self.name}: {error}") from error


Partition = FramePartition | FilePartition


def partitions_of(source: Source, read_options: Mapping[str, Any] | None) -> list[Partition]:
    """The partitions, in order. A glob or a folder gives its files by name."""
    items = source if isinstance(source, list | tuple) else [source]
    options = dict(read_options or {})
    use_folders = options.pop("hive_partitioning", True) is not False
    partitions: list[Partition] = []
    for item in items:
        if isinstance(item, pl.DataFrame | pl.LazyFrame):
            partitions.append(FramePartition(item))
        elif isinstance(item, str | os.PathLike):
            root, paths = _expand(os.fspath(item))
            partitions += [FilePartition(path, root, options) for path in paths]
        else:
            raise TypeError(
                "a source is a Polars DataFrame or LazyFrame, a path, a glob or a list of them, "
                f"not {type(item).__module__}.{type(item).__name__}"
            )
    if not partitions:
        raise ValueError("the list of sources is empty")
    if use_folders:
        _add_folder_keys([part for part in partitions if isinstance(part, FilePartition)])
    return partitions


def _expand(pattern: str) -> tuple[Path, list[Path]]:
    """The folder that paths are relative to, and the files."""
    if "://" in pattern:
        raise ValueError(
            f"{pattern} is not a local path; pass a scan, such as pl.scan_parquet(url)"
        )
    path = Path(pattern).expanduser()
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        root, matches = path, [path]
    else:
        root = Path(*takewhile(lambda part: glob.escape(part) == part, path.parts))
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = {
        file for match in matches for file in (_data_files(match) if match.is_dir() else [match])
    }
    files = {file for file in files if not _is_bookkeeping(file.relative_to(root))}
    files -= {
        file
        for file in files
        if _FORMATS.get(_extension(file)) is NdjsonFormat and not file.stat().st_size
    }
    if not files:
        raise FileNotFoundError(f"no data file matches {pattern}")
    return root, sorted(files)


def is_data_file(path: Path) -> bool:
    """Whether the name is one that a folder's data files have."""
    return _extension(path) in _FORMATS.keys() - {".txt"}


def _data_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, followlinks=True):
        paths = (Path(parent, name) for name in names)
        yield from (path for path in paths if is_data_file(path))


def _is_bookkeeping(path: Path) -> bool:
    """Hidden files, and the markers and folders that Spark and Hive leave beside their data."""
    hidden = any(part.startswith(".") and part != ".." for part in path.parts)
    marker = path.name.startswith("_") and _extension(path) not in _FORMATS
    return hidden or marker or not {"_temporary", "_delta_log"}.isdisjoint(path.parts)


def _extension(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def _absolute(path: Path) -> Path:
    """Workers may run in another folder. Links are kept, since they name the outputs."""
    return Path(os.path.normpath(path.absolute()))


def _add_folder_keys(files: list[FilePartition]) -> None:
    folders = [Path(file.name).parent.parts for file in files]
    found = [
        dict(unquote(part).split("=", 1) for part in parts if "=" in part[1:]) for parts in folders
    ]
    for name in dict.fromkeys(name for keys in found for name in keys):
        texts = pl.Series([keys.get(name) for keys in found], dtype=pl.String).replace(
            _NULL_FOLDER, None
        )
        values = typed_folder_keys(texts)
        for file, text, value in zip(files, texts, values, strict=True):
            file.folder_keys[name] = text, value, values.dtype
