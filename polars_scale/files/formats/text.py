"""What CSV and NDJSON share: numbers that are stored as text, and errors that name their rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from polars_scale.bridge import unstable
from polars_scale.bridge.expressions import column
from polars_scale.errors import DataError
from polars_scale.files.formats.base import FileType, Format, Scan, option, rows_a_batch
from polars_scale.files.formats.encoding import TextFile
from polars_scale.files.numbers import (
    Notation,
    UnreadableCellError,
    by_name,
    parse_columns,
    take_apart,
)
from polars_scale.files.survey import Survey, is_of_kind, survey_columns

LINES_A_BATCH = 1 << 14


class TextFormat(Format):
    """A text file. Each column that is wanted as numbers gets a notation from its own cells."""

    own_options = frozenset({"encoding", "decimal_comma", "null_values"})

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        super().__init__(path, file_type, options)
        self.file = TextFile(path, file_type.compression, self.options.pop("encoding", "utf8"))
        self._null_values = self.options.pop("null_values", None)
        comma = self.options.pop("decimal_comma", None)
        self._given_mark = "" if comma is None else ".,"[bool(comma)]
        self._surveys: dict[str, Survey] = {}

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[Scan]:
        with self._cells() as cells:
            notations = self._notations(cells, numbers)
            with self._naming_the_row(cells, notations):
                yield self._parsing(cells, notations)

    def _cells(self) -> AbstractContextManager[pl.LazyFrame]:
        """The rows, with no text parsed."""
        raise NotImplementedError

    def _where(self, index: int) -> str:
        """What the user would call the row with this index."""
        raise NotImplementedError

    def _usual_mark(self, survey: Survey) -> str:
        """The decimal mark of a column whose cells prove none. Empty if it is ambiguous."""
        return "."

    def _given_type(self, name: str) -> pl.DataType | None:
        dtype = self.table_types.get(name)
        return dtype if dtype is not None and dtype not in (pl.String, pl.Null) else None

    def _parsing(self, cells: pl.LazyFrame, notations: Mapping[str, Notation]) -> Scan:
        schema = cells.collect_schema()
        todo = {n: own for n, own in notations.items() if own.markers or schema[n] == pl.String}
        return Scan(cells, partial(parse_columns, todo) if todo else None)

    def _markers(self, name: str) -> tuple[str, ...]:
        given = self._null_values
        if isinstance(given, Mapping):
            given = next((own for key, own in given.items() if key.lower() == name.lower()), None)
        if given is None:
            return ()
        return tuple(map(str, given if isinstance(given, list | tuple | set) else [given]))

    def _survey(self, cells: pl.LazyFrame, names: Collection[str]) -> dict[str, Survey]:
        """Survey these text columns in every row, once."""
        if markers := {name: self._markers(name) for name in names if name not in self._surveys}:
            total: dict[str, Survey] = {}
            for rows in unstable.batches(cells, rows_a_batch(len(cells.collect_schema()))):
                found = survey_columns(by_name(rows), markers)
                total = {n: own.merged(total[n]) for n, own in found.items()} if total else found
            self._surveys |= total or dict.fromkeys(markers, Survey())
        return {name: self._surveys[name] for name in names}

    def _notations(self, cells: pl.LazyFrame, numbers: Collection[str]) -> dict[str, Notation]:
        """The notation of each column, from all of its cells."""
        schema = cells.collect_schema()
        present = [name for name in numbers if name in schema]
        surveys = self._survey(cells, [name for name in present if schema[name] == pl.String])
        notations = {name: Notation(schema[name], markers=self._markers(name)) for name in present}
        for name, survey in surveys.items():
            notation = notations[name] = self._notation(name, survey)
            if len(survey.units) > 1:
                self._refuse_units(cells, name, survey)
            if not notation.decimal_mark and (survey.unclear_comma or survey.unclear_point):
                self._refuse_unclear_mark(cells, name)
            if len(notation.decimal_mark) > 1:
                self._refuse_both_marks(cells, name)
        return notations

    def _notation(self, name: str, survey: Survey) -> Notation:
        mark = self._given_mark or survey.decimal_marks or self._usual_mark(survey)
        dtype = self._given_type(name) or survey.number_type
        return Notation(dtype, mark, max(survey.units, default=""), self._markers(name))

    @contextmanager
    def _naming_the_row(
        self, cells: pl.LazyFrame, notations: Mapping[str, Notation]
    ) -> Iterator[None]:
        try:
            yield
        except UnreadableCellError as error:
            bad = error.cell
            name, place = self._find(cells, error.columns, lambda own: own == bad)[:2]
            dtype, mark, *_ = notations[name]
            kind = "true or false" if dtype == pl.Boolean else "a number"
            has_digits = _digits(bad).item() not in (None, "-")
            if has_digits and dtype.is_integer():
                kind += f" of type {dtype}"
            elif has_digits and self._given_mark:
                kind += f" with a decimal {'comma' if mark == ',' else 'point'}"
            raise DataError(
                f"{place}: column {name!r} holds {bad[:60]!r}, which is not {kind}; correct it, "
                f"or mark it as missing with {option('null_values', bad[:60])}"
                + self._other_remedy(place)
            ) from None

    def _other_remedy(self, place: str) -> str:
        """What else a bad cell in this row may call for."""
        return ""

    def _find(
        self, cells: pl.LazyFrame, names: Iterable[str], test: Callable[[pl.Series], pl.Series]
    ) -> tuple[str, str, str]:
        """The column, the row and the text of the first cell that passes a test."""
        start, names = 0, list(names)
        for rows in unstable.batches(cells.select(map(column, names)), LINES_A_BATCH):
            hits = (test(own.alias("")).fill_null(False).arg_true() for own in rows)
            if found := [(own[0], i) for i, own in enumerate(hits) if len(own)]:
                row, i = min(found)
                return names[i], self._where(start + row), rows.item(row, i)
            start += rows.height
        raise DataError("the file changed while it was read")

    def _example(self, cells: pl.LazyFrame, name: str, *kinds: str) -> tuple[str, str]:
        return self._find(cells, [name], lambda c: is_of_kind(c, self._markers(name), *kinds))[1:]

    def _refuse_unclear_mark(self, cells: pl.LazyFrame, name: str) -> NoReturn:
        place, cell = self._example(cells, name, "unclear_point", "unclear_comma")
        texts = [parse_columns({"": Notation(pl.Float64(), mark)}, _digits(cell)) for mark in ",."]
        raise DataError(
            f"{place}: column {name!r} holds {cell!r}, which is ambiguous. To read it as "
            f"{texts[0].item():g}, pass {option('decimal_comma', True)}; to read it as "
            f"{texts[1].item():g}, pass {option('decimal_comma', False, '--decimal-point')}"
        )

    def _refuse_both_marks(self, cells: pl.LazyFrame, name: str) -> NoReturn:
        point = self._example(cells, name, "point")
        comma = self._example(cells, name, "comma", "address")
        raise DataError(
            f"column {name!r} has a decimal point in {point[0]} ({point[1]!r}) and a decimal "
            f"comma in {comma[0]} ({comma[1]!r}); write all of its numbers in one way"
        )

    def _refuse_units(self, cells: pl.LazyFrame, name: str, survey: Survey) -> NoReturn:
        def has_unit(unit: str, own: pl.Series) -> pl.Series:
            is_number = ~is_of_kind(own, self._markers(name), "marked", "text")
            return is_number & (take_apart(own)["unit"] == unit)

        a, b = (self._find(cells, [name], partial(has_unit, u)) for u in sorted(survey.units)[-2:])
        raise DataError(
            f"column {name!r} mixes units: {a[1]} holds {a[2]!r}, and {b[1]} holds {b[2]!r}; "
            "write all of its numbers in one unit"
        )


def _digits(cell: str) -> pl.DataFrame:
    return take_apart(pl.Series([cell]))["digits"].to_frame("")
