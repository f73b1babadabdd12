"""`polars-scale export`: a saved scaler as SQL or as an ONNX model."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import polars_scale as ps
from polars_scale.cli.options import EXCLUDE, INVERSE, OUTSIDE_OPTION, SCALER, columns_less
from polars_scale.cli.printing import plain
from polars_scale.files.atomic import atomically
from polars_scale.files.formats.registry import named_type
from polars_scale.fitted.exports import DIALECTS


@click.command()
@SCALER
@click.option("--to", required=True, type=click.Choice(["sql", "onnx"]), help="What to write.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. By default, standard output.",
)
@click.option("--table", default="data", show_default=True, help="SQL: the table to read.")
@click.option(
    "--dialect",
    type=click.Choice(DIALECTS),
    default="duckdb",
    show_default=True,
    help="SQL: the database.",
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="SQL: select this too. Repeat for more."
)
@EXCLUDE
@INVERSE
@OUTSIDE_OPTION
def export(
    scaler: Path,
    to: str,
    output: Path | None,
    table: str,
    dialect: Any,
    keep: Sequence[str],
    exclude: Sequence[str],
    **options: Any,
) -> None:
    """Write a saved SCALER as one SQL query, or as an ONNX model.

    \b
    polars-scale export scaler.json --to sql --dialect postgres --table sales --keep id
    polars-scale export scaler.json --to onnx -o scaler.onnx
    """
    if output and (named_type(output.name) or (output.exists() and output.samefile(scaler))):
        raise click.BadParameter(f"{output} names the scaler or a data file", param_hint="--output")
    if to == "onnx" and output is None and sys.stdout.isatty():
        raise click.UsageError("an ONNX model is binary; name a file with --output")
    loaded = ps.load(scaler)
    options["columns"] = columns_less(loaded, exclude)
    if to == "onnx":
        content = loaded.to_onnx(**options).SerializeToString()
    else:
        text = loaded.to_sql(table, dialect=dialect, keep=keep, **options) + "\n"
        if output is None and sys.stdout.isatty():  # Keys must not drive the terminal.
            text = "\n".join(map(plain, text.split("\n")))
        content = text.encode()
    if output is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
        return
    with atomically(output) as temporary:
        temporary.write_bytes(content)
