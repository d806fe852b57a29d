"""What an adaptive sweep's results show so far: its front, and the ranges of its losses."""

from functools import cached_property

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.front.certifying import excess
from paretosweep.front.indicators import non_dominated, spans
from paretosweep.planning.sampler import SamplerContext
from paretosweep.store.trial import Trial, Values, as_matrix


class Survey:
    """Arrays have a row for each of `models`, and `front` holds the positions of the non-dominated ones.

    Args:
        pilots: The validation values after each pilot run.
        bounds: The job's, or tighter ones.
    """

    def __init__(self, context: SamplerContext, trials: list[Trial], pilots: list[Values], bounds: list[Bound]) -> None:
        self.info = context.info
        self.bounds = bounds
        self.trials = trials
        self.models = [trial for trial in trials if trial.has_model]
        values = [trial.result.val for trial in self.models]
        self.losses = as_matrix(values, self.info.objectives)
        self.preferences = as_matrix([trial.spec.ray.preference for trial in self.models], self.info.objectives)
        pilot_losses = as_matrix(pilots, self.info.objectives)
        self.pilots = pilot_losses[np.isfinite(pilot_losses).all(axis=1)]
        self.points = as_matrix(values, context.axes.names) * context.axes.signs
        self.front = np.flatnonzero(non_dominated(self.points))

    @cached_property
    def pilot_units(self) -> np.ndarray:
        """Each loss's range over the pilots, which have trained for one objective each."""
        if len(self.pilots) > 1:
            return spans(self.pilots)
        return spans(self.losses) if len(self.losses) > 1 else self.info.losses(self.info.scales)

    @cached_property
    def units(self) -> np.ndarray:
        """Each loss's range on the front."""
        return spans(self.losses[self.front]) if len(self.front) > 1 else self.pilot_units

    @cached_property
    def excess(self) -> np.ndarray:
        """How far each model lies past each bound, in fractions of the bounded value's range."""
        return self.excess_of([trial.result.val for trial in self.models])

    @cached_property
    def bound_units(self) -> np.ndarray:
        return spans(np.nan_to_num(self._bounded_values([trial.result.val for trial in self.models])))

    def excess_of(self, values: list[Values]) -> np.ndarray:
        return np.nan_to_num(excess(self.bounds, self._bounded_values(values)) / self.bound_units, nan=1.0)

    def best_at(self, objective: int) -> int:
        return int(self.losses[:, objective].argmin())

    def is_concave_at(self, model: int) -> bool:
        """Whether a weighted sum would lead away from this model, which was aimed at a point of its own."""
        if np.isinf(self.models[model].spec.pull):
            return False
        preference = self.preferences[model]
        regrets = (self.losses[model] - np.vstack([self.losses, self.pilots])) @ preference
        return bool(regrets.max() > 0)

    def flattest_slope(self, objective: int) -> float:
        """The least weight that any model gave the other objectives, for a weight of 1 on this one; at most 1."""
        in_units = self.preferences * self.units
        others = in_units.sum(axis=1) / in_units[:, objective] - 1
        return min(others.min() / max(len(self.units) - 1, 1), 1.0)

    def shortfall(self, objective: int) -> float:
        """By what fraction of their range the pilots beat every model at this objective."""
        best_pilot = self.pilots[:, objective].min(initial=np.inf)
        return (self.losses[:, objective].min() - best_pilot) / self.pilot_units[objective]

    def _bounded_values(self, values: list[Values]) -> np.ndarray:
        return as_matrix(values, [bound.name for bound in self.bounds])
