"""Draw the pictures in docs/images."""

from pathlib import Path

import numpy as np
import polars as pl

import polars_scale as ps
from examples.flights import load_flights

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def compared(values: pl.Series, steps: dict[str, tuple], **options: str) -> object:
    """One column through several scalers, a row of the chart each."""
    frame = pl.DataFrame(dict.fromkeys(steps, values))
    scaler = ps.fit(
        frame,
        [getattr(ps.step(title), name)(*args, **options) for title, (name, *args) in steps.items()],
    )
    return ps.plot.distributions(frame, scaler)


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
        "outliers": compared(
            heights,
            {name: (name,) for name in ("min_max", "standard", "robust", "winsorize", "quantile")},
        ),
        "bins": compared(
            distance,
            {f"{name}(6)": (name, 6) for name in ("bin_uniform", "bin_quantile", "bin_kmeans")},
            output="label",
        ),
    }
    for name, chart in charts.items():
        chart.save(FOLDER / f"{name}.png", scale_factor=1.25)
