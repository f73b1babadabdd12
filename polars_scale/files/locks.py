"""One job at a time on a destination. The system drops a lock when its process ends."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, *, shared: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


@contextmanager
def locked(destination: Path, outputs: Collection[Path]) -> Iterator[Path]:
    """Claim a folder or a file, and give the lock file, which is empty so that readers skip it.

    A job that holds one of the outputs, or a folder above one, refuses this job too.
    """
    destination = destination.resolve()
    path = _lock_file(destination)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        # The last holder may have deleted the file between our opening and locking it.
        if not _try_lock(descriptor, shared=False) or not _is_named(descriptor, path):
            raise _busy(destination)
        try:
            places = {above for own in map(Path.resolve, outputs) for above in (own, *own.parents)}
            for place in places - {destination}:
                if _is_held(_lock_file(place)):
                    raise _busy(place)
            yield path
        finally:
            with suppress(OSError):
                path.unlink()
    finally:
        os.close(descriptor)


def _lock_file(path: Path) -> Path:
    if path.is_dir():
        return path / ".polars_scale.lock"
    return path.with_name(f".{path.name[:50]}.lock")


def _try_lock(descriptor: int, *, shared: bool) -> bool:
    try:
        _lock(descriptor, shared=shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _is_named(descriptor: int, path: Path) -> bool:
    return path.exists() and os.path.samestat(os.fstat(descriptor), path.stat())


def _is_held(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return not _try_lock(file.fileno(), shared=True)
    return False


def _busy(path: Path) -> OSError:
    return FileExistsError(
        f"another job is writing to {path}; wait for it to end, or choose another destination"
    )
