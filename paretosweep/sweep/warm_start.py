"""Starts a trial from the weights of its parents."""

import itertools

import numpy as np
import torch

from paretosweep.sweep.records import Trial, Values
from paretosweep.training import weights
from paretosweep.training.averaging import crossing
from paretosweep.training.loop import Trainer, seed_everything

TOLERANCE = 0.75  # how far back towards the untrained model a blend may lie, and still be used
PROBES = 3  # further blends that are evaluated in search of the ray
INSET = 0.15  # each keeps this share of the way from the two that it lies between


def warm_start(trainer: Trainer, trial: Trial, parents: list[tuple[Values, bytes]], initial: Values) -> None:
    """Start from the planned blend of the parents, or from the better of them if that blend is bad."""
    ray, states = trial.ray, [weights.from_bytes(data) for _, data in parents]
    values = [ray.chebyshev(val) for val, _ in parents]
    trainer.order_seed = trial.seed + 7919 * trial.trial  # not the batches that the parents began with
    seed_everything(trainer.order_seed % 2**32)
    if len(states) > 1:
        blended = _blend(trainer, states, trial.shares[1])
        if ray.chebyshev(blended) <= min(values) + TOLERANCE * max(np.abs(ray.gaps(initial))):
            trainer.consider(blended)  # in a flat stretch of the front, training may only lead away from the ray
            _probe(trainer, states, {0.0: parents[0][0], trial.shares[1]: blended, 1.0: parents[1][0]})
            _load(trainer, states, trial.shares[1])  # the best blend may hug a parent, and training would stay there
            trial.start = "blend"
            return
    best = int(np.argmin(values))
    weights.restore(trainer.model, states[best])
    trial.start, trial.parents, trial.shares = "parent", [trial.parents[best]], [1.0]


def _probe(trainer: Trainer, states: list[weights.Weights], known: dict[float, Values]) -> None:
    """Losses change unevenly from one parent to the other, so let the trainer consider blends nearer to the ray."""
    gaps = trainer.method.ray.gaps

    def guess(low: float, high: float) -> tuple[float, float]:
        """The Chebyshev value that is expected of the best share between these two; and that share."""
        first, second = np.array([gaps(known[low]), gaps(known[high])])
        way = min(max(crossing(first, second), INSET), 1 - INSET)
        return max(first + way * (second - first)), low + way * (high - low)

    for _ in range(PROBES):
        _, share = min(itertools.starmap(guess, itertools.pairwise(sorted(known))))
        known[share] = _blend(trainer, states, share)
        trainer.consider(known[share])


def _blend(trainer: Trainer, states: list[weights.Weights], share: float) -> Values:
    _load(trainer, states, share)
    return trainer.evaluate("val", with_metrics=False)


@torch.no_grad()
def _load(trainer: Trainer, states: list[weights.Weights], share: float) -> None:
    """`share` is the second parent's. A mean of BatchNorm statistics would not fit, so they are measured again."""
    weights.restore(trainer.model, weights.blend(states, [1 - share, share]))
    if any(getattr(module, "track_running_stats", False) for module in trainer.model.modules()):
        batches = trainer.splits["train"].forever(trainer.settings.batch_size, trainer.order_seed, 0)
        for batch in itertools.islice(batches, 20):
            trainer.losses(batch)
