"""A job that transforms files. Workers write hidden files, and only the driver names them."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from polars_scale import arguments
from polars_scale.files import receipts
from polars_scale.files.atomic import partial_name, remove_partials
from polars_scale.files.conversion import converted_types
from polars_scale.files.locks import locked
from polars_scale.files.outputs import Output, plan_outputs
from polars_scale.files.permissions import create_like
from polars_scale.files.receipts import Receipt
from polars_scale.files.writing import BatchTransform, Writer, needs_types
from polars_scale.kernels import buffers
from polars_scale.scheduler.table import Table

EXISTING = ("error", "skip", "overwrite")


def rewrite_files(
    table: Table,
    transform: BatchTransform,
    destination: str | os.PathLike[str],
    *,
    suffix: str | None,
    format: str | None,
    existing: str,
) -> list[Path]:
    """Write an output for each of the table's files, and return their paths."""
    arguments.choice("existing", existing, EXISTING)
    if not (suffix is None or isinstance(suffix, str)):
        raise TypeError(f"suffix must be text, not {suffix!r}")
    if len(table.files) < len(table.partitions):
        raise TypeError("transform_files takes paths and globs; for a frame, use transform")
    outputs = plan_outputs(table.files, os.fspath(destination), format)
    # The outputs of CSV files need one type for each column, so all of their cells are surveyed.
    converts = any(needs_types(own.source, own.file_type) for own in outputs)
    states = [receipts.input_state(own.source.path, table.read_options) for own in outputs]
    table.settle([*transform.numbers, *transform.text], transform.numbers, thorough=converts)
    outputs = [own._replace(source=file) for own, file in zip(outputs, table.files, strict=True)]
    replaced = [] if suffix else transform.outputs
    types = converted_types(table.columns, outputs, replaced) if converts else {}
    writer = Writer(transform, suffix or "", types)
    wanted = {
        own.path: Receipt(_origin(writer, own), receipts.digest(state, types), "")
        for own, state in zip(outputs, states, strict=True)
    }

    place = Path(destination).expanduser()
    (place.parent if place in wanted else place).mkdir(parents=True, exist_ok=True)
    with locked(place, wanted) as lock:
        found = receipts.receipts_of(wanted)
        todo = [
            own for own in outputs if _is_due(own.path, wanted[own.path], found[own.path], existing)
        ]
        running = lock.with_name(f"{lock.name}.{uuid.uuid4().hex[:12]}.running")
        _remove_leftovers(lock, list(wanted))
        running.touch()
        buffers.trim()
        jobs = [own._replace(path=own.path.absolute()) for own in todo]
        written = table.map(
            partial(_write, writer, running, table.on_rows), jobs, stop=running.unlink
        )
        try:
            with closing(written):
                for hidden, (_, path, _) in zip(written, todo, strict=True):
                    _commit(hidden, path, wanted[path], found[path])
        finally:
            _remove_leftovers(lock, list(wanted))
    return list(wanted)


def _origin(writer: Writer, output: Output) -> str:
    transform, source = writer.transform, output.source
    return receipts.digest(
        transform.fingerprint, transform.outputs, writer.suffix, str(source.path.resolve())
    )


def _is_due(path: Path, wanted: Receipt, found: list[Receipt], existing: str) -> bool:
    """Whether to write an output. Raises if that would replace a file that must stay."""
    if existing == "overwrite" or not path.exists():
        return True
    if existing == "error":
        raise FileExistsError(
            f"{path} exists; to resume pass existing='skip', and to replace it "
            "existing='overwrite' (--existing)"
        )
    state = receipts.output_state(path)
    ours = [own for own in found if (own.origin, own.output_state) == (wanted.origin, state)]
    if not ours:
        raise FileExistsError(
            f"{path} exists, but this scaler did not make it from this input, or it has changed "
            "since; to replace it pass existing='overwrite' (--existing)"
        )
    return all(own.input_state != wanted.input_state for own in ours)


def _write(
    writer: Writer, running: Path, on_rows: Callable[..., None] | None, output: Output
) -> Path:
    """Write one output under a hidden name, for as long as the file `running` exists."""

    def advance(rows: int) -> None:
        if not running.exists():
            raise InterruptedError(f"the job has ended, or this worker cannot see {running.parent}")
        if on_rows:
            on_rows(rows=rows)

    source, path, file_type = output
    hidden = partial_name(path)

    @contextmanager
    def create() -> Iterator[IO[bytes]]:
        path.parent.mkdir(parents=True, exist_ok=True)
        hidden.unlink(missing_ok=True)
        with create_like(hidden, source.path, path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    with source.naming_errors():
        advance(0)
        writer.write(source, file_type, create, advance)
    return hidden


def _commit(hidden: Path, path: Path, wanted: Receipt, older: list[Receipt]) -> None:
    """The receipt comes first, so that no kill leaves an output without one."""
    receipt = wanted._replace(output_state=receipts.output_state(hidden))
    receipts.receipt_file(path, receipt).touch()
    hidden.replace(path.resolve())
    for own in set(older) - {receipt}:
        receipts.receipt_file(path, own).unlink(missing_ok=True)


def _remove_leftovers(lock: Path, outputs: list[Path]) -> None:
    """Under the lock, they are this job's or a dead one's. Its workers stop when they are gone."""
    for path in lock.parent.glob(".*.running"):
        if path.name.startswith(f"{lock.name}."):
            path.unlink(missing_ok=True)
    remove_partials(outputs)
