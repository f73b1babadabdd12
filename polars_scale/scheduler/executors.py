"""Work on an executor, with the results in order."""

import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, wait
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 128


def check_executor(executor: object) -> None:
    """Refuse what is not an executor, and one that forks."""
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(), not {type(executor).__name__}"
        )
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise ValueError(
            "Polars can hang in forked processes; create the executor with "
            'mp_context=multiprocessing.get_context("spawn")'
        )


def results_in_order(
    executor: Executor | None,
    work: Callable[[Item], Result],
    items: Iterable[Item],
    stop: Callable[[], object] | None,
) -> Generator[Result]:
    """The result for each item. Work that is left over is cancelled, or stopped and awaited."""
    if executor is None:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()

    def oldest() -> Result:
        result = pending[0].result()
        pending.popleft()
        return result

    try:
        for item in items:
            pending.append(executor.submit(_Call(work, item)))
            if len(pending) >= _IN_FLIGHT:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        if stop is None:
            for future in pending:
                future.cancel()
        elif pending:  # Dask reports a task as cancelled while it still runs.
            stop()
            wait(pending)


class _Call:
    """One task. Dask would share the result of equal tasks, though a file may have changed."""

    def __init__(self, work: Callable[[Any], Any], item: object) -> None:
        self.work, self.item = work, item

    def __call__(self) -> Any:
        return self.work(self.item)

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex
