"""A source's partitions as one table, and work on each of them, here or on an executor."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Any

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selectors import Columns, FrameSchema, listed, require_columns
from polars_scale.files.formats.base import Description
from polars_scale.files.formats.csv.format import CsvFormat
from polars_scale.files.keys import in_one_type, key_type, require_one_normal_form, typed_keys
from polars_scale.files.schema import TableColumns, agree_on_columns
from polars_scale.files.sources import (
    FilePartition,
    FramePartition,
    Partition,
    Source,
    partitions_of,
)
from polars_scale.kernels.grouping import Grouping
from polars_scale.key_index import KeyIndex, numbered
from polars_scale.scheduler.executors import Item, Result, check_executor, results_in_order
from polars_scale.scheduler.progress import Progress


class Table:
    """The partitions of a source. Use it as a context, which ends its line of progress."""

    def __init__(
        self,
        operation: str,
        source: Source,
        executor: Executor | None = None,
        progress: bool | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_executor(executor)
        self.operation, self.executor = operation, executor
        self.read_options = dict(read_options or {})
        self.partitions = partitions_of(source, read_options)
        self.progress = Progress(operation, show=progress)
        self.columns = TableColumns(pl.Schema(), {}, [])
        """What the last call of `schema` found."""
        self.n_rows: int | None = None
        """Known after a full pass."""
        self.groupings: dict[KeyIndex, Grouping] = {}
        """The group of each row in memory, for each index that it was looked up in."""

    @property
    def on_rows(self) -> Callable[..., None] | None:
        """How work on a partition counts its rows. An executor's workers cannot."""
        return self.progress.advance if self.executor is None else None

    @property
    def files(self) -> list[FilePartition]:
        """The partitions that are files."""
        return [part for part in self.partitions if isinstance(part, FilePartition)]

    def __enter__(self) -> Table:
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.finish()

    @property
    def in_memory(self) -> pl.DataFrame | None:
        """The whole table, if it is one DataFrame to be worked on here."""
        match self.partitions:
            case [FramePartition(frame=pl.DataFrame() as frame)] if self.executor is None:
                return frame
        return None

    @property
    def never_selected(self) -> list[str]:
        """The columns that identify rows, which a selector skips: folder keys, a pandas index."""
        return self.columns.identifiers

    def schema(self, used: Sequence[str | pl.Expr], by: Columns | None = None) -> pl.Schema:
        """The table's columns, for the names and expressions that will be `used`, and keys `by`.

        In a text file, a column that is used by name is a number, so a bad cell is an error.
        Expressions and selectors depend on types, so for them every row of text is surveyed.
        """
        if (frame := self.in_memory) is not None:
            return FrameSchema.of(frame)
        numbers = [item for item in used if isinstance(item, str)]
        items = [*used, *([] if by is None else listed(by))]
        exprs = [item for item in items if isinstance(item, pl.Expr)]
        named = [item for item in items if isinstance(item, str)]
        named += [name for expr in exprs for name in expr.meta.root_names()]
        return self.settle(named, numbers, thorough=len(numbers) < len(used))

    def settle(self, named: list[str], numbers: list[str], *, thorough: bool) -> pl.Schema:
        """Settle each text file's layout and notation, and agree on the names and types."""
        for file in self.files:
            file.format.expected = set(named) - file.folder_keys.keys()
        places = [i for i, part in enumerate(self.partitions) if thorough or part.is_text or not i]
        parts = [self.partitions[i] for i in places]
        files = [part for part in parts if isinstance(part, FilePartition)]
        describe = partial(_described, thorough)
        results = iter(list(self.map(describe, files))) if files[1:] else map(describe, files)
        described = [
            next(results) if isinstance(part, FilePartition) else describe(part) for part in parts
        ]
        for place, (part, _) in zip(places, described, strict=True):
            self.partitions[place] = part  # A worker's copy holds what it learned.
        self.columns = agree_on_columns(described, named, numbers, thorough=thorough)
        return self.columns.schema

    def require_rowwise(self, exprs: Iterable[pl.Expr], schema: pl.Schema) -> None:
        """Refuse an expression that would be wrong on a batch of rows."""
        for expr in exprs:
            if self.in_memory is None and unstable.needs_other_rows(expr, schema):
                raise ValueError(
                    f"{self.operation} reads this source in batches, but {expr} depends on other "
                    "rows; add it to a LazyFrame as a column, or pass one DataFrame"
                )

    def map(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        stop: Callable[[], object] | None = None,
    ) -> Generator[Result]:
        """The result for each item, in order. Few results are held at a time.

        Work with side effects passes `stop`, which tells running work to end. When this generator
        fails or is closed, it calls that, and waits for the work.
        """
        self.progress.start_pass(len(items))
        with closing(results_in_order(self.executor, work, items, stop)) as results:
            for result in results:
                self.progress.advance(partitions=1)
                yield result

    def count_rows(self) -> int:
        """The number of rows. It takes a pass only if there has been none."""
        if self.n_rows is None:
            self.n_rows = sum(self.map(_height, self.partitions))
        return self.n_rows

    def index(self, by: list[str]) -> KeyIndex:
        """The distinct keys in order."""
        if (frame := self.in_memory) is None:
            return KeyIndex(self._distinct(by))
        require_columns(self.operation, frame.columns, by)
        index, grouping = numbered([frame.get_column(name) for name in by])
        self.groupings[index] = grouping
        return index

    def grouping(self, index: KeyIndex) -> Grouping:
        """The group of each row of a table that is `in_memory`, found once."""
        if index not in self.groupings:
            assert self.in_memory is not None
            keys = [self.in_memory.get_column(name) for name in index.names]
            self.groupings[index] = index.grouping(keys)
        return self.groupings[index]

    def _distinct(self, by: list[str]) -> pl.DataFrame:
        keys = {str(i): name for i, name in enumerate(by)}
        parts: list[pl.DataFrame] = []
        for part in self.map(partial(_keys_in, self.operation, by), self.partitions):
            parts.append(part)
            if sum(map(len, parts)) > 2 * len(parts[0]):
                parts = [self._merged(parts, keys)]
        found = self._merged(parts, keys) if parts[1:] else parts[0]
        text = [key for key in keys if found[key].dtype == pl.String]
        if any(partition.is_csv for partition in self.partitions):
            found = self._merged([found.with_columns(typed_keys(found[k]) for k in text)], keys)
        if any(partition.is_text for partition in self.partitions):
            for key in (key for key in text if found[key].dtype == pl.String):
                require_one_normal_form(keys[key], found[key])
        found = found.sort(list(keys))
        return pl.DataFrame(dict(zip(by, found.get_columns(), strict=True)))

    def _merged(self, parts: list[pl.DataFrame], keys: Mapping[str, str]) -> pl.DataFrame:
        has_text = any(partition.is_csv for partition in self.partitions)
        columns = {
            key: pl.concat(in_one_type(name, [part[key] for part in parts], has_text=has_text))
            for key, name in keys.items()
        }
        return pl.DataFrame(columns).unique()


def _described(thorough: bool, partition: Partition) -> tuple[Partition, Description]:
    return partition, partition.describe(thorough=thorough)


def _height(partition: Partition) -> int:
    return int(partition.read(lambda frame: frame.select(pl.len()).collect()).item())


def _keys_in(operation: str, by: list[str], partition: Partition) -> pl.DataFrame:
    def distinct(frame: pl.LazyFrame) -> pl.DataFrame:
        schema = frame.collect_schema()
        require_columns(operation, schema, by)
        types = {str(i): key_type(name, schema[name]) for i, name in enumerate(by)}
        keys = [column(name).alias(str(i)) for i, name in enumerate(by)]
        return frame.select(keys).unique().cast(pl.Schema(types)).collect()

    own = partition.format if isinstance(partition, FilePartition) else None
    given = own.given_types if isinstance(own, CsvFormat) else {}
    return partition.read(
        distinct, [name for name in by if name in given and given[name].is_numeric()]
    )
