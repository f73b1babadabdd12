"""Outputs that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

import polars as pl
import polars.selectors as cs

from polars_scale import arguments
from polars_scale.batch.sources import FilePartition
from polars_scale.batch.table import Table

_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{12}\.partial")


class Transform(Protocol):
    """What to do to each file. It travels to the workers, so it must pickle."""

    def __call__(self, frame: pl.LazyFrame, *, from_csv: bool) -> pl.LazyFrame:
        """The rows to write."""


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the final name once it is whole and on disk."""
    path = path.resolve()
    temporary = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:12]}.partial")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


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
    on_rows = table.progress.advance if table.executor is None and table.progress.is_on else None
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

    def counted(rows: pl.DataFrame) -> pl.DataFrame:
        if on_rows:
            on_rows(rows=rows.height)
        return rows

    with file.scan(numbers) as frame:
        only_in_path = [name for name in file.added if name not in numbers]
        result = transform(frame, from_csv=file.is_csv).drop(cs.by_name(only_in_path))
        output.parent.mkdir(parents=True, exist_ok=True)
        with atomically(output) as temporary:
            file.format.sink(
                result.map_batches(counted, streamable=True) if on_rows else result, temporary
            )


def _remove_leftovers(outputs: list[Path]) -> None:
    """Delete the hidden files that killed runs left for these outputs."""
    ours = {(path.parent, path.name[:50]) for path in outputs}
    for folder in {path.parent for path in outputs}:
        for path in folder.glob(".*.partial"):
            if (match := _PARTIAL.fullmatch(path.name)) and (folder, match[1]) in ours:
                path.unlink(missing_ok=True)
