"""Draw the pictures in docs/images."""

from pathlib import Path

import altair as alt
import numpy as np
import polars as pl

import polars_scale as ps
from examples.backtest import report
from examples.flights import load_flights

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def compared(values: pl.Series, scalers: list[str], *arguments: int, **options: object) -> object:
    """One column through several scalers, a row of the chart each."""
    frame, column = values.to_frame(), ps.step(values.name)
    fitted = (ps.fit(frame, getattr(column, name)(*arguments, **options)) for name in scalers)
    return alt.vconcat(*(ps.plot.distributions(frame, own, axes="linear") for own in fitted))


if __name__ == "__main__":
    flights = load_flights().with_columns(prediction=18 + pl.col("distance") / 475 * 60)
    scaler = ps.fit(
        flights, ps.step("arr_delay").yeo_johnson(), ps.step("air_time").quantile("normal")
    )
    heights = pl.Series(np.append(np.random.default_rng(0).normal(170, 9, 2000), [420, 450, 480]))
    distance = flights.collect()["distance"]
    charts = {
        "distributions": ps.plot.distributions(flights, scaler),
        "errors": ps.plot.errors(flights, "air_time", "prediction"),
        "scores": ps.plot.scores(report),
        "outliers": compared(
            heights.alias("height"), ["min_max", "standard", "robust", "winsorize", "quantile"]
        ),
        "bins": compared(
            distance, ["bin_uniform", "bin_quantile", "bin_kmeans"], 6, output="label", digits=4
        ),
    }
    for name, chart in charts.items():
        chart.save(FOLDER / f"{name}.png", scale_factor=1.25)
