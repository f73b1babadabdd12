"""Charts, aggregated in Polars so that their size does not grow with the data. Needs `plot`.

Users' names appear only as titles, never as fields, so Vega-Lite reads nothing into them.
"""

from polars_scale.errors import missing_extra

try:
    import altair  # noqa: F401
except ImportError as error:
    raise missing_extra("polars_scale.plot", "plot") from error

from polars_scale.plot.columns import distributions, errors
from polars_scale.plot.scores import calibration, scores

__all__ = ["calibration", "distributions", "errors", "scores"]
