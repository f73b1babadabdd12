"""Work in cache-sized blocks, spread over the cores that are free. NumPy releases the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from polars import thread_pool_size

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK = 1 << 17
QUICK_BLOCK = 1 << 19
"""For work so light that, on a `BLOCK`, Python's own time would show."""
# Python holds the GIL between NumPy calls, which leaves little to gain from more threads.
_MOST_THREADS = 8
_POOL = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="polars_scale")
_working: set[int] = set()


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    """Slices that cover `length` rows."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, with NumPy's warnings off.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    Polars often fills the cores with a column each: helpers then stand down.
    """
    if len(items) == 1:
        with np.errstate(all="ignore"):
            return [function(items[0])]
    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    pending = iter(range(len(items)))
    cores = min(thread_pool_size(), _MOST_THREADS)

    def work(*, helping: bool) -> None:
        thread = threading.get_ident()
        nested = thread in _working
        _working.add(thread)
        with np.errstate(all="ignore"):
            while not failures and not (helping and len(_working) > cores):
                if (index := next(pending, None)) is None:
                    break
                try:
                    results[index] = function(items[index])
                except BaseException as failure:
                    failures[index] = failure
        if not nested:
            _working.discard(thread)

    free = cores - len(_working | {threading.get_ident()})
    helpers = []
    with suppress(RuntimeError):  # The pool takes no work once the main thread has ended.
        for _ in range(min(free, len(items) - 1)):
            helpers.append(_POOL.submit(work, helping=True))
    work(helping=False)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[min(failures)]
    return results
