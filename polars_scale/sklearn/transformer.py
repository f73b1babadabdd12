"""Steps as a scikit-learn transformer."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_scale.fitted.fit import fit
from polars_scale.fitted.steps import Step


class ScaleTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`ps.fit` as a transformer, for Polars, pandas and NumPy input.

    The output is of the input's kind, unless `set_output` says otherwise. Columns without
    names are called `x0`, `x1` and so on. After `fit`, `scaler_` is the `ps.Scaler`.

    Parameters
    ----------
    steps, by, unseen, min_group_size
        As in `ps.fit`.
    drop_keys
        Leave the `by` columns out of the output, for a model that takes only numbers. There is
        then no inverse.

    Examples
    --------
    >>> from polars_scale.sklearn import ScaleTransformer
    >>> ScaleTransformer([ps.step(cs.numeric()).min_max()]).fit_transform([[1], [2], [5]]).tolist()
    [[0.0], [0.25], [1.0]]
    """

    def __init__(
        self,
        steps: Step | Sequence[Step],
        by: str | Sequence[str] | None = None,
        *,
        unseen: Literal["raise", "global", "null"] = "raise",
        min_group_size: int = 1,
        drop_keys: bool = False,
    ) -> None:
        self.steps, self.by, self.unseen = steps, by, unseen
        self.min_group_size, self.drop_keys = min_group_size, drop_keys

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the steps. `y` is not used."""
        frame = self._as_frame(X, reset=True)
        self.scaler_ = fit(
            frame, self.steps, by=self.by, unseen=self.unseen, min_group_size=self.min_group_size
        )
        return self

    def transform(self, X: Any) -> Any:
        """Scale the fitted columns. Others pass through."""
        check_is_fitted(self)
        return self._like(X, self.scaler_.transform(self._as_frame(X, reset=False)))

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`."""
        check_is_fitted(self)
        if self._dropped:
            raise ValueError("the inverse needs the keys, which drop_keys=True leaves out")
        return self._like(X, self.scaler_.inverse_transform(self._as_frame(X, reset=False)))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the output's columns."""
        names = super().get_feature_names_out(input_features)
        return names[~np.isin(self._names, self._dropped)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _names(self) -> list[str]:
        return list(
            getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_)))
        )

    @property
    def _dropped(self) -> list[str]:
        return self.scaler_.by if self.drop_keys else []

    def _as_frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        if isinstance(X, pl.DataFrame) or _is_pandas(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X if isinstance(X, pl.DataFrame) else _from_pandas(X)
            return frame.rename(dict(zip(frame.columns, self._names, strict=True)))
        array = validate_data(self, X, reset=reset, ensure_all_finite=False)
        return pl.DataFrame(dict(zip(self._names, array.T, strict=True)))

    def _like(self, X: Any, result: pl.DataFrame) -> Any:
        kept = [i for i, name in enumerate(self._names) if name not in self._dropped]
        if not _is_pandas(X):
            return (
                result[:, kept]
                if isinstance(X, pl.DataFrame)
                else result[:, kept].to_numpy(writable=True)
            )
        output = X.copy()
        for name in self.scaler_.columns:
            output.isetitem(result.get_column_index(name), result[name].to_pandas().array)
        return output.iloc[:, kept]


def _from_pandas(X: Any) -> pl.DataFrame:
    """Columns of mixed objects become text. They come back as they were, since none is scaled."""
    X = X.infer_objects()
    mixed = [name for name, dtype in X.dtypes.items() if dtype == np.dtype(object)]
    return pl.DataFrame(pl.from_pandas(X.astype(dict.fromkeys(mixed, "string"))))


def _is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)
