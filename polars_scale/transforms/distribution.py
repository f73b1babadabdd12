"""Scalers that follow the quantiles of a column."""

from dataclasses import dataclass

import numpy as np

from polars_scale import arguments
from polars_scale.kernels import decimals, normal
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.search import search
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.sample import Sample, between
from polars_scale.transforms.base import Statistics, Transform, require_resolution

MAX_QUANTILES = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(Transform):
    """A value's position among evenly spaced quantiles, the knots."""

    name = "quantile"
    statistics = lists = ("knots",)
    optional = ("noise",)

    output: str = "uniform"
    n_quantiles: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("output", arguments.choice, ("uniform", "normal"))
        self._check("n_quantiles", arguments.integer, 2, MAX_QUANTILES)

    async def learn(self, sample: Sample) -> Statistics:
        count = await sample.count()
        places = Segments(np.empty(0), offsets_of(np.minimum(count, self.n_quantiles)))
        last_rank, last_knot = (np.repeat(n - 1, places.lengths) for n in (count, places.lengths))
        places = places.like(places.positions * last_rank / np.maximum(last_knot, 1))
        knots = places.like(decimals.as_typed(await sample.interpolate(places), sample.precision))
        await require_resolution(sample)
        low, high = knots.reduce(np.minimum, np.nan), knots.reduce(np.maximum, np.nan)
        size = np.maximum(-low, high)
        noise = np.where(is_noise(high - low, size, sample.noise), sample.noise * size, 0)
        if not noise.any():
            return {"count": count, "knots": knots}
        # A constant gets equal knots, and a value within "noise" of them counts as tied with them.
        tied = np.where(noise[knots.groups] > 0, low[knots.groups], knots.values)
        return {"count": count, "knots": knots.like(tied), "noise": noise}

    def coefficients(self, learned: Statistics) -> Statistics:
        knots: Segments = learned["knots"]
        values, position = np.append(knots.values, np.nan), knots.positions
        index = np.arange(len(position))
        first_equal = np.maximum.accumulate(
            index * ((values[:-1] != values[index - 1]) | (position == 0))
        )
        gaps = np.diff(values)
        gaps[knots.offsets[1:][knots.lengths > 0] - 1] = 1
        return {
            "learned": learned,
            "knots": knots,
            "values": values,
            "gaps": np.append(gaps, np.nan),
            "to_middle": np.append((first_equal - index) / 2, 0)
            if (first_equal < index).any()
            else None,
            "min": values[knots.offsets[:-1]],
            "max": values[knots.offsets[1:] - 1],
            "last": (knots.lengths - 1).astype(float),
            "count": learned["count"].astype(float),
        }

    def forward(self, x: Rows, c: Statistics) -> Array:
        if x.precision is not np.float64:
            knots = c["knots"].like(decimals.stored(c["knots"].values, x.precision))
            c = self.coefficients(c["learned"] | {"knots": knots})
        low, high, last = x.at(c["min"]), x.at(c["max"]), x.at(c["last"])
        if "noise" in c["learned"]:
            is_tied = np.abs(x.values - low) <= x.at(c["learned"]["noise"])
            x = x._replace(values=np.where(is_tied, low, x.values))
        below, above = x.values < low, x.values > high
        step = search(c["knots"], x.values, x.group).astype(np.intp, copy=False)
        step -= 1
        knot = step + x.at(c["knots"].offsets[:-1])
        share = x.values - c["values"].take(knot, mode="clip")
        tie = (
            None
            if c["to_middle"] is None
            else c["to_middle"].take(knot, mode="clip") * (share == 0)
        )
        share /= c["gaps"].take(knot, mode="clip")
        if tie is not None:
            share += tie
        if not np.all(last):  # one knot: its value is in the middle
            share += 0.5 * (last == 0)
            last = np.maximum(last, 1)
        steps = step.astype(float)
        if below.any() or above.any():
            outside = below | above
            steps, share = np.where(outside, last * above, steps), np.where(outside, 0, share)

        if self.output == "uniform":
            steps += share
            return np.asarray(np.divide(steps, last, out=x.out))
        # Each tail is measured from its own end, where it has all its digits.
        upper = last - steps
        upper -= share
        steps += share
        count, area = x.at(c["count"]), np.minimum(steps, upper)
        area *= (count - 1) / (count * last)
        area += 0.5 / count
        area[steps == upper] = 0.5
        steps -= upper
        return np.asarray(np.copysign(normal.tail_quantile(area), steps, out=x.out))

    def inverse(self, z: Rows, c: Statistics) -> Array:
        position, last = z.values, z.at(c["last"])
        if self.output == "normal":
            count = z.at(c["count"])
            tail = (normal.tail_area(np.abs(position)) * count - 0.5) / np.maximum(count - 1, 1)
            position = np.where(position < 0, tail, 1 - tail)
        place = position.clip(0, 1) * last
        # A position that stands for a knot must give that knot, however far off the next one is.
        nearest = np.rint(place)
        place = np.where(
            np.abs(place - nearest) < 8 * np.finfo(z.precision).eps * last, nearest, place
        )
        step = np.floor(place)
        knot = step.astype(np.intp) + z.at(c["knots"].offsets[:-1])
        low, high = (c["values"].take(knot + ahead, mode="clip") for ahead in (0, place > step))
        return between(low, high, place - step)


@dataclass(frozen=True, eq=False, repr=False)
class Winsorize(Transform):
    """x clipped to two quantiles."""

    name = "winsorize"
    statistics = ("lower", "upper")
    is_arithmetic = True

    lower: float = 0.01
    upper: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("lower", arguments.number, 0, 1)
        self._check("upper", arguments.number, 0, 1)
        arguments.interval("lower and upper", (self.lower, self.upper))

    async def learn(self, sample: Sample) -> Statistics:
        lower, upper = await sample.quantiles([self.lower, self.upper])
        return {"count": await sample.count(), "lower": lower, "upper": upper}

    def forward(self, x: Rows, c: Statistics) -> Array:
        return np.asarray(x.values.clip(x.at(c["lower"]), x.at(c["upper"]), out=x.out))

    def inverse(self, z: Rows, c: Statistics) -> Array:
        return z.values
