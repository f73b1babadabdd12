"""The quantile transform."""

from dataclasses import dataclass

import numpy as np

from polars_scale import arguments
from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Operand, Precision, Value, where
from polars_scale.kernels import decimals
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.rows import Array
from polars_scale.kernels.search import bin_ends
from polars_scale.kernels.segments import Segments
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import Input, Statistics, Transform
from polars_scale.transforms.learning import (
    FLOAT32,
    TOO_LARGE,
    UnfittableError,
    as_compared,
    float32_mark,
    require_resolution,
)

MAX_QUANTILES = 10_000_000


@dataclass(frozen=True, repr=False)
class Quantile(Transform):
    """A value's position among evenly spaced quantiles, the knots."""

    name = "quantile"
    statistic_names = lists = ("knots",)
    optional = ("noise", "weight", FLOAT32)
    inverts_all = True

    output: str = "uniform"
    n_quantiles: int | None = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("output", arguments.choice, ("uniform", "normal"))
        if self.n_quantiles is not None:
            self._check("n_quantiles", arguments.integer, 2, MAX_QUANTILES)

    @property
    def weighted_table_size(self) -> int:
        return self.n_quantiles or 1

    async def learn(self, sample: Sample) -> Statistics:
        count, weight = await sample.count(), await sample.size()
        n_knots = np.minimum(np.ceil(weight), self.n_quantiles or np.inf)
        if n_knots.sum() - count.sum() > MAX_QUANTILES:
            raise UnfittableError(
                f"a total weight of {weight.sum():g}",
                f"needs over {MAX_QUANTILES:,} more knots than there are rows; "
                "lower n_quantiles, or scale the weights down",
            )
        places = Segments(np.empty(0), offsets_of(n_knots.astype(np.int64)))
        last_rank, last_knot = (np.repeat(n - 1, places.lengths) for n in (weight, places.lengths))
        places = places.like(places.positions * last_rank / np.maximum(last_knot, 1))
        knots = places.like(decimals.as_typed(await sample.interpolate(places), sample.precision))
        await require_resolution(sample)
        low, high = knots.reduce(np.minimum, np.nan), knots.reduce(np.maximum, np.nan)
        size = np.maximum(-low, high)
        if (is_too_wide := np.isfinite(size) & np.isinf(high - low)).any():
            raise UnfittableError(high[is_too_wide][0], TOO_LARGE)
        noise = np.where(is_noise(high - low, size, sample.noise), sample.noise * size, 0)
        statistics = {"count": count, "knots": knots} | (
            {"weight": weight} if sample.weighted else {}
        )
        statistics |= float32_mark(sample)
        if not noise.any():
            return statistics
        # A constant gets equal knots, and a value within "noise" of them counts as tied with them.
        tied = np.where(noise[knots.groups] > 0, low[knots.groups], knots.values)
        return statistics | {"knots": knots.like(tied), "noise": noise}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        """The knots cut the line into cells. Each has a left knot, a width and a rank."""
        knots, tops = as_compared(statistics["knots"], statistics, precision)
        left, right = bin_ends(knots)
        low, high = knots.reduce(np.minimum, np.nan), knots.reduce(np.maximum, np.nan)
        last = np.maximum(knots.lengths - 1, 1)
        width, cell = right.values - left.values, left.positions
        rank = np.where(right.values == np.inf, last[left.groups], cell - 1).clip(0)
        coefficients = {
            "knots": knots,
            "left": left.like(np.maximum(left.values, low[left.groups])),
            "width": left.like(np.where((width > 0) & (width < np.inf), width, 1)),
            "rank": left.like(rank.astype(float)),
            "min": low,
            "max": high,
            "last": last.astype(float),
            "count": _size(statistics),
        }
        # The first knot that equals a cell's left knot ends the nearest cell that has a width.
        index = np.arange(len(cell))
        opens_run = (np.roll(width, 1) > 0) | (cell <= 1)
        first_equal = rank[np.maximum.accumulate(index * opens_run)]
        middle = np.where(knots.lengths[left.groups] == 1, 0, first_equal) / 2 + rank / 2
        if (middle != rank).any():
            coefficients["middle"] = left.like(middle)
            if tops is not knots:
                coefficients["top"] = bin_ends(tops)[0]
        return coefficients | ({"noise": statistics["noise"]} if "noise" in statistics else {})

    def forward(self, x: Input, c: Coefficients) -> Value:
        noise = c.noise if "noise" in c else 0
        cell = c.lists("knots").search(x.high + noise if "middle" in c else x)
        left, rank = c.lists("left")[cell], c.lists("rank")[cell]
        share = (ops.clip(x, c.min, c.max) - left) / c.lists("width")[cell]
        if "middle" in c:
            is_tied = x.low - noise <= (
                ops.clip(c.lists("top")[cell], low=left) if "top" in c else left
            )
            rank, share = (
                where(is_tied, c.lists("middle")[cell], rank),
                share * ops.number(~is_tied),
            )
        below = rank + share
        if self.output == "uniform":
            return below / c.last
        # Each tail is measured from its own end, where it has all its digits.
        above = c.last - rank - share
        area = ops.clip(below, high=above) * ((c.count - 1) / (c.count * c.last)) + 0.5 / c.count
        return ops.tail_quantile(area) * (ops.number(below > above) - ops.number(below < above))

    @property
    def overflow(self) -> None:
        return None

    def rounding_error(self, z: Value) -> Operand:
        return 0 if self.output == "uniform" else 2.0**-39

    def inverse_coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        knots: Segments = statistics["knots"]
        is_last = knots.positions == np.repeat(knots.lengths - 1, knots.lengths)
        return {
            "knots": knots,
            "gaps": knots.like(np.where(is_last, 0, np.roll(knots.values, -1) - knots.values)),
            "last": knots.lengths - 1.0,
            "count": _size(statistics),
        }

    def inverse(self, z: Input, c: Coefficients) -> Value:
        position: Value = z
        error = 8 * float(np.finfo(z.precision).eps)
        if self.output == "normal":
            tail = (ops.tail_area(abs(z)) * c.count - 0.5) / ops.clip(c.count - 1, low=1)
            position, error = where(z < 0, tail, 1 - tail), max(error, 2.0**-42)
        place = ops.clip(position, 0, 1) * c.last
        # A position that stands for a knot must give that knot, however far off the next one is.
        nearest = ops.floor(place + 0.5)
        place = where(abs(place - nearest) < error * c.last, nearest, place)
        knot = ops.floor(place)
        return c.lists("knots")[knot] + c.lists("gaps")[knot] * (place - knot)


def _size(statistics: Statistics) -> Array:
    """How many rows the fitted values stand for."""
    return np.asarray(statistics.get("weight", statistics["count"]), float)
