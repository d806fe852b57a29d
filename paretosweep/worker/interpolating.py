"""Models that interpolate the weights of trained ones. They are stored as coefficients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from paretosweep.store.records import digest
from paretosweep.store.trial import Trial, TrialResult, TrialSpec, Values
from paretosweep.training import weights
from paretosweep.training.comparing import differ
from paretosweep.training.interpolation import interpolate
from paretosweep.training.loop import Trainer
from paretosweep.training.seeding import seed_everything
from paretosweep.training.weights import Weights
from paretosweep.worker.messages import Ended
from paretosweep.worker.uncertainty import Uncertainty


def plain_interpolation(states: Sequence[Weights], coefficients: Sequence[float]) -> Weights:
    """The weighted mean of all floating-point entries in which the states differ. It needs no model."""
    names = set()
    for name, value in states[0].items():
        is_float = torch.is_tensor(value) and (value.is_floating_point() or value.is_complex())
        if is_float and all(name in state for state in states):
            names.add(name)
    differing = {name for name in names if any(differ(states[0][name], state[name], 0.0) for state in states[1:])}
    return interpolate(states, coefficients, differing)


def evaluate_interpolation(
    trainer: Trainer,
    spec: TrialSpec,
    states: Sequence[Weights],
    uncertainty: Uncertainty,
    is_wanted: Callable[[Values], bool],
) -> Ended | None:
    """Score the interpolation; None if its validation values are not wanted.

    Its weights file holds only what `plain_interpolation` does not give, such as BatchNorm's new statistics.
    """
    seed_everything(spec.seed)
    trainer.load_interpolation(states, spec.coefficients)
    val, gathered = trainer.evaluator.evaluate(trainer.state, "val")
    if not is_wanted(val):
        return None
    uncertainty.measure("val", gathered)
    values: dict[str, Any] = {"val": val}
    for split in trainer.splits.keys() - {"train", "val"}:
        values[split], gathered = trainer.evaluator.evaluate(trainer.state, split)
        uncertainty.measure(split, gathered)

    plain = plain_interpolation(states, spec.coefficients)
    changed, _ = trainer.stored_weights()
    rest = {name: value for name, value in changed.items() if name not in plain or differ(value, plain[name], 0.0)}
    data = weights.to_bytes(rest)
    result = TrialResult(
        status="finished", start="blend", device=trainer.device.type, weights_digest=digest(data), **values
    )
    return Ended(Trial(spec, uncertainty.added_to(result)), data)
