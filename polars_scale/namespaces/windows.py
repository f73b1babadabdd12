"""Trailing windows, and the scalers that they offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta
from typing import Generic, Literal, TypeVar

import polars as pl

from polars_scale import arguments
from polars_scale.bridge import times
from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.transforms.affine import Affine, MaxAbs, MeanAbs, MinMax, Robust, Standard
from polars_scale.transforms.window_bounds import Window
from polars_scale.transforms.windows import Trailing

Result = TypeVar("Result")
Build = Callable[[pl.Expr], pl.Expr]
Flat = Literal["inf", "null", "one"]
Span = int | str | timedelta
Columns = Column | list[str]


class _Scalers(Generic[Result]):
    def __init__(self, run: Callable[[Build], Result], window: Window) -> None:
        self._run, self._window = run, window

    def _apply(self, transform: Affine, values: Columns | None, inverse: bool) -> Result:
        if arguments.flag("inverse", inverse) and values is None:
            raise ValueError("inverse=True needs values= to name the scaled column")
        others = None if values is None else to_expr("values", values)
        return self._run(Trailing(transform, self._window, others, inverse).on)

    def mean_abs(
        self, *, values: Columns | None = None, inverse: bool = False, strict: bool = True
    ) -> Result:
        """Divide by the window's mean size: `x / mean(abs(x))`.

        Use it on sparse counts, with `flat="one"` for a window that holds only zeros.

        Examples
        --------
        >>> pl.Series([0, 4, 3]).scale.rolling(2, order_by=None, gap=1).mean_abs().to_list()
        [None, None, 1.5]
        """
        return self._apply(MeanAbs(strict=strict), values, inverse)


class EwmScale(_Scalers[Result]):
    """The scalers of `ewm`. They take `values` and `inverse`, as those of `rolling` do."""

    def standard(
        self,
        *,
        center: bool = True,
        scale: bool = True,
        values: Columns | None = None,
        inverse: bool = False,
        strict: bool = True,
    ) -> Result:
        """The z-score by the weighted mean and standard deviation.

        They equal pandas' `ewm(halflife=).mean()` and `.std(bias=True)`.

        Examples
        --------
        >>> pl.Series([0, 3, 2]).scale.ewm(1, order_by=None).standard(scale=False).to_list()
        [None, 1.0, 0.0]
        """
        return self._apply(Standard(center, scale, strict=strict), values, inverse)


class WindowScale(_Scalers[Result]):
    """The scalers of `rolling` and `expanding`. Each row is fitted on its own window.

    They have the options of the scalers of the same name, without `fit_on` and `weights`.

    Parameters
    ----------
    values
        Other columns to scale by this column's window, such as its lags or a prediction: names, a
        selector or an expression. They keep their names. Polars runs the window anew for each
        column, but only once for all the fields of a struct.
    inverse
        Whether to take `values` from the window's scale back to real units. The row's own value
        may be null. A window with no spread gives its centre, unless `flat="one"`.
    """

    def standard(
        self,
        *,
        center: bool = True,
        scale: bool = True,
        ddof: int = 0,
        values: Columns | None = None,
        inverse: bool = False,
        strict: bool = True,
    ) -> Result:
        """The z-score in the window: `(x - mean) / std`.

        Examples
        --------
        >>> past = pl.Series([10, 20, None]).scale.rolling(2, order_by=None, gap=1)
        >>> past.standard(values=pl.Series([None, None, 2.0]), inverse=True).to_list()
        [None, None, 25.0]
        """
        return self._apply(Standard(center, scale, ddof, strict=strict), values, inverse)

    def min_max(
        self,
        low: float = 0,
        high: float = 1,
        *,
        clip: bool = False,
        values: Columns | None = None,
        inverse: bool = False,
        strict: bool = True,
    ) -> Result:
        """From `low` at the window's minimum to `high` at its maximum.

        Examples
        --------
        >>> pl.Series([1, 5, 3, 4]).scale.rolling(3, order_by=None).min_max(0, 100).to_list()
        [None, None, 50.0, 50.0]
        """
        return self._apply(MinMax(low, high, clip, strict=strict), values, inverse)

    def max_abs(
        self,
        *,
        clip: bool = False,
        values: Columns | None = None,
        inverse: bool = False,
        strict: bool = True,
    ) -> Result:
        """Divide by the window's largest size: `x / max(abs(x))`.

        Examples
        --------
        >>> pl.Series([-8, 2, 1]).scale.rolling(2, order_by=None).max_abs().to_list()
        [None, 0.25, 0.5]
        """
        return self._apply(MaxAbs(clip, strict=strict), values, inverse)

    def robust(
        self,
        *,
        quantiles: tuple[float, float] = (0.25, 0.75),
        spread: Literal["iqr"] = "iqr",
        center: bool = True,
        scale: bool = True,
        unit_variance: bool = False,
        values: Columns | None = None,
        inverse: bool = False,
        strict: bool = True,
    ) -> Result:
        """Scale by the window's quantiles: `(x - median) / IQR`. Windows do not offer the MAD.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 9]).scale.rolling(3, order_by=None, gap=1).robust().to_list()
        [None, None, None, 7.0]
        """
        if spread != "iqr":
            raise ValueError('a trailing window offers robust with spread="iqr" only')
        transform = Robust(quantiles, spread, center, scale, unit_variance, strict=strict)
        return self._apply(transform, values, inverse)


class WindowMethods(ABC, Generic[Result]):
    """The trailing windows of a column in a query."""

    @abstractmethod
    def _run(self, build: Build) -> Result:
        """The result of building on this column."""

    def rolling(
        self,
        window: Span,
        *,
        order_by: Columns | None,
        min_samples: int | None = None,
        include_current: bool = True,
        gap: Span | None = None,
        flat: Flat = "inf",
    ) -> WindowScale[Result]:
        """Scale each row by a trailing window. Call one of the window's scalers on the result.

        Use it on time series whose level drifts. Rows come back in the order they came in.

        Parameters
        ----------
        window
            A count of rows, or a duration such as "7d" (or "7i" for an integer `order_by`).
            A duration covers `(t - window, t]`, so rows of equal time share it.
        order_by
            The time column. None says that the rows are in time order. Text must be ISO 8601. In
            a count of rows, those of equal time keep their order.
        min_samples
            The fewest values that a window needs, or the result is null. The default is
            `window` for a count, and 2 for a duration.
        include_current
            If False, the window ends before the first row of the current time. A duration then
            covers `[t - window, t)`.
        gap
            How far before the row the window ends, such as a forecast's horizon. A count of rows
            runs back from the first row of the current time, so `gap=7` is as after `shift(7)`.
            A duration ends the window at `t - gap`. Either implies `include_current=False`.
        flat
            What a value off the centre gives when its window has no spread: signed infinity,
            null, or with "one" its distance from the centre, which suits sparse counts.

        Examples
        --------
        >>> pl.Series([1, 5, 3, 4]).scale.rolling(3, order_by=None).min_max().to_list()
        [None, None, 0.5, 0.5]
        """
        if window is None:
            raise TypeError("window must be a count or a duration; for all rows, use expanding")
        length = _span("window", window)
        if min_samples is None:
            min_samples = length if isinstance(length, int) else 2
        if isinstance(length, int):
            arguments.integer("min_samples", min_samples, 1, length)
        spec = _window(order_by, min_samples, include_current, gap, flat, length=length)
        return WindowScale(self._run, spec)

    def expanding(
        self,
        *,
        order_by: Columns | None,
        min_samples: int = 2,
        include_current: bool = True,
        gap: Span | None = None,
        flat: Flat = "inf",
    ) -> WindowScale[Result]:
        """Scale each row by all rows so far. Call one of the window's scalers on the result.

        Use it in backtests, where no row may see its future. Rows of one time share a window, so
        their order does not matter. The options are those of `rolling`.

        Examples
        --------
        >>> pl.Series([2, 4, 1, 8]).scale.expanding(order_by=None).max_abs().to_list()
        [None, 1.0, 0.25, 1.0]
        """
        return WindowScale(self._run, _window(order_by, min_samples, include_current, gap, flat))

    def ewm(
        self,
        half_life: float | str | timedelta,
        *,
        order_by: Columns | None,
        min_samples: int = 2,
        include_current: bool = True,
        gap: Span | None = None,
        flat: Flat = "inf",
    ) -> EwmScale[Result]:
        """Scale each row by all rows so far, with exponential weights: `standard` or `mean_abs`.

        Use it where the level drifts and an old value should fade, not drop out at once. The other
        options are those of `rolling`.

        Parameters
        ----------
        half_life
            The age at which a value has half the weight: a number of rows, missing ones included,
            or a duration such as "7d". With a duration, rows of equal time share a window. A day
            is 24 hours, and months are refused.

        Examples
        --------
        >>> pl.Series([0, 3, 4]).scale.ewm(1, order_by=None, gap=1).mean_abs().to_list()
        [None, None, 2.0]
        """
        if isinstance(half_life, str | timedelta):
            half_life = times.fixed_duration("half_life", half_life)
        else:
            half_life = arguments.positive("half_life", half_life)
        spec = _window(order_by, min_samples, include_current, gap, flat, half_life=half_life)
        return EwmScale(self._run, spec)


def _span(name: str, value: Span) -> int | str:
    """A count of rows, or a duration."""
    if isinstance(value, str | timedelta):
        return times.duration(name, value)
    return arguments.integer(name, value, 1)


def _window(
    order_by: Columns | None,
    min_samples: int,
    include_current: bool,
    gap: Span | None,
    flat: Flat,
    *,
    length: int | str | None = None,
    half_life: float | str | None = None,
) -> Window:
    """Check the options that all windows share."""
    order = None if order_by is None else to_expr("order_by", order_by)
    if order is not None and isinstance(order_by, list | tuple) and len(order_by) > 1:
        order = pl.struct(order)
    return Window(
        order,
        arguments.integer("min_samples", min_samples, 1),
        arguments.flag("include_current", include_current),
        None if gap is None else _span("gap", gap),
        arguments.choice("flat", flat, ("inf", "null", "one")),
        length,
        half_life,
    )
