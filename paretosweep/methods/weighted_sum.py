"""The weighted sum."""

import math

from paretosweep.methods.rule import Array, Gram, Losses, Needs, Rule, State


class WeightedSumRule(Rule[State]):
    """Descends on rᵀl, with r scaled to sum to one. It reaches only the convex parts of a front."""

    def needs(self, state: State) -> Needs:
        return Needs(next_gram=math.inf)

    def weigh(self, state: State, losses: Losses, gram: Gram | None) -> tuple[Array, State]:
        return state.weights, state
