"""Standard errors of a split's losses and metrics, which are known only as functions of its rows."""

import math
from dataclasses import dataclass

import numpy as np

from paretosweep.training.batch_means import BatchMeans
from paretosweep.training.problem import Problem
from paretosweep.training.resampling import GroupsError, Resampler
from paretosweep.training.scoring import score
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.splits import Batch
from paretosweep.training.trees import map_tensors

RESAMPLES = 32
SHUFFLES = 8
MAX_UNDEFINED = 0.1  # the fraction of resamples on which a value may be missing, and still have an error
NUDGE = 1e-4  # a relative change of the outputs that moves a smooth value, but no count
UNSEEN_ROWS = 2  # a rate's standard error is at least what this many rows of its smallest group make up


@dataclass(frozen=True)
class Spread:
    """
    Attributes:
        units: The number of independent rows, groups of rows, or batches.
        shuffled: The mean values when the outputs are shuffled among the rows.
    """

    standard_errors: dict[str, float]
    units: int
    shuffled: dict[str, float]


def measure_spread(problem: Problem, gathered: Batch | BatchMeans) -> Spread | None:
    """None if the problem's values cannot be computed on a part of the rows."""
    if isinstance(gathered, BatchMeans):
        return _between_batches(gathered)
    try:
        with isolated_randomness(0), np.errstate(all="ignore"):
            return _measure(problem, gathered)
    except GroupsError:
        raise
    except Exception:
        return None


def _between_batches(means: BatchMeans) -> Spread | None:
    if means.units < 2:
        return None
    errors = {}
    for name, pooled in means.pooled.items():
        error = math.hypot(np.linalg.norm(pooled.influence), UNSEEN_ROWS * pooled.one_row)
        errors[name] = error if math.isfinite(error) else math.inf
    return Spread(errors, means.units, {})


def _measure(problem: Problem, gathered: Batch) -> Spread | None:
    resampler = Resampler(problem, gathered, with_metrics=True)
    if resampler.units < 2:
        return None
    whole = score(problem, gathered)
    names = list(whole)
    values = np.array(list(whole.values()))
    errors = _one_sided_deviation(resampler.deviations(names, values, RESAMPLES))
    if problem.summary is not None:  # its outputs already include the targets, so shuffling them shows nothing
        return Spread(dict(zip(names, errors.tolist(), strict=True)), resampler.units, {})

    shuffled = resampler.shuffled(names, SHUFFLES)
    is_rate = _are_counts(problem, gathered, whole) & ((shuffled >= 0) & (shuffled <= 1)).all(axis=0)
    # A rate that is 0 or 1 in a tiny group is the same on every resample. Shuffling shows how tiny the
    # group is, since a rate among n rows then has a variance of up to 1/(4n).
    one_row = np.where(is_rate, 4 * shuffled.var(axis=0, ddof=1), 0)
    errors = np.hypot(errors, UNSEEN_ROWS * np.maximum(one_row, is_rate / resampler.units))
    return Spread(
        standard_errors=dict(zip(names, errors.tolist(), strict=True)),
        units=resampler.units,
        shuffled=dict(zip(names, shuffled.mean(axis=0).tolist(), strict=True)),
    )


def _one_sided_deviation(deviations: np.ndarray) -> np.ndarray:
    """The standard deviation of each column, judged by its wider side.

    A gap between groups cannot fall below zero, so near zero its plain deviation understates the noise.
    """
    is_defined = np.isfinite(deviations)
    known = np.where(is_defined, deviations, 0)
    wider_side = np.maximum(np.square(known.clip(0)).sum(axis=0), np.square(known.clip(None, 0)).sum(axis=0))
    errors = np.sqrt(2 * wider_side / is_defined.sum(axis=0))
    return np.where(is_defined.mean(axis=0) >= 1 - MAX_UNDEFINED, errors, math.inf)


def _are_counts(problem: Problem, gathered: Batch, values: dict[str, float]) -> np.ndarray:
    """Which values, such as accuracy, stay exactly the same when the outputs move a little."""
    outputs, targets = gathered
    nudged = map_tensors(lambda tensor: tensor * (1 + NUDGE) if tensor.is_floating_point() else tensor, outputs)
    moved = score(problem, (nudged, targets))
    return np.array([moved.get(name) == value for name, value in values.items()])
