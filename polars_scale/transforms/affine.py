"""Scalers of the form (x - centre) / spread."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from polars_scale import arguments
from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Precision, Value, where
from polars_scale.kernels import normal
from polars_scale.kernels.noise import is_noise, noise_about
from polars_scale.kernels.rows import Array, Rows
from polars_scale.statistics.running import Kind
from polars_scale.statistics.sample import BasicSample, Sample
from polars_scale.transforms.base import Input, Statistics, Transform
from polars_scale.transforms.learning import UnfittableError

NORMS = ("l1", "l2", "max")
_SUMMARY_OF_NORM: dict[str, Kind] = {"l1": "total_size", "l2": "moments", "max": "extremes"}


class Affine(Transform):
    """Subclasses measure a centre and a spread. A spread of 0 divides by 1."""

    optional = ("residual",)
    inverts_all = True
    centre_name: ClassVar[str | None] = None
    """The statistic that is the centre. Its "residual" is what Float64 drops of an integer."""

    @property
    def spread_name(self) -> str:
        """The statistic that is the spread."""
        return self.statistic_names[-1]

    @property
    def divides(self) -> bool:
        """Whether the formula divides by the spread."""
        return bool(getattr(self, "scale", True))

    async def measure(self, sample: Any) -> Statistics:
        """The statistics, in Float64."""
        raise NotImplementedError

    async def learn(self, sample: BasicSample) -> Statistics:
        statistics = await self.measure(sample)
        if not sample.wide or self.centre_name is None:
            return statistics
        centre = statistics[self.centre_name]
        rounded = np.abs(centre) + statistics[self.spread_name] >= 2**52
        if not rounded.any():
            return statistics
        exact = await self.measure(sample.minus(np.where(rounded, centre, 0)))
        residual = np.where(rounded, exact[self.centre_name], 0)
        return statistics | {self.spread_name: exact[self.spread_name], "residual": residual}

    def terms(
        self, statistics: Statistics, *, center: bool, scale: bool, unit: float = 1
    ) -> Statistics:
        """The coefficients, with the spread measured in `unit`."""
        spread = statistics[self.spread_name]
        is_varied = not np.count_nonzero(spread == 0)
        divisor = (spread if unit == 1 else spread / unit) if scale else np.ones_like(spread)
        terms = {"divisor": divisor if is_varied else np.where(spread == 0, 1.0, divisor)}
        if center and self.centre_name:
            terms["centre"] = centre = statistics[self.centre_name]
            # A residual matters only beside a centre as large as the integers that have one.
            if "residual" in statistics or np.count_nonzero(np.abs(centre) >= 2**52):
                terms["residual"] = statistics.get("residual", np.zeros_like(centre))
            if not is_varied:
                terms["noise"] = np.where(spread == 0, noise_about(centre), 0)
        return terms

    def deviation(self, x: Input, c: Coefficients) -> Value:
        """The distance from the centre, with nothing lost on wide integers."""
        deviation = x - c.centre if "centre" in c else x
        if "residual" in c:
            deviation = deviation + x.residual - c.residual
        # The noise of a constant must come out as 0, or a later step would take it for spread.
        return where(abs(deviation) <= c.noise, 0, deviation) if "noise" in c else deviation

    def forward(self, x: Input, c: Coefficients) -> Value:
        return self.deviation(x, c) / c.divisor

    def inverse(self, z: Value, c: Coefficients) -> Value:
        deviation = z * c.divisor + c.residual if "residual" in c else z * c.divisor
        return deviation + c.centre if "centre" in c else deviation


@dataclass(frozen=True, repr=False)
class Standard(Affine):
    """(x - mean) / std."""

    name = "standard"
    centre_name = "mean"
    statistic_names = ("mean", "std")
    summary_kind = "moments"

    center: bool = True
    scale: bool = True
    ddof: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("center", arguments.flag)
        self._check("scale", arguments.flag)
        self._check("ddof", arguments.integer, 0)

    async def measure(self, sample: BasicSample) -> Statistics:
        count, weight, mean, std = await sample.moments()
        # The std is at most half the range, so only a tiny one calls for a look at the extremes.
        if (is_noise(std, mean, sample.noise) & (std > 0)).any():
            std = np.where(await sample.is_constant(), 0, std)
        if self.ddof and self.scale:
            needed = (self.ddof + 1) * (1 - 2.0**-45)  # Weights such as 0.1 do not add up exactly.
            if (short := (std > 0) & (weight < needed)).any():
                raise UnfittableError(
                    f"a count or total weight of {weight[short][0]:g}",
                    f"is below the {self.ddof + 1} that ddof={self.ddof} needs; "
                    "lower ddof, or scale the weights up",
                )
            std = np.where(std == 0, 0, std * np.sqrt(weight / (weight - self.ddof)))
        return {"count": count, "mean": mean, "std": std}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        return self.terms(statistics, center=self.center, scale=self.scale)


@dataclass(frozen=True, repr=False)
class MinMax(Affine):
    """From `low` at the minimum to `high` at the maximum."""

    name = "min_max"
    centre_name = "min"
    statistic_names = ("min", "max", "range")
    summary_kind = "extremes"

    low: float = 0.0
    high: float = 1.0
    clip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("low", arguments.number)
        self._check("high", arguments.number)
        self._check("clip", arguments.flag)
        arguments.interval("low and high", (self.low, self.high))
        arguments.number("high - low", self.high - self.low)

    async def measure(self, sample: BasicSample) -> Statistics:
        count, low, high = await sample.extremes()
        spread = sample.denoised(high - low, np.maximum(-low, high))
        return {"count": count, "min": low, "max": high, "range": spread}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        return self.terms(statistics, center=True, scale=True)

    def forward(self, x: Input, c: Coefficients) -> Value:
        share, span = super().forward(x, c), self.high - self.low
        z = share * span + self.low
        if span + self.low != self.high:  # Rounding would miss the end point.
            z = where(share < 1, ops.clip(z, high=self.high), ops.clip(z, low=self.high))
            z = where(ops.equal(share, 1), self.high, z)
        return ops.clip(z, self.low, self.high) if self.clip else z

    def inverse(self, z: Value, c: Coefficients) -> Value:
        return super().inverse((z - self.low) / (self.high - self.low), c)


@dataclass(frozen=True, repr=False)
class MaxAbs(Affine):
    """x / max|x|."""

    name = "max_abs"
    statistic_names = ("max_abs",)
    summary_kind = "extremes"

    clip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("clip", arguments.flag)

    async def measure(self, sample: BasicSample) -> Statistics:
        count, low, high = await sample.extremes()
        return {"count": count, "max_abs": np.maximum(np.abs(low), np.abs(high))}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        return self.terms(statistics, center=False, scale=True)

    def forward(self, x: Input, c: Coefficients) -> Value:
        z = super().forward(x, c)
        return ops.clip(z, -1, 1) if self.clip else z


class MeanAbs(Affine):
    """x / mean|x|."""

    name = "mean_abs"
    statistic_names = ("mean_abs",)
    summary_kind = "mean_size"

    async def measure(self, sample: Sample) -> Statistics:
        size = await sample.mean_size()
        return {"count": await sample.count(), "mean_abs": size}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        return self.terms(statistics, center=False, scale=True)


@dataclass(frozen=True, repr=False)
class Robust(Affine):
    """(x - median) / spread."""

    name = "robust"
    centre_name = "median"

    quantiles: tuple[float, float] = (0.25, 0.75)
    spread: str = "iqr"
    center: bool = True
    scale: bool = True
    unit_variance: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("quantiles", arguments.interval, 0, 1)
        self._check("spread", arguments.choice, ("iqr", "mad"))
        for name in ("center", "scale", "unit_variance"):
            self._check(name, arguments.flag)
        if self.unit_variance and self.spread == "iqr" and {0, 1} & set(self.quantiles):
            raise ValueError("unit_variance needs quantiles strictly between 0 and 1")

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return ("median", self.spread)

    async def measure(self, sample: Sample) -> Statistics:
        if self.spread == "iqr":
            low, median, high = await sample.quantiles([self.quantiles[0], 0.5, self.quantiles[1]])
            spread = high - low
        else:
            (median,) = await sample.quantiles([0.5])
            (spread,) = await sample.map(partial(_distance, median)).quantiles([0.5])
        spread = sample.denoised(spread, median)
        return {"count": await sample.count(), "median": median, self.spread: spread}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        unit = 1.0
        if self.unit_variance:
            low, high = self.quantiles if self.spread == "iqr" else (0.5, 0.75)
            unit = normal.quantile(high) - normal.quantile(low)
        return self.terms(statistics, center=self.center, scale=self.scale, unit=unit)


def _distance(centre: Array, x: Rows) -> Array:
    distance: Array = np.abs(x.values - x.at(centre))
    return distance


@dataclass(frozen=True, repr=False)
class UnitNorm(Affine):
    """The column over its own norm."""

    name = "unit_norm"
    statistic_names = ("norm",)

    norm: str = "l2"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("norm", arguments.choice, NORMS)

    @property
    def summary_kind(self) -> Kind:
        return _SUMMARY_OF_NORM[self.norm]

    async def measure(self, sample: Sample) -> Statistics:
        if self.norm == "l2":
            count, weight, mean, std = await sample.moments()
            norm = np.hypot(mean, std) * np.sqrt(weight)
        elif self.norm == "l1":
            norm, count = await sample.total_size(), await sample.count()
        else:
            count, norm = (await MaxAbs().measure(sample)).values()
        return {"count": count, "norm": norm}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        return self.terms(statistics, center=False, scale=True)
