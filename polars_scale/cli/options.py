"""The options that commands share, and their values as the library takes them."""

from __future__ import annotations

import csv
import functools
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import polars.selectors as cs

import polars_scale as ps
from polars_scale.arguments import choice, parse_call
from polars_scale.errors import missing_extra
from polars_scale.fitted.outside import OUTSIDE
from polars_scale.transforms.catalog import TRANSFORMS

_STANDARD_INPUT = "stdin.csv"
FILES = click.argument("files", nargs=-1, required=True)
SCALER = click.argument("scaler", type=click.Path(path_type=Path))
BY = click.option(
    "--by", multiple=True, metavar="COLUMN", help="Group by this column. Repeat for more."
)
JSON = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, with null for NaN and infinity."
)
INVERSE = click.option("--inverse", is_flag=True, help="Turn scaled values back.")
OUTSIDE_OPTION = click.option(
    "--outside",
    type=click.Choice(OUTSIDE),
    help="With --inverse: what a value with no inverse gets. 'clip' gives the fitted extreme.",
)
EXCLUDE = click.option(
    "--exclude", multiple=True, metavar="COLUMN", help="Leave this column out. Repeat for more."
)
_READING = [
    click.option("--separator", help=r"CSV: the separator (\t for a tab). Detected by default."),
    click.option(
        "--decimal-comma/--decimal-point",
        default=None,
        help="The decimal mark. Detected by default.",
    ),
    click.option("--encoding", help="The text encoding, such as cp932. UTF-8 by default."),
    click.option("--quote-char", help="CSV: the quote, or '' to read quotes as text."),
    click.option(
        "--header/--no-header",
        "has_header",
        default=None,
        help="CSV: whether there is a header. Without one, the names are column_0 and so on.",
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(0),
        help="CSV: the lines above the header. Detected by default.",
    ),
    click.option(
        "--skip-rows-after-header",
        type=click.IntRange(0),
        help="CSV: the rows to drop below the header, such as one of units.",
    ),
    click.option(
        "--skip-footer",
        type=click.IntRange(0),
        help="CSV: the rows of text to drop at the end, such as a total.",
    ),
    click.option("--null-values", multiple=True, help="More text that means a missing number."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--progress/--no-progress", default=None, help="By default, shown on a terminal."),
]
_READ_OPTIONS = (
    *("separator", "decimal_comma", "encoding", "quote_char", "has_header"),
    *("skip_rows", "skip_rows_after_header", "skip_footer", "null_values"),
)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading, and hand them to the command as `reading`."""

    @functools.wraps(command)
    def with_reading(
        files: Sequence[str], scheduler: str | None, progress: bool | None, **arguments: Any
    ) -> None:
        options = {
            name: v for name in _READ_OPTIONS if (v := arguments.pop(name)) not in (None, ())
        }
        if options.get("separator") == r"\t":
            options["separator"] = "\t"
        if options.get("quote_char") == "":
            options["quote_char"] = None
        with _executor(scheduler) as executor, _with_standard_input(files) as paths:
            reading = {"executor": executor, "progress": progress, "read_options": options}
            command(files=paths, reading=reading, **arguments)

    decorated: Callable[..., None] = with_reading
    for option in reversed(_READING):
        decorated = option(decorated)
    return decorated


@contextmanager
def _with_standard_input(files: Sequence[str]) -> Iterator[Sequence[str]]:
    """The files, with `-` as a temporary copy of standard input, since passes read it again."""
    if "-" not in files:
        yield files
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, _STANDARD_INPUT)
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield [str(copy) if name == "-" else name for name in files]
        except ps.DataError as error:
            raise ps.DataError(str(error).replace(str(copy), "standard input")) from None


@contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra("--scheduler", "dask") from error
    with Client(scheduler) as client:  # type: ignore[no-untyped-call]
        yield client.get_executor()


def numeric(exclude: Sequence[str]) -> cs.Selector:
    """The numeric columns, less some."""
    return cs.numeric() - cs.by_name(exclude) if exclude else cs.numeric()


def columns_less(scaler: ps.Scaler, exclude: Sequence[str]) -> list[str]:
    """The scaler's columns, less those of `--exclude`."""
    if foreign := [name for name in exclude if name not in scaler.columns]:
        raise click.BadParameter(f"the scaler was not fitted on {foreign}", param_hint="--exclude")
    return [name for name in scaler.columns if name not in exclude]


def parse_step(text: str, exclude: Sequence[str] = ()) -> ps.Step:
    """The step that `NAME(ARGUMENTS):COLUMNS` stands for."""
    parts = re.fullmatch(r"(\w+(?:\(.*?\))?)(?::(.+))?", text, re.DOTALL)
    if parts is None:
        raise ValueError(f"cannot read {text!r}: write NAME:COLUMNS or NAME(option=value):COLUMNS")
    name, args, options = parse_call(parts[1])
    columns = ps.step(next(csv.reader([parts[2]])) if parts[2] else numeric(exclude))
    step: ps.Step = getattr(columns, choice("a scaler", name, TRANSFORMS))(*args, **options)
    return step


def checked_by(parse: Callable[[str], object]) -> Callable[..., Any]:
    """An option's callback, which turns a bad value into a usage error."""

    def callback(_context: object, _option: object, given: Any) -> Any:
        try:
            for text in [given] if isinstance(given, str) else given or ():
                parse(text)
        except (ValueError, TypeError) as error:
            raise click.BadParameter(str(error)) from None
        return given

    return callback
