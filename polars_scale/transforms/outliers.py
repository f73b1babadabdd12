"""Transforms that clip the tails of a column, and keep its units."""

from dataclasses import dataclass

import numpy as np

from polars_scale import arguments
from polars_scale.formula import operations as ops
from polars_scale.formula.operations import Coefficients, Precision, Value
from polars_scale.kernels import normal
from polars_scale.statistics.running import Kind
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.affine import Robust, Standard
from polars_scale.transforms.base import Input, Statistics, Transform

_STATISTICS = {"std": ("mean", "std"), "mad": ("median", "mad"), "iqr": ("q25", "q75", "iqr")}


class Clipping(Transform):
    """x clipped to the coefficients "lower" and "upper"."""

    inverts_all = True

    def forward(self, x: Input, c: Coefficients) -> Value:
        return ops.clip(x, c.lower, c.upper)

    @property
    def overflow(self) -> None:
        return None

    def inverse(self, z: Input, c: Coefficients) -> Value:
        return z


@dataclass(frozen=True, repr=False)
class Winsorize(Clipping):
    """x clipped to two quantiles."""

    name = "winsorize"
    statistic_names = ("lower", "upper")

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


@dataclass(frozen=True, repr=False)
class ClipOutliers(Clipping):
    """x clipped to k spreads from the centre, or beyond the quartiles (Tukey's fences)."""

    name = "clip_outliers"

    k: float = 3.0
    spread: str = "std"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("k", arguments.positive)
        self._check("spread", arguments.choice, _STATISTICS)

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return _STATISTICS[self.spread]

    @property
    def summary_kind(self) -> Kind | None:
        return "moments" if self.spread == "std" else None

    async def learn(self, sample: Sample) -> Statistics:
        if self.spread == "std":
            return await Standard().measure(sample)
        if self.spread == "mad":
            return await Robust(spread="mad").measure(sample)
        q25, q75 = await sample.quantiles([0.25, 0.75])
        iqr = sample.denoised(q75 - q25, np.maximum(-q25, q75))
        return {"count": await sample.count(), "q25": q25, "q75": q75, "iqr": iqr}

    def coefficients(self, statistics: Statistics, precision: Precision) -> Statistics:
        *ends, spread = (statistics[name] for name in self.statistic_names)
        unit = normal.quantile(0.75) if self.spread == "mad" else 1
        reach = np.where(spread == 0, np.inf, self.k * spread / unit)
        return {"lower": ends[0] - reach, "upper": ends[-1] + reach}
