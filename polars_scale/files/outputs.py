"""Where each input's output goes, and in which format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polars_scale.files.formats.base import FileType
from polars_scale.files.formats.registry import named_type, output_type, renamed
from polars_scale.files.sources import FilePartition, is_key_folder, last_key_folders

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".orc", ".zip", ".bz2", ".xz")


class Output(NamedTuple):
    """One file to write."""

    source: FilePartition
    path: Path
    file_type: FileType


def plan_outputs(
    files: Sequence[FilePartition], destination: str, format: str | None
) -> list[Output]:
    """An output for each file. No two share a path, and none is an input."""
    wanted = None if format is None else output_type(format)
    place = Path(destination).expanduser()
    named = named_type(place.name)
    is_folder = place.is_dir() or destination.endswith(("/", os.sep))
    may_be_file = not is_folder and len(files) == 1 and not files[0].is_in_source_folder
    if may_be_file and place.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"cannot write a {place.suffix} file; name a .csv or .parquet one")
    if named and may_be_file:
        if wanted and (wanted.format, wanted.compression) != (named.format, named.compression):
            raise ValueError(f"{place} does not have the extension of the format {format!r}")
        outputs = [Output(files[0], place, wanted or named)]
    else:
        root = Path(os.path.commonpath([file.root for file in files]))
        known = last_key_folders(place.absolute())
        outputs = []
        for file in files:
            name = renamed(file.path.name, format) if format else file.path.name
            path = place.joinpath(*_folders(file, root, known), name)
            outputs.append(Output(file, path, wanted or file.format.file_type))
    for source, path, file_type in outputs:
        if not file_type.is_writable:
            raise ValueError(
                f"{source.name} can be read, but {path.name} cannot be written; "
                "choose another format with format= (--format)"
            )
    _refuse_clashes(outputs)
    return outputs


def _folders(file: FilePartition, root: Path, known: list[str]) -> list[str]:
    """Those below the root, or the key folders directly above the file if they reach higher."""
    below = list(file.path.parent.relative_to(root).parts)
    folders = max(below, file.last_folders, key=len)
    leading = list(takewhile(is_key_folder, folders))
    return [name for name in leading if name not in known] + folders[len(leading) :]


def _refuse_clashes(outputs: list[Output]) -> None:
    inputs = {_identity(output.source.path) for output in outputs}
    sources: dict[Path, str] = {}
    for source, path, _ in outputs:
        if path.exists() and _identity(path) in inputs:
            raise ValueError(f"refusing to write over the input {path}; choose another destination")
        if (other := sources.setdefault(path.resolve(), source.name)) != source.name:
            raise ValueError(
                f"{other} and {source.name} would both be written to {path}; "
                "rename one, or transform them into separate folders"
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
