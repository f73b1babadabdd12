"""Files that appear whole or not at all."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{12}\.partial", re.DOTALL)
_NAME_LENGTH = 50


def partial_name(path: Path) -> Path:
    """A new hidden name beside the file that `path` leads to."""
    path = path.resolve()
    return path.with_name(f".{path.name[:_NAME_LENGTH]}.{uuid.uuid4().hex[:12]}.partial")


def remove_partials(paths: Collection[Path]) -> None:
    """Delete the hidden files that unfinished writes to these paths left."""
    ours = {(path.parent, path.name[:_NAME_LENGTH]) for path in map(Path.resolve, paths)}
    for folder in {folder for folder, _ in ours}:
        for path in folder.glob(".*.partial"):
            if (match := _PARTIAL.fullmatch(path.name)) and (folder, match[1]) in ours:
                path.unlink(missing_ok=True)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the final name once it is whole and on disk."""
    path = path.resolve()
    temporary = partial_name(path)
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
