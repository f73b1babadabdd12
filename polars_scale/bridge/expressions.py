"""NumPy kernels as Polars expressions.

Each uses its inputs only once, so the plan of a chain of scalers grows linearly.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import polars as pl
import polars.selectors as cs

from polars_scale.bridge.columns import DataType, unnamed
from polars_scale.bridge.unstable import is_scalar
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array

Column = str | pl.Expr | pl.Series
RowKernel = Callable[[list[pl.Series]], pl.Series]
GroupKernel = Callable[[list[pl.Series], Array | None], pl.Series]


def column(name: str) -> pl.Expr:
    """The column of exactly this name, even if it reads as a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return cs.by_name(name).as_expr() if is_pattern else pl.col(name)


def to_expr(name: str, value: object) -> pl.Expr:
    """An argument that stands for a column: its name, an expression, a selector or a Series."""
    if isinstance(value, str):
        return column(value)
    if isinstance(value, cs.Selector):
        return value.as_expr()
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, pl.Series):
        return pl.lit(value)
    if isinstance(value, list | tuple) and value and all(isinstance(v, str) for v in value):
        return cs.by_name(value).as_expr()
    raise TypeError(f"{name} must be a column name, an expression or a Series, not {value!r}")


def per_row(inputs: Sequence[pl.Expr], kernel: RowKernel, dtype: DataType) -> pl.Expr:
    """An elementwise kernel. It streams, and Polars can push filters and projections past it."""
    return _packed(inputs).map_batches(
        partial(_on_rows, kernel, len(inputs)), dtype, is_elementwise=True
    )


def raise_if(condition: pl.Expr, message: str | pl.Expr) -> pl.Expr:
    """A native expression that raises `DataError` where `condition` holds, and is null elsewhere.

    Polars has no operation that raises, so this casts the message to a number: the failed cast
    quotes it. Attach the result to a value with `fill_null`.
    """
    text = pl.lit(message) if isinstance(message, str) else message
    return pl.when(condition).then(text).cast(pl.Int8)


def fallible(expr: pl.Expr, dtype: DataType) -> pl.Expr:
    """Tell the optimizer that `expr` can raise, so that it never sees rows that were removed.

    Polars merges filters and hands a Python function the rows that `when` rules out, unless
    the expression holds an operation that it knows to be fallible. `list.get` is one.
    """
    return expr.fill_null(_fallible_null(dtype))


@lru_cache(64)
def _fallible_null(dtype: DataType) -> pl.Expr:
    return pl.lit([None], pl.List(pl.Null)).list.get(0).cast(dtype)


def per_group(inputs: Sequence[pl.Expr], kernel: GroupKernel, dtype: DataType) -> pl.Expr:
    """A kernel that takes many whole groups in one call, and gives a value for each row.

    Each group is imploded into a list, so that Polars does not call Python once for each group.
    """
    on_lists = partial(_on_lists, kernel, len(inputs), dtype)
    lists = _packed(inputs).implode().map_batches(on_lists, pl.List(dtype), is_elementwise=True)
    if all(map(is_scalar, inputs)):
        return _exploded(lists).first()
    # The streaming engine runs all that is inside an `implode` as one step. Without the second
    # one, it would copy every column first, and then start a thread for each.
    return _exploded(_exploded(lists).implode())


def _exploded(lists: pl.Expr) -> pl.Expr:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def one_per_group(inputs: Sequence[pl.Expr], kernel: GroupKernel, dtype: DataType) -> pl.Expr:
    """Like `per_group`, for inputs of equal length and a kernel that gives one value a group."""

    def on_lists(lists: Sequence[pl.Series], **_: object) -> pl.Series:
        parts = [flatten(part) for part in lists]
        return kernel([flat for _, flat, _ in parts], parts[0][2])

    result = pl.map_batches([e.implode() for e in inputs], on_lists, dtype, is_elementwise=True)
    # Without `first`, Polars would combine this with other aggregates one group at a time.
    return result.first()


def _packed(inputs: Sequence[pl.Expr]) -> pl.Expr:
    if len(inputs) == 1:
        return inputs[0]
    # The first input keeps its name, which Polars then gives to the result.
    return pl.struct(inputs[0], *(e.alias(f"polars_scale {i}") for i, e in enumerate(inputs[1:])))


def _unpacked(packed: pl.Series, n_inputs: int) -> list[pl.Series]:
    if n_inputs == 1:
        return [unnamed(packed)]
    return [unnamed(field) for field in packed.struct.unnest().get_columns()]


def _on_rows(kernel: RowKernel, n_inputs: int, packed: pl.Series, **_: object) -> pl.Series:
    return kernel(_unpacked(packed, n_inputs))


def _on_lists(
    kernel: GroupKernel, n_inputs: int, dtype: DataType, lists: pl.Series, **_: object
) -> pl.Series:
    if len(lists) == 1 and (only := lists[0]) is not None:
        result = kernel(_unpacked(only, n_inputs), None)
        return result.reshape((1, len(result))).cast(pl.List(dtype))
    lists, flat, offsets = flatten(lists)
    return regroup(
        lists, kernel(_unpacked(flat, n_inputs), offsets) if len(flat) else pl.Series(dtype=dtype)
    )


def flatten(lists: pl.Series) -> tuple[pl.Series, pl.Series, Array]:
    """The lists in one chunk, their elements end to end, and where each list starts."""
    lists = unnamed(lists).rechunk()
    lengths = lists.list.len()
    if lists.has_nulls():
        flat, lengths = lists.explode(empty_as_null=False, keep_nulls=False), lengths.fill_null(0)
    else:
        flat = lists.reshape((-1,))  # This explodes the lists without running a query.
    return lists, flat, offsets_of(lengths.to_numpy())


def regroup(lists: pl.Series, flat: pl.Series) -> pl.Series:
    """The same lists with new elements. `list.eval` keeps their offsets, so nothing is copied."""
    if lists.has_nulls():  # A null list may hide elements, which `flatten` left out.
        place = (lists.is_not_null().cum_sum().cast(pl.Int64) - 1).set(lists.is_null(), None)
        return regroup(lists.drop_nulls().rechunk(), flat).gather(place)
    if flat.is_empty():
        return lists.list.eval(pl.lit(None, flat.dtype).head(0))

    def elements(old: pl.Series, **_: object) -> pl.Series:
        assert len(old) == len(flat), "Polars handed list.eval only a part of the elements"
        return flat

    return lists.list.eval(pl.element().map_batches(elements, flat.dtype, is_elementwise=True))
