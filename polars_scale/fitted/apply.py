"""Chains applied to frames, and as expressions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import polars as pl

from polars_scale.bridge.expressions import RowKernel, column, fallible, per_row
from polars_scale.bridge.selection import require_columns
from polars_scale.bridge.unstable import Typed, with_types
from polars_scale.errors import DataError
from polars_scale.fitted.chain import Chain
from polars_scale.fitted.groups import Groups
from polars_scale.fitted.steps import SHORT
from polars_scale.kernels.rows import Group
from polars_scale.kernels.threads import in_parallel

_GROUP, _VECTOR = "polars_scale group", "polars_scale vector"


class Application:
    """A chain, ready for any frame."""

    def __init__(self, chain: Chain, groups: Groups | None, suffix: str = "") -> None:
        if groups and groups.raises_if_unfitted:
            chain = chain._replace(groups=groups)
        self.chain, self.suffix = chain, suffix
        self.groups = groups if chain.learned else None
        self.by = self.groups.by if self.groups else []
        self._checked: object = None
        self._operation = "inverse_transform" if chain.inverse else "transform"

    def __reduce__(self) -> tuple[Any, ...]:
        return Application, (self.chain, self.groups, self.suffix)

    @cached_property
    def parts(self) -> list[Chain]:
        """The chains that can run side by side."""
        return self.chain.split()

    def _require(self, names: Sequence[str]) -> None:
        present = dict.fromkeys(names)
        require_columns(self._operation, present, [*self.chain.inputs, *self.by])
        for name in self.chain.outputs if self.suffix else ():
            if name + self.suffix in present:
                raise DataError(f"column {name + self.suffix!r} already exists; use another suffix")

    def eager(self, frame: pl.DataFrame, as_text: Collection[str] = ()) -> pl.DataFrame:
        """Straight on the columns, with no query to plan."""
        names = frame.columns
        data = dict(zip(names, frame.get_columns(), strict=True))
        if (layout := (names, frame.dtypes)) != self._checked:
            self._require(names)
            self.chain.types(dict(zip(*layout, strict=True)))
            self._checked = layout
        group: Group = 0
        if self.groups:
            group = self.groups.find([data[name] for name in self.by], as_text=as_text)

        def run(part: Chain) -> list[pl.Series]:
            return part.apply([data[name] for name in part.inputs], group)

        if frame.height <= SHORT:
            scaled = dict(zip(self.chain.outputs, run(self.chain), strict=True))
        else:
            pairs = zip(self.parts, in_parallel(run, self.parts), strict=True)
            scaled = {n: s for part, own in pairs for n, s in zip(part.outputs, own, strict=True)}
        results = {name: scaled[name].alias(name + self.suffix) for name in self.chain.outputs}
        if self.suffix:
            return frame.hstack(list(results.values()))
        frame = frame.clone()
        for place, name in enumerate(names):
            if name in results:
                frame.replace_column(place, results[name])
        return frame

    def lazy(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """An expression a column, so that a projection prunes the others."""
        schema = frame.collect_schema()
        self._require(schema.names())
        types, exprs = self.chain.types(schema), {}
        if self.groups:
            self.groups.check([schema[name] for name in self.by])
            group = _guarded(map(column, self.by), partial(_find, self.groups), pl.Int64())
            frame = frame.with_columns(group.alias(_GROUP))
        for part in self.parts:
            inputs = [column(name) for name in part.inputs]
            if self.groups and part.learned:
                inputs.append(pl.col(_GROUP))
            if len(part.outputs) == 1:
                (name,) = part.outputs
                exprs[name] = _guarded(inputs, partial(_first_output, part), types[name])
            else:
                dtype = pl.Struct({str(i): types[name] for i, name in enumerate(part.outputs)})
                vector = _guarded(inputs, partial(_as_struct, part), dtype)
                frame = frame.with_columns(vector.alias(_VECTOR))
                exprs |= {name: pl.col(_VECTOR).struct[i] for i, name in enumerate(part.outputs)}
        results = (exprs[name].alias(name + self.suffix) for name in self.chain.outputs)
        return frame.with_columns(results).drop(_GROUP, _VECTOR, strict=False)

    def expr(self, values: pl.Expr | None) -> pl.Expr:
        """The chain of one output, on its own column or on `values`."""
        (output,) = self.chain.outputs
        own = column(output) if values is None else values

        def build(typed: list[Typed]) -> pl.Expr:
            inputs, keys = typed[: len(self.chain.inputs)], typed[len(self.chain.inputs) :]
            types = self.chain.types(
                dict(zip(self.chain.inputs, (t.dtype for t in inputs), strict=True))
            )
            if self.groups:
                self.groups.check([key.dtype for key in keys])
            kernel = partial(_with_keys, self.chain._replace(label=typed[0].name), self.groups)
            return _guarded((t.expr for t in typed), kernel, types[output])

        return with_types([own, *map(column, [*self.chain.inputs[1:], *self.by])], build)


def _guarded(inputs: Iterable[pl.Expr], kernel: RowKernel, dtype: pl.DataType) -> pl.Expr:
    return fallible(per_row(list(inputs), kernel, dtype), dtype)


def _with_keys(chain: Chain, groups: Groups | None, inputs: list[pl.Series]) -> pl.Series:
    """Under `when`, Polars hands over the rows that it rules out as nulls, keys and all."""
    own, keys = inputs[: len(chain.inputs)], inputs[len(chain.inputs) :]
    return chain.apply(own, groups.find(keys, values=own[0]) if groups else 0)[0]


def _find(groups: Groups, keys: list[pl.Series]) -> pl.Series:
    return pl.Series(groups.find(keys), dtype=pl.Int64)


def _outputs(chain: Chain, inputs: list[pl.Series]) -> list[pl.Series]:
    """After the chain's own inputs may come the rows' groups."""
    n_inputs = len(chain.inputs)
    return chain.apply(inputs[:n_inputs], inputs[-1].to_numpy() if inputs[n_inputs:] else 0)


def _first_output(chain: Chain, inputs: list[pl.Series]) -> pl.Series:
    return _outputs(chain, inputs)[0]


def _as_struct(chain: Chain, inputs: list[pl.Series]) -> pl.Series:
    parts = _outputs(chain, inputs)
    return pl.DataFrame({str(i): part for i, part in enumerate(parts)}).to_struct()
