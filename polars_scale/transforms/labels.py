"""The labels of bins. A formula gives the number of a label, which these turn into text."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from polars_scale.formula import polars_backend
from polars_scale.formula.operations import Value, named
from polars_scale.kernels.search import bin_ends
from polars_scale.kernels.segments import Segments

FOREIGN = 0.5
"""The number for text that is no label. No bin has it, so the inverse refuses it."""


def _interval(low: pl.Expr, high: pl.Expr) -> pl.Expr:
    """Text such as "[10, 20)"."""
    start, end = (
        pl.when(end == 0).then(0.0).otherwise(end).cast(pl.String).str.strip_suffix(".0")
        for end in (low, high)
    )
    return (
        pl.when(low == -np.inf).then(pl.lit("(")).otherwise(pl.lit("[")) + start + ", " + end + ")"
    )


class Labels:
    """Numbered labels. `texts` lists them, and is None if there are too many."""

    texts: pl.Series | None = None

    @property
    def coefficients(self) -> dict[str, Any]:
        """What the formulas need to go between a bin and the number of its label."""
        return {}

    def text(self, number: pl.Expr) -> pl.Expr:
        """The label with each number."""
        raise NotImplementedError

    def number(self, text: pl.Expr) -> pl.Expr:
        """The number of each label, as a float."""
        raise NotImplementedError

    def texts_of(self, numbers: pl.Series) -> pl.Series:
        """`text`, for a column."""
        return _for_each_distinct(numbers, lambda n: self.text(n.cast(pl.Float64)))

    def numbers_of(self, texts: pl.Series) -> pl.Series:
        """`number`, for a column."""
        return _for_each_distinct(texts.cast(pl.String), self.number)

    def text_of(self) -> Callable[[float], str]:
        """`text`, as a function of one number."""
        return lru_cache(10_000)(lambda number: self.texts_of(pl.Series([number])).item())

    def number_of(self) -> Callable[[str], float]:
        """`number`, as a function of one label."""
        return lru_cache(10_000)(lambda text: self.numbers_of(pl.Series([text])).item())


def _for_each_distinct(values: pl.Series, function: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    results = distinct.to_frame().select(function(pl.first())).to_series()
    return values.replace_strict(distinct, results, default=None, return_dtype=results.dtype).cast(
        results.dtype
    )


class ListedLabels(Labels):
    """A list of labels. A bin's index is its number, unless `numbers` has one for each group."""

    texts: pl.Series

    def __init__(self, texts: pl.Series, numbers: Segments | None = None) -> None:
        self.texts, self._numbers = texts, numbers

    @classmethod
    def between(cls, edges: Segments) -> ListedLabels:
        """The intervals of all groups, each once and in order, so a group's numbers increase."""
        low, high = bin_ends(edges)
        ends = pl.DataFrame({"low": low.values + 0.0, "high": high.values + 0.0})
        numbers = ends.to_struct().rank("dense").to_numpy() - 1.0
        distinct = ends.unique().sort("low", "high")
        texts = distinct.select(_interval(pl.col("low"), pl.col("high"))).to_series().alias("")
        return cls(texts, low.like(numbers) if edges.n_groups > 1 else None)

    @property
    def coefficients(self) -> dict[str, Any]:
        return {} if self._numbers is None else {"labels": self._numbers}

    def text(self, number: pl.Expr) -> pl.Expr:
        return polars_backend.take(self.texts.cast(pl.String), number).cast(self.texts.dtype)

    def number(self, text: pl.Expr) -> pl.Expr:
        text = text.cast(pl.String)
        place = text.cast(self._enum, strict=False).to_physical().cast(pl.Float64)
        return pl.when(text.is_not_null()).then(place.fill_null(FOREIGN))

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.texts.cast(pl.String))

    def texts_of(self, numbers: pl.Series) -> pl.Series:
        return self.texts.gather(numbers)

    def text_of(self) -> Callable[[float], str]:
        texts: list[str] = self.texts.to_list()
        return lambda number: texts[int(number)]

    def number_of(self) -> Callable[[str], float]:
        numbers = {text: float(number) for number, text in enumerate(self.texts)}
        return lambda text: numbers.get(text, FOREIGN)


class GridLabels(Labels):
    """The intervals of a grid with no end, written from the formulas of its bins."""

    def __init__(self, start: Callable[[Value], Value], classify: Callable[[Value], Value]) -> None:
        self._start, self._classify = start, classify

    def text(self, number: pl.Expr) -> pl.Expr:
        return _interval(_inline(self._start, number), _inline(self._start, number + 1))

    def number(self, text: pl.Expr) -> pl.Expr:
        text = text.cast(pl.String)
        start = text.str.extract(r"^[\[(](.*?), ").cast(pl.Float64, strict=False)
        number = _inline(self._classify, start)
        is_label = self.text(number) == text
        return pl.when(is_label).then(number).when(text.is_not_null()).then(FOREIGN)


def _inline(formula: Callable[[Value], Value], x: pl.Expr) -> pl.Expr:
    (output,) = polars_backend.lowered([formula(named("x"))])
    return polars_backend.Translation({"x": x}).inline(output)
