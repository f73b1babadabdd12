"""Which format a file has: by its extension, or else by its first bytes."""

import re
from pathlib import Path

from polars_scale.errors import DataError
from polars_scale.files.formats.base import FileType, Format
from polars_scale.files.formats.columnar import (
    AvroFormat,
    IpcFormat,
    IpcStreamFormat,
    ParquetFormat,
)
from polars_scale.files.formats.csv.format import CsvFormat
from polars_scale.files.formats.encoding import TextFile, without_bom
from polars_scale.files.formats.json import JsonArrayFormat, NdjsonFormat
from polars_scale.files.formats.text import TextFormat

_FORMATS: dict[str, type[Format]] = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), ParquetFormat),
    **dict.fromkeys((".arrow", ".ipc", ".feather"), IpcFormat),
    **dict.fromkeys((".ndjson", ".jsonl", ".json"), NdjsonFormat),
    **dict.fromkeys((".csv", ".tsv", ".txt"), CsvFormat),
    ".arrows": IpcStreamFormat,
    ".avro": AvroFormat,
}
_COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".deflate": "zlib",
}
_SIGNATURES = {b"PAR1": ".parquet", b"ARROW1": ".arrow", b"Obj\x01": ".avro"}
# Spark, Hadoop and Hive number their files, and may give them no extension.
_NUMBERED_PART = re.compile(r"(part-[\w-]+|\d+_\d+\w*)(\.c\d+)?")


def named_type(name: str) -> FileType | None:
    """The type that a file's name promises, if any."""
    stem, compression = _without_compression(name)
    extension = Path(stem).suffix.lower()
    if (kind := _FORMATS.get(extension)) is None:
        return None
    # In "a.parquet.gzip", the compression is Parquet's own.
    return FileType(kind, extension, compression if issubclass(kind, TextFormat) else None)


def type_of(path: Path) -> FileType:
    """The type of an existing file."""
    found = named_type(path.name)
    if found and found.format is not NdjsonFormat:
        return found
    with path.open("rb") as file:
        start = file.read(8)
    for signature, extension in _SIGNATURES.items():
        if start.startswith(signature):
            return FileType(_FORMATS[extension], extension)
    stem, compression = _without_compression(path.name)
    if found or (_NUMBERED_PART.fullmatch(stem) and not start.startswith(b"ORC")):
        with TextFile(
            path, compression, "utf8-lossy" if compression in (None, "gzip") else "utf8"
        ).lines() as lines:
            text = next(filter(None, map(str.strip, without_bom(lines))), "")
        if found and text.startswith("["):
            return found._replace(format=JsonArrayFormat)
        extension = ".json" if text.startswith("{") else ".csv"
        return found or FileType(_FORMATS[extension], extension, compression)
    raise DataError(
        f"unknown file type; read it into a frame, or choose the other files with a glob. "
        f"The known types are {', '.join(_FORMATS)}, and text compressed as .gz or .zst"
    )


def output_type(format: str) -> FileType:
    """The type that `format=` names, by its extension."""
    found = named_type(f"output.{format}") if isinstance(format, str) else None
    if found is None or not found.is_writable:
        raise ValueError(
            "format must be an extension, such as 'parquet', 'arrow', 'ndjson', 'csv' or "
            f"'csv.gz', not {format!r}"
        )
    return found


def renamed(name: str, format: str) -> str:
    """A file's name, with the extension of another format."""
    stem, _ = _without_compression(name)
    stem = Path(stem).stem if named_type(name) else stem
    return f"{re.sub(r'[.](snappy|gz|zstd|lz4)$', '', stem)}.{format}"


def _without_compression(name: str) -> tuple[str, str | None]:
    compression = _COMPRESSIONS.get(Path(name).suffix.lower())
    return Path(name).stem if compression else name, compression
