"""Finding a number that stands for a missing value, such as -999."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_scale.kernels.rows import Array, Rows
from polars_scale.statistics.sample import Sample

_FEWEST_ROWS = 3
_NINES = re.compile(r"9{2,}(\.9[09])?|9{2,}[78]")
_INTEGER_LIMITS = {2.0**bits - 1 for bits in (15, 16, 31, 32)}


class Marker(NamedTuple):
    """A likely marker, how many rows hold it, and the column without them."""

    value: float
    n_rows: int
    rest: Sample


async def find_marker(sample: Sample, low: float, high: float) -> Marker | None:
    """The minimum or maximum, if it looks chosen, repeats, and lies far from all other values."""
    for value, side in ((low, -1), (high, 1)):
        if not _looks_chosen(value):
            continue
        rest = sample.map(partial(without, value))
        n_rows = int((await sample.count())[0] - (await rest.extremes()).n[0])
        if n_rows >= _FEWEST_ROWS and await _is_far(value, side, rest):
            return Marker(value, n_rows, rest)
    return None


def _looks_chosen(value: float) -> bool:
    """Nines, a type's limit, a huge number, or a round negative one such as -200 or -999.25."""
    is_code = _NINES.fullmatch(f"{abs(value):.{0 if value.is_integer() else 2}f}")
    is_limit = value in _INTEGER_LIMITS or value >= 2.0**63
    return bool(is_code) or is_limit or (value < 0 and (4 * value).is_integer())


async def _is_far(value: float, side: int, rest: Sample) -> bool:
    """Whether the gap to the rest is wide beside both its spread and its own steps."""
    levels = np.array([0, 0.01, 0.25, 0.75])
    quantiles = await rest.quantiles(levels if side < 0 else 1 - levels)
    nearest, tail, near_quartile, far_quartile = quantiles[:, 0]
    gap, iqr = abs(value - nearest), abs(far_quartile - near_quartile)
    is_only_negative = value < 0 <= nearest
    if gap <= (iqr / 2 if is_only_negative else abs(far_quartile - tail)):
        return False
    _, low, high = await rest.map(partial(without, nearest)).extremes()
    step = abs((low if side < 0 else high)[0] - nearest)  # NaN if the rest is one value
    return bool(gap >= 5 * np.minimum(step, iqr or step))


def without(value: float, x: Rows) -> Array:
    """The formula that leaves out the rows with one value."""
    return np.where(x.values == value, np.nan, x.values)
