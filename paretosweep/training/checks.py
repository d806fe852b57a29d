"""What is checked of a problem before a sweep trains it."""

import itertools
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.loss_window import require_loss, require_losses
from paretosweep.training import weights
from paretosweep.training.comparing import rounding_tolerance
from paretosweep.training.eval_mode import evaluating
from paretosweep.training.joining import ADVICE, BatchingError
from paretosweep.training.model_state import ModelState
from paretosweep.training.problem import Problem
from paretosweep.training.seeding import build_model, isolated_randomness
from paretosweep.training.settings import Settings
from paretosweep.training.splits import Split
from paretosweep.training.step_evaluation import AnyEvaluator
from paretosweep.training.stepper import Stepper

SEEDS = 8  # evaluations that measure the noise of a model that is random in eval mode
DEVIATIONS = 10  # of that noise, by which two batch sizes may differ


class Checked(Protocol):
    """The parts of a `Trainer` that the checks use."""

    problem: Problem
    settings: Settings
    splits: dict[str, Split]
    state: ModelState
    stepper: Stepper
    evaluator: AnyEvaluator


def require_batch_independence(trainer: Checked) -> None:
    """Refuse a problem whose validation losses change with the evaluation's batch size.

    If the scored splits each fit into one batch, their values are those of one call, whatever the model does.
    """
    name = _split_of_several_batches(trainer)
    if name is None:
        return
    trainer.evaluator.evaluate(trainer.state, name)  # this refuses the outputs that cannot be joined
    difference = _compare_batch_sizes(trainer, name)
    if difference:
        raise BatchingError(f"{difference} So the model or the `summary` mixes the rows of a batch. {ADVICE}")


def batch_size_warnings(trainer: Checked) -> list[str]:
    """The same for a `step`. Its losses are means over batches, and some, such as contrastive ones, are meant so."""
    name = _split_of_several_batches(trainer)
    difference = name and _compare_batch_sizes(trainer, name)
    if not difference:
        return []
    return [
        f"Warning: {difference} If it is a mean over rows or tokens, return it as (mean, count). "
        "If it needs the whole split, as a gap between groups does, give `losses` in place of `step`."
    ]


def _split_of_several_batches(trainer: Checked) -> str | None:
    names = [name for name in trainer.splits if name != "train"]
    return next((name for name in names if _has_several_batches(trainer, name)), None)


def _has_several_batches(trainer: Checked, name: str) -> bool:
    with isolated_randomness():
        batches = trainer.splits[name].in_order(trainer.evaluator.batch_size)
        return len(list(itertools.islice(batches, 2))) > 1


def _compare_batch_sizes(trainer: Checked, name: str) -> str | None:
    """A sentence on a loss that differs between two batch sizes, if one does."""
    evaluator = trainer.evaluator
    split = trainer.splits[name]

    def values(split: Split, size: int, seed: int) -> dict[str, float]:
        return evaluator.losses_at(trainer.state, name, split, size, seed)

    size = split.batch_size(evaluator.batch_size)
    other_size = size // 4 * 2 if size >= 4 else 2 * size  # about half, and even
    usual = values(split, size, 0)
    try:
        other = values(split.rebatched(other_size), other_size, 0)
    except InputError:
        raise
    except Exception:  # the model or the collation takes only its own batch size
        return None
    tolerance = rounding_tolerance(trainer.state.model)
    differing = [key for key in usual if _distance(usual, other, key) > tolerance * (abs(usual[key]) + 1e-3)]
    if not differing:
        return None
    repeats = [values(split, size, seed) for seed in range(SEEDS)]
    for key in differing:
        noise = np.std([repeat.get(key, np.nan) for repeat in repeats], ddof=1)
        if _distance(usual, other, key) > DEVIATIONS * noise:
            return (
                f"{key!r} on `{name}` is {usual[key]:.6g} with a batch size of {size}, and {other[key]:.6g} with "
                f"{other_size}."
            )
    return None


def _distance(first: Mapping[str, float], second: Mapping[str, float], key: str) -> float:
    return abs(first[key] - second.get(key, np.nan))


def require_new_model(trainer: Checked) -> None:
    """Refuse a model that shares with the next one what training changes, or whose state cannot be stored."""
    state = trainer.state
    with isolated_randomness():
        other = build_model(trainer.problem, trainer.settings.seed)
    own = state.model.state_dict(keep_vars=True)
    theirs = {id(value) for value in other.state_dict(keep_vars=True).values() if isinstance(value, Tensor)}
    shared = [name for name, value in own.items() if id(value) in theirs]
    if shared:
        # Frozen parameters may be shared, unless eval() merges an adapter into them.
        frozen = weights.frozen_names(state.model)
        before = state.unchanged()
        with evaluating(state):
            merged = before - state.unchanged()
        for name in shared:
            if name not in frozen or name in merged:
                raise InputError(
                    f"Problem: `model` returns the same {name!r} each time, so a trial would start where another "
                    "ended. Build the layers inside the function, or copy.deepcopy a model that exists already."
                )
    weights.pack({name: value for name, value in own.items() if not isinstance(value, Tensor)})


def gradient_norms(trainer: Checked) -> dict[str, float]:
    """The length of each loss's gradient, on the first batch in which it is finite and not zero."""
    norms: dict[str, float] = {}
    batches = trainer.splits["train"].forever(trainer.settings.batch_size, 0, 0)
    for batch in itertools.islice(batches, 8):
        losses = trainer.stepper.losses(batch)
        require_losses(losses)
        for name, loss in losses.items():
            require_loss(name, loss)
        jacobian = Jacobian(trainer.stepper.optimizers, len(losses))
        jacobian.add(dict(enumerate(losses.values())))
        lengths = np.nan_to_num(np.sqrt(jacobian.gram().matrix.diagonal()), posinf=0)
        for name, length in zip(losses, lengths.tolist(), strict=True):
            norms[name] = norms.get(name) or length
        if len(norms) > 1 and all(norms.values()):
            break
    if not norms:
        raise InputError("losses: the dict is empty. Return one named loss for each objective.")
    return norms
