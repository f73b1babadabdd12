"""Logarithms and power transforms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from polars_scale import arguments
from polars_scale.kernels import logs, power
from polars_scale.kernels.noise import is_noise
from polars_scale.kernels.power import BoxCoxFamily, YeoJohnsonFamily
from polars_scale.kernels.rows import Array, Rows
from polars_scale.statistics import likelihood, sketches
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import (
    INFINITE,
    Statistics,
    Transform,
    Unfittable,
    require_resolution,
)


def _not_positive(shift: float) -> str:
    return f"is not above {0 - shift:g}; raise shift=, use yeo_johnson"


@dataclass(frozen=True, eq=False, repr=False)
class Log(Transform):
    """log(x + shift)."""

    name = "log"

    base: float = math.e
    shift: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("base", arguments.positive)
        self._check("shift", arguments.number)
        if self.base == 1:
            raise ValueError("base must not be 1")

    def forward(self, x: Rows, c: Statistics) -> Array:
        natural = logs.log1p(x.values) if self.shift == 1 else None
        if self.base in (2, 10):  # these give exact results for exact powers
            z = (np.log2 if self.base == 2 else np.log10)(x.values + self.shift)
            if natural is None:
                return np.asarray(z)
            return np.where(np.abs(x.values) < 0.25, natural / math.log(self.base), z)
        if natural is None:
            natural = np.log(x.values + self.shift if self.shift else x.values, out=x.out)
        return natural if self.base == math.e else natural / math.log(self.base)

    def inverse(self, z: Rows, c: Statistics) -> Array:
        natural = z.values * math.log(self.base)
        x = (np.exp(natural) if self.base == math.e else self.base**z.values) - self.shift
        return np.where(np.abs(natural) < 0.5, np.expm1(natural), x) if self.shift == 1 else x

    def problem(self, value: float) -> str:
        return _not_positive(self.shift) if value + self.shift <= 0 else super().problem(value)


class Log1p(Transform):
    """log(1 + x)."""

    name = "log1p"

    def forward(self, x: Rows, c: Statistics) -> Array:
        return logs.log1p(x.values, x.out)

    def inverse(self, z: Rows, c: Statistics) -> Array:
        return np.expm1(z.values)

    def problem(self, value: float) -> str:
        return "is not above -1; use yeo_johnson"


@dataclass(frozen=True, eq=False, repr=False)
class Power(Transform):
    """A power transform, perhaps standardized.

    Standardizing removes any offset and factor, so the curve is then taken about a pivot in
    the middle of the data. "mean" and "std" are those of that curve.
    """

    lmbda: float | None = None
    bounds: tuple[float, float] | None = None
    standardize: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks: dict[str, Callable[..., object]] = {
            "lmbda": arguments.number,
            "bounds": arguments.interval,
            "standardize": arguments.flag,
        }
        for name, check in checks.items():
            if getattr(self, name) is not None:
                self._check(name, check)
        if self.lmbda is not None and self.bounds is not None:
            raise ValueError("bounds limit a fitted lmbda: give one or the other")

    @property
    def family(self) -> BoxCoxFamily:
        """How the transform measures distances."""
        raise NotImplementedError

    @property
    def standardizes(self) -> bool:
        """By default, only after a fitted λ."""
        return self.lmbda is None if self.standardize is None else self.standardize

    @property
    def statistics(self) -> tuple[str, ...]:
        if self.standardizes:
            return ("lmbda", "pivot", "mean", "std")
        return ("lmbda",) if self.lmbda is None else ()

    async def learn(self, sample: Sample) -> Statistics:
        return await self._learn(sample, sample)

    async def _learn(self, sample: Sample, column: Sample) -> Statistics:
        """`sample` is the part of `column` inside the domain."""
        family, extremes = self.family, await sample.extremes()
        for end in (extremes.min, extremes.max):
            if np.isinf(end).any():
                raise Unfittable(end[np.isinf(end)][0], INFINITE)
        await require_resolution(column)
        varies = ~is_noise(extremes.max - extremes.min, extremes.max, column.noise)
        if self.lmbda is None:
            sample = await sketches.condense(sample, family, extremes)
        pivot = await likelihood.find_pivot(sample, family, extremes)
        distances = sample.map(partial(_distance, family, pivot))

        mean = std = np.full_like(pivot, np.nan)
        if self.lmbda is None:
            anchor = pivot if self.standardizes else np.full_like(pivot, family.origin)
            limits = likelihood.invertible_range(family, anchor, extremes, column.precision)
            best, (mean, std) = await likelihood.best_lambda(
                distances, family, pivot, extremes, limits, varies
            )
            lmbda = best.clip(*self.bounds) if self.bounds else best
            std = np.where(lmbda == best, std, np.nan)
        else:
            lmbda = np.full_like(pivot, self.lmbda)
        learned = {"count": extremes.n, "lmbda": lmbda}
        if not self.standardizes:
            return learned
        rate = power.rate_of(lmbda, family.side(pivot))
        if not (std > 0)[varies & (extremes.n > 0)].all():
            _, _, mean, std = await distances.map(
                partial(_curve, rate, family.kink(pivot))
            ).moments()
        constant = power.curve(family.distance(extremes.min, pivot), rate, family.kink(pivot))
        mean, std = np.where(varies, mean, constant), np.where(varies, std, 0)
        return learned | {"pivot": pivot, "mean": mean, "std": std}

    def coefficients(self, learned: Statistics) -> Statistics:
        lmbda = learned.get("lmbda", np.array([self.lmbda]))
        pivot = learned.get("pivot", np.full_like(lmbda, self.family.origin))
        side = self.family.side(pivot)
        c = {"pivot": pivot, "rate": power.rate_of(lmbda, side), "kink": self.family.kink(pivot)}
        if self.standardizes:
            # With no spread, undo the factor that the pivot took out: the divisor is then 1.
            unit = (self.family.base(pivot) ** -c["rate"]).clip(1e-300, 1e300)
            divisor = np.where(learned["std"] == 0, unit, learned["std"])
            rough = np.abs(c["rate"] * learned["std"]) > (1e-4 if self.lmbda is None else 1e-2)
            c |= {"mean": learned["mean"], "divisor": side * divisor, "rough": rough}
        return c

    def forward(self, x: Rows, c: Statistics) -> Array:
        distance = self.family.distance(x.values, x.at(c["pivot"]))
        rough = self.standardizes and x.at(c["rough"])
        z = power.curve(distance, x.at(c["rate"]), x.at(c["kink"]), rough=rough)
        if self.standardizes:
            z -= x.at(c["mean"])
            z /= x.at(c["divisor"])
        return z

    def inverse(self, z: Rows, c: Statistics) -> Array:
        y = z.values * z.at(c["divisor"]) + z.at(c["mean"]) if self.standardizes else z.values
        distance = power.inverse_curve(y, z.at(c["rate"]), z.at(c["kink"]))
        return self.family.locate(distance, z.at(c["pivot"]))

    def problem(self, value: float) -> str:
        return "overflows when transformed; use standardize=True or a smaller λ"


def _distance(family: BoxCoxFamily, pivot: Array, x: Rows) -> Array:
    return family.distance(x.values, x.at(pivot))


def _curve(rate: Array, kink: Array, x: Rows) -> Array:
    return power.curve(x.values, x.at(rate), x.at(kink))


class YeoJohnson(Power):
    """The power transform for values of any sign."""

    name = "yeo_johnson"

    @property
    def family(self) -> BoxCoxFamily:
        return YeoJohnsonFamily()


@dataclass(frozen=True, eq=False, repr=False)
class BoxCox(Power):
    """The power transform of x + shift, which must be positive."""

    name = "box_cox"

    shift: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("shift", arguments.number)

    async def learn(self, sample: Sample) -> Statistics:
        lowest = np.fmin.reduce((await sample.extremes()).min, initial=np.inf)
        outside = lowest + self.shift <= 0
        if outside and self.strict:
            raise Unfittable(lowest, f"{_not_positive(self.shift)}, or pass strict=False for null")
        return await self._learn(sample.map(self._inside) if outside else sample, sample)

    def _inside(self, x: Rows) -> Array:
        return np.where(x.values + self.shift > 0, x.values, np.nan)

    @property
    def family(self) -> BoxCoxFamily:
        return BoxCoxFamily(self.shift)

    def problem(self, value: float) -> str:
        return _not_positive(self.shift) if value + self.shift <= 0 else super().problem(value)
