"""The command line: a thin layer over `fit`, `transform_files`, `score` and `profile`."""

from __future__ import annotations

import csv
import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import polars as pl
import polars.selectors as cs

import polars_scale as ps
from polars_scale.arguments import choice, parse_call
from polars_scale.errors import missing_extra
from polars_scale.files.formats.registry import named_type
from polars_scale.fitted.saved import UNSEEN
from polars_scale.scalers.catalog import SCALINGS
from polars_scale.scores.formulas import FORMULAS
from polars_scale.scores.metric import Metric
from polars_scale.scores.pairs import MISSING

_FILES = click.argument("files", nargs=-1, required=True)
_SCALER = click.argument("scaler", type=click.Path(path_type=Path))
_BY = click.option(
    "--by", multiple=True, metavar="COLUMN", help="Group by this column. Repeat for more."
)
_JSON = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, with null for NaN and infinity."
)
_READING = [
    click.option("--separator", help=r"CSV: the separator (\t for a tab). Detected by default."),
    click.option(
        "--decimal-comma/--decimal-point",
        default=None,
        help="CSV: the decimal mark. Detected by default.",
    ),
    click.option("--encoding", help="CSV: the text encoding, such as cp932. UTF-8 by default."),
    click.option("--skip-rows", type=click.IntRange(0), help="CSV: the lines above the header."),
    click.option(
        "--null-values", multiple=True, help="CSV: more text that means a missing number."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--progress/--no-progress", default=None, help="By default, shown on a terminal."),
]


def _reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading, and hand them to the command as `reading`."""

    @functools.wraps(command)
    def with_reading(scheduler: str | None, progress: bool | None, **arguments: Any) -> None:
        names = ("separator", "decimal_comma", "encoding", "skip_rows", "null_values")
        options = {name: v for name in names if (v := arguments.pop(name)) not in (None, ())}
        if options.get("separator") == r"\t":
            options["separator"] = "\t"
        with _executor(scheduler) as executor:
            command(
                **arguments,
                reading={"executor": executor, "progress": progress, "read_options": options},
            )

    decorated: Callable[..., None] = with_reading
    for option in reversed(_READING):
        decorated = option(decorated)
    return decorated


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


def _step(text: str) -> ps.Step:
    parts = re.fullmatch(r"(\w+(?:\(.*?\))?)(?::(.+))?", text, re.DOTALL)
    if parts is None:
        raise ValueError(f"cannot read {text!r}: write NAME:COLUMNS or NAME(option=value):COLUMNS")
    name, args, options = parse_call(parts[1])
    columns = ps.step(next(csv.reader([parts[2]])) if parts[2] else cs.numeric())
    step: ps.Step = getattr(columns, choice("a scaler", name, SCALINGS))(*args, **options)
    return step


def _each(
    parse: Callable[[str], object], *, keep_text: bool = False
) -> Callable[..., list[object]]:
    """An option's callback, which turns a bad value into a usage error."""

    def callback(_context: object, _option: object, texts: Sequence[str]) -> list[object]:
        try:
            parsed = [parse(text) for text in texts]
        except (ValueError, TypeError) as error:
            raise click.BadParameter(str(error)) from None
        return list(texts) if keep_text else parsed

    return callback


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ps.__version__, prog_name="polars-scale")
def cli() -> None:
    """Scale and score Parquet, CSV, Arrow IPC and NDJSON files of any size.

    FILES are paths, folders or globs. The exit code is 0 on success, 1 for a problem with the
    data or a file, and 2 for a wrong command.
    """


@cli.command(epilog=f"Scalers: {', '.join(SCALINGS)}.")
@_FILES
@click.option(
    "--step",
    "steps",
    multiple=True,
    required=True,
    metavar="NAME:COLUMNS",
    callback=_each(_step),
    help="A scaler and its columns (all numeric ones if none). Repeat for a chain.",
)
@_BY
@click.option(
    "--unseen",
    type=click.Choice(UNSEEN),
    default="raise",
    show_default=True,
    help="What a new group gets: an error, the statistics of all rows, or null.",
)
@click.option(
    "--min-group-size",
    type=click.IntRange(1),
    default=1,
    help="Smaller groups get the statistics of all rows.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The JSON file to save.",
)
@_reads_files
def fit(
    files: Sequence[str], steps: list[ps.Step], output: Path, reading: Any, **grouping: Any
) -> None:
    """Fit a scaler on FILES and save it.

    \b
    polars-scale fit train/*.parquet --step log1p:sales --by store -o scaler.json
    polars-scale fit train.csv --step 'min_max(-1, 1, clip=True):a,b' -o scaler.json
    """
    if (named_type(output.name) and output.suffix.lower() not in (".json", ".txt")) or (
        output.exists() and any(Path(f).exists() and output.samefile(f) for f in files)
    ):
        raise click.BadParameter(
            f"{output} names a data file; use a .json name", param_hint="--output"
        )
    if not output.parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: its folder does not exist")
    ps.fit(files, steps, **grouping, **reading).save(output)


@cli.command()
@_SCALER
@_FILES
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False),
    help="The folder to write to.",
)
@click.option("--inverse", is_flag=True, help="Turn scaled values back.")
@click.option(
    "--existing",
    type=click.Choice(["error", "skip", "overwrite"]),
    default="error",
    show_default=True,
    help="What to do about outputs that exist. 'skip' resumes a job.",
)
@_reads_files
def transform(
    scaler: Path, files: Sequence[str], output: str, reading: Any, **options: Any
) -> None:
    """Apply a saved SCALER, writing one output for each of FILES.

    \b
    polars-scale transform scaler.json test/*.parquet -o scaled/
    """
    ps.load(scaler).transform_files(files, output, **options, **reading)


@cli.command(epilog=f"Metrics: {', '.join(FORMULAS)}.")
@_FILES
@click.option("--truth", required=True, metavar="COLUMN", help="The actual values.")
@click.option(
    "--prediction",
    "predictions",
    multiple=True,
    required=True,
    metavar="COLUMN",
    help="A model's predictions. Repeat for more.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    callback=_each(Metric.parse, keep_text=True),
    help="Such as mae or 'pinball(alpha=0.9)'. Repeat for more.",
)
@_BY
@click.option("--weights", metavar="COLUMN", help="How much each row counts.")
@click.option(
    "--missing",
    type=click.Choice(MISSING),
    default="nan",
    show_default=True,
    help="Whether a missing prediction makes a score NaN, or is dropped.",
)
@_JSON
@_reads_files
def score(
    files: Sequence[str], metrics: list[str], as_json: bool, reading: Any, **options: Any
) -> None:
    """Print regression metrics for the predictions in FILES.

    \b
    polars-scale score predictions.csv --truth sales --prediction a --by store
    """
    _print(ps.score(files, metrics=metrics or None, **options, **reading), as_json=as_json)


@cli.command()
@_FILES
@click.option("--column", "columns", multiple=True, help="Only this column. Repeat for more.")
@_JSON
@_reads_files
def profile(files: Sequence[str], columns: Sequence[str], as_json: bool, reading: Any) -> None:
    """Describe the numeric columns of FILES, and suggest a scaler for each."""
    _print(ps.profile(files, columns or None, **reading), as_json=as_json)


@cli.command()
@_SCALER
@_JSON
def show(scaler: Path, as_json: bool) -> None:
    """Print a saved SCALER's steps, and what it learned."""
    loaded = ps.load(scaler)
    if not as_json:
        click.echo(f"{loaded!r}\n")
    _print(loaded.stats, as_json=as_json)


def _print(table: pl.DataFrame, *, as_json: bool) -> None:
    if as_json:
        click.echo(
            re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", table.write_json())
        )
        return
    columns = []
    for series in table:
        cells = [_plain(series.name), *map(_cell, series)]
        widths = [_width(cell) for cell in cells]
        widest, on_left = max(widths), series.dtype.is_numeric()
        pads = (" " * (widest - width) for width in widths)
        columns.append(
            [pad + cell if on_left else cell + pad for cell, pad in zip(cells, pads, strict=True)]
        )
    click.echo("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return "null" if value is None else _plain(str(value))


def _plain(text: str) -> str:
    """Control characters spelled out, so that data cannot drive the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def _width(text: str) -> int:
    return (
        len(text)
        if text.isascii()
        else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
    )


def run(arguments: Sequence[str]) -> int:
    """Run a command. Returns the exit code, after one line for any error."""
    try:
        return int(cli.main(arguments, "polars-scale", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.Abort:
        return 130
    except click.ClickException as error:
        message, code = error.format_message(), error.exit_code
    except (Exception, pl.exceptions.PanicException) as error:
        message, code = str(error).strip().partition("\n\n")[0] or repr(error), 1
    click.echo(f"polars-scale: error: {_plain(' '.join(message.splitlines()))}", err=True)
    return code
