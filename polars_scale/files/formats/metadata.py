"""The metadata of Parquet and Arrow files: what pandas and Spark say there about the columns."""

import base64
import json
import mmap
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from polars_scale.errors import missing_extra
from polars_scale.files.formats.base import Origins

_SPARK = "org.apache.spark.sql.parquet.row.metadata"
_SPARK_TYPES = {
    "Float64": "double",
    "Float32": "float",
    "Int32": "integer",
    "Int64": "long",
    "Int8": "byte",
    "Int16": "short",
    "Boolean": "boolean",
}


def pandas_index(metadata: Mapping[str, str]) -> list[str]:
    """The columns that hold a pandas index."""
    with suppress(KeyError, ValueError, TypeError):
        return [
            own for own in json.loads(metadata["pandas"])["index_columns"] if isinstance(own, str)
        ]
    return []


def updated(
    metadata: Mapping[str, str], types: Mapping[str, pl.DataType], origins: Origins
) -> dict[str, str]:
    """A file's metadata, less what is no longer true of its scaled columns."""
    kept = {key: value for key, value in metadata.items() if key != "ARROW:schema"}
    with suppress(KeyError, ValueError, TypeError):
        pandas = json.loads(kept["pandas"])
        for entry in pandas["columns"]:
            if entry.get("field_name", entry["name"]) in origins:
                entry.update(pandas_type="object", numpy_type="object", metadata=None)
        kept["pandas"] = json.dumps(pandas)
    with suppress(KeyError, ValueError, TypeError):
        spark = json.loads(kept[_SPARK])
        fields = {field["name"]: field for field in spark["fields"]}
        for name in origins:
            dtype = _SPARK_TYPES.get(str(types[name]), "string")
            fields[name] = {
                "metadata": {},
                **fields.get(name, {}),
                "name": name,
                "type": dtype,
                "nullable": True,
            }
        kept[_SPARK] = json.dumps(spark | {"fields": list(fields.values())})
    return kept


def of_ipc(path: Path) -> dict[str, str]:
    """The metadata of an Arrow IPC file."""
    with suppress(struct.error, ValueError, IndexError):
        return _ipc_schema(path).metadata(2)
    return {}


def require_plain_schema(path: Path, metadata: Mapping[str, str]) -> None:
    """Refuse a file whose Arrow schema holds what only pyarrow can carry over."""
    if "ARROW:schema" in metadata:
        (schema,) = _Table.root(base64.b64decode(metadata["ARROW:schema"])[8:]).tables(2, one=True)
        is_plain = not any(map(_is_annotated, schema.tables(1)))
    else:
        with path.open("rb") as file:
            is_ipc = file.read(6) == b"ARROW1"
        is_plain = not is_ipc or not (
            metadata or any(map(_is_annotated, _ipc_schema(path).tables(1)))
        )
    if not is_plain:
        raise missing_extra(f"keeping the metadata and the categories of {path}", "arrow")


class _Table:
    """A table in a FlatBuffer, the encoding of Arrow schemas. Polars does not expose them."""

    def __init__(self, data: bytes, start: int) -> None:
        self._data, self._start = data, start

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, struct.unpack_from("<I", data)[0])

    def tables(self, slot: int, *, one: bool = False) -> Iterator["_Table"]:
        if start := self._member(slot):
            places = [] if one else range(start + 4, start + 4 + 4 * self._read("<I", start), 4)
            for own in [start] if one else map(self._target, places):
                yield _Table(self._data, own)

    def metadata(self, slot: int) -> dict[str, str]:
        return {pair._text(0): pair._text(1) for pair in self.tables(slot)}

    def _text(self, slot: int) -> str:
        start = self._member(slot)
        end = start + 4 + self._read("<I", start) if start else 0
        return self._data[start + 4 : end].decode(errors="replace")

    def _member(self, slot: int) -> int:
        slots = self._start - self._read("<i", self._start)
        place = 4 + 2 * slot
        offset = self._read("<H", slots + place) if place < self._read("<H", slots) else 0
        return offset and self._target(self._start + offset)

    def _target(self, place: int) -> int:
        return place + self._read("<I", place)

    def _read(self, code: str, place: int) -> int:
        value: int = struct.unpack_from(code, self._data, place)[0]
        return value


def _ipc_schema(path: Path) -> _Table:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        (size,) = struct.unpack("<I", data[-10:-6])
        (schema,) = _Table.root(data[-10 - size : -10]).tables(1, one=True)
    return schema


def _is_annotated(field: _Table) -> bool:
    """Whether a field has metadata or a dictionary that is not Polars' own."""
    keys: Any = field.metadata(6)
    if any(key.startswith("_PL_") for key in keys):
        return False
    return bool(keys) or any(field.tables(4, one=True)) or any(map(_is_annotated, field.tables(5)))
