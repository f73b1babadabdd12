"""The data files that a path, a folder or a glob stands for."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polars_scale.errors import DataError

_SCRATCH_FOLDERS = {"_temporary", "_spark_metadata", "__MACOSX", "__pycache__"}
_NOT_DATA = re.compile(
    r"""
      (readme|licen[cs]e|copying|notice|changelog|citation|makefile|(md5|sha\d+|check)sums?)
        (\.txt)?
    | _[^.]* | _.*\.json | ~\$.* | thumbs\.db | desktop\.ini
    | .*\.(crc|md5|sha\d*|sig|asc|done|ok|success|lock|dvc|log|md|rst|pdf|docx?|pptx?
        |png|jpe?g|gif|svg|py|ipynb|r|sh|sql|ya?ml|toml|ini|cfg)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SAVED_SCALER = re.compile(rb'"format":\s*"polars_scale"')
_TABLE_LOGS = {
    "_delta_log": ("a Delta", "pl.scan_delta(path)"),
    "metadata/*.metadata.json*": ("an Iceberg", "pl.scan_iceberg(table)"),
    ".hoodie": ("a Hudi", "a frame from Hudi's own reader"),
}


class Found(NamedTuple):
    """A file as the user spelled it, and the folder that the search for it began in."""

    path: Path
    root: Path


def find_files(pattern: str) -> list[Found]:
    """A named file, or all the data files in a folder or a glob, in the order of their names."""
    if "://" in pattern:
        raise ValueError(
            f"{pattern} is not a local path; pass a scan, such as pl.scan_parquet(url)"
        )
    path = Path(pattern).expanduser()
    if path.is_file():
        root, files = path.parent, [path]
    else:
        literal = path.parts if path.is_dir() else takewhile(_is_literal, path.parts)
        root = Path(*literal)
        matches = _matches(root, path.parts[len(root.parts) :], set()) if root.is_dir() else ()
        files = sorted(filter(_holds_data, set(matches)))
    if not files:
        raise FileNotFoundError(f"no data file matches {pattern}")
    _refuse_table_formats({folder.resolve() for folder in {file.parent for file in files}})
    return [Found(file, root) for file in files]


def each_once(found: list[Found]) -> list[Found]:
    """One name for each file: the first that passes through no link, or else the first."""
    real = cache(Path.resolve)
    chosen: dict[Path, tuple[bool, int]] = {}
    for place, (path, root) in enumerate(found):
        target = real(path)
        rank = target != real(root) / path.relative_to(root), place
        chosen[target] = min(rank, chosen.get(target, rank))
    return [found[place] for place in sorted(place for _, place in chosen.values())]


def absolute(path: Path) -> Path:
    """The same file from any working folder. Links keep their names, unless `..` follows them."""
    parts = path.absolute().parts
    end = max((i + 1 for i, part in enumerate(parts) if part == ".."), default=1)
    return Path(*parts[:end]).resolve().joinpath(*parts[end:])


def _is_literal(part: str) -> bool:
    return glob.escape(part) == part


def _matches(path: Path, parts: tuple[str, ...], followed: set[object]) -> Iterator[Path]:
    """The files that `parts` match under `path`, where a folder stands for all that it holds.

    `glob` and `os.walk` would follow link loops, and pass over folders that they cannot read.
    """
    if not path.is_dir():
        if not parts or parts == ("**",):
            yield path
        return
    part, rest = (parts[0], parts[1:]) if parts else ("**", ())
    if _is_literal(part):
        if _exists(path / part):
            yield from _matches(path / part, rest, followed)
        return
    if part == "**" and rest:
        yield from _matches(path, rest, followed)
    remaining = (part, *rest) if part == "**" else rest
    for child in sorted(path.iterdir()):
        is_hidden = child.name.startswith(".") or child.name in _SCRATCH_FOLDERS
        if is_hidden or not fnmatch.fnmatch(child.name, part):
            continue
        if child.is_symlink() and child.is_dir():
            target = child.resolve()
            if path.resolve().is_relative_to(target) or (target, remaining) in followed:
                continue
            followed.add((target, remaining))
        yield from _matches(child, remaining, followed)


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises if the folder cannot be searched."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return False
    return True


def _holds_data(path: Path) -> bool:
    """False for markers, checksums, documents and saved scalers. A broken link raises."""
    if _NOT_DATA.fullmatch(path.name):
        return False
    if not path.stat().st_size:
        # An empty file has no rows, but one that should have a header is a failed export.
        has_header = path.suffix.lower() in (".csv", ".tsv", ".parquet", ".arrow")
        return has_header and not path.name.startswith("part-")
    if path.suffix.lower() == ".json":
        with path.open("rb") as file:
            return not _SAVED_SCALER.search(file.read(200))
    return True


def _refuse_table_formats(folders: set[Path]) -> None:
    """These tables keep deleted rows in their files, and only their logs tell which."""
    for folder in sorted({above for own in folders for above in (own, *own.parents)}):
        for log, (kind, reader) in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise DataError(
                    f"{folder} is {kind} table, whose files also hold deleted rows; pass {reader}"
                )
