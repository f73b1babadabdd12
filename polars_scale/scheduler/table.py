"""A source's partitions as one table, and work on each of them, here or on an executor."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.expressions import column
from polars_scale.bridge.selection import Columns, require_columns
from polars_scale.errors import DataError
from polars_scale.files.csv import CsvFormat
from polars_scale.files.keys import key_type, parse_keys, typed_keys
from polars_scale.files.sources import (
    FilePartition,
    FramePartition,
    Partition,
    Source,
    partitions_of,
)
from polars_scale.scheduler.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 128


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
        _check_executor(executor)
        self.operation, self.executor = operation, executor
        self.partitions = partitions_of(source, read_options)
        self.progress = Progress(operation, show=progress)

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
        """The columns that identify rows, which a selector skips."""
        return []

    def schema(self, used: Sequence[str | pl.Expr], by: Columns | None = None) -> pl.Schema:
        """The first partition's columns, for the names and expressions that will be `used`.

        Expressions and selectors depend on types, so for them every partition is read, and may
        widen a type. In a CSV file a column that is named is a number: a bad cell is an error.
        """
        named = [item for item in used if isinstance(item, str)]
        thorough = len(named) < len(used)
        schema = self.partitions[0].schema(thorough=thorough)
        if thorough and len(self.partitions) > 1:
            for other in self.map(_thorough_schema, self.partitions[1:]):
                schema.update(
                    {name: other[name] for name in other if _widens(schema.get(name), other[name])}
                )
        files = [part.format for part in self.partitions if isinstance(part, FilePartition)]
        for file in (file for file in files if thorough and isinstance(file, CsvFormat)):
            file.known_types = dict(schema)
        if self.partitions[0].is_csv:
            schema.update({n: pl.Float64() for n in named if schema.get(n) in (pl.String, pl.Null)})
        return schema

    def require_rowwise(self, exprs: Iterable[pl.Expr], schema: pl.Schema) -> None:
        """Refuse an expression that would be wrong on a batch of rows."""
        for expr in exprs:
            if self.in_memory is None and unstable.needs_other_rows(expr, schema):
                raise ValueError(
                    f"{self.operation} reads this source in batches, but {expr} depends on other "
                    "rows; add it to a LazyFrame as a column, or pass one DataFrame"
                )

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The result for each item, in order. Few results are held at a time."""
        self.progress.start_pass(len(items))
        results = (
            map(work, items) if self.executor is None else _submitted(self.executor, work, items)
        )
        for result in results:
            self.progress.advance(partitions=1)
            yield result

    def groups(self, by: list[str]) -> tuple[pl.DataFrame, pl.Series]:
        """The distinct keys in order, and the number of rows with each."""
        keys = [str(i) for i in range(len(by))]
        parts: list[pl.DataFrame] = []
        for part in self.map(partial(_group_sizes, self.operation, by), self.partitions):
            parts.append(part)
            if sum(map(len, parts)) > 2 * len(parts[0]):
                parts = [self._merged(parts, keys, by)]
        if any(partition.is_csv for partition in self.partitions):
            text = self._merged(parts, keys, by)
            typed = text.with_columns(
                typed_keys(text[k]) for k in keys if text[k].dtype == pl.String
            )
            parts = [self._merged([typed], keys, by)]
        sizes = (self._merged(parts, keys, by) if parts[1:] else parts[0]).sort(keys)
        return pl.DataFrame(dict(zip(by, sizes.get_columns(), strict=False))), sizes["rows"]

    def _merged(self, parts: list[pl.DataFrame], keys: list[str], by: list[str]) -> pl.DataFrame:
        for key, name in zip(keys, by, strict=True):
            types = {part[key].dtype for part in parts if part[key].null_count() < len(part)}
            if any(partition.is_csv for partition in self.partitions) and len(types) == 2:
                known = next(dtype for dtype in types if dtype != pl.String)
                parts = [_with_type(part, key, known) for part in parts]
            elif pl.String in types and len(types) > 1:
                raise DataError(f"key column {name!r} is text in only some partitions; cast it")
            elif types:  # a partition with only null keys has no say in their type
                parts = [
                    p if p[key].dtype in types else p.cast({key: next(iter(types))}) for p in parts
                ]
        return pl.concat(parts, how="vertical_relaxed").group_by(keys).agg(pl.col("rows").sum())


def _widens(dtype: pl.DataType | None, other: pl.DataType) -> bool:
    return dtype is not None and (
        dtype == pl.Null or (dtype.is_integer() and (other.is_float() or other == pl.Int128))
    )


def _with_type(part: pl.DataFrame, key: str, dtype: pl.DataType) -> pl.DataFrame:
    if part[key].dtype != pl.String:
        return part
    keys, is_missing = parse_keys(part[key], dtype)
    if (foreign := keys.is_null() & ~is_missing).any():
        raise DataError(
            f"key {part[key].filter(foreign)[0]!r} is not of type {dtype}, as others are"
        )
    return part.with_columns(keys.alias(key))


def _thorough_schema(partition: Partition) -> pl.Schema:
    return partition.schema(thorough=True)


def _group_sizes(operation: str, by: list[str], partition: Partition) -> pl.DataFrame:
    with partition.scan() as frame:
        schema = frame.collect_schema()
        require_columns(operation, schema, by)
        types = {str(i): key_type(name, schema[name]) for i, name in enumerate(by)}
        keys = [column(name).alias(str(i)) for i, name in enumerate(by)]
        return (
            frame.group_by(keys).agg(rows=pl.len().cast(pl.Int64)).cast(pl.Schema(types)).collect()
        )


def _submitted(
    executor: Executor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(_Call(work, item)))
            if len(pending) >= _IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class _Call:
    """One task. Dask would share the result of equal tasks, though a file may have changed."""

    def __init__(self, work: Callable[[Any], Any], item: object) -> None:
        self.work, self.item = work, item

    def __call__(self) -> Any:
        return self.work(self.item)

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(), not {type(executor).__name__}"
        )
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise ValueError(
            "Polars can hang in forked processes; create the executor with "
            'mp_context=multiprocessing.get_context("spawn")'
        )
