"""Starts a trial from the weights of its parents."""

from paretosweep.store.trial import TrialSpec, Values
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.worker.messages import Parent


def warm_start(trainer: Trainer, spec: TrialSpec, parents: list[Parent]) -> tuple[float, ...]:
    """Load the best of the spec's `starts` by the trainer's criterion, and return its coefficients.

    An interpolation is a new model, so it is the trial's result unless training finds a better one.
    """
    states = [weights.from_bytes(parent.weights, "A parent's weights") for parent in parents]

    def load(coefficients: tuple[float, ...]) -> None:
        used = [i for i, coefficient in enumerate(coefficients) if coefficient]
        trainer.load_interpolation([states[i] for i in used], [coefficients[i] for i in used])

    def validate(coefficients: tuple[float, ...]) -> Values:
        if max(coefficients) == 1:
            return parents[coefficients.index(1)].val
        load(coefficients)
        return trainer.validation_values()

    best = spec.starts[0]
    if len(spec.starts) > 1:
        best = min(spec.starts, key=lambda coefficients: trainer.criterion.rank(validate(coefficients)))
    load(best)
    if max(best) < 1:
        trainer.consider(trainer.validation_values())
    if trainer.rewinder:
        trainer.rewinder.begin(spec.rewind)
    if trainer.average:  # a job that forbids averaging forbids any mixing of weights
        trainer.start = trainer.state.capture()
    return best
