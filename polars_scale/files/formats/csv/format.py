"""A CSV file as a table. Only the numbers in use are parsed, so all other text is kept."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

import polars as pl
from polars.exceptions import ComputeError, PolarsError

from polars_scale import arguments
from polars_scale.bridge.columns import unnamed
from polars_scale.errors import DataError
from polars_scale.files.formats.base import (
    Description,
    FileType,
    Format,
    Origins,
    Result,
    Scan,
    option,
)
from polars_scale.files.formats.csv import footer, output
from polars_scale.files.formats.csv.body import Body, Readable
from polars_scale.files.formats.csv.layout import Layout, column_names, find_layout
from polars_scale.files.formats.encoding import compressed
from polars_scale.files.formats.text import TextFormat
from polars_scale.files.names import respellings
from polars_scale.files.numbers import Notation, UnreadableCellError, looks_like_number
from polars_scale.files.survey import Survey, survey_columns

_LAYOUT_OPTIONS = (
    *("separator", "quote_char", "has_header", "skip_rows", "skip_lines", "skip_footer"),
    *("new_columns", "with_column_names", "schema", "schema_overrides", "glob", "eol_char"),
)


class _Start(NamedTuple):
    """What the first rows show."""

    layout: Layout
    names: list[str]
    surveys: dict[str, Survey]


class CsvFormat(TextFormat):
    """Delimited text."""

    scanner = staticmethod(pl.scan_csv)
    own_options = TextFormat.own_options | {"skip_footer"}

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        super().__init__(path, file_type, options)
        self._given = {name: value for name, value in options.items() if value is not None}
        self._given["quote_char"] = options.get("quote_char", '"')
        self.options = {n: value for n, value in self.options.items() if n not in _LAYOUT_OPTIONS}
        if (end := self._given.get("eol_char", "\n")) not in "\r\n":
            self.file = self.file._replace(line_end=end)
        arguments.integer("skip_footer", self._given.get("skip_footer", 0), 0)
        self._allows_typed_scan = not self.options.get("ignore_errors")

    @property
    def layout(self) -> Layout:
        """The separator, the title and the header."""
        return self._start.layout

    @property
    def names(self) -> list[str]:
        return self._start.names

    @property
    def index_columns(self) -> list[str]:
        return [name for name in self.names[:1] if name in ("", "Unnamed: 0")]

    @cached_property
    def given_types(self) -> dict[str, pl.DataType]:
        """The types that the user gave."""
        types = self._given.get("schema_overrides") or {}
        types = types if isinstance(types, Mapping) else dict(zip(self.names, types, strict=False))
        types = {**self._given.get("schema", {}), **types}
        own = respellings(self.names, types)
        present = {own.get(name, name): dtype for name, dtype in types.items()}
        return dict(pl.DataFrame(schema={n: present[n] for n in self.names if n in present}).schema)

    def describe(self, *, thorough: bool) -> Description:
        stored: dict[str, pl.DataType] = dict.fromkeys(self.names, pl.String())
        surveys = self._start.surveys
        if thorough or self.options:
            with self._cells() as cells:
                stored = dict(cells.collect_schema())
                text = [name for name in self.names if stored[name] == pl.String]
                surveys = self._survey(cells, text) if thorough else {n: surveys[n] for n in text}
        surveys = {name: own for name, own in surveys.items() if name not in self.given_types}
        return Description(stored | self.given_types, surveys)

    @contextmanager
    def scan(self, numbers: Collection[str] = ()) -> Iterator[Scan]:
        with super().scan(numbers) as scan:
            yield self._without_blank_rows(scan)

    def read(
        self, work: Callable[[Scan], Result], numbers: Collection[str], *, keep_text: bool = False
    ) -> Result:
        with self.file.naming_the_encoding():
            # Unpacking keeps one core busy, so the other inspects the text meanwhile.
            if (unchecked := self._body.unchecked) is not None:
                results = []
                with ThreadPoolExecutor(1) as pool, suppress(PolarsError):
                    inspection = pool.submit(self._body.inspect, self.file)
                    results.append(self._read(unchecked, work, numbers, keep_text))
                inspection.result()
                if results and not self._body.needs_repair:
                    self._check_last_rows(unchecked)
                    return results[0]
                self._surveys.clear()
            with self._readable() as readable:
                return self._read(readable, work, numbers, keep_text)

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        """A CSV input keeps its header, separator, decimal mark, line ends and byte-order mark."""
        is_tsv = target.extension == ".tsv"
        separator = "\t" if is_tsv else ","
        if not isinstance(source, CsvFormat):
            rows.sink_csv(file, separator=separator, **compressed(target.compression))
            return
        if is_tsv == (source.file_type.extension == ".tsv"):
            separator = source.layout.separator
        output.write_like(
            source.layout,
            rows,
            file,
            header=source._header(rows.collect_schema().names(), separator),
            separator=separator,
            decimal_mark=source._output_mark(origins.values()),
            compression=target.compression,
        )

    def _header(self, names: list[str], separator: str) -> str | None:
        layout = self.layout
        if layout.header is None:
            return None
        is_renamed = self._given.keys() & {"new_columns", "with_column_names", "schema"}
        if is_renamed or names[: layout.width] != self.names:
            return output.joined(names, separator)
        verbatim = self._body.style != "backslash"
        return output.extended_header(layout, names[layout.width :], separator, verbatim=verbatim)

    def _output_mark(self, scaled: Collection[str]) -> str:
        surveys = self._start.surveys | self._surveys
        marks = {surveys[name].decimal_marks for name in scaled if name in surveys} - {""}
        return self._given_mark or min(marks, default="") or self._usual_mark(Survey())

    def _read(
        self,
        readable: Readable,
        work: Callable[[Scan], Result],
        numbers: Collection[str],
        keep_text: bool,
    ) -> Result:
        """Trust the first rows, and survey all rows only if a later cell proves them wrong."""

        def attempt(cells: pl.LazyFrame, notations: Mapping[str, Notation]) -> Result:
            return work(self._without_blank_rows(self._parsing(cells, notations)))

        first = self._start.surveys
        surveys = {name: self._surveys.get(name, first[name]) for name in numbers if name in first}
        guesses = {name: own for name in surveys if (own := self._guess(name, surveys[name]))}
        if len(guesses) == len(surveys):
            # Polars parses plain numbers faster than it reads text and casts it.
            plain = {
                name: own.dtype for name, own in guesses.items() if _is_plain(surveys[name], own)
            }
            with suppress(UnreadableCellError):
                if plain and self._allows_typed_scan and not keep_text:
                    with suppress(ComputeError):
                        return attempt(self._scan(readable, plain), guesses)
                    self._allows_typed_scan = False
                return attempt(self._scan(readable), guesses)
        cells = self._scan(readable)
        notations = self._notations(cells, numbers)
        with self._naming_the_row(cells, notations):
            return attempt(cells, notations)

    def _guess(self, name: str, survey: Survey) -> Notation | None:
        """A notation that is safe to try, since any cell that it would misread makes it fail."""
        notation, is_whole = self._notation(name, survey), name in self._surveys
        if len(survey.units) > 1 or len(notation.decimal_mark) > 1:
            return None
        if self._given_mark or survey.decimal_marks:
            return notation if survey.numbers or is_whole else None
        if survey.unclear_comma or survey.unclear_point:
            is_settled = notation.decimal_mark and (is_whole or self.layout.separator == ",")
            return notation if is_settled else None
        has_type = survey.numbers or survey.boolean or is_whole or self._given_type(name)
        return notation._replace(decimal_mark="") if has_type else None

    @cached_property
    def _body(self) -> Body:
        return Body(self.file, self.layout, self._given)

    @cached_property
    def _start(self) -> _Start:
        with self.file.naming_the_encoding(), self.file.lines() as lines:
            layout, sample = find_layout(lines, self._given, self.expected)
        names, width, height = column_names(layout, self._given), layout.width, len(sample)
        rows = (cells[:width] + [""] * (width - len(cells)) for cells in sample)
        cells = pl.Series(list(chain.from_iterable(zip(*rows, strict=True))), dtype=pl.String)
        cells = cells.set(cells == "", None)
        columns = {name: cells.slice(i * height, height) for i, name in enumerate(names)}
        return _Start(
            layout, names, survey_columns(columns, {name: self._markers(name) for name in names})
        )

    @cached_property
    def _marks_of_first_rows(self) -> set[str]:
        surveys = self._start.surveys.values()
        return {own.decimal_marks for own in surveys if own.dtype.is_numeric()} - {""}

    def _usual_mark(self, survey: Survey) -> str:
        """The mark of the other columns, or else the one that goes with the separator."""
        others, separator = self._marks_of_first_rows, self.layout.separator
        if separator == ",":
            return "" if survey.unclear_comma and "," in others else "."
        if others in ({"."}, {","}):
            return min(others)
        return "" if survey.unclear_comma or separator == ";" else "."

    def _given_type(self, name: str) -> pl.DataType | None:
        dtype = self.given_types.get(name)
        return dtype if dtype is not None and dtype != pl.String else super()._given_type(name)

    def _where(self, index: int) -> str:
        layout = self.layout
        above = layout.title_lines + (layout.header is not None)
        return f"row {above + self.options.get('skip_rows_after_header', 0) + index + 1}"

    def _other_remedy(self, place: str) -> str:
        if place != self._where(0):
            return ""
        return (
            f". If this row holds units, pass {option('skip_rows_after_header', 1)}; if it is the "
            f"header, pass {option('skip_rows', self.layout.title_lines + 1)}"
        )

    def _scan(
        self, readable: Readable, types: Mapping[str, pl.DataType] | None = None
    ) -> pl.LazyFrame:
        """Cells as text, but for these types. A given number type is left to our own parser."""
        layout = self.layout
        given = {
            n: t for n, t in self.given_types.items() if not (t.is_numeric() or t == pl.Boolean)
        }
        options: dict[str, Any] = {"infer_schema": False, **self.options}
        if self._body.needs_repair:
            options.pop("comment_prefix", None)
        return pl.scan_csv(
            readable.path,
            has_header=layout.header is not None,
            separator=layout.separator,
            quote_char=layout.quote,
            skip_lines=readable.skip,
            new_columns=self.names,
            schema_overrides={**given, **(types or {})},
            glob=False,
            **options,
        )

    def _without_blank_rows(self, scan: Scan) -> Scan:
        """This reads every column, since only then does Polars check the length of each row."""
        # In a file of one column, a blank line is a missing value.
        drop = partial(_drop_blank_rows, self.names) if self.names[1:] else pl.DataFrame.clone
        rows = scan.rows.map_batches(
            drop,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            validate_output_schema=False,
        )
        return scan._replace(rows=rows)

    @contextmanager
    def _cells(self) -> Iterator[pl.LazyFrame]:
        with self._readable() as readable:
            yield self._scan(readable)

    @contextmanager
    def _readable(self) -> Iterator[Readable]:
        with self.file.naming_the_encoding(), self._body.readable() as readable:
            self._check_last_rows(readable)
            yield readable

    def _check_last_rows(self, readable: Readable) -> None:
        """Refuse a total, and a last row that is cut short, unless the user has spoken."""
        given, layout, rows = self._given, self.layout, self._body.last_rows
        if not (rows and layout.sampled_rows) or given.get("skip_footer") == 0 or "n_rows" in given:
            return

        def index_of(row: footer.LastRow) -> int:
            return int(self._scan(readable).select(pl.len()).collect().item()) - 1 - row.rows_below

        def refuse(row: footer.LastRow, problem: str) -> NoReturn:
            dropped = given.get("skip_footer", 0) + rows.index(row) + 1
            raise DataError(
                f"{self._where(index_of(row))} {problem}. To drop it and all below "
                f"it, pass {option('skip_footer', dropped)}; to read it as data, pass 0"
            )

        if total := footer.possible_total(rows, layout):
            cells = self._scan(readable)
            schema, pairs = cells.collect_schema(), zip(self.names, total.cells, strict=False)
            own = {
                n: cell for n, cell in pairs if looks_like_number(cell) and schema[n] == pl.String
            }
            notations = {n: self._notation(n, s) for n, s in self._survey(cells, own).items()}
            cells = cells.head(index_of(total) + 1) if total.rows_below else cells
            is_labelled = footer.names_a_total(total.cells)
            if own and (found := footer.summed_column(cells, own, notations, is_labelled)):
                name, has_subtotals = found
                problem = f"is a total: {own[name]!r} is the sum of column {name!r}"
                refuse(total, problem + ", whose subtotals you must remove" * has_subtotals)
        if short := footer.first_short_row(rows, layout):
            refuse(
                short,
                f"has only {len(short.cells)} of {layout.width} cells, so the file is cut short "
                "or ends in a note",
            )
        self._body.last_rows = []


def _is_plain(survey: Survey, notation: Notation) -> bool:
    has_points = notation.decimal_mark == "." and bool(survey.point or survey.unclear_point)
    return not survey.formatted and (
        notation.dtype == pl.Int64 or (notation.dtype == pl.Float64 and has_points)
    )


def _drop_blank_rows(names: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Only a row whose first cell is blank needs a look at its other cells."""
    places = _is_blank(rows.get_column(names[0])).arg_true()
    for name in names[1:]:
        if places.is_empty():
            return rows
        places = places.filter(_is_blank(rows.get_column(name).gather(places)))
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(places, False))


def _is_blank(column: pl.Series) -> pl.Series:
    cells = unnamed(column)
    if cells.dtype != pl.String:
        return cells.is_null()
    return (cells.str.strip_chars_start() == "").fill_null(True)
