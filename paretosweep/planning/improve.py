"""Rays that fan out from a baseline, over the region which dominates it."""

import numpy as np

from paretosweep.planning.fixed import FAN_INSET, ray_from_start
from paretosweep.planning.sampler import Sampler, SamplerContext
from paretosweep.planning.simplex import even_points, farthest_first
from paretosweep.store.trial import Trial, TrialSpec


class ImproveSampler(Sampler):
    """Each ray goes where the others are sparsest, with each loss divided by its best gain so far.

    A gradient does not tell how much a loss can still fall, so the fan widens as models beat the baseline.
    """

    def __init__(self, context: SamplerContext) -> None:
        super().__init__(context)
        self.points = even_points(self.job.ray_count, len(self.info.objectives), FAN_INSET)

    def propose(self, trials: list[Trial]) -> TrialSpec | None:
        settled = self.settled(trials)
        if settled is None:
            return None
        losses = self.info.losses
        gains = [losses(self.info.initial) - losses(trial.result.val) for trial in settled if trial.has_model]
        improvements = [gain for gain in gains if (gain > 0).all()]
        scales = np.max(improvements, axis=0) if improvements else losses(self.info.scales)

        point = np.ones(len(scales))
        if trials:
            taken = np.array([losses(trial.spec.ray.preference) for trial in trials]) * scales
            taken /= taken.sum(axis=1, keepdims=True)
            point = self.points[farthest_first(self.points, taken, 1)[0]]
        return self.spec(ray_from_start(point / scales, self.info), average=True)
