"""The columns of a report, and the step from its wide form to its long one.

The wide form has a row for each group, with the columns named by `key` and `cell`. The long form,
which users get, has a row for each group and model.
"""

from collections.abc import Collection, Sequence

import polars as pl

from polars_scale.scores.pairs import NAN


def key(number: int) -> str:
    """The name of a grouping column in the wide form."""
    return f"key {number}"


def cell(model: int, column: str, suffix: str = "") -> str:
    """The name, in the wide form, of one model's value in a column of the report."""
    return f"{model}{suffix} {column}"


class Layout:
    """The keys `by`, the model, the `counts` and then the `metrics`.

    Each metric has a column for each of the `suffixes`, and the `nullable` ones also count their
    undefined scores.
    """

    def __init__(
        self,
        by: Sequence[str],
        models: Sequence[str],
        counts: Sequence[str],
        metrics: Sequence[str],
        suffixes: Sequence[str],
        nullable: Collection[str] = (),
    ) -> None:
        self._by, self._models = by, models
        self._values: list[tuple[str, str, pl.DataType]] = [(c, "", pl.Int64()) for c in counts]
        for name in metrics:
            self._values += [(name, suffix, pl.Float64()) for suffix in ("", *suffixes)]
            self._values += [(name, "_n_undefined", pl.Int64())] * (name in nullable)
        self._names = [*by, "prediction", *(name + suffix for name, suffix, _ in self._values)]
        if repeated := sorted({name for name in self._names if self._names.count(name) > 1}):
            raise ValueError(f"the report would have two columns named {repeated[0]!r}; rename one")

    def schema(self, key_types: Sequence[pl.DataType]) -> pl.Schema:
        """The columns of the long form."""
        types = [*key_types, pl.String(), *(dtype for *_, dtype in self._values)]
        return pl.Schema(zip(self._names, types, strict=True))

    def long(self, wide: pl.LazyFrame) -> pl.LazyFrame:
        """The long form, sorted by the keys and the model."""
        rows = []
        for i, model in enumerate(self._models):
            values = [pl.col(cell(i, c, suffix)).cast(dtype) for c, suffix, dtype in self._values]
            fields = enumerate([pl.lit(model), *values])
            rows.append(pl.struct([value.alias(str(j)) for j, value in fields]))
        keys = [key(i) for i in range(len(self._by))]
        long = (wide.sort(keys) if keys else wide).select(*keys, row=pl.concat_list(rows))
        long = long.explode("row", empty_as_null=False).unnest("row")
        return long.select(pl.nth(i).alias(name) for i, name in enumerate(self._names))


def unless_absent(score: pl.Expr, n: pl.Expr, n_missing: pl.Expr) -> pl.Expr:
    """The score, or NaN for a model that predicted nothing, since null would sort first."""
    return pl.when((n == 0) & (n_missing > 0)).then(NAN).otherwise(score)
