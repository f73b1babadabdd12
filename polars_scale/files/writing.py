"""One output: its input's rows with some columns transformed, and nothing else changed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import chain
from typing import IO, NamedTuple

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.selection import require_columns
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
    typed: list[str]
    """The text columns that become numbers or Booleans in a format that has types."""

    def write(
        self, source: FilePartition, file: IO[bytes], target: FileType, on_rows: Callable[..., None]
    ) -> None:
        """Write one output to an open file."""
        transform, own = self.transform, source.own_names
        origins = {
            own.get(name, name) + self.suffix: own.get(name, name) for name in transform.outputs
        }
        converts = source.is_csv and target.format is not type(source.format)
        typed = source.own_numbers(self.typed) if converts else []

        def write_scan(scan: Scan) -> None:
            file.seek(0)
            file.truncate()
            self._check_columns(source, scan.rows.collect_schema())
            is_copied = source.format.must_be_copied(target)

            # One call for each batch: a call for each column would wake many threads.
            def step(rows: pl.DataFrame) -> pl.DataFrame:
                on_rows(rows=rows.height)
                stored = by_name(rows)
                parsed = by_name(scan.parse(rows)) if scan.parse else stored
                changes = self._changes(source, stored, parsed)
                kept = stored | {name: parsed[name] for name in typed if name in parsed}
                return pl.DataFrame(changes if is_copied else kept | changes)

            result = scan.through(step)
            if is_copied:
                empty = result.collect_schema().to_frame()
                changes = chain([empty], unstable.batches(result, rows_a_batch(empty.width)))
                source.format.copy(changes, file, target, origins)
            else:
                target.format.write(result, file, target, source.format, origins)

        numbers = list(dict.fromkeys([*source.own_numbers(transform.numbers), *typed]))
        # Text that is both parsed and passed on, as text or as a key, must be read as text.
        passed_on = set(numbers) - origins.keys() - set(typed) or set(typed) & {
            own.get(n, n) for n in transform.text
        }
        source.format.read(write_scan, numbers, keep_text=bool(passed_on))

    def _check_columns(self, source: FilePartition, stored: Collection[str]) -> None:
        present = [*stored, *source.keys_in_path]
        needed = (
            source.own_names.get(n, n) for n in [*self.transform.numbers, *self.transform.text]
        )
        require_columns("transform", present, needed)
        for name in self.transform.outputs if self.suffix else ():
            if (added := source.own_names.get(name, name) + self.suffix) in stored:
                raise DataError(f"column {added!r} already exists; use another suffix")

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


def _repeated(value: object, dtype: pl.DataType, length: int) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, length)
