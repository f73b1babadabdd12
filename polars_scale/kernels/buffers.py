"""Large arrays whose memory is used again.

Fresh pages cost more than the arithmetic of a simple scaler. Polars' allocator keeps freed
memory for a while and NumPy's does not, so this does it for whole columns.
"""

import ctypes
import platform
import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

_SMALLEST, _MOST_KEPT, _SECONDS_KEPT = 1 << 22, 1 << 28, 5.0

# glibc hands freed memory straight back until it has seen one large block freed. After this
# one, which is never touched, the temporaries of a block of rows stop taking fresh pages too.
np.empty(1 << 24, np.uint8)

_free: deque[np.ndarray[Any, Any]] = deque()
_expiry = threading.Timer(0, _free.clear)


def empty(length: int, dtype: Any = np.float64) -> np.ndarray[Any, Any]:
    """`np.empty`, in the memory of an array that was freed in the last few seconds if any fits."""
    global _expiry
    size = length * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= _MOST_KEPT:
        return np.empty(length, dtype)
    if not _expiry.is_alive():
        expiry = threading.Timer(_SECONDS_KEPT, _free.clear)
        expiry.daemon, _expiry = True, expiry
        with suppress(RuntimeError):  # no new threads while the interpreter exits
            expiry.start()
    memory = _reclaimed(size)
    # Through a memoryview, every view of the array keeps the array itself alive.
    array = np.frombuffer(memory.data, dtype, length)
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
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _reclaimed(size: int) -> np.ndarray[Any, Any]:
    """Memory that does not fit is dropped, so that keeping it never adds to a peak."""
    with suppress(IndexError):
        while True:
            if size <= len(memory := _free.pop()) <= size * 1.25:
                return memory
    return np.empty(size, np.uint8)


def _release(memory: np.ndarray[Any, Any]) -> None:
    if _expiry.is_alive() and sum(map(len, _free.copy())) + len(memory) <= _MOST_KEPT:
        _free.append(memory)
