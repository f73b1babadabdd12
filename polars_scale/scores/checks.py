"""Checks on the statistics behind a score. They are native, so they raise when the query runs."""

from math import inf

import polars as pl

from polars_scale.bridge.expressions import raise_if


def squares_do_not_fit(truth: str) -> str:
    """The message for an overflow or underflow."""
    return (
        f"the squares of column {truth!r} or of its errors do not fit Float64; "
        "rescale the truth and the prediction to sizes between 1e-154 and 1e154"
    )


class Checks:
    """Collects what must not hold for one metric of the column `truth`."""

    def __init__(self, metric: str, truth: str) -> None:
        self._metric, self._truth = metric, truth
        self._messages: list[pl.Expr] = []  # each is null where its check passes

    def refuse(self, condition: pl.Expr, message: str) -> None:
        """Raise this error where the condition holds."""
        self._messages.append(pl.when(condition).then(pl.lit(f"{self._metric}: {message}")))

    def refuse_squares(self, condition: pl.Expr) -> None:
        """Raise where squares overflowed or underflowed."""
        self.refuse(condition, squares_do_not_fit(self._truth))

    def refuse_weighted_sums(self, condition: pl.Expr) -> None:
        """Raise where the weights made a sum overflow or underflow."""
        self.refuse(
            condition,
            f"sums with the weights of column {self._truth!r} do not fit Float64; "
            "divide the weights by the largest of them",
        )

    def require_good_weights(self, least: pl.Expr, largest: pl.Expr, total: pl.Expr) -> None:
        """A negative or infinite weight is reported first, since it can fail other checks too."""
        message = pl.concat_str(
            pl.lit(f"{self._metric}: the weights of column {self._truth!r} hold "),
            pl.when(least < 0).then(least).when(largest == inf).then(largest),
            pl.lit(", but a weight must be finite and not negative; clip or filter them"),
        )
        self._messages.insert(0, message)
        self.refuse_weighted_sums((largest < 1e-280) | (total == inf))

    def guarding(self, score: pl.Expr) -> pl.Expr:
        """The score, which raises the error of the first check that fails."""
        if not self._messages:
            return score
        failure = raise_if(pl.lit(True), pl.coalesce(self._messages))
        return failure.cast(pl.Float64).fill_null(score)
