"""MGDA (Désidéri, 2012)."""

import numpy as np

from paretosweep.methods.rule import Array, Gram, Losses, Rule, State, normalised
from paretosweep.methods.subproblem import solve_quadratic


def min_norm(gram: Array) -> Array:
    """The α on the simplex that minimises ‖Gα‖."""
    return solve_quadratic(np.zeros(len(gram)), gram)


class MGDARule(Rule[State]):
    """Descends along the shortest convex combination of the gradients. The ray plays no part."""

    def weigh(self, state: State, losses: Losses, gram: Gram | None) -> tuple[Array, State]:
        assert gram is not None
        weights = losses.expand(min_norm(gram.among(losses.present)))
        state.alpha = normalised(weights)
        return weights, state
