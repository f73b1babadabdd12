"""Outputs that no more people can read than can read their inputs."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO


def create_like(path: Path, original: Path, replaced: Path) -> IO[bytes]:
    """Open a new file that allows no more than the umask, `original` and any `replaced` file do."""
    status = original.stat()
    mode = status.st_mode & 0o066
    # A private folder also hides the input, unless the output lies in that folder too.
    for folder in set(original.resolve().parents) - set(path.parents):
        entry = folder.stat().st_mode
        mode &= (0o060 if entry & stat.S_IXGRP else 0) | (0o006 if entry & stat.S_IXOTH else 0)
    if replaced.exists():
        mode &= replaced.stat().st_mode
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode | 0o600))  # noqa: SIM115
    if hasattr(os, "fchown") and path.stat().st_gid != status.st_gid:
        with suppress(OSError):
            os.fchown(file.fileno(), -1, status.st_gid)
        if (own := path.stat()).st_gid != status.st_gid:  # Another group counts as anyone else.
            path.chmod(own.st_mode & (0o707 | (own.st_mode & 0o007) << 3))
    return file
