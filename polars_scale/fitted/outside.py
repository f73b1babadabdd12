"""What an inverse gives for a value that has none: an error, null, or a fitted extreme."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_scale.errors import DataError
from polars_scale.fitted.steps import FittedStep
from polars_scale.kernels.grouping import Grouping
from polars_scale.kernels.rows import Array
from polars_scale.transforms.base import Statistics
from polars_scale.transforms.chain import Chain, Link

OUTSIDE = ("raise", "null", "clip")


def with_policy(links: list[Link], outside: str | None) -> list[Link]:
    """The links, strict or not as `outside` says. With None, each keeps its own `strict`."""
    if outside is None:
        return links
    strict = outside != "null"
    return [link._replace(transform=replace(link.transform, strict=strict)) for link in links]


def fitted_ends(steps: list[FittedStep], names: list[str]) -> Statistics:
    """The least and the greatest fitted value of some columns, and what each is scaled to.

    `steps` are in the order of the fit. The result is empty if every scaled value has an inverse,
    or if the scaled values are labels, which have no side.
    """
    if steps[-1].transform.gives_text or all(step.transform.inverts_all for step in steps):
        return {}
    links = [Link(step.transform, step.statistics_of(names)) for step in steps]
    for place, step in enumerate(steps):
        known = step.statistics_of(names) | step.summaries_of(names)
        if "min" in known and "max" in known:
            ends = [
                _through(links[:place][::-1], known[end], inverse=True) for end in ("min", "max")
            ]
            scaled = [_through(links, end, inverse=False) for end in ends]
            is_reversed = scaled[0] > scaled[1]
            (bottom, top), (lowest, highest) = (
                np.where(is_reversed, pair[::-1], pair) for pair in (ends, scaled)
            )
            return {"bottom": bottom, "top": top, "lowest": lowest, "highest": highest}
    if any(step.statistics for step in steps):
        reason = "the scaler was saved without them; refit it"
    else:
        reason = "its steps learn nothing; add one that does, such as standard"
    raise DataError(
        f"outside='clip' needs the fitted extremes of column {names[0]!r}, but {reason}, "
        "or pass outside='null'"
    )


def _through(links: list[Link], values: Array, *, inverse: bool) -> Array:
    """One value for each group, through some links."""
    if not links:
        return values
    chain = Chain(with_policy(links, "null"), {"": pl.Float64()}, inverse=inverse)
    (result,) = chain.apply([pl.Series(values)], Grouping(np.arange(len(values)), len(values)))
    return result.cast(pl.Float64).to_numpy()
