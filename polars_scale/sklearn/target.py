"""A scikit-learn regressor that learns a scaled target, and predicts in real units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from polars_scale.bridge.selectors import columns_read, key_names, require_columns, resolve
from polars_scale.fitted.fit import fit
from polars_scale.fitted.steps import Step, flattened
from polars_scale.sklearn import from_pandas

_NAME = "ScaledTargetRegressor"


class ScaledTargetRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Scale the target by the groups in X, fit a regressor to it, and invert the predictions.

    X is a Polars or pandas DataFrame, or an array whose columns are called `x0`, `x1` and so
    on. After `fit`, `scaler_` is the `ps.Scaler` and `regressor_` the fitted copy.

    Parameters
    ----------
    steps
        Steps on the target. A single target takes the name that they use. Several have their
        frame's names, or `y0`, `y1` and so on. `weights` and `fit_on` may read columns of X.
    by, unseen, min_group_size
        As in `ps.fit`. The keys are columns of X. A null prediction is NaN.
    outside
        What a prediction with no inverse gets, as in `Scaler.inverse_transform`.
    drop_keys
        Hide the `by` columns from the regressor, for one that takes only numbers.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pl.DataFrame({"store": ["a", "a", "b", "b"], "promotion": [0, 1, 0, 1]})
    >>> model = ps.sklearn.ScaledTargetRegressor(
    ...     LinearRegression(), ps.step("sales").standard(), by="store", drop_keys=True
    ... )
    >>> model.fit(X, [1, 3, 100, 300]).predict(X).round(6).tolist()
    [1.0, 3.0, 100.0, 300.0]
    """

    def __init__(
        self,
        regressor: Any,
        steps: Step | Sequence[Step],
        *,
        by: str | Sequence[str] | None = None,
        unseen: Literal["raise", "global", "null"] = "raise",
        min_group_size: int = 1,
        outside: Literal["raise", "null", "clip"] | None = None,
        drop_keys: bool = False,
    ) -> None:
        self.regressor, self.steps, self.by, self.unseen = regressor, steps, by, unseen
        self.min_group_size, self.outside, self.drop_keys = min_group_size, outside, drop_keys

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Learn the steps, then the regressor, which gets `params` such as `sample_weight`."""
        validate_data(self, X, y, skip_check_array=True)
        values = check_array(y, ensure_2d=False, input_name="y")
        check_consistent_length(X, values)
        steps = flattened("fit", (self.steps,))
        self._targets = _target_names(y, values, steps, self._features)
        targets = self._as_targets(values)
        steps = [
            replace(step, columns=tuple(resolve(_NAME, targets.schema, step.columns)))
            for step in steps
        ]
        features = dict.fromkeys(self._features, pl.Null())
        keys = key_names(_NAME, features, self.by)
        if clash := set(keys).intersection(self._targets):
            raise ValueError(f"{clash.pop()!r} names both a key and a target; rename one")
        read = columns_read((e for step in steps for e in step.training.values()), features)
        frame = targets.hstack(self._columns(X, [*keys, *(n for n in read if n not in targets)]))
        self.scaler_ = fit(
            frame, steps, by=keys, unseen=self.unseen, min_group_size=self.min_group_size
        )
        scaled = self.scaler_.transform(frame)
        self._inverted(scaled.head(1))  # A step with no inverse fails before the costly fit.
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).regressor.fit
        values = scaled[self._targets].to_numpy(writable=True).reshape(values.shape)
        self.regressor_ = clone(self.regressor).fit(self._for_regressor(X), values, **params)
        return self

    def predict(self, X: Any) -> Any:
        """The regressor's predictions, in the units of the target, as an array."""
        check_is_fitted(self)
        if self.scaler_.by:  # Otherwise X is the regressor's alone to judge.
            validate_data(self, X, reset=False, skip_check_array=True)
        scaled = np.asarray(self.regressor_.predict(self._for_regressor(X)))
        frame = self._as_targets(scaled).hstack(self._columns(X, self.scaler_.by))
        return self._inverted(frame)[self._targets].to_numpy(writable=True).reshape(scaled.shape)

    def get_metadata_routing(self) -> Any:
        """The metadata of `fit` goes to the regressor, and `score` takes its own."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=_NAME).add_self_request(self)
        return router.add(regressor=self.regressor, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.regressor)
        tags.input_tags = replace(inner.input_tags)
        tags.target_tags.multi_output = inner.target_tags.multi_output
        tags.regressor_tags.poor_score = True  # The score depends on the steps.
        return tags

    @property
    def _features(self) -> list[str]:
        return from_pandas.feature_names(self)

    def _as_targets(self, values: Any) -> pl.DataFrame:
        return pl.DataFrame(values.reshape(len(values), -1), self._targets, orient="row")

    def _inverted(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self.scaler_.inverse_transform(frame, outside=self.outside)

    def _columns(self, X: Any, wanted: list[str]) -> list[pl.Series]:
        """Some columns of X. No others are converted."""
        names, wanted = self._features, list(dict.fromkeys(wanted))
        require_columns(_NAME, names, wanted)
        if from_pandas.is_pandas(X):
            X = from_pandas.frame(X, names, (), wanted)
        if isinstance(X, pl.DataFrame):
            return [X.to_series(names.index(name)).alias(name) for name in wanted]
        columns = {name: _table(X)[:, names.index(name)] for name in wanted}
        return [
            pl.Series(name, values.tolist() if values.dtype == object else values, strict=False)
            for name, values in columns.items()
        ]

    def _for_regressor(self, X: Any) -> Any:
        if not (self.drop_keys and self.scaler_.by):
            return X
        kept = [i for i, name in enumerate(self._features) if name not in self.scaler_.by]
        return _safe_indexing(X if hasattr(X, "columns") else _table(X), kept, axis=1)


def _table(X: Any) -> Any:
    """A dense 2-D array. Lists become objects, so that a text key turns no number into text."""
    dtype = object if isinstance(X, list | tuple) else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")


def _target_names(y: Any, values: Any, steps: list[Step], features: list[str]) -> list[str]:
    """A frame's own names. A single target takes the name that the steps use."""
    own = list(getattr(y, "columns", [getattr(y, "name", None)]))
    is_named = all(isinstance(name, str) and name for name in own)
    if values.ndim == 2 and values.shape[1] > 1:
        return own if is_named else [f"y{i}" for i in range(values.shape[1])]
    items = (item for step in steps for item in step.columns)
    default = own[0] if is_named else "target" if "y" in features else "y"
    name = next((item for item in items if isinstance(item, str)), default)
    if name in features and name != default:
        raise ValueError(
            f"the steps scale the target, but {name!r} is a column of X; for features, put a "
            "ScaleTransformer in the regressor's pipeline"
        )
    return [name]
