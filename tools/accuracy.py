"""Write docs/accuracy.md: hard inputs through this library and its peers."""

import math
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import mpmath
import numpy as np
import polars as pl
import polars_ds as pds
from polars_ds.pipeline import Blueprint
from sklearn import metrics as sk_metrics
from sklearn import preprocessing as sk

import polars_scale  # noqa: F401
from tests import exact

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
X, P = pl.col("x"), pl.col("p")
NAN, INF = math.nan, math.inf


def by_sklearn(scaler: Any) -> Callable[[pl.DataFrame], Any]:
    return lambda frame: scaler.fit_transform(frame.to_numpy())[:, 0]


def by_pds(method: str) -> Callable[[pl.DataFrame], Any]:
    def run(frame: pl.DataFrame) -> pl.DataFrame:
        plan = Blueprint(frame)
        plan = (
            plan.robust_scale(["x"], 0.25, 0.75)
            if method == "robust"
            else plan.scale(["x"], method=method)
        )
        return plan.materialize().transform(frame)

    return run


def pair(function: Callable[..., float]) -> Callable[[pl.DataFrame], Any]:
    return lambda frame: [function(*frame.to_numpy().T)]


# Ours, scikit-learn, polars-ds, and the formula by hand.
WAYS: dict[str, tuple[Any, ...]] = {
    "standard": (
        X.scale.standard(),
        by_sklearn(sk.StandardScaler()),
        by_pds("standard"),
        (X - X.mean()) / X.std(ddof=0),
    ),
    "min_max": (
        X.scale.min_max(),
        by_sklearn(sk.MinMaxScaler()),
        by_pds("min_max"),
        (X - X.min()) / (X.max() - X.min()),
    ),
    "robust": (
        X.scale.robust(),
        by_sklearn(sk.RobustScaler()),
        lambda frame: by_pds("robust")(frame).select(X - X.drop_nans().median()),
        (X - X.median()) / (X.quantile(0.75, "linear") - X.quantile(0.25, "linear")),
    ),
    "unit_norm": (
        X.scale.unit_norm(),
        lambda frame: sk.normalize(frame.to_numpy(), axis=0)[:, 0],
        None,
        X / (X**2).sum().sqrt(),
    ),
    "yeo_johnson": (X.scale.yeo_johnson(), by_sklearn(sk.PowerTransformer()), None, None),
    "quantile": (X.scale.quantile(), by_sklearn(sk.QuantileTransformer()), None, None),
    "robust()": (X.scale.robust(), by_sklearn(sk.RobustScaler()), by_pds("robust"), None),
    "bin_width(0.01)": (X.scale.bin_width(0.01), None, None, (X / 0.01).floor()),
    "bin_quantile(3)": (
        X.scale.bin_quantile(3),
        by_sklearn(sk.KBinsDiscretizer(3, encode="ordinal")),
        None,
        None,
    ),
    "binarize": (X.scale.binarize(), by_sklearn(sk.Binarizer()), None, X > 0),
    "mse": (
        X.metrics.mse(P),
        pair(sk_metrics.mean_squared_error),
        pds.query_l2(X, P),
        ((X - P) ** 2).mean(),
    ),
    "mae": (
        X.metrics.mae(P),
        pair(sk_metrics.mean_absolute_error),
        pds.query_l1(X, P),
        (X - P).abs().mean(),
    ),
    "r2": (
        X.metrics.r2(P),
        pair(sk_metrics.r2_score),
        pds.query_r2(X, P),
        1 - ((X - P) ** 2).sum() / ((X - X.mean()) ** 2).sum(),
    ),
    "rmsle": (
        X.metrics.rmsle(P),
        pair(sk_metrics.root_mean_squared_log_error),
        None,
        ((X.log1p() - P.log1p()) ** 2).mean().sqrt(),
    ),
    "mape": (
        X.metrics.mape(P),
        pair(sk_metrics.mean_absolute_percentage_error),
        pds.query_mape(X, P),
        ((X - P) / X).abs().mean(),
    ),
    "gamma_deviance": (
        X.metrics.gamma_deviance(P),
        pair(sk_metrics.mean_gamma_deviance),
        None,
        (2 * ((P / X).log() + X / P - 1)).mean(),
    ),
}


class Case(NamedTuple):
    title: str
    operation: str
    x: pl.Series
    p: pl.Series | None = None
    right: list[float] | None = None
    """By default, exact arithmetic on the values that are present."""

    def expected(self) -> list[float]:
        if self.right is not None:
            return self.right
        values = iter(exact.affine(self.operation, self.x.drop_nans().to_list())[0])
        return [v if v != v else next(values) for v in self.x]


def years() -> Case:
    values, low, high = [1991.0, 2012, 2018, 2020, 2023, 2024, 2025], 1.0, 1000.0
    for _ in range(60):  # the likelihood is concave, so trisect
        a, b = (2 * low + high) / 3, (low + 2 * high) / 3
        rises = exact.log_likelihood("yeo_johnson", values, a) < exact.log_likelihood(
            "yeo_johnson", values, b
        )
        low, high = (a, high) if rises else (low, b)
    right, _ = exact.standardized([exact.power("yeo_johnson", v, low) for v in values])
    return Case(f"years, where λ is {low:.0f}", "yeo_johnson", pl.Series(values), right=right)


S = pl.Series
WRONG_OR_RIGHT = [
    Case("a constant, 0.1", "standard", S([0.1] * 3)),
    Case("a NaN among the values", "standard", S([1, NAN, 3, 8], dtype=pl.Float64)),
    Case(
        "nanosecond timestamps",
        "standard",
        S([1_767_225_600_000_000_000 + k for k in (1, 60, 90, 400)]),
    ),
    Case("values near 1e200", "standard", S([1e200, 3e200, 8e200])),
    Case("values near 1e-200", "standard", S([1e-200, 3e-200, 8e-200])),
    Case("charges near 1e-19", "min_max", S([2e-19, 3e-19, 7e-19])),
    Case("Int8 from -100 to 100", "min_max", S([-100, 20, 100], dtype=pl.Int8)),
    Case("an IQR of zero", "robust", S([5.0, 5, 5, 5, 5, 5, 0, 7])),
    Case("a NaN among the values", "robust", S([2, 4, NAN, 6, 8, 20], dtype=pl.Float64)),
    Case("Float32 near 1e25", "unit_norm", S([3e25, 4e25], dtype=pl.Float32)),
    years(),
    Case("0.29 and 0.57", "bin_width(0.01)", S([0.29, 0.57]), right=[29, 57]),
    Case("a NaN", "binarize", S([-1, NAN, 1], dtype=pl.Float64), right=[0, NAN, 1]),
    Case("UInt8", "mse", S([5, 250], dtype=pl.UInt8), S([25, 220], dtype=pl.UInt8), [650]),
    Case("a constant truth, 0.1", "r2", S([0.1] * 3), S([0.1, 0.2, 0.3]), [0]),
    Case(
        "1e9 against 1e9 + 0.001",
        "rmsle",
        S([1e9]),
        S([1e9 + 0.001]),
        [float(mpmath.log1p(1e9 + 0.001) - mpmath.log1p(1e9))],
    ),
    Case(
        "3 against 3.00000001",
        "gamma_deviance",
        S([3.0]),
        S([3.00000001]),
        [float(exact.tweedie(3.0, 3.00000001, 2))],
    ),
]
CONVENTIONS = [
    Case("2, 3, 7, 20: which centre", "robust()", S([2.0, 3, 7, 20])),
    Case("0, 0, 0, 1: ties at an end", "quantile", S([0.0, 0, 0, 1])),
    Case("five zeros and a 9", "bin_quantile(3)", S([0.0] * 5 + [9])),
    Case("1, 2, inf", "min_max", S([1, 2, INF], dtype=pl.Float64)),
    Case("one of two predictions is null", "mae", S([1.0, 9]), S([2.0, None])),
    Case("a truth of zero", "mape", S([0.0, 4]), S([1.0, 5])),
]


def results(case: Case) -> list[np.ndarray | str]:
    frame, outcomes = pl.DataFrame({"x": case.x} | ({} if case.p is None else {"p": case.p})), []
    for way in WAYS[case.operation]:
        try:
            result = frame.select(way) if isinstance(way, pl.Expr) else way and way(frame)
        except (ValueError, ArithmeticError, pl.exceptions.PolarsError):
            outcomes.append("error")
            continue
        result = result.to_series().cast(pl.Float64) if isinstance(result, pl.DataFrame) else result
        outcomes.append("" if result is None else np.asarray(result, float))
    return outcomes


def shown(values: Any) -> str:
    return values if isinstance(values, str) else ", ".join(f"{v + 0.0:.4g}" for v in values)


def is_right(case: Case, result: np.ndarray) -> bool:
    return np.allclose(result, case.expected(), 1e-5, 1e-5 * (case.p is None), equal_nan=True)


def page() -> str:
    names = "polars_scale | scikit-learn | polars-ds | by hand |"
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("polars", "scikit-learn", "polars-ds")
    )
    lines = [
        "# Accuracy",
        "",
        f"Written by `python -m tools.accuracy`, with {versions}.",
        '"By hand" is the usual formula in Polars. A blank cell has no such operation.',
        "",
        "## Right and wrong answers",
        "",
        "The right answer comes from exact or 50-digit arithmetic, and ✓ is within 1e-5 of it.",
        "With no spread, the right answer is the finite one that scikit-learn documents.",
        "polars-ds centres `robust` on the lower quartile; here it is moved to the median.",
        "",
        f"| operation | input | right answer | {names}",
        "|---" * 7 + "|",
    ]
    for case in WRONG_OR_RIGHT:
        cells = [
            "✓" if not isinstance(r, str) and is_right(case, r) else shown(r) for r in results(case)
        ]
        row = [f"`{case.operation}`", case.title, shown(case.expected()), *cells]
        lines.append(f"| {' | '.join(row)} |")
    lines += [
        "",
        "## Differences of convention",
        "",
        "None of these is wrong. [Coming from scikit-learn](scikit-learn.md) gives our reasons.",
        "",
        f"| operation | input | {names}",
        "|---" * 6 + "|",
    ]
    lines += [
        f"| `{c.operation}` | {c.title} | {' | '.join(map(shown, results(c)))} |"
        for c in CONVENTIONS
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    PAGE.write_text(page(), encoding="utf8")
