"""Large arrays whose memory is used again.

Fresh pages cost more than the arithmetic of a simple scaler. Polars' allocator keeps freed
memory for a while and NumPy's does not, so this does it for whole columns.
"""

import ctypes
import mmap
import platform
import sys
import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

_SMALLEST, _MOST_KEPT, _SECONDS_KEPT = 1 << 22, 1 << 28, 5.0
_HUGE_PAGE = 1 << 21

# glibc hands freed memory straight back until it has seen one large block freed. After this
# one, which is never touched, the temporaries of a block of rows stop taking fresh pages too.
np.empty(1 << 24, np.uint8)

_free: deque[mmap.mmap] = deque()
_expiry = threading.Timer(0, _free.clear)


def empty(length: int, dtype: Any = np.float64) -> np.ndarray[Any, Any]:
    """`np.empty`, in the memory of an array that was freed in the last few seconds if any fits."""
    global _expiry
    size = length * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return np.empty(length, dtype)
    if not _expiry.is_alive():
        expiry = threading.Timer(_SECONDS_KEPT, _free.clear)
        expiry.daemon, _expiry = True, expiry
        with suppress(RuntimeError):  # no new threads while the interpreter exits
            expiry.start()
    memory = _reclaimed(size)
    array = np.frombuffer(memory, dtype, length)  # every view of it keeps it alive
    weakref.finalize(array, _release, memory).atexit = False
    return array


def copy(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """`values.copy()`, likewise."""
    result = empty(len(values), values.dtype)
    result[:] = values
    return result


def trim() -> None:
    """Hand freed memory back to the system. glibc keeps it in a separate heap for each thread."""
    _free.clear()
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _reclaimed(size: int) -> mmap.mmap:
    """Memory that does not fit is dropped, so that keeping it never adds to a peak."""
    with suppress(IndexError):
        while True:
            if size <= len(memory := _free.pop()) <= size * 1.25 + _HUGE_PAGE:
                return memory
    # Outside malloc's heaps, where a column would crowd out the temporaries of every block.
    memory = mmap.mmap(-1, size + -size % _HUGE_PAGE, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # only Linux has huge pages to ask for
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def _release(memory: mmap.mmap) -> None:
    if _expiry.is_alive() and sum(map(len, _free.copy())) + len(memory) <= _MOST_KEPT:
        _free.append(memory)
