"""The fitted Scaler."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import polars as pl

from polars_scale import arguments
from polars_scale.bridge.expressions import Column, to_expr
from polars_scale.bridge.selection import Columns, listed, resolve
from polars_scale.files.atomic import atomically
from polars_scale.files.receipts import digest
from polars_scale.files.sources import Source
from polars_scale.files.writing import BatchTransform
from polars_scale.fitted import document, saved, stats
from polars_scale.fitted.apply import Application
from polars_scale.fitted.chain import Chain
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.steps import FittedStep
from polars_scale.scheduler.rewrite import rewrite_files
from polars_scale.scheduler.table import Table

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


class Scaler:
    """Fitted steps. Get one from `ps.fit` or `ps.load`. It is immutable, and it pickles."""

    _steps: tuple[FittedStep, ...]
    _groups: Groups | None
    _transforms: dict[bool, Application]

    def __init__(self, steps: Sequence[FittedStep], groups: Groups | None) -> None:
        vars(self).update(_steps=tuple(steps), _groups=groups, _transforms={})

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
        """What was learned: the keys, `step`, `column`, `statistic` and `value`.

        `step` is the scaler's name; a column's second use of one is `standard_2`, and so on.
        Lists have a row an entry, such as `edges[0]`. With `unseen="global"`, the statistics of
        all rows have null keys and names that start with `global_`.

        Examples
        --------
        >>> ps.fit(pl.DataFrame({"x": [1, 5]}), ps.step("x").max_abs()).stats.rows()
        [('max_abs', 'x', 'count', 2.0), ('max_abs', 'x', 'max_abs', 5.0)]
        """
        return stats.table(self._steps, self._groups)

    def transform(
        self, frame: Frame, *, columns: Columns | None = None, suffix: str | None = None
    ) -> Frame:
        """Scale a frame. A LazyFrame stays lazy, and streams. Other columns pass through.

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
        self, frame: Frame, *, columns: Columns | None = None, suffix: str | None = None
    ) -> Frame:
        """Undo `transform`, with the same options.

        Clipping inverts to the clipped value, and a bin to its midpoint. `binarize` and
        `unit_norm_rows` have no inverse.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> scaler.inverse_transform(pl.DataFrame({"x": [0.5]})).item()
        5.0
        """
        return self._on_frame(frame, columns, suffix, inverse=True)

    def expr(self, column: str, values: Column | None = None) -> pl.Expr:
        """One column's whole chain as an expression, on that column or on other `values`.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"x": [0, 10]}), ps.step("x").min_max())
        >>> pl.DataFrame({"limit": [8]}).select(scaler.expr("x", "limit")).to_dicts()
        [{'limit': 0.8}]
        """
        return self._as_expr(column, values, inverse=False)

    def inverse_expr(self, column: str, values: Column | None = None) -> pl.Expr:
        """The inverse of `expr`. Use it to turn predictions back into real units.

        Examples
        --------
        >>> scaler = ps.fit(pl.DataFrame({"y": [0, 10]}), ps.step("y").min_max())
        >>> pl.DataFrame({"guess": [0.25]}).select(scaler.inverse_expr("y", "guess")).to_dicts()
        [{'guess': 2.5}]
        """
        return self._as_expr(column, values, inverse=True)

    def transform_files(
        self,
        source: Source,
        destination: str | os.PathLike[str],
        *,
        columns: str | Sequence[str] | None = None,
        suffix: str | None = None,
        format: str | None = None,
        inverse: bool = False,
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
        outputs = self.columns if columns is None else self._chosen(columns, {})
        transform = self._transform(outputs, "", inverse=arguments.flag("inverse", inverse))
        first = {name: step for step, names in reversed(transform.chain.links) for name in names}
        labels = [name for name, step in first.items() if inverse and step.transform.gives_text]
        batch_transform = BatchTransform(
            apply=transform.eager,
            numbers=[name for name in transform.chain.inputs if name not in labels],
            text=[*labels, *transform.by],
            outputs=outputs,
            fingerprint=digest(self.to_json(), inverse),
        )
        with Table("transform", source, executor, progress, read_options) as table:
            return rewrite_files(
                table, batch_transform, destination, suffix=suffix, format=format, existing=existing
            )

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

    def _transform(self, outputs: list[str], suffix: str, *, inverse: bool) -> Application:
        return Application(Chain.of(self._steps, outputs, inverse=inverse), self._groups, suffix)

    def _chosen(self, columns: Columns, schema: Mapping[str, pl.DataType]) -> list[str]:
        own, items = dict.fromkeys(self.columns), listed(columns)
        if foreign := [item for item in items if isinstance(item, str) and item not in own]:
            raise ValueError(f"the scaler was not fitted on {foreign}; its columns are {list(own)}")
        return resolve("transform", {name: schema.get(name, pl.Null()) for name in own}, items)

    def _on_frame(
        self, frame: Frame, columns: Columns | None, suffix: str | None, *, inverse: bool
    ) -> Frame:
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
            raise TypeError(f"expected a Polars DataFrame or LazyFrame, not {type(frame).__name__}")
        if not (suffix is None or isinstance(suffix, str)):
            raise TypeError(f"suffix must be text, not {suffix!r}")
        if columns is not None or suffix:
            outputs = (
                self.columns if columns is None else self._chosen(columns, frame.collect_schema())
            )
            transform = self._transform(outputs, suffix or "", inverse=inverse)
        else:
            if inverse not in self._transforms:
                self._transforms[inverse] = self._transform(self.columns, "", inverse=inverse)
            transform = self._transforms[inverse]
        if isinstance(frame, pl.LazyFrame):
            return transform.lazy(frame)
        return transform.eager(frame)

    def _as_expr(self, column: str, values: Column | None, *, inverse: bool) -> pl.Expr:
        if not isinstance(column, str):
            raise TypeError(f"column must be a name, not {column!r}")
        transform = self._transform(self._chosen(column, {}), "", inverse=inverse)
        return transform.expr(None if values is None else to_expr("values", values))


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
