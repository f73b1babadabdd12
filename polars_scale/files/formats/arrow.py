"""Copies of Parquet and Arrow files in which only the scaled columns pass through Polars.

This needs pyarrow, so import it only where a file has types or metadata that Polars would drop.
"""

import base64
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]

from polars_scale.errors import DataError
from polars_scale.files.formats import metadata
from polars_scale.files.formats.base import Origins

_ROWS_A_BATCH = 1 << 17
# These differ between writers, and say nothing about a column's values or meaning.
_INCIDENTAL = re.compile(
    r"large_|_view| not null|\b(item|element)(?=: )|\s+child 0, (item|element)"
)


@contextmanager
def batches(source: Path | io.BytesIO, int96_unit: str) -> Iterator[tuple[Any, Iterator[Any]]]:
    """A Parquet or IPC file's schema, with all of its metadata, and its batches."""
    with _as_data_errors(), source.open("rb") if isinstance(source, Path) else source as file:
        file.seek(0)
        if file.read(4) == b"PAR1":
            reader = pq.ParquetFile(file, coerce_int96_timestamp_unit=int96_unit)
            schema, own = reader.schema_arrow, reader.metadata.metadata or {}
            rows = reader.iter_batches(_ROWS_A_BATCH)
            if b"ARROW:schema" in own and any(c.physical_type == "INT96" for c in reader.schema):
                schema = _decoded(own[b"ARROW:schema"])  # pyarrow ignores it for INT96 times.
                rows = (batch.cast(schema) for batch in rows)
            yield schema.with_metadata({**own, **(schema.metadata or {})}), rows
        else:
            reader = pa.ipc.open_file(file)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def schemas_differ(schema: Any, written: io.BytesIO) -> bool:
    """Whether a file that Polars wrote has other types or field metadata than `schema`."""
    with batches(written, "ns") as (other, _):
        return _essence(schema) != _essence(other)


def encoded_schema(rows: pl.LazyFrame, own: Mapping[str, str]) -> str:
    """The Arrow schema of a Parquet file of these rows. pyarrow looks for its metadata there."""
    written = io.BytesIO()
    rows.collect_schema().to_frame().write_parquet(written)
    schema = _decoded(pq.read_metadata(written).metadata[b"ARROW:schema"])
    return base64.b64encode(schema.with_metadata(own).serialize()).decode()


def copy(
    schema: Any,
    originals: Iterator[Any],
    changes: Iterator[pl.DataFrame],
    file: IO[bytes],
    origins: Origins,
    *,
    as_parquet: bool,
) -> None:
    """Write the original batches, with the columns of `changes` replaced or added."""
    held = next(changes)
    fields = {field.name: field for field in schema}
    for new in held.clear().to_arrow().schema:
        old = fields.get(new.name)
        kept = {} if old is None else old.metadata or {}
        kept = {key: own for key, own in kept.items() if not key.startswith(b"ARROW:extension")}
        fields[new.name] = new.with_metadata(kept | (new.metadata or {}))
    text = {key.decode(): own.decode() for key, own in (schema.metadata or {}).items()}
    result = pa.schema(fields.values(), metadata.updated(text, held.schema, origins))

    dictionaries = [field.name for field in result if not pa.types.is_floating(field.type)]
    with (
        pq.ParquetWriter(file, result, compression="zstd", use_dictionary=dictionaries)
        if as_parquet
        else pa.ipc.new_file(file, result)
    ) as writer:
        for batch in originals:
            while held.height < len(batch):
                held = pl.concat([held, next(changes)])
            own, held = held.head(len(batch)).to_arrow(), held.slice(len(batch))
            data = dict(zip(batch.schema.names, batch.columns, strict=True))
            data |= dict(zip(own.schema.names, own.columns, strict=True))
            writer.write_table(pa.table(list(data.values()), schema=result))
    if any(rows.height for rows in chain([held], changes)):
        raise DataError("the file changed while it was read")


@contextmanager
def _as_data_errors() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise DataError(str(error)) from error


def _decoded(schema: bytes) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema)))


def _essence(schema: Any) -> str:
    text = schema.to_string(
        truncate_metadata=False, show_schema_metadata=False, element_size_limit=10**6
    )
    return _INCIDENTAL.sub("", text)
