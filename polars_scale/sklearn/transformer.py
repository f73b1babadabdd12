"""Steps as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from polars_scale.bridge.selectors import columns_read, key_names
from polars_scale.fitted.fit import fit
from polars_scale.fitted.plan import chosen_columns
from polars_scale.fitted.steps import Step, flattened
from polars_scale.sklearn import from_pandas

_WEIGHTS = "polars_scale sample_weight"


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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the steps. `y` is not used, and `sample_weight` is the `weights` of `ps.fit`."""
        X, steps = self._validated(X, reset=True), flattened("fit", (self.steps,))
        if from_pandas.is_pandas(
            X
        ):  # Selectors see the types alone, so only what they pick is converted.
            schema = from_pandas.schema(X, self._names)
            keys = key_names("fit", schema, self.by)
            chosen = chosen_columns(steps, schema, keys, [])
            steps = [replace(s, columns=tuple(own)) for s, own in zip(steps, chosen, strict=True)]
            read = columns_read((e for step in steps for e in step.training.values()), schema)
            scaled = {name for names in chosen for name in names}
            frame = from_pandas.frame(X, self._names, scaled, [*keys, *read])
        else:
            frame = _named(X, self._names)
        weights = None
        if sample_weight is not None and any("weights" not in step.training for step in steps):
            weights = _WEIGHTS
            frame = frame.hstack([_weights(sample_weight, frame.height)])
        self.scaler_ = fit(
            frame,
            steps,
            by=self.by,
            unseen=self.unseen,
            min_group_size=self.min_group_size,
            weights=weights,
        )
        return self

    def transform(self, X: Any) -> Any:
        """Scale the fitted columns. Others pass through."""
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        output = self._apply(self.scaler_.transform, X, self._names)
        if from_pandas.is_pandas(X) and X.columns.inferred_type == "string":
            output.columns = self.get_feature_names_out().tolist()  # A fit on an array renames.
        return output

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`. Columns count by position, unless they have the names of the fit."""
        check_is_fitted(self)
        if self._dropped:
            raise ValueError("the inverse needs the keys, which drop_keys=True leaves out")
        X = X if _is_frame(X) else check_array(X, ensure_all_finite=False)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but ScaleTransformer is expecting "
                f"{self.n_features_in_} features as input."
            )
        has_names = _is_frame(X) and set(X.columns) == set(self._names)
        names = list(X.columns) if has_names else self._names
        return self._apply(self.scaler_.inverse_transform, X, names)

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
        return from_pandas.feature_names(self)

    @property
    def _dropped(self) -> list[str]:
        return self.scaler_.by if self.drop_keys else []

    def _validated(self, X: Any, *, reset: bool) -> Any:
        if _is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _apply(
        self, transform: Callable[[pl.DataFrame], pl.DataFrame], X: Any, names: list[str]
    ) -> Any:
        """The result of `transform`, of the same kind as `X`."""
        kept = [i for i, name in enumerate(names) if name not in self._dropped]
        if not from_pandas.is_pandas(X):
            result = transform(_named(X, names))[:, kept]
            return result if isinstance(X, pl.DataFrame) else result.to_numpy(writable=True)
        scaled = set(self.scaler_.columns)
        result = transform(from_pandas.frame(X, names, scaled, self.scaler_.by))
        output = X.copy()
        for place, series in enumerate(result):
            if series.name in scaled:
                output.isetitem(place, series.to_pandas().array)
        return output.iloc[:, kept]


def _weights(sample_weight: Any, n_rows: int) -> pl.Series:
    """`sample_weight` as a column. As in scikit-learn, one number is the weight of every row."""
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows")
    if not weights.any():
        raise ValueError("sample_weight is all zero, so there are no rows to fit")
    return pl.Series(_WEIGHTS, weights)


def _named(X: Any, names: list[str]) -> pl.DataFrame:
    """A Polars frame or an array, as a frame with these names."""
    columns = X.get_columns() if isinstance(X, pl.DataFrame) else X.T
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _is_frame(X: Any) -> bool:
    return isinstance(X, pl.DataFrame) or from_pandas.is_pandas(X)
