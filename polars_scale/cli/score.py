"""The `score` command."""

import csv
from collections.abc import Callable, Sequence
from typing import Any

import click

import polars_scale as ps
from polars_scale.cli.options import BY, FILES, JSON, checked_by, reads_files
from polars_scale.cli.printing import print_table
from polars_scale.reports.report import REPORT_MISSING
from polars_scale.scores.formulas import FORMULAS
from polars_scale.scores.metric import Metric

_PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)
_Command = Callable[..., None]


def _columns(*names: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(*names, multiple=True, metavar="COLUMN", help=f"{help} Repeat for more.")


@click.command(epilog=f"Metrics: {', '.join(FORMULAS)}.")
@FILES
@click.option("--truth", required=True, metavar="COLUMN", help="The actual values.")
@_columns("--prediction", "points", help="A model's predictions.")
@click.option(
    "--quantile",
    "quantiles",
    type=(str, _PROBABILITY, str),
    multiple=True,
    metavar="MODEL Q COLUMN",
    help="A model's predictions of one quantile. Repeat for more.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    callback=checked_by(Metric.parse),
    help="Such as mae or 'pinball(alpha=0.9)'. Repeat for more.",
)
@BY
@click.option("--weights", metavar="COLUMN", help="How much each row counts.")
@click.option(
    "--missing",
    type=click.Choice(REPORT_MISSING),
    default="nan",
    show_default=True,
    help="A missing prediction makes its score NaN, or its row is dropped for that model or for "
    "all (common).",
)
@click.option("--baseline", metavar="MODEL", help="Add each score's difference from this model's.")
@click.option("--confidence", type=_PROBABILITY, help="Add bootstrap intervals, such as at 0.95.")
@_columns("--resample", help="The unit that is drawn; by default a row, or a series.")
@click.option("--n-resamples", default=1000, show_default=True, help="How many to draw.")
@click.option("--seed", default=0, show_default=True, help="The seed of the draws.")
@_columns("--series", help="Score each series of this key apart, and take the mean.")
@click.option("--order-by", metavar="COLUMN", help="Forecasts: the time.")
@click.option(
    "--history",
    multiple=True,
    metavar="FILES",
    help="Forecasts: past truths, for mase and rmsse. Quote a glob. Repeat for more.",
)
@click.option("--season", default=1, show_default=True, help="Forecasts: the rows in a season.")
@click.option(
    "--skip-leading-zeros", is_flag=True, help="Forecasts: start a history after its first zeros."
)
@click.option("--cutoff", metavar="COLUMN", help="Forecasts: the last time that each one knew.")
@click.option("--series-weights", metavar="COLUMN", help="Forecasts: how much each series counts.")
@click.option(
    "--level",
    "levels",
    multiple=True,
    metavar="COLUMNS",
    help="Forecasts: sum to these keys, such as state,store, or '' for the total. Repeat for more.",
)
@JSON
@reads_files
def score(
    files: Sequence[str],
    points: Sequence[str],
    quantiles: Sequence[tuple[str, float, str]],
    levels: Sequence[str],
    as_json: bool,
    reading: Any,
    **options: Any,
) -> None:
    """Print metrics for the predictions or forecasts in FILES.

    \b
    polars-scale score predictions.csv --truth sales --prediction a --by store
    polars-scale score backtest.csv --truth sales --prediction a --series item \\
        --order-by day --history sales.parquet --season 7 --confidence 0.95
    """
    given = {name: value for name, value in options.items() if value != ()}
    if levels:
        given["levels"] = list(csv.reader(levels))
    report = ps.score(files, predictions=_models(points, quantiles), **given, **reading)
    print_table(report, as_json=as_json)


def _models(points: Sequence[str], quantiles: Sequence[tuple[str, float, str]]) -> dict[str, Any]:
    if not points and not quantiles:
        raise click.UsageError("Missing option '--prediction' or '--quantile'.")
    models: dict[str, Any] = {name: name for name in points}
    for name, quantile, column in quantiles:
        if name in points or quantile in models.setdefault(name, {}):
            raise click.BadParameter(f"model {name!r} is given twice", param_hint="--quantile")
        models[name][quantile] = column
    return models
