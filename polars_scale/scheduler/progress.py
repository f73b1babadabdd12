"""One line of progress on standard error."""

import sys
import time

_QUIET_SECONDS, _REFRESH_SECONDS = 1.0, 0.1


class Progress:
    """With `show=None`, it appears after a second, on a terminal or in a notebook."""

    def __init__(self, operation: str, *, show: bool | None) -> None:
        if not (show is None or isinstance(show, bool)):
            raise TypeError(f"progress must be True, False or None, not {show!r}")
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.is_on = watched if show is None else show
        self._operation, self._width = operation, 0
        self._next = time.monotonic() + (0 if show else _QUIET_SECONDS)
        self._passes = self._total = self._done = self._rows = 0

    def start_pass(self, n_partitions: int) -> None:
        """Begin another read of the data."""
        self._passes, self._total, self._done, self._rows = self._passes + 1, n_partitions, 0, 0
        self.advance()

    def advance(self, *, partitions: int = 0, rows: int = 0) -> None:
        """Count finished work."""
        self._done, self._rows = self._done + partitions, self._rows + rows
        if self.is_on and time.monotonic() >= self._next:
            self._next = time.monotonic() + _REFRESH_SECONDS
            self._draw()

    def _draw(self, end: str = "") -> None:
        line = f"{self._operation}: pass {self._passes}, {self._done}/{self._total} partitions"
        line += f", {self._rows:,} rows" if self._rows else ""
        print(f"\r{line:{self._width}}", end=end, file=sys.stderr, flush=True)  # noqa: T201
        self._width = max(self._width, len(line))

    def finish(self) -> None:
        """End the line, if one was drawn."""
        if self._width:
            self._draw(end="\n")
