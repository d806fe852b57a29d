"""Lengthens or shortens the move that a warm-started trial has made, by what validation says."""

from collections.abc import Callable

from paretosweep.training.best import BestCheckpoint
from paretosweep.training.criterion import Criterion
from paretosweep.training.interpolation import interpolate, refit_spectral_norms
from paretosweep.training.model_state import ModelState
from paretosweep.training.weights import Weights

STRIDES = (1 / 8, 1 / 4, 1 / 2, 1)  # in lengths of the move


def search_line(
    state: ModelState,
    start: Weights,
    best: BestCheckpoint,
    criterion: Criterion,
    validate: Callable[[], dict[str, float]],
) -> None:
    """Move `best` along the line from `start` for as long as that improves it: onwards, or else back.

    Buffers stay those of the checkpoint, since a variance that is extrapolated can turn negative.
    """
    end = best.weights
    parameters = state.model.named_parameters(remove_duplicate=False)
    trained = {name for name, parameter in parameters if parameter.requires_grad}

    def improves(stride: float) -> bool:
        moved = interpolate([end, start], [1 + stride, -stride], trained)
        state.load(end | {name: moved[name] for name in trained & moved.keys()})
        refit_spectral_norms(state.model)
        try:
            values = validate()
        except Exception:  # the checkpoint itself ran, so a parameter has left its range, as a scale below zero does
            return False
        if criterion.rank(values) >= criterion.rank(best.val):
            return False
        best.consider(state, values, criterion, best.step)
        return True

    backwards = [-stride for stride in STRIDES if stride < 1]  # the whole way back would only repeat the start
    for strides in (STRIDES, backwards):
        for stride in strides:
            if not improves(stride):
                break
        if best.weights is not end:
            return
