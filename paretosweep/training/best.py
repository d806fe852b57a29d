"""The best checkpoint of a trial."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from paretosweep.training.criterion import Criterion
from paretosweep.training.interpolation import averaged_names, interpolate, refit_spectral_norms
from paretosweep.training.model_state import ModelState
from paretosweep.training.weights import Weights


@dataclass
class BestCheckpoint:
    """The best model so far on validation, by the trial's criterion.

    Attributes:
        val: Its validation losses. They are empty until some model has had finite ones.
        step: The step at which it was found.
        patience_start: The step from which patience is counted.
        weights: What training had changed in it.
    """

    val: dict[str, float] = field(default_factory=dict)
    step: int = 0
    patience_start: int = 0
    weights: Weights = field(default_factory=dict)

    def consider(self, state: ModelState, values: Mapping[str, float], criterion: Criterion, step: int) -> None:
        """Keep the model, which has these values on validation, if it is at least as good."""
        rank = criterion.rank(values)
        if rank[0] == math.inf:
            return
        if self.val and rank > criterion.rank(self.val):
            return
        self.val = dict(values)
        self.step = step
        self.weights = state.capture()
        self.reset_patience(step)

    def reset_patience(self, step: int) -> None:
        self.patience_start = step

    def interpolate_with(
        self,
        state: ModelState,
        values: dict[str, float],
        criterion: Criterion,
        validate: Callable[[], dict[str, float]],
    ) -> dict[str, float]:
        """If the criterion is best between this checkpoint and the model, move the model there, unless that is worse.

        `values` are the model's validation losses. Returns those of the model as it is left.
        """
        if not self.val:
            return values
        fraction = criterion.best_way(self.val, values)
        if not 0 < fraction < 1:
            return values
        current = state.capture()
        state.load(interpolate([current, self.weights], [fraction, 1 - fraction], averaged_names(state.model)))
        refit_spectral_norms(state.model)
        interpolated = validate()
        if criterion.rank(interpolated) < criterion.rank(values):
            return interpolated
        state.load(current)
        return values
