"""The errors that this package raises, besides ValueError and TypeError for bad arguments."""

from typing import TypeAlias

from polars.exceptions import InvalidOperationError

DataError: TypeAlias = InvalidOperationError
"""The data cannot be scaled or scored: a wrong type, a bad value or an unseen group.

It is Polars' own class, because a native expression can raise no other.
"""


class SavedScalerError(DataError, ValueError):
    """A file is not a whole, unedited scaler in a format that this release reads."""


def bad_value(operation: str, column: str, value: object, problem: str) -> DataError:
    """The error for one value. `problem` continues "..., which" and ends with the remedy."""
    return DataError(f"{operation}: column {column!r} holds {value}, which {problem}")


def missing_extra(feature: str, extra: str) -> ImportError:
    """The error for a feature whose optional dependencies are not installed."""
    return ImportError(
        f"{feature} needs the {extra!r} extra: install polars-scale[{extra}] "
        f'(in a clone: pip install ".[{extra}]")'
    )
