"""`stop.patience`: ends a sampler whose trials no longer add hypervolume."""

import numpy as np

from paretosweep.front.indicators import default_worst, hypervolume, non_dominated
from paretosweep.planning.sampler import SamplerContext
from paretosweep.store.trial import Trial

MIN_GROWTH = 1e-3  # the fraction by which the hypervolume must grow within `patience` trials


def has_levelled_off(trials: list[Trial], patience: int, context: SamplerContext) -> bool:
    models = [trial for trial in trials if trial.has_model and trial.spec.role != "tune"]
    if len(models) <= patience + len(context.info.objectives):
        return False
    points = np.array([context.axes.point(trial.result.val) for trial in models])
    worst = default_worst(points[non_dominated(points)])
    return hypervolume(points, worst) <= (1 + MIN_GROWTH) * hypervolume(points[:-patience], worst)
