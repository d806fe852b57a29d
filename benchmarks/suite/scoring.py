"""Hypervolumes of runs."""

import moocore
import numpy as np

MARGIN = 0.1  # the hypervolume reference point lies this fraction of the range beyond the fronts


def front(run, split):
    """The values on `split` of the models that are non-dominated on validation."""
    return np.array(run[split])[moocore.is_nondominated(np.array(run["val"]))]


def worst_point(runs, split):
    points = np.vstack([front(run, split) for run in runs])
    return points.max(axis=0) + MARGIN * np.ptp(points, axis=0)


def volume(run, split, worst):
    """The hypervolume to the power 2/m, so that ratios mean the same for any number m of objectives."""
    return moocore.hypervolume(front(run, split), ref=worst) ** (2 / len(worst))
