"""A few weighted points that stand in for the values of a group, in the search for λ."""

from typing import cast

import numpy as np

from polars_scale.kernels.rows import Array, Runs
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import blocks, in_parallel
from polars_scale.statistics.power_curves import BoxCoxFamily
from polars_scale.statistics.requests import Additive, Extremes
from polars_scale.statistics.sample import MemorySample, Sample

_BINS, _MAX_GROUPS = 2048, 512


async def condense(sample: Sample, family: BoxCoxFamily, extremes: Extremes) -> Sample:
    """Replace each large group by a few thousand weighted points with the same likelihood."""
    filled = extremes.n > 0
    if sample.n_groups > _MAX_GROUPS or extremes.n.sum() < 8 * _BINS * sample.n_groups:
        return sample
    low, high = (
        np.where(filled, end, family.origin - family.shift) for end in (extremes.min, extremes.max)
    )
    low_bits, high_bits = family.to_bits(low), family.to_bits(high)
    span = (high_bits >> 1) - (low_bits >> 1)
    shift = np.frexp(span / (_BINS / 2 - 1))[1].clip(0).astype(np.int64)
    too_narrow = (extremes.min < extremes.max) & (span < 2**31)
    if (
        too_narrow.any()
        or shift.max() > 49
        or family.about(low + family.shift)["base"].min() < 1e-300
    ):
        return sample
    sketch = _Sketch(family, low_bits >> shift, shift)
    return MemorySample(sketch.points(await sample.ask(sketch)))


class _Sketch(Additive):
    """The weight and three moments of the values in each bin of float bits."""

    def __init__(self, family: BoxCoxFamily, first_bin: Array, shift: Array) -> None:
        self.family, self.first_bin, self.shift = family, first_bin, shift

    def summarize(self, batch: Segments) -> Array:
        base = np.arange(batch.n_groups) * _BINS - self.first_bin
        mask, width = (1 << self.shift) - 1, 0.5**self.shift

        def add(block: slice) -> tuple[int, list[Array]]:
            x = batch.rows(block)
            bits = self.family.to_bits(x.values)
            start = (x.group.first if isinstance(x.group, Runs) else cast(int, x.group)) * _BINS
            bins = bits >> x.at(self.shift)
            bins += x.at(base - start)
            place = (bits & x.at(mask)) * x.at(width)
            weight = None if batch.weights is None else batch.weights[block]
            linear = place if weight is None else place * weight
            square = linear * place
            return start, [
                np.bincount(bins, term) for term in (weight, linear, square, square * place)
            ]

        totals = np.zeros((4, batch.n_groups * _BINS))
        for start, part in in_parallel(add, blocks(len(batch.values))):
            totals[:, start : start + len(part[0])] += part
        return totals

    def points(self, totals: Array) -> Segments:
        """Two-point Gaussian quadrature of each bin, which keeps its weight and three moments."""
        used = np.flatnonzero(totals[0])
        weight, group = totals[0, used], used // _BINS
        mean, square, cube = totals[1:, used] / weight
        variance = np.maximum(square - mean**2, 0)
        third = cube - 3 * mean * variance - mean**3
        lean = np.where(variance > 1e-12, third / variance, 0).clip(-1, 1) / 2
        reach = np.sqrt(lean**2 + variance)
        upper_share = np.where(reach > 0, 0.5 - lean / (2 * reach), 0.5)
        bins = used % _BINS + self.first_bin[group]
        low, high = (self.family.from_bits((bins + i) << self.shift[group]) for i in (0, 1))
        values = low + (high - low) * (mean + lean + np.array([-reach, reach]))
        weights = weight * np.array([1 - upper_share, upper_share])
        offsets = 2 * np.searchsorted(group, np.arange(len(self.shift) + 1))
        return Segments(values.T.ravel(), offsets, weights.T.ravel())
