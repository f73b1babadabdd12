"""Outputs that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import polars as pl
import polars.selectors as cs

from polars_scale import arguments
from polars_scale.files.atomic import atomically
from polars_scale.files.sources import FilePartition
from polars_scale.kernels import buffers
from polars_scale.scheduler.table import Table

_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{12}\.partial")


Transform = Callable[[pl.DataFrame, Collection[str]], pl.DataFrame]
"""Takes a batch, and the columns that are a file's text. It must pickle."""


def rewrite_files(
    table: Table, destination: Path, existing: str, numbers: list[str], transform: Transform
) -> list[Path]:
    """Write each file, transformed, to the same relative path under `destination`."""
    arguments.choice("existing", existing, ("error", "skip", "overwrite"))
    files = {part.path: part for part in table.partitions if isinstance(part, FilePartition)}
    if not all(isinstance(part, FilePartition) for part in table.partitions):
        raise TypeError("transform_files takes paths and globs; for a frame, use transform")
    root = os.path.commonpath([file.root for file in files.values()])
    outputs = {destination / path.relative_to(root): file for path, file in files.items()}

    inputs = {_identity(path) for path in files}
    present = {path for path in outputs if path.exists()}
    if clashes := sorted(path for path in present if _identity(path) in inputs):
        raise ValueError(
            f"refusing to write over the input {clashes[0]}; choose another destination"
        )
    if present and existing == "error":
        raise FileExistsError(
            f"{min(present)} exists; to resume pass existing='skip', and to replace it "
            "existing='overwrite' (--existing)"
        )
    jobs = [
        (file, path.absolute())
        for path, file in outputs.items()
        if existing != "skip" or path not in present
    ]
    on_rows = table.progress.advance if table.executor is None else None
    buffers.trim()
    for _ in table.map(partial(_rewrite, numbers, transform, on_rows), jobs):
        pass
    _remove_leftovers(list(outputs))
    return list(outputs)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _rewrite(
    numbers: list[str],
    transform: Transform,
    on_rows: Callable[..., None] | None,
    job: tuple[FilePartition, Path],
) -> None:
    file, output = job

    with file.scan(numbers) as frame:
        # Folder names stay text, to be read as the fit's keys were. They stay out of the output.
        in_path = {name: text for name, text in file.text_in_path.items() if name not in numbers}
        frame = frame.with_columns(
            pl.lit(text, pl.String).alias(name) for name, text in in_path.items()
        )
        schema = frame.collect_schema()

        def transformed(rows: pl.DataFrame) -> pl.DataFrame:
            if on_rows:
                on_rows(rows=rows.height)
            result = transform(rows, schema if file.is_csv else in_path)
            return result.drop(cs.by_name(list(in_path))) if in_path else result

        # One call a batch: a call a column would wake many threads, each with a heap of its own.
        result_schema = transformed(schema.to_frame()).schema
        result = frame.map_batches(
            transformed,
            schema=result_schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
        )
        output.parent.mkdir(parents=True, exist_ok=True)
        with atomically(output) as temporary:
            file.format.sink(result, temporary)


def _remove_leftovers(outputs: list[Path]) -> None:
    """Delete the hidden files that killed runs left for these outputs."""
    ours = {(path.parent, path.name[:50]) for path in outputs}
    for folder in {path.parent for path in outputs}:
        for path in folder.glob(".*.partial"):
            if (match := _PARTIAL.fullmatch(path.name)) and (folder, match[1]) in ours:
                path.unlink(missing_ok=True)
