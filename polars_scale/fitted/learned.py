"""What a fit learns from the sample of one step: statistics, ends and a running summary."""

from typing import NamedTuple

import numpy as np

from polars_scale.fitted.fallbacks import TOO_FEW
from polars_scale.kernels.rows import Rows
from polars_scale.statistics.running import Running, RunningSample, merged, summarize
from polars_scale.statistics.sample import Sample
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.learning import are_finite, learn_statistics


class Learner(NamedTuple):
    """One step's task on a column, or on a run of columns that begins with it."""

    transform: Transform
    column: str
    min_group_size: int
    keeps_ends: bool
    can_update: bool
    earlier: Running
    """In an update: the summary of the rows so far."""

    async def learn(self, sample: Sample) -> tuple[Statistics, Running]:
        """The statistics with any ends, and the running summary if the step can be updated."""
        if not self.can_update:
            return await self._of_large_groups(sample), {}
        running = await self._summarized(sample)
        if self.earlier:
            running = merged(self.earlier, running)
        return await self._of_large_groups(RunningSample(running)), running

    async def _summarized(self, sample: Sample) -> Running:
        kind = self.transform.summary_kind
        assert kind is not None
        running = await summarize(sample, kind, with_ends=self.keeps_ends)
        # NaN stands for an end that was not measured, so only infinity counts against the ends.
        measured = {name: v for name, v in running.items() if name not in ("min", "max")}
        if are_finite(measured) and not any(np.isinf(running[end]).any() for end in ("min", "max")):
            return running
        await learn_statistics(self.transform, sample, self.column)  # Only some bins do not raise.
        finite = await summarize(sample.map(Rows.finite), kind, with_ends=True)
        return running | {"min": finite["min"], "max": finite["max"]}

    async def _of_large_groups(self, sample: Sample | RunningSample) -> Statistics:
        """The statistics of the groups that have enough values. Others get none."""
        if self.min_group_size == 1:
            return await self._with_ends(sample)
        count = (await sample.extremes()).n
        is_large = count >= self.min_group_size
        statistics = await self._with_ends(sample.only(is_large))
        count = np.where(is_large, statistics["count"], count)
        too_few = (count > 0) & (count < self.min_group_size)
        return statistics | {"count": np.where(too_few, 0, count), TOO_FEW: too_few}

    async def _with_ends(self, sample: Sample | RunningSample) -> Statistics:
        if self.keeps_ends:
            sample.expect_extremes()
        statistics = await learn_statistics(self.transform, sample, self.column)
        if not self.keeps_ends or "min" in statistics:
            return statistics
        _, low, high = await sample.finite_extremes()
        return statistics | {"min": low, "max": high}
