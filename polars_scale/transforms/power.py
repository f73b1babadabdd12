"""Logarithms and power transforms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from polars_scale import arguments
from polars_scale.formula import operations as ops
from polars_scale.formula.numpy_backend import on_rows
from polars_scale.formula.operations import Coefficients, Operand, Precision, Value, where
from polars_scale.kernels.noise import is_noise, noise_about
from polars_scale.kernels.rows import Array, Rows
from polars_scale.statistics import likelihood, sketches
from polars_scale.statistics.power_curves import YEO_JOHNSON, BoxCoxFamily, box_cox_family, rate_of
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import OR_NULL, Input, Statistics, Transform
from polars_scale.transforms.learning import INFINITE, UnfittableError, require_resolution

_LOG_ERROR = 2.0**-49


def _not_positive(shift: float) -> str:
    return f"is not above {0 - shift:g}; raise shift=, use yeo_johnson{OR_NULL}"


@dataclass(frozen=True, repr=False)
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

    def forward(self, x: Input, c: Coefficients) -> Value:
        z, small = ops.log(x + self.shift, self.base), ops.log1p(x) / math.log(self.base)
        if self.shift != 1:
            return z
        return where(abs(x) < 0.25, small, z) if self.base in (2, 10) else small

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str]:
        return x > -self.shift, _not_positive(self.shift)

    @property
    def overflow(self) -> str | None:
        return super().overflow if self.shift > 1e291 else None

    def inverse(self, z: Input, c: Coefficients) -> Value:
        x, natural = ops.exp(z, self.base) - self.shift, z * math.log(self.base)
        return where(abs(natural) < 0.25, ops.expm1(natural), x) if self.shift == 1 else x

    def rounding_error(self, z: Value) -> Operand:
        return _LOG_ERROR * abs(z)

    @property
    def increases(self) -> bool:
        return self.base > 1


class Log1p(Transform):
    """log(1 + x)."""

    name = "log1p"

    def forward(self, x: Input, c: Coefficients) -> Value:
        return ops.log1p(x)

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str]:
        return x > -1, f"is not above -1; use yeo_johnson{OR_NULL}"

    @property
    def overflow(self) -> None:
        return None

    def inverse(self, z: Input, c: Coefficients) -> Value:
        return ops.expm1(z)

    def rounding_error(self, z: Value) -> Operand:
        return _LOG_ERROR * abs(z)


@dataclass(frozen=True, repr=False)
class Asinh(Transform):
    """asinh(x / scale)."""

    name = "asinh"

    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("scale", arguments.positive)

    def forward(self, x: Input, c: Coefficients) -> Value:
        return ops.asinh(x / self.scale)

    def inverse(self, z: Input, c: Coefficients) -> Value:
        half = ops.exp(abs(z) * 0.5)  # exp(|z|) overflows a little before sinh(z) does.
        large = where(z < 0, -0.5, 0.5) * half * half
        return where(abs(z) < 700, (ops.expm1(z) - ops.expm1(-z)) * 0.5, large) * self.scale

    def rounding_error(self, z: Value) -> Operand:
        return _LOG_ERROR * abs(z)


@dataclass(frozen=True, repr=False)
class Power(Transform):
    """A power transform, perhaps standardized.

    Standardizing removes any offset and factor, so the curve is then taken about a pivot in
    the middle of the data. "mean" and "std" are those of that curve.
    """

    keeps_ends = True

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
    def statistic_names(self) -> tuple[str, ...]:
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
                raise UnfittableError(end[np.isinf(end)][0], INFINITE)
        await require_resolution(column)
        varies = ~is_noise(extremes.max - extremes.min, extremes.max, column.noise)
        if self.lmbda is None:
            sample = await sketches.condense(sample, family, extremes)
        pivot = await likelihood.find_pivot(sample, family, extremes)
        about = family.about(pivot)
        distances = sample.map(partial(on_rows, family.distance, about))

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
        statistics = {"count": extremes.n, "min": extremes.min, "max": extremes.max, "lmbda": lmbda}
        if not self.standardizes:
            return statistics
        about["rate"] = rate_of(lmbda, about["side"])
        curve = partial(on_rows, family.curve, about)
        if not (std > 0)[varies & (extremes.n > 0)].all():
            _, _, mean, std = await distances.map(curve).moments()
        lowest = on_rows(family.distance, about, Rows(extremes.min, slice(None)))
        constant = curve(Rows(lowest, slice(None)))
        mean, std = np.where(varies, mean, constant), np.where(varies, std, 0)
        return statistics | {"pivot": pivot, "mean": mean, "std": std}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        lmbda = statistics.get("lmbda", np.array([self.lmbda]))
        c = self.family.about(statistics.get("pivot", np.full_like(lmbda, self.family.origin)))
        c["rate"] = rate_of(lmbda, c["side"])
        if self.standardizes:
            # With no spread, undo the factor that the pivot took out: the divisor is then 1.
            unit = (c["base"] ** -c["rate"]).clip(1e-300, 1e300)
            divisor = np.where(statistics["std"] == 0, unit, statistics["std"])
            c |= {"mean": statistics["mean"], "divisor": c["side"] * divisor}
            if (is_constant := statistics["std"] == 0).any():
                # On the curve, a step in x is divided by the base.
                noise = noise_about(statistics["pivot"] - self.family.shift) / c["base"]
                c["noise"] = np.where(is_constant, noise, 0)
        return c

    def forward(self, x: Input, c: Coefficients) -> Value:
        y = self.family.curve(self.family.distance(x, c), c)
        if not self.standardizes:
            return y
        deviation = y - c.mean
        return (
            where(abs(deviation) <= c.noise, 0, deviation) if "noise" in c else deviation
        ) / c.divisor

    @property
    def overflow(self) -> str:
        return f"overflows when transformed; use standardize=True or a smaller λ{OR_NULL}"

    def _on_curve(self, z: Value, c: Coefficients) -> Value:
        return z * c.divisor + c.mean if self.standardizes else z

    def inverse(self, z: Input, c: Coefficients) -> Value:
        return self.family.locate(self.family.inverse_curve(self._on_curve(z, c), c), c)

    def inverse_domain(self, z: Input, c: Coefficients) -> Value:
        return self.family.reaches(self._on_curve(z, c), c)

    def rounding_error(self, z: Value) -> Operand:
        return 2.0**-39 * (abs(z) + 1) if self.standardizes else 2.0**-42 * abs(z)


class YeoJohnson(Power):
    """The power transform for values of any sign."""

    name = "yeo_johnson"

    @property
    def family(self) -> BoxCoxFamily:
        return YEO_JOHNSON


@dataclass(frozen=True, repr=False)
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
            raise UnfittableError(lowest, _not_positive(self.shift))
        return await self._learn(sample.map(self._inside) if outside else sample, sample)

    def _inside(self, x: Rows) -> Array:
        return np.where(x.values + self.shift > 0, x.values, np.nan)

    @property
    def family(self) -> BoxCoxFamily:
        return box_cox_family(self.shift)

    def domain(self, x: Input, c: Coefficients) -> tuple[Value, str]:
        return x > -self.shift, _not_positive(self.shift)
