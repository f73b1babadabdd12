"""One output: its input's rows with some columns transformed, and nothing else changed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO, NamedTuple

import polars as pl
import polars.selectors as cs

from polars_scale.bridge import unstable
from polars_scale.bridge.selectors import require_columns
from polars_scale.errors import DataError
from polars_scale.files.formats.base import FileType, Scan, rows_a_batch
from polars_scale.files.numbers import by_name
from polars_scale.files.sources import FilePartition


class BatchTransform(NamedTuple):
    """All that this layer knows of a scaler."""

    apply: Callable[[pl.DataFrame, Collection[str]], pl.DataFrame]
    """Takes a batch and the names of the keys in it that are a file's text. It must pickle."""
    numbers: list[str]
    """The columns that it reads as numbers."""
    text: list[str]
    """The other columns that it reads: keys, and the labels of bins."""
    outputs: list[str]
    """The columns that it replaces."""
    fingerprint: str
    """Equal only for transforms that give the same results."""


class Writer(NamedTuple):
    """Writes the outputs of one job."""

    transform: BatchTransform
    suffix: str
    types: dict[str, pl.DataType]
    """The text columns that become numbers or Booleans in a format that has types."""

    def write(
        self,
        source: FilePartition,
        target: FileType,
        create: Callable[[], AbstractContextManager[IO[bytes]]],
        on_rows: Callable[..., None],
    ) -> None:
        """Write one output. Each attempt gets a new file, which a failed one cannot write to."""
        transform = self.transform
        text = source.as_own(transform.text)
        origins = {name + self.suffix: name for name in source.as_own(transform.outputs)}
        typed: set[str] = set()
        if needs_types(source, target):
            types = dict(zip(source.as_own(self.types), self.types.values(), strict=True))
            source.format.table_types = {**source.format.table_types, **types}
            typed = types.keys() & source.format.names
        numbers = list(dict.fromkeys([*source.own_numbers(transform.numbers), *sorted(typed)]))

        def write_scan(scan: Scan) -> None:
            present = scan.rows.collect_schema()
            require_columns("transform", [*present, *source.keys_in_path], [*numbers, *text])
            if self.suffix and (taken := origins.keys() & present.keys()):
                raise DataError(f"column {min(taken)!r} already exists; use another suffix")
            is_copied = source.format.must_be_copied(target)

            # One call for each batch: a call for each column would wake many threads.
            def step(rows: pl.DataFrame) -> pl.DataFrame:
                on_rows(rows=rows.height)
                stored = by_name(rows)
                parsed = by_name(scan.parse(rows)) if scan.parse else stored
                kept = {} if is_copied else stored | {name: parsed[name] for name in typed}
                return pl.DataFrame(kept | self._changes(source, stored, parsed))

            if not is_copied:
                with create() as file:
                    target.format.write(scan.through(step), file, target, source.format, origins)
                return
            needed = list(present.keys() & {*numbers, *text}) or present.names()[:1]
            result = scan._replace(rows=scan.rows.select(cs.by_name(needed))).through(step)
            batches = unstable.batches(result, rows_a_batch(len(needed)))
            with create() as file:
                source.format.copy(
                    chain([result.clear().collect()], batches), file, target, origins
                )

        # A parsed column keeps its text if that is passed on, or if it is also a key.
        keep_text = set(numbers) - origins.keys() - typed or typed.intersection(text)
        source.format.read(write_scan, numbers, keep_text=bool(keep_text))

    def _changes(
        self, source: FilePartition, stored: dict[str, pl.Series], parsed: dict[str, pl.Series]
    ) -> dict[str, pl.Series]:
        """The transformed columns, under their names in the output."""
        transform, own, in_path = self.transform, source.own_names, source.keys_in_path
        height = len(next(iter(stored.values())))
        batch = {}
        for name in transform.numbers:
            key = in_path.get(name)
            batch[name] = (
                parsed[own.get(name, name)]
                if key is None
                else _repeated(key.value, key.dtype, height)
            )
        for name in transform.text:  # A folder's name stays text, to be read as the fit's key was.
            key = in_path.get(name)
            batch[name] = (
                stored[own.get(name, name)]
                if key is None
                else _repeated(key.text, pl.String(), height)
            )
        as_text = transform.text if source.is_text else in_path
        result = by_name(transform.apply(pl.DataFrame(batch), as_text))
        return {own.get(name, name) + self.suffix: result[name] for name in transform.outputs}


def needs_types(source: FilePartition, target: FileType) -> bool:
    """Whether cells that are all text go into a format that has types."""
    return source.is_csv and target.format is not type(source.format)


def _repeated(value: object, dtype: pl.DataType, length: int) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, length)
