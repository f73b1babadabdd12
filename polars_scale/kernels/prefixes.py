"""Statistics of each value together with all those before it in its group.

The order of the operations depends only on a value's place in its group, so neither later values
nor other groups change its result.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from polars_scale.kernels import buffers
from polars_scale.kernels.matrices import along_groups
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments

_GROWTH, _LONGEST_STRETCH = 16, 1 << 14


def extremes(data: Segments) -> list[Array]:
    """The running minimum and maximum."""
    return along_groups(_extremes, data.offsets, [data.values], _columns(data, 2))


def sums(data: Segments, scale: float) -> list[Array]:
    """The running sum of |x| · `scale`."""
    return along_groups(partial(_sums, scale), data.offsets, [data.values], _columns(data, 1))


def moments(data: Segments, scale: float) -> list[Array]:
    """For x · `scale`: the running mean less the group's first value, and sum of squares."""
    inputs = [data.values] if data.residual is None else [data.values, data.residual]
    return along_groups(partial(_moments, scale), data.offsets, inputs, _columns(data, 2))


def _columns(data: Segments, count: int) -> list[Array]:
    return [buffers.empty(len(data.values)) for _ in range(count)]


def _stretches(length: int) -> list[slice]:
    """Parts of a group that are summed apart, so that rounding errors do not pile up."""
    cuts = [0, _GROWTH, _GROWTH**2, *range(_GROWTH**3, length, _LONGEST_STRETCH)]
    return [slice(*ends) for ends in pairwise([cut for cut in cuts if cut < length] + [length])]


def _extremes(inputs: list[Array], outputs: list[Array]) -> None:
    for pick, out in zip((np.minimum, np.maximum), outputs, strict=True):
        pick.accumulate(inputs[0], axis=1, out=out)


def _sums(scale: float, inputs: list[Array], outputs: list[Array]) -> None:
    (values,), (totals,) = inputs, outputs
    for part in _stretches(values.shape[1]):
        own = np.add.accumulate(np.abs(values[:, part]) * scale, axis=1, out=totals[:, part])
        if part.start:
            own += totals[:, part.start - 1, None]


def _moments(scale: float, inputs: list[Array], outputs: list[Array]) -> None:
    """The shifted-data algorithm, with each stretch measured from the mean of those before it.

    No stretch is over `_GROWTH` times as long as all that precedes it, so few digits cancel.
    """
    (values, *residuals), (offsets, squares) = inputs, outputs
    first, squares_before = values[:, :1] * scale, np.zeros(())
    mean = residuals[0][:, :1] if residuals else np.zeros(())
    for part in _stretches(values.shape[1]):
        deviations = (values[:, part] if scale == 1 else values[:, part] * scale) - first
        for residual in residuals:
            deviations += residual[:, part]
        # One cumulative sum of complex numbers takes half as long as two of real ones.
        terms = np.empty(deviations.shape, complex)
        np.square(np.subtract(deviations, mean, out=terms.real), out=terms.imag)
        np.add.accumulate(terms, axis=1, out=terms)
        step = terms.real / np.arange(part.start + 1.0, part.stop + 1)
        mean = np.add(step, mean, out=offsets[:, part])[:, -1:]
        step *= terms.real
        np.subtract(terms.imag, step, out=step)
        squares_before = np.add(step, squares_before, out=squares[:, part])[:, -1:]
