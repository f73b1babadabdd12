"""CSV as people save it. Only the numbers in use are parsed, so all other text is kept."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

import polars as pl
import polars.selectors as cs
from polars.exceptions import ComputeError

from polars_scale.errors import DataError
from polars_scale.files.formats import csv_footer, csv_rows
from polars_scale.files.formats.base import Description, FileType, Format, Origins, Result, Scan
from polars_scale.files.formats.csv_layout import Layout, find_layout, looks_like_number
from polars_scale.files.formats.text import (
    TextFormat,
    compressed,
    option,
    temporary_text,
    without_bom,
    write_text,
)
from polars_scale.files.names import respellings
from polars_scale.files.numbers import Notation, UnreadableCellError
from polars_scale.files.survey import Survey, survey_columns

_LAYOUT_OPTIONS = (
    *("separator", "quote_char", "has_header", "skip_rows", "skip_lines", "skip_footer"),
    *("new_columns", "with_column_names", "schema", "schema_overrides", "glob", "eol_char"),
)


class _Body(NamedTuple):
    """A file that Polars can read row for row, and the lines to skip above its header."""

    path: Path
    skip: int


class CsvFormat(TextFormat):
    """Delimited text."""

    scanner = staticmethod(pl.scan_csv)
    own_options = TextFormat.own_options | {"skip_footer"}

    def __init__(self, path: Path, file_type: FileType, options: Mapping[str, Any]) -> None:
        super().__init__(path, file_type, options)
        self._given = {name: value for name, value in options.items() if value is not None}
        self._given["quote_char"] = options.get("quote_char", '"')
        self.options = {n: value for n, value in self.options.items() if n not in _LAYOUT_OPTIONS}
        self._style: str | None = None
        """The style of its quotes, once it is known that the file must be rewritten."""
        self._is_checked = False
        self._allows_typed_scan = True

    @cached_property
    def layout(self) -> Layout:
        """The separator, the header and the first rows."""
        with self._naming_the_encoding(), self._lines() as lines:
            return find_layout(lines, self._given, self.expected)

    @cached_property
    def names(self) -> list[str]:
        layout, given = self.layout, self._given
        names = [f"column_{i}" for i in range(layout.width)]
        if layout.header is not None:
            names = [name.strip() for name in layout.header] + [""] * (
                layout.width - len(layout.header)
            )
            unnamed = [i for i, name in enumerate(names) if not name]
            for number, place in enumerate(unnamed[1:]):
                names[place] = f"_duplicated_{number}"
        chosen = list(given.get("new_columns") or given.get("schema") or ())
        names = list(given.get("with_column_names", list)(chosen + names[len(chosen) :]))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"the header names column {repeated[0]!r} twice; rename one")
        return names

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
        return dict(
            pl.Schema(
                {name: present[name] for name in self.names if name in present}, check_dtypes=False
            )
            .to_frame()
            .schema
        )

    def describe(self, *, thorough: bool) -> Description:
        stored: dict[str, pl.DataType] = dict.fromkeys(self.names, pl.String())
        surveys = self._first_surveys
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
        """Trust the first rows, and survey all rows only if a later cell proves them wrong."""
        own = set(self.names)
        surveys = {n: self._surveys.get(n) or self._first_surveys[n] for n in numbers if n in own}
        notations = {name: self._notation(name, survey) for name, survey in surveys.items()}
        with self._body() as body:
            if all(map(self._is_settled, surveys, surveys.values(), notations.values())):
                # Polars parses plain numbers faster than it reads text and casts it.
                plain = {
                    name: notation.dtype
                    for name, notation in notations.items()
                    if _is_plain(surveys[name], notation) and not keep_text
                }
                notations = {n: self._provisional(n, surveys[n], v) for n, v in notations.items()}
                with suppress(UnreadableCellError):
                    if plain and self._allows_typed_scan:
                        with suppress(ComputeError):
                            typed = self._parsing(self._scan(body, plain), notations)
                            return work(self._without_blank_rows(typed))
                        self._allows_typed_scan = False
                    return work(
                        self._without_blank_rows(self._parsing(self._scan(body), notations))
                    )
            cells = self._scan(body)
            notations = self._notations(cells, numbers)
            with self._naming_the_row(cells, notations):
                return work(self._without_blank_rows(self._parsing(cells, notations)))

    @classmethod
    def write(
        cls, rows: pl.LazyFrame, file: IO[bytes], target: FileType, source: Format, origins: Origins
    ) -> None:
        """A CSV input keeps its header, separator, decimal mark, line ends and byte-order mark."""
        separator = "\t" if target.extension == ".tsv" else ","
        if not isinstance(source, CsvFormat):
            rows.sink_csv(file, separator=separator, **compressed(target.compression))
            return
        layout = source.layout
        if (target.extension == ".tsv") == (source.file_type.extension == ".tsv"):
            separator = layout.separator
        if layout.header is not None:
            header = source._header(rows.collect_schema().names(), separator)
            write_text(
                file, ["\ufeff" * layout.has_bom + header], layout.line_end, target.compression
            )
        rows.sink_csv(
            file,
            include_header=False,
            include_bom=layout.has_bom and layout.header is None,
            separator=separator,
            line_terminator=layout.line_end,
            quote_char=layout.quote or '"',
            quote_style="necessary" if layout.quote or separator != layout.separator else "never",
            decimal_comma=source._output_mark(origins.values()) == ",",
            **compressed(target.compression),
        )

    def _header(self, names: list[str], separator: str) -> str:
        """The header as the file spells it, and then any new names."""
        layout = self.layout
        is_renamed = self._given.keys() & {"new_columns", "with_column_names", "schema"}
        if is_renamed or names[: layout.width] != self.names:
            return _joined(names, separator)
        added = names[layout.width :]
        unnamed = [""] * (layout.width - len(layout.header or ())) if added else []
        if separator != layout.separator or self._style == "backslash":
            return _joined([*(layout.header or ()), *unnamed, *added], separator)
        return layout.header_text + (_joined(["", *unnamed, *added], separator) if added else "")

    def _output_mark(self, scaled: Collection[str]) -> str:
        surveys = self._first_surveys | self._surveys
        marks = {surveys[name].decimal_marks for name in scaled if name in surveys} - {""}
        return self._given_mark or min(marks, default="") or self._usual_mark(Survey())

    @cached_property
    def _first_surveys(self) -> dict[str, Survey]:
        width = self.layout.width
        rows = [cells[:width] + [""] * (width - len(cells)) for cells in self.layout.sample]
        cells = pl.Series(list(chain.from_iterable(zip(*rows, strict=True))), dtype=pl.String)
        cells, height = cells.replace("", None), len(rows)
        columns = {name: cells.slice(i * height, height) for i, name in enumerate(self.names)}
        return survey_columns(
            pl.DataFrame(columns), {name: self._markers(name) for name in columns}
        )

    @cached_property
    def _marks_of_first_rows(self) -> set[str]:
        surveys = self._first_surveys.values()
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

    def _is_settled(self, name: str, survey: Survey, notation: Notation) -> bool:
        """Whether a notation is safe to try: a cell that it misreads would fail, not pass."""
        is_whole = name in self._surveys
        if len(survey.units) > 1 or len(notation.decimal_mark) > 1:
            return False
        if survey.unclear_comma or survey.unclear_point:
            is_proved = self._given_mark or survey.decimal_marks or self.layout.separator == ","
            return bool(notation.decimal_mark and (is_proved or is_whole))
        return bool(survey.numbers or survey.boolean or is_whole or self._given_type(name))

    def _provisional(self, name: str, survey: Survey, notation: Notation) -> Notation:
        """Until a column's own cells have all been seen, only they can vouch for a mark."""
        if self._given_mark or survey.decimal_marks or survey.unclear_comma or survey.unclear_point:
            return notation
        return notation._replace(decimal_mark="")

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        end = self._given.get("eol_char", "\n")
        with super()._lines() as lines:
            yield lines if end in "\r\n" else (f"{n}\n" for line in lines for n in line.split(end))

    def _where(self, index: int) -> str:
        layout = self.layout
        above = layout.title_lines + (layout.header is not None)
        return f"row {above + self.options.get('skip_rows_after_header', 0) + index + 1}"

    def _scan(self, body: _Body, types: Mapping[str, pl.DataType] | None = None) -> pl.LazyFrame:
        """Cells as text, but for these types. A given number type is left to our own parser."""
        layout = self.layout
        given = {
            n: t for n, t in self.given_types.items() if not (t.is_numeric() or t == pl.Boolean)
        }
        options: dict[str, Any] = {"infer_schema": False, **self.options}
        if self._style is not None:
            options.pop("comment_prefix", None)
        return pl.scan_csv(
            body.path,
            has_header=layout.header is not None,
            separator=layout.separator,
            quote_char=layout.quote,
            skip_lines=body.skip,
            new_columns=self.names,
            schema_overrides={**given, **(types or {})},
            glob=False,
            **options,
        )

    def _without_blank_rows(self, scan: Scan) -> Scan:
        """This reads every column, since only then does Polars check the length of each row."""
        own = cs.by_name(self.names) if self.options else cs.all()
        # In a file of one column, a blank line is a missing value.
        drop = partial(_drop_blank_rows, own) if self.layout.width > 1 else pl.DataFrame.clone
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
        with self._body() as body:
            yield self._scan(body)

    @contextmanager
    def _body(self) -> Iterator[_Body]:
        """The file itself if Polars reads it row for row, or else a copy that it does."""
        layout = self.layout
        with self._naming_the_encoding(), ExitStack() as stack:
            last_lines = None
            is_irregular = (
                layout.has_old_line_ends
                or self._given.get("skip_footer")
                or self._given.get("eol_char", "\n") != "\n"
                or layout.width > len(layout.header or [""] * layout.width)
            )
            if self._style is None and not is_irregular:
                body = _Body(stack.enter_context(self._as_utf8()), layout.title_lines)
                if not self._is_checked:
                    is_packed = body.path == self.path and self.file_type.compression is not None
                    last_lines = csv_rows.last_lines_if_standard(
                        body.path, layout, is_packed=is_packed
                    )
                    is_irregular = last_lines is None
            if self._style is not None or is_irregular:
                body = _Body(stack.enter_context(self._rewritten()), 0)
                last_lines = csv_rows.lines_backwards(body.path)
            try:
                if last_lines is not None and not self._is_checked:
                    self._check_last_rows(self._scan(body), last_lines)
                    self._is_checked = True
                yield body
            except ComputeError:
                with self._rewritten():  # Polars does not name the row, and this does.
                    raise

    @contextmanager
    def _rewritten(self) -> Iterator[Path]:
        """A copy with standard quotes, in the first style of quotes that explains every row."""
        errors = []
        for style in [self._style] if self._style else csv_rows.QUOTING_STYLES:
            with temporary_text() as copy:
                try:
                    with self._lines() as lines:
                        csv_rows.rewrite(
                            without_bom(lines),
                            copy,
                            self.layout,
                            style,
                            comment=self._given.get("comment_prefix"),
                            footer=self._given.get("skip_footer", 0),
                            truncate=bool(self._given.get("truncate_ragged_lines")),
                        )
                except csv_rows.BadRowError as error:
                    errors.append(error)
                    continue
                self._style = style
                yield Path(copy.name)
                return
        raise DataError(str(max(reversed(errors), key=lambda error: error.row)))

    def _check_last_rows(self, cells: pl.LazyFrame, lines: Iterator[str]) -> None:
        """Refuse a total, and a last row that is cut short, unless the user has spoken."""
        given, layout = self._given, self.layout
        if given.get("skip_footer") == 0 or "n_rows" in given or not layout.sample:
            return
        rows = csv_footer.last_rows(lines, layout, given.get("comment_prefix"))

        def refuse(row: csv_footer.LastRow, problem: str) -> NoReturn:
            count = cells.select(pl.len()).collect().item()
            raise DataError(
                f"{self._where(count - 1 - row.rows_below)} {problem}. To drop it and all below "
                f"it, pass {option('skip_footer', rows.index(row) + 1)}; to read it as data, pass 0"
            )

        if total := csv_footer.possible_total(rows, layout):
            schema, pairs = cells.collect_schema(), zip(self.names, total.cells, strict=False)
            own = {
                n: cell for n, cell in pairs if looks_like_number(cell) and schema[n] == pl.String
            }
            notations = {n: self._notation(n, s) for n, s in self._survey(cells, own).items()}
            for name, notation in notations.items():
                if csv_footer.is_sum(cells, name, own[name], notation):
                    refuse(total, f"is a total: {own[name]!r} is the sum of column {name!r}")
        if rows and csv_footer.is_cut_short(rows[0], layout):
            refuse(
                rows[0],
                f"has only {len(rows[0].cells)} of {layout.width} cells, so the file is cut short "
                "or ends in a note",
            )


def _is_plain(survey: Survey, notation: Notation) -> bool:
    has_points = notation.decimal_mark == "." and bool(survey.point or survey.unclear_point)
    return not survey.formatted and (
        notation.dtype == pl.Int64 or (notation.dtype == pl.Float64 and has_points)
    )


def _drop_blank_rows(own: cs.Selector, rows: pl.DataFrame) -> pl.DataFrame:
    first = rows.to_series(0).alias("")
    if not first.has_nulls() and (
        first.dtype != pl.String or not first.str.contains(r"^\s*$").any()
    ):
        return rows
    text = (own & cs.string()).as_expr().str.contains(r"\S").fill_null(False)
    return rows.filter(pl.any_horizontal(text, (own - cs.string()).as_expr().is_not_null()))


def _joined(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
