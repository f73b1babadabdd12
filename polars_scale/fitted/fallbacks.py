"""What a group gets in a column where it has too few values to be fitted on its own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polars_scale.errors import DataError
from polars_scale.fitted.steps import FittedStep
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.transforms.learning import concatenated, of_groups

TOO_FEW = "too few"
"""Beside the statistics of a fit by groups: a mask of the groups below `min_group_size`."""

MAX_COPIED = 100_000_000

_OWN, _SMALL, _UNSEEN = range(3)


def with_fallbacks(
    steps: list[FittedStep], fit_overall: Callable[[], list[FittedStep]], unseen: str
) -> list[FittedStep]:
    """The steps with statistics for every group, and then an entry for unseen groups.

    Each step is fitted on the output of those before it, so a group takes either all of a
    column's steps from its own rows, or all of them from the fit on all rows.
    """
    states = _states(steps)
    needs_overall = unseen == "global" or any((s == _SMALL).any() for s in states.values())
    overall = fit_overall() if needs_overall else steps
    return [
        _chosen(own, shared, states, unseen) if own.statistics else own
        for own, shared in zip(steps, overall, strict=True)
    ]


def _states(steps: list[FittedStep]) -> dict[str, Array]:
    """For each column, the state of each group. The first step that lacks values settles it."""
    n_groups = max(step.n_groups for step in steps)
    states: dict[str, Array] = defaultdict(lambda: np.full(n_groups, _OWN, np.int8))
    for step in (step for step in steps if step.statistics):
        statistics = step.statistics
        found = np.select(
            [statistics.get(TOO_FEW, False), statistics["count"] == 0], [_SMALL, _UNSEEN]
        )
        for name, state in zip(step.columns, found.reshape(-1, n_groups), strict=True):
            states[name] = np.where(states[name] == _OWN, state, states[name])
    # A row norm mixes its columns, so they are small together. Norms may share columns.
    vectors = [step.vector for step in steps if step.vector]
    for vector in vectors * len(vectors):
        is_small = np.any([states[name] == _SMALL for name in vector], axis=0)
        for name in vector:
            states[name] = np.where(is_small & (states[name] == _OWN), _SMALL, states[name])
    return states


def _chosen(
    own: FittedStep, shared: FittedStep, states: dict[str, Array], unseen: str
) -> FittedStep:
    transform, n_columns = own.transform, len(own.columns)
    nothing = {"count": np.zeros(1, np.int64)} | {
        name: Segments(np.empty(0)) if name in transform.lists else np.array([np.nan])
        for name in (*transform.statistic_names, *own.summaries)
    }
    fits = [own] if shared is own else [own, shared]
    table = concatenated([nothing, *(fit.statistics | fit.summaries for fit in fits)])
    table.pop(TOO_FEW, None)
    of_group = 1 + np.arange(n_columns * own.n_groups).reshape(n_columns, -1)
    of_all_rows = 1 + of_group.size + np.arange(n_columns)[:, None]
    of_unseen = of_all_rows * (unseen == "global")
    state = np.array([states[name] for name in own.columns])
    rows = np.hstack([np.choose(state, [of_group, of_all_rows, of_unseen]), of_unseen]).ravel()
    for name in table.keys() & transform.lists:
        lengths = table[name].lengths[rows].reshape(n_columns, -1)[:, :-1]
        if lengths[state != _OWN].sum() > MAX_COPIED:
            raise DataError(
                f"{transform!r}: the groups that take the overall fit would hold over "
                f"{MAX_COPIED:,} {name} in all; ask for fewer, or lower min_group_size"
            )
    table = of_groups(table, rows)
    apart = own.summaries.keys() - own.statistics.keys()
    return replace(
        own,
        statistics={name: value for name, value in table.items() if name not in apart},
        summaries={name: table[name] for name in own.summaries},
    )
