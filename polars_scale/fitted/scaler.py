"""The fitted Scaler."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.bridge.selectors import Columns, listed, resolve
from polars_scale.files.atomic import atomically
from polars_scale.files.receipts import digest
from polars_scale.files.sources import Source
from polars_scale.files.writing import BatchTransform
from polars_scale.fitted import document, eager, exports, native, records, saved, stats
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.outside import OUTSIDE
from polars_scale.fitted.records import Record
from polars_scale.fitted.routes import Built, Route
from polars_scale.fitted.steps import FittedStep, Frame, step_training
from polars_scale.fitted.update import updated
from polars_scale.scheduler.rewrite import rewrite_files
from polars_scale.scheduler.table import Table

if TYPE_CHECKING:
    from onnx import ModelProto

Outside = Literal["raise", "null", "clip"] | None
Names = str | Sequence[str]

_MOST_REMEMBERED = 32
_CONVERSIONS = {
    "pandas": "; convert it with pl.from_pandas(data), or use ps.sklearn.ScaleTransformer",
    "pyarrow": "; convert it with pl.from_arrow(data)",
    "numpy": "; name its columns with pl.from_numpy(data, schema=names, orient='row')",
    "polars": "; convert a Series with data.to_frame()",
    "record": "; for one record use transform_row, and for columns pl.DataFrame(data)",
}


class Scaler:
    """Fitted steps. Get one from `ps.fit` or `ps.load`. It is immutable, and it pickles."""

    _steps: tuple[FittedStep, ...]
    _groups: Groups | None
    _routes: dict[object, Route]
    _record_functions: dict[object, Callable[[Record], dict[str, Any]]]

    def __init__(self, steps: Sequence[FittedStep], groups: Groups | None) -> None:
        vars(self).update(_steps=tuple(steps), _groups=groups, _routes={}, _record_functions={})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Scaler is immutable; fit a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scaler, (self._steps, self._groups)

    @property
    def columns(self) -> list[str]:
        """The columns that it scales."""
        return list(dict.fromkeys(name for step in self._steps for name in step.columns))

    @property
    def by(self) -> list[str]:
        """The columns that it groups by."""
        return list(self._groups.by) if self._groups else []

    @property
    def stats(self) -> pl.DataFrame:
        """What was statistics: the keys, `step`, `column`, `statistic` and `value`.

        `step` is the scaler's name; a column's second use of one is `standard_2`, and so on.
        Lists have a row an entry, such as `edges[0]`. With `unseen="global"`, the statistics of
        all rows have null keys and names that start with `global_`.

        Examples
        --------
        >>> ps.fit(pl.DataFrame({"x": [1, 5]}), ps.step("x").max_abs()).stats.rows()
        [('max_abs', 'x', 'count', 2.0), ('max_abs', 'x', 'max_abs', 5.0)]
        """
        return stats.table(self._steps, self._groups)

    def update(
        self,
        source: Source,
        *,
        fit_on: str | pl.Expr | None = None,
        weights: str | pl.Expr | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> Scaler:
        """The scaler that a fit on the old rows and these new ones would give, new groups included.

        It reads only the new rows. Each column may have one step that learns, and that step may
        need only counts, moments or extremes. For any other, the error says to refit. The options
        are those of `fit`. A scaler that was fitted with `fit_on` or `weights` needs them again.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.update(pl.DataFrame({"x": [20]})).transform_row({"x": 5})
        {'x': 0.25}
        """
        with Table("update", source, executor, progress, read_options) as table:
            return update_table(self, table, fit_on, weights)

    def transform(
        self, frame: Frame, *, columns: Columns | None = None, suffix: str | None = None
    ) -> Frame:
        """Scale a frame. Other columns pass through.

        A LazyFrame stays lazy: its plan is native Polars, and it streams.

        Parameters
        ----------
        columns
            A subset of the fitted columns. Only these, and the keys, need be in the frame.
        suffix
            Keep the originals, and add the results under their names plus this.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.transform(pl.DataFrame({"x": [4]}), suffix="_scaled").to_dicts()
        [{'x': 4, 'x_scaled': 0.4}]
        """
        return self._on_frame(frame, columns, suffix, inverse=False)

    def inverse_transform(
        self,
        frame: Frame,
        *,
        columns: Columns | None = None,
        suffix: str | None = None,
        outside: Outside = None,
    ) -> Frame:
        """Undo `transform`, with the same options.

        Clipping inverts to the clipped value, and a bin to its midpoint. `binarize` and
        `unit_norm_rows` have no inverse.

        Parameters
        ----------
        outside
            What a value with no inverse gets: an error, null, or with "clip" the fitted minimum or
            maximum on its side. Other values are not touched. By default, the step's `strict` says.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.inverse_transform(pl.DataFrame({"x": [0.5]})).item()
        5.0
        """
        return self._on_frame(frame, columns, suffix, inverse=True, outside=outside)

    def transform_row(self, record: Record, *, columns: Names | None = None) -> dict[str, Any]:
        """Scale one record in plain Python. Other entries pass through, and `None` is missing.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.transform_row({"id": "a", "x": 4})
        {'id': 'a', 'x': 0.4}
        """
        return self._on_record(record, columns, False, None)

    def inverse_transform_row(
        self, record: Record, *, columns: Names | None = None, outside: Outside = None
    ) -> dict[str, Any]:
        """Undo `transform_row`.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.inverse_transform_row({"x": 0.4})
        {'x': 4.0}
        """
        return self._on_record(record, columns, True, outside)

    def expr(self, column: str, values: Column | None = None) -> pl.Expr:
        """One column's whole chain as an expression, on that column or on other `values`.

        List and Array `values`, such as sample paths or quantiles, are scaled element by element.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> pl.DataFrame({"limit": [8]}).select(scaler.expr("x", "limit")).to_dicts()
        [{'limit': 0.8}]
        """
        return self._as_expr(column, values, inverse=False)

    def inverse_expr(
        self, column: str, values: Column | None = None, *, outside: Outside = None
    ) -> pl.Expr:
        """The inverse of `expr`. Use it to turn predictions back into real units.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"y": [0, 10]}), ps.step("y").min_max())
        >>> pl.DataFrame({"guess": [0.25]}).select(scaler.inverse_expr("y", "guess")).to_dicts()
        [{'guess': 2.5}]
        """
        return self._as_expr(column, values, inverse=True, outside=outside)

    def transform_files(
        self,
        source: Source,
        destination: str | os.PathLike[str],
        *,
        columns: str | Sequence[str] | None = None,
        suffix: str | None = None,
        format: str | None = None,
        inverse: bool = False,
        outside: Outside = None,
        existing: Literal["error", "skip", "overwrite"] = "error",
        executor: Executor | None = None,
        progress: bool | None = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> list[Path]:
        """Write one output for each input, with the same relative path. Other columns are kept.

        An output takes its name only when it is whole, and never that of an input. Returns the
        outputs' paths. `columns` and `suffix` are those of `transform`, and the last three options
        are those of `fit`.

        Parameters
        ----------
        source
            A path, a folder, a glob or a list of them.
        destination
            The folder to write to. For one file, it may be a file's name, such as "out.parquet".
        format
            The outputs' extension, such as "parquet" or "csv.gz". By default, that of each input.
        existing
            What to do about outputs that exist: refuse, "overwrite", or "skip" to resume a job.
            That keeps an output only if this scaler made it from the input as it is now.

        Examples
        --------
        >>> pl.DataFrame({"x": [0, 10]}).write_csv("raw.csv")
        >>> scaler = ps.fit("raw.csv", ps.step("x").min_max())
        >>> (output,) = scaler.transform_files("raw.csv", "scaled")
        >>> output.read_text().split()
        ['x', '0.0', '1.0']
        """
        route = self._route(columns, inverse=arguments.flag("inverse", inverse), outside=outside)
        groups = self._groups_of(route)
        batch_transform = BatchTransform(
            apply=partial(eager.transform_frame, route, groups, ""),
            numbers=[name for name in route.inputs if name not in route.label_inputs],
            text=[*route.label_inputs, *(groups.by if groups else ())],
            outputs=route.outputs,
            fingerprint=digest(self._checksum, inverse, outside),
        )
        with Table("transform", source, executor, progress, read_options) as table:
            return rewrite_files(
                table, batch_transform, destination, suffix=suffix, format=format, existing=existing
            )

    def to_sql(
        self,
        table: str,
        *,
        dialect: Literal["duckdb", "postgres", "sqlite"],
        keep: Names = (),
        columns: Columns | None = None,
        inverse: bool = False,
        outside: Outside = None,
    ) -> str:
        """One `SELECT` of the keys and the `keep` and scaled columns. Needs the `sql` extra.

        The statistics are inside the query. Where `transform` would raise, it gives NULL.

        Parameters
        ----------
        table
            The name of the table or view to read. A dot separates it from its schema.
        keep
            Other columns to select, such as an id. SQL keeps no order of rows.

        Examples
        --------
        >>> import duckdb
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> new = pl.DataFrame({"id": [7], "x": [4]})
        >>> duckdb.sql(scaler.to_sql("new", dialect="duckdb", keep="id")).fetchall()
        [(7, 0.4)]
        """
        if not isinstance(table, str) or not all(table.split(".")) or table.count(".") > 2:
            raise ValueError(f"table must be a name such as 'sales' or 'shop.sales', not {table!r}")
        arguments.choice("dialect", dialect, exports.DIALECTS)
        route = self._route(columns, inverse=arguments.flag("inverse", inverse), outside=outside)
        groups = self._groups_of(route)
        return exports.to_sql(route, groups, self.by, table, dialect, _names("keep", keep))

    def to_onnx(
        self, *, columns: Columns | None = None, inverse: bool = False, outside: Outside = None
    ) -> ModelProto:
        """An ONNX model with an output `<column>_scaled` for each column. Needs the `onnx` extra.

        Each column is a 1-D input of doubles, with NaN for a missing value, and each key one of
        strings or int64. Where `transform` would raise, the model gives NaN.

        Examples
        --------
        >>> from onnxruntime import InferenceSession
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> session = InferenceSession(scaler.to_onnx().SerializeToString())
        >>> session.run(["x_scaled"], {"x": [4.0]})
        [array([0.4])]
        """
        route = self._route(columns, inverse=arguments.flag("inverse", inverse), outside=outside)
        return exports.to_onnx(route, self._groups_of(route))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scaler as JSON, atomically. `ps.load` gives back the same bits.

        Examples
        --------
        >>> ps.fit(pl.DataFrame({"x": [1, 3]}), ps.step("x").standard()).save("scaler.json")
        >>> ps.load("scaler.json")
        Scaler
          1. standard() on 'x'
        """
        text = self.to_json()
        with atomically(Path(path).expanduser()) as temporary:
            temporary.write_bytes(text.encode())

    def to_json(self) -> str:
        """The text that `save` writes. Scalers with the same text are equal.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [1, 3]}), ps.step("x").standard())
        >>> ps.from_json(scaler.to_json()) == scaler
        True
        """
        return document.encode(saved.to_content(self._steps, self._groups))

    @cached_property
    def _checksum(self) -> str:
        return document.checksum(saved.to_content(self._steps, self._groups))

    def __eq__(self, other: object) -> bool:
        return self._checksum == other._checksum if isinstance(other, Scaler) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._checksum)

    def __repr__(self) -> str:
        return "\n".join(stats.summary(self._steps, self._groups))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _route(
        self,
        columns: Columns | None,
        *,
        inverse: bool,
        outside: Outside,
        schema: Mapping[str, Any] | None = None,
    ) -> Route:
        """The route of the chosen columns. Selectors see their types in `schema`."""
        if outside is not None and arguments.choice("outside", outside, OUTSIDE) and not inverse:
            raise ValueError("outside is an option of the inverse; pass inverse=True (--inverse)")
        outputs = None if columns is None else self._chosen(columns, schema or {})
        return _remembered(
            self._routes,
            (outputs and tuple(outputs), inverse, outside),
            lambda: Route(self._steps, outputs or self.columns, inverse=inverse, outside=outside),
        )

    def _groups_of(self, route: Route) -> Groups | None:
        return self._groups if route.uses_statistics else None

    def _chosen(self, columns: Columns, schema: Mapping[str, pl.DataType]) -> list[str]:
        own, items = dict.fromkeys(self.columns), listed(columns)
        if foreign := [item for item in items if isinstance(item, str) and item not in own]:
            raise ValueError(f"the scaler was not fitted on {foreign}; its columns are {list(own)}")
        return resolve("transform", {name: schema.get(name, pl.Float64()) for name in own}, items)

    def _on_frame(
        self,
        frame: Frame,
        columns: Columns | None,
        suffix: str | None,
        *,
        inverse: bool,
        outside: Outside = None,
    ) -> Frame:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            raise _not_a_frame(frame)
        suffix = arguments.suffix(suffix)
        # A selector of a type passes over the fitted columns that the frame lacks.
        schema = (
            None
            if columns is None
            else dict.fromkeys(self.columns, pl.Null()) | frame.collect_schema()
        )
        route = self._route(columns, inverse=inverse, outside=outside, schema=schema)
        if isinstance(frame, pl.LazyFrame):
            return native.transform_query(route, self._groups_of(route), suffix, frame)
        return eager.transform_frame(route, self._groups_of(route), suffix, frame)

    def _on_record(
        self, record: Record, columns: Names | None, inverse: bool, outside: Outside
    ) -> dict[str, Any]:
        key = inverse, outside, None if columns is None else tuple(_names("columns", columns))
        if (function := self._record_functions.get(key)) is None:
            route = self._route(columns, inverse=inverse, outside=outside)
            build = partial(records.record_function, route, self._groups_of(route))
            function = _remembered(self._record_functions, key, build)
        return function(record)

    def _as_expr(
        self, column: str, values: Column | None, *, inverse: bool, outside: Outside = None
    ) -> pl.Expr:
        if not isinstance(column, str):
            raise TypeError(f"column must be a name, not {column!r}")
        route = self._route(column, inverse=inverse, outside=outside)
        given = None if values is None else to_expr("values", values)
        return eager.as_expression(route, self._groups_of(route), given)


def update_table(scaler: Scaler, table: Table, fit_on: object, weights: object) -> Scaler:
    """`Scaler.update`, on a source that is already open."""
    return Scaler(*updated(scaler._steps, scaler._groups, table, step_training(fit_on, weights)))


def _remembered(cache: dict[object, Built], key: object, build: Callable[[], Built]) -> Built:
    """An entry of a small cache, built if it is not there."""
    if (built := cache.get(key)) is None:
        if len(cache) >= _MOST_REMEMBERED:
            cache.clear()
        built = cache[key] = build()
    return built


def _names(argument: str, names: Names) -> list[str]:
    items = [names] if isinstance(names, str) else list(arguments.sequence(argument, names))
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"{argument} must be names, not {names!r}")
    return items


def _not_a_frame(data: object) -> TypeError:
    """The error for other data, with the call that converts it."""
    library = type(data).__module__.partition(".")[0]
    remedy = _CONVERSIONS.get("record" if isinstance(data, Mapping) else library, "")
    name = f"{library}.{type(data).__name__}".removeprefix("builtins.")
    return TypeError(f"expected a Polars DataFrame or LazyFrame, not {name}{remedy}")


def load(path: str | os.PathLike[str]) -> Scaler:
    """Read a saved scaler. No code runs. A damaged, edited, foreign or newer file is an error.

    Examples
    --------
    >>> ps.fit(pl.DataFrame({"x": [1, 3]}), ps.step("x").standard()).save("scaler.json")
    >>> ps.load("scaler.json").columns
    ['x']
    """
    return Scaler(*saved.read(Path(path).expanduser()))


def from_json(text: str | bytes) -> Scaler:
    """`load`, for the text that `Scaler.to_json` gives.

    Examples
    --------
    >>> text = ps.fit(pl.DataFrame({"x": [1, 3]}), ps.step("x").standard()).to_json()
    >>> ps.from_json(text).columns
    ['x']
    """
    if not isinstance(text, str | bytes):
        raise TypeError(f"from_json takes text, not {type(text).__name__}; for a path, use load")
    return Scaler(*saved.read(text.encode(errors="replace") if isinstance(text, str) else text))
