"""Starts a trial from the weights of its parents."""

from paretosweep.store.trial import TrialSpec
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.worker.messages import Parent


def warm_start(trainer: Trainer, spec: TrialSpec, parents: list[Parent]) -> str:
    """Load the planned interpolation of the parents. Returns the trial's `start`."""
    states = [weights.from_bytes(parent.weights, "A parent's weights") for parent in parents]
    trainer.load_interpolation(states, list(spec.coefficients))
    trainer.consider(trainer.evaluate("val", with_metrics=False))
    return "blend" if len(states) > 1 else "parent"
