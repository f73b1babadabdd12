"""Formats that store the types of their columns: Parquet, Arrow IPC and Avro."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

import polars as pl
import polars.selectors as cs

from polars_scale.bridge import unstable
from polars_scale.bridge.expressions import column
from polars_scale.errors import DataError
from polars_scale.files.formats import metadata
from polars_scale.files.formats.base import FileType, Format, Origins

_CLAMPED = 2**63 - 1


class _Int96(NamedTuple):
    """The unit to read INT96 times in, and any schema that Polars needs to do so."""

    unit: str = "us"
    schema: pl.Schema | None = None


class ArrowFormat(Format):
    """A format with an Arrow schema, which may say more about a column than Polars keeps."""

    @property
    def index_columns(self) -> list[str]:
        with suppress(pl.exceptions.PolarsError):  # An encrypted file keeps its metadata hidden.
            return metadata.pandas_index(self._metadata)
        return []

    def must_be_copied(self, target: FileType) -> bool:
        if not (issubclass(target.format, ArrowFormat) and self._is_read_as_stored):
            return False
        # Polars writes a file's own metadata to Parquet only.
        has_metadata = bool(self._metadata.keys() - {"ARROW:schema"})
        loses_metadata = has_metadata and target.format is not ParquetFormat
        encoded = self._metadata.get("ARROW:schema")
        if (
            encoded
            and not loses_metadata
            and _is_polars_schema(encoded, tuple(self._rows().collect_schema().items()))
        ):
            return False
        if find_spec("pyarrow") is None:
            metadata.require_plain_schema(self.path, self._metadata)
            return False
        from polars_scale.files.formats import arrow

        written = io.BytesIO()
        target.format.write(self._rows().clear(), written, target, self, {})
        return loses_metadata or arrow.schemas_differ(self._arrow_schema(), written)

    def copy(
        self, changes: Iterator[pl.DataFrame], file: IO[bytes], target: FileType, origins: Origins
    ) -> None:
        from polars_scale.files.formats import arrow

        with arrow.batches(self.path, self._int96.unit) as (schema, batches):
            arrow.copy(
                schema, batches, changes, file, origins, as_parquet=target.format is ParquetFormat
            )

    def _arrow_schema(self) -> Any:
        from polars_scale.files.formats import arrow

        with arrow.batches(self.path, self._int96.unit) as (schema, _):
            return schema

    @cached_property
    def _int96(self) -> _Int96:
        return _Int96()

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return metadata.of_ipc(self.path)


class ParquetFormat(ArrowFormat):
    """Parquet."""

    scanner = staticmethod(pl.scan_parquet)

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        own = source._metadata if isinstance(source, ArrowFormat) else {}
        kept = metadata.updated(own, rows.collect_schema(), origins)
        if kept and find_spec("pyarrow"):
            from polars_scale.files.formats import arrow

            kept["ARROW:schema"] = arrow.encoded_schema(rows, kept)
        rows.sink_parquet(file, metadata=kept or None)

    def _rows(self) -> pl.LazyFrame:
        return self._scan(**{"schema": self._int96.schema} | self.options)

    def _scan(self, **options: Any) -> pl.LazyFrame:
        """A scan with these options, and with any key that the user gave."""
        fixed: dict[str, Any] = {"glob": False, "hive_partitioning": False}
        key = {name: own for name, own in self.options.items() if name == "decryption"}
        return pl.scan_parquet(self.path, **key | options | fixed)

    @cached_property
    def _metadata(self) -> dict[str, str]:
        with self.path.open("rb") as file:
            return unstable.parquet_metadata(file)

    @cached_property
    def _int96(self) -> _Int96:
        """Spark's INT96 times are read in microseconds, unless they have finer digits.

        In nanoseconds, Polars clamps them to the years 1677 to 2262.
        """
        stored = self._scan().collect_schema()
        if "schema" in self.options:
            return _Int96()
        coarse = {n: own for n, t in stored.items() if (own := _in_microseconds(t)) != t}
        names = [name for name, own in coarse.items() if self._reads_as(stored, name, own)]
        if not names:
            return _Int96()
        times = [leaf for name in names for leaf in _times(column(name), stored[name])]
        is_clamped = [(time >= _CLAMPED) | (time <= -_CLAMPED) for time in times]
        is_fine = [~own & (time % 1000 != 0) for time, own in zip(times, is_clamped, strict=True)]
        clamped, fine = (
            pl.any_horizontal(own.any() for own in tests) for tests in (is_clamped, is_fine)
        )
        has_clamped, has_fine = self._scan().select(a=clamped, b=fine).collect().row(0)
        if has_clamped and has_fine:
            raise DataError(
                f"the INT96 times in {names} have nanoseconds, and years outside 1677 to 2262. No "
                'type holds both; choose one with read_options={"schema": ...}'
            )
        if has_fine:
            return _Int96("ns")
        return _Int96("us", pl.Schema(stored | {name: coarse[name] for name in names}))

    def _reads_as(self, stored: pl.Schema, name: str, dtype: pl.DataType) -> bool:
        """Only INT96 leaves the choice of unit to the reader."""
        try:
            self._scan(schema={**stored, name: dtype}).select(cs.by_name(name)).head(1).collect()
        except pl.exceptions.SchemaError:
            return False
        return True


class IpcFormat(ArrowFormat):
    """An Arrow IPC file."""

    scanner = staticmethod(pl.scan_ipc)

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        rows.sink_ipc(file)

    def _rows(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.path, **{**self.options, "glob": False, "hive_partitioning": False})


class IpcStreamFormat(Format):
    """An Arrow IPC stream, which is read into memory whole."""

    scanner = staticmethod(pl.read_ipc_stream)

    def _rows(self) -> pl.LazyFrame:
        return pl.read_ipc_stream(self.path, **self.options).lazy()


class AvroFormat(Format):
    """Avro, which is read into memory whole."""

    scanner = staticmethod(unstable.read_avro)

    def _rows(self) -> pl.LazyFrame:
        return self.scanner(self.path, **self.options).lazy()


@lru_cache(8)
def _is_polars_schema(encoded: str, columns: tuple[tuple[str, pl.DataType], ...]) -> bool:
    """Whether Polars itself would store this Arrow schema. A table's files mostly share one."""
    written = io.BytesIO()
    pl.DataFrame(schema=columns).write_parquet(written)
    written.seek(0)
    return unstable.parquet_metadata(written).get("ARROW:schema") == encoded


def _in_microseconds(dtype: Any) -> Any:
    match dtype:
        case pl.Datetime(time_unit="ns", time_zone=zone):
            return pl.Datetime("us", zone)
        case pl.List(inner=inner):
            return pl.List(_in_microseconds(inner))
        case pl.Struct(fields=fields):
            return pl.Struct({field.name: _in_microseconds(field.dtype) for field in fields})
        case pl.Map(key=key, value=value):
            return pl.Map(_in_microseconds(key), _in_microseconds(value))
    return dtype


def _times(values: pl.Expr, dtype: Any) -> Iterator[pl.Expr]:
    """The times in nanoseconds at any depth of a column, as integers."""
    match dtype:
        case pl.Datetime(time_unit="ns"):
            yield values.to_physical()
        case pl.List(inner=inner):
            yield from _times(values.explode(), inner)
        case pl.Struct(fields=fields):
            for place, field in enumerate(fields):
                yield from _times(values.struct[place], field.dtype)
        case pl.Map(key=key, value=value):
            entries = pl.List(pl.Struct({"key": key, "value": value}))
            yield from _times(values.cast(entries), entries)
