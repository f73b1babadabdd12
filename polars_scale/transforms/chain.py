"""Transforms and their statistics in sequence, ready for columns of given types."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale.bridge import columns
from polars_scale.errors import DataError, bad_value
from polars_scale.formula import graph
from polars_scale.formula.numpy_backend import CheckError
from polars_scale.formula.operations import GROUP, CoefficientName, Value, named
from polars_scale.kernels import buffers
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.rows import Array, Rows
from polars_scale.kernels.segments import Segments
from polars_scale.kernels.threads import BLOCK, QUICK_BLOCK, blocks, in_parallel
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.labels import Labels
from polars_scale.transforms.rules import ENDS, OR_OUTSIDE, Formula, Problem, Stage, formula_of

_ARRAY_TYPES = {pl.Float64: np.float64, pl.Float32: np.float32, pl.Boolean: np.bool_}
_ZERO = np.float64(0)


class Link(NamedTuple):
    """One step of a chain, on one of its columns or on the columns of a vector."""

    transform: Transform
    statistics: Statistics
    places: tuple[int, ...] = (0,)
    is_vector: bool = False


class Chain:
    """The formula of some links with its coefficients. It runs in NumPy, and `bound` exports it.

    A value in a group with a count of 0 gives null, or the error that `refuse_unfitted` makes of
    the group and the column. `n_seen` says that each column has so many groups, and then an entry
    for unseen groups that no value reaches. `aliases` has other names for columns in errors.
    With `ends`, an inverse clips the values that have none.
    """

    def __init__(
        self,
        links: Sequence[Link],
        schema: dict[str, pl.DataType],
        *,
        inverse: bool = False,
        refuse_unfitted: Callable[[int, str], DataError] | None = None,
        n_seen: int | None = None,
        aliases: Mapping[str, str] | None = None,
        ends: Statistics | None = None,
    ) -> None:
        self.links, self.names, self.inverse = (
            links,
            [(aliases or {}).get(name, name) for name in schema],
            inverse,
        )
        self.n_groups = max(len(link.statistics.get("count", ())) for link in links)
        self.input_types, self.types = list(schema.values()), list(schema.values())
        self.labels: dict[int, Labels] = {}
        """By place: the labels that a column becomes, or for an inverse those that it holds."""
        self._refuse_unfitted = refuse_unfitted
        self._clips = bool(ends)
        self._coefficients: dict[Hashable, Any] = {
            CoefficientName(ENDS, name): end for name, end in (ends or {}).items()
        }
        with np.errstate(all="ignore"):
            stages = [self._stage(*pair, n_seen) for pair in enumerate(links)]
        self.is_nested = self.types[0].is_nested()
        self._shape: Any = tuple(stages), tuple(map(columns.is_wide, self.input_types))

    @classmethod
    def of(
        cls, transform: Transform, statistics: Statistics, column: str, dtype: pl.DataType
    ) -> Chain:
        """One transform on one column."""
        return cls([Link(transform, statistics)], {column: dtype})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_formula"}

    def _stage(self, number: int, link: Link, n_seen: int | None) -> Stage:
        """Work out a link's types and coefficients."""
        transform, statistics, places, is_vector = link
        before = [self.types[place] for place in places]
        type_after = transform.scaled_type if is_vector else transform.output_type
        type_after = transform.inverse_type if self.inverse else type_after
        for place in places:
            self.types[place] = type_after(self.names[place], self.types[place])

        precisions = tuple(map(columns.precision_of, before))
        derive = transform.inverse_coefficients if self.inverse else transform.coefficients
        coefficients = dict(derive(statistics, precisions[0]))
        if transform.gives_text and not (self.inverse and columns.is_number(before[0])):
            self.labels[places[0]] = transform.labels_for(statistics)
            coefficients |= self.labels[places[0]].coefficients
        if statistics and not (count := statistics["count"]).all():
            reached = count if n_seen is None else count.reshape(-1, n_seen + 1)[:, :-1]
            if not reached.all():
                coefficients["unfitted"] = count == 0
        self._coefficients |= {CoefficientName(number, name): v for name, v in coefficients.items()}
        gives_floats = self.types[places[0]].is_float()
        return Stage(transform, places, frozenset(coefficients), precisions, gives_floats)

    @cached_property
    def _formula(self) -> Formula:
        raises = self._refuse_unfitted is not None
        return formula_of(
            *self._shape, inverse=self.inverse, unfitted_raises=raises, clips=self._clips
        )

    def bound(self) -> tuple[list[Value], list[Value]]:
        """Each column's value and where it is null, with the coefficients inside the formula.

        The inputs are `("value", name)`, `("residual", name)` and the group.
        Each check's problem is this chain and a `Problem`.
        """
        inputs = {name: Value("table", option=v) for name, v in self._coefficients.items()}
        for place, name in enumerate(self.names):
            inputs |= {(kind, place): named((kind, name)) for kind in ("value", "residual")}

        def bind(value: Value) -> Value:
            if value.op == "check" and isinstance(value.option, Problem):
                return Value("check", *value.operands, option=(self, value.option))
            return inputs.get(value.option, value) if value.op == "input" else value

        outputs = graph.rewritten([*self._formula.values, *self._formula.lost], bind)
        return outputs[: len(self.names)], outputs[len(self.names) :]

    def apply(
        self, inputs: Sequence[pl.Series], group: Grouping | Segments | None = None
    ) -> list[pl.Series]:
        """The results for some columns, with no names.

        `group` has each row's group, or is the only column itself in consecutive groups.
        """
        given = inputs = [columns.unnamed(series) for series in inputs]
        if self.is_nested:
            (vectors,) = inputs
            for link in self.links:
                vectors = link.transform.on_nested(vectors, self.names[0])
            return [vectors]
        if self.inverse and self.labels:
            inputs = [self.labels[0].numbers_of(inputs[0])]
        try:
            results, masks = self._on_arrays(inputs, group)
        except CheckError as error:
            problem, shown = error.args
            if self.shows_label(problem):
                shown = repr(given[0].filter(inputs[0] == shown)[0])
            raise self._refusal(problem, shown) from None

        outputs = []
        for place, (series, result, mask) in enumerate(zip(inputs, results, masks, strict=True)):
            nulls = None if mask is None else pl.Series(mask)
            if result.dtype.kind == "f" and series.has_nulls():
                nulls = series.is_null() if nulls is None else nulls | series.is_null()
            output = columns.to_series(result, nulls)
            has_labels = place in self.labels and not self.inverse
            outputs.append(self.labels[place].texts_of(output) if has_labels else output)
        return outputs

    def _on_arrays(
        self, inputs: Sequence[pl.Series], group: Grouping | Segments | None
    ) -> tuple[list[Array], list[Array | None]]:
        """Each result and its mask of nulls, computed in blocks that fit the cache."""
        program, height = self._formula.program, len(inputs[0])
        arrays = (
            _arrays(inputs, program.inputs)
            if not isinstance(group, Segments)
            else {("value", 0): group.values, ("residual", 0): group.residual}
        )
        results = [buffers.empty(height, _ARRAY_TYPES.get(type(t), np.int32)) for t in self.types]
        masks: dict[int, Array] = {}

        def fill(block: slice) -> None:
            own = {name: None if array is None else array[block] for name, array in arrays.items()}
            rows = 0 if group is None else group.groups_in(block)
            lost = self._on_block(own, rows, [result[block] for result in results])
            for place, mask in enumerate(lost):
                if mask is not None:
                    if place not in masks:
                        masks.setdefault(
                            place, np.zeros(height, bool)
                        )  # Another thread may be first.
                    masks[place][block] = mask

        in_parallel(fill, blocks(height, QUICK_BLOCK if program.n_passes <= 3 else BLOCK))
        return results, [masks.get(place) for place in range(len(results))]

    def _on_block(
        self, arrays: Mapping[Any, Array | None], group: Any, outs: Sequence[Array]
    ) -> list[Any]:
        inputs = {name: _ZERO if array is None else array for name, array in arrays.items()}
        out = outs[0] if outs[0].dtype == np.float64 else None
        outputs = self._formula.program.run(
            {**self._coefficients, **inputs, GROUP.option: group}, out
        )
        for own, result in zip(outs, outputs, strict=False):
            if result is not own:
                np.copyto(own, result, casting="unsafe")
        return [
            lost if lost is not np.False_ and lost.any() else None for lost in outputs[len(outs) :]
        ]

    def on_rows(self, x: Rows, out: Array) -> Array | None:
        """Write the results for one block of one column. Returns a mask of those that are null."""
        arrays = {("value", 0): x.values, ("residual", 0): x.residual}
        try:
            lost: Array | None = self._on_block(arrays, x.group, [out])[0]
        except CheckError as error:
            raise self._refusal(*error.args) from None
        return lost

    def shows_label(self, problem: Problem) -> bool:
        """Whether the value that failed a check is the number of a label that was read."""
        first = self.links[0].transform.name
        return (
            self.inverse and bool(self.labels) and problem.operation == first and bool(problem.text)
        )

    def message(self, problem: Problem, shown: object) -> str:
        """The text of the error for a value."""
        text = (
            "is not one of its labels; correct it, or pass outside='null'"
            if self.shows_label(problem)
            else problem.text
        )
        if self._clips:
            text = str(text).replace(OR_OUTSIDE, "it is inside the fitted range, so round it first")
        return str(bad_value(problem.operation, self.names[problem.place], shown, str(text)))

    def _refusal(self, problem: Problem, shown: Any) -> DataError:
        if problem.text is None:
            assert self._refuse_unfitted is not None
            return self._refuse_unfitted(int(shown), self.names[problem.place])
        if not isinstance(shown, str):
            shown = float(str(problem.precision(shown)))  # 0.1 in Float32 then shows as 0.1.
        return DataError(self.message(problem, shown))


def _arrays(inputs: Sequence[pl.Series], needed: Collection[Hashable]) -> dict[Any, Array | None]:
    """The values of each column and, only if the formula uses them, its residuals."""
    arrays: dict[Any, Array | None] = {}
    for place, series in enumerate(inputs):
        if ("residual", place) in needed:
            data = columns.to_segments(series)
            arrays["value", place], arrays["residual", place] = data.values, data.residual
        else:
            arrays["value", place] = columns.to_floats(series)
    return arrays
