"""The commands."""

from __future__ import annotations

import functools
import io
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import polars as pl

import polars_scale as ps
from polars_scale.cli.export import export
from polars_scale.cli.options import (
    BY,
    EXCLUDE,
    FILES,
    INVERSE,
    JSON,
    OUTSIDE_OPTION,
    SCALER,
    checked_by,
    columns_less,
    numeric,
    parse_step,
    reads_files,
)
from polars_scale.cli.printing import describe_fit, plain, print_table, printable_json
from polars_scale.cli.score import score
from polars_scale.files.formats.registry import named_type, output_type
from polars_scale.files.sources import partitions_of
from polars_scale.fitted.fit import fit_table
from polars_scale.fitted.groups import UNSEEN
from polars_scale.fitted.scaler import update_table
from polars_scale.scheduler.rewrite import EXISTING
from polars_scale.scheduler.table import Table
from polars_scale.transforms.catalog import TRANSFORMS

_FIT_ON = click.option(
    "--fit-on", metavar="COLUMN", help="Learn only from the rows where this is true."
)
_WEIGHTS = click.option("--weights", metavar="COLUMN", help="How many rows each row counts as.")
_SCALER_OUTPUT = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The JSON file to save, or - for standard output.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ps.__version__, prog_name="polars-scale")
def cli() -> None:
    """Scale and score Parquet, CSV, Arrow IPC and NDJSON files of any size.

    FILES are paths, folders or globs, or - for CSV on standard input. The exit code is 0 on
    success, 1 for a problem with the data or a file, and 2 for a wrong command.
    """


@cli.command(epilog=f"Scalers: {', '.join(TRANSFORMS)}.")
@FILES
@click.option(
    "--step",
    "steps",
    multiple=True,
    required=True,
    metavar="NAME:COLUMNS",
    callback=checked_by(parse_step),
    help="A scaler and its columns (all numeric ones if none). Repeat for a chain.",
)
@EXCLUDE
@BY
@_FIT_ON
@_WEIGHTS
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
@_SCALER_OUTPUT
@reads_files
def fit(
    files: Sequence[str],
    steps: Sequence[str],
    exclude: Sequence[str],
    output: Path,
    reading: Any,
    **options: Any,
) -> None:
    """Fit a scaler on FILES and save it. Standard error says what was used, and what was left.

    \b
    polars-scale fit train/*.parquet --step log1p:sales --by store -o scaler.json
    polars-scale fit train.csv --step 'min_max(-1, 1, clip=True):a,b' -o scaler.json
    """
    parsed = [parse_step(text, exclude) for text in steps]
    with Table("fit", files, **reading) as table:
        _require_scaler_path(output, table)
        scaler = fit_table(table, parsed, **options)
        report = describe_fit(table, scaler, exclude, options["fit_on"], options["weights"])
    _save(scaler, output, report)


@cli.command()
@SCALER
@FILES
@_FIT_ON
@_WEIGHTS
@_SCALER_OUTPUT
@reads_files
def update(scaler: Path, files: Sequence[str], output: Path, reading: Any, **options: Any) -> None:
    """Add the rows of FILES to the fit of a saved SCALER, without its old rows.

    Give --fit-on and --weights again if the fit had them.

    \b
    polars-scale update scaler.json today.parquet -o scaler.json
    """
    loaded = ps.load(scaler)
    with Table("update", files, **reading) as table:
        _require_scaler_path(output, table)
        current = update_table(loaded, table, **options)
        report = describe_fit(table, current, (), **options)
    _save(current, output, report)


def _require_scaler_path(output: Path, table: Table) -> None:
    is_data = named_type(output.name) and output.suffix.lower() not in (".json", ".txt")
    if is_data or (output.exists() and any(output.samefile(file.path) for file in table.files)):
        raise click.BadParameter(
            f"{output} names a data file; use another .json name", param_hint="--output"
        )
    if not output.parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: its folder does not exist")


def _save(scaler: ps.Scaler, output: Path, report: list[str]) -> None:
    if str(output) == "-":
        click.echo(printable_json(scaler.to_json()))
    else:
        scaler.save(output)
    click.echo("\n".join(map(plain, report)), err=True)


@cli.command()
@SCALER
@FILES
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PATH",
    help="The folder to write to. For one input, also a file's name, or - for standard output.",
)
@click.option(
    "--format",
    metavar="EXTENSION",
    callback=checked_by(output_type),
    help="Convert to this format, such as parquet or csv.gz.",
)
@click.option(
    "--suffix", help="Keep the originals, and add the results with this after their names."
)
@EXCLUDE
@INVERSE
@OUTSIDE_OPTION
@click.option(
    "--existing",
    type=click.Choice(EXISTING),
    default="error",
    show_default=True,
    help="What to do about outputs that exist. 'skip' resumes a job.",
)
@reads_files
def transform(
    scaler: Path,
    files: Sequence[str],
    output: str,
    exclude: Sequence[str],
    reading: Any,
    **options: Any,
) -> None:
    """Apply a saved SCALER, writing one output for each of FILES.

    \b
    polars-scale transform scaler.json test/*.parquet -o scaled/
    polars-scale transform scaler.json test.csv -o scaled.parquet
    """
    loaded = ps.load(scaler)
    columns = columns_less(loaded, exclude)
    write: Any = functools.partial(loaded.transform_files, files, columns=columns, **reading)
    if output != "-":
        write(output, **options)
        return
    if len(partitions_of(files, reading["read_options"])) > 1:
        raise click.BadParameter("standard output takes one input", param_hint="--output")
    with TemporaryDirectory() as folder:  # A job that fails then prints nothing.
        (path,) = write(folder, **options | {"format": options["format"] or "csv"})
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()


@cli.command()
@FILES
@click.option("--column", "columns", multiple=True, help="Only this column. Repeat for more.")
@EXCLUDE
@JSON
@reads_files
def profile(
    files: Sequence[str],
    columns: Sequence[str],
    exclude: Sequence[str],
    as_json: bool,
    reading: Any,
) -> None:
    """Describe the numeric columns of FILES, and suggest a scaler for each."""
    chosen = columns or (numeric(exclude) if exclude else None)
    print_table(ps.profile(files, chosen, **reading), as_json=as_json)


@cli.command()
@SCALER
@JSON
def show(scaler: Path, as_json: bool) -> None:
    """Print a saved SCALER's steps, and what it learned."""
    loaded = ps.load(scaler)
    if not as_json:
        click.echo(f"{loaded!r}\n")
    print_table(loaded.stats, as_json=as_json)


cli.add_command(export)
cli.add_command(score)


def run(arguments: Sequence[str]) -> int:
    """Run a command. Returns the exit code, after one line for any error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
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
    click.echo(f"polars-scale: error: {plain(' '.join(message.splitlines()))}", err=True)
    return code
