"""Whether a CSV file's quotes follow RFC 4180, so that Polars reads it row for row.

Polars takes any quote to open a quoted cell, and then merges rows without a word. The check works
on bit masks, 64 bytes to a word, as simdjson does (Langdale and Lemire).
"""

import numpy as np

from polars_scale.files.formats.csv.layout import Layout
from polars_scale.kernels.rows import Array

_ONE, _LAST = np.uint64(1), np.uint64(63)


class QuoteCheck:
    """Takes a file's text in blocks of whole lines."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._is_open, self._is_sound = False, True

    @property
    def is_standard(self) -> bool:
        """Whether the blocks so far end a file with standard quotes."""
        return self._is_sound and not self._is_open

    def add(self, block: bytes) -> None:
        """Check that quotes only open and close cells, and that no line ends in a bare CR."""
        quote, separator = self._layout.quote, self._layout.separator
        has_quotes, has_returns = bool(quote and quote.encode() in block), b"\r" in block
        if not (self._is_sound and (self._is_open or has_quotes or has_returns)):
            return
        data = np.frombuffer(block, np.uint8)
        line_ends = _mask(data, "\n")
        line_ends[-1] |= _ONE << np.uint64(len(block) % 64)  # The block's end is one too.
        nothing = np.zeros_like(line_ends)
        returns = _mask(data, "\r") if has_returns else nothing
        quotes = _mask(data, quote) if quote and has_quotes else nothing
        inside = _running_parity(quotes, start=self._is_open)
        strays = returns & ~inside & ~_before(line_ends)
        if has_quotes:
            # A doubled quote closes the cell and opens it again, so a quote is a boundary too.
            boundaries = quotes | line_ends | returns | _mask(data, separator)
            strays |= quotes & ((inside & ~_after(boundaries)) | (~inside & ~_before(boundaries)))
        self._is_open = bool(inside[-1] >> _LAST)
        self._is_sound = not strays.any() and not self._joins_rows(block, line_ends & inside)

    def _joins_rows(self, block: bytes, breaks: Array) -> bool:
        """Two stray quotes can pass for one cell, but the lines in it then look like rows."""
        if not breaks.any():
            return False
        separator, count = self._layout.separator.encode(), self._layout.width - 1
        places = np.unpackbits(breaks.view(np.uint8), bitorder="little").view(bool).nonzero()[0]
        end, starts_as_row = -1, False
        for place in places[places < len(block)].tolist():
            if place != end:  # This is the first line of a row.
                start = block.rfind(b"\n", 0, place) + 1
                starts_as_row = block.count(separator, start, place) == count
            end = block.find(b"\n", place + 1)
            if starts_as_row and (end < 0 or block.count(separator, place, end) == count):
                return True
        return False


def _mask(data: Array, character: str) -> Array:
    """A bit for each byte that is this character, and at least one bit to spare."""
    bits = np.packbits(data == ord(character), bitorder="little")
    return np.append(bits, np.zeros(len(data) // 64 * 8 + 8 - len(bits), np.uint8)).view("<u8")


def _before(bits: Array) -> Array:
    """The bytes that come just before a set bit."""
    result: Array = bits >> _ONE | np.append(bits[1:] << _LAST, np.uint64(0))
    return result


def _after(bits: Array) -> Array:
    """The bytes that come just after a set bit, and the first byte."""
    result: Array = bits << _ONE | np.append(_ONE, bits[:-1] >> _LAST)
    return result


def _running_parity(bits: Array, *, start: bool) -> Array:
    """Each bit is set if an odd number of bits are set up to it."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ bits << np.uint64(shift)
    carries = np.bitwise_xor.accumulate(np.append(np.uint64(start), bits[:-1] >> _LAST))
    result: Array = bits ^ -carries
    return result
