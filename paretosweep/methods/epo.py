"""Exact Pareto Optimal search (Mahapatra and Rajan, ICML 2020)."""

import numpy as np

from paretosweep.methods.rule import Array, Gram, Losses, Rule, State, normalised
from paretosweep.methods.subproblem import solve_linear

ON_RAY = 1e-4  # the non-uniformity below which a point counts as on its ray


def epo_program(weighted: Array, gram: Array, r: Array) -> tuple[Array, Array, Array]:
    """The gain, rows and bounds of the paper's linear program, for positive weighted losses r ⊙ (l − b).

    Let ĝ be the weighted losses over their sum, μ = Σ ĝ log(m ĝ) and a = r ⊙ (log(m ĝ) − μ).
    Off the ray, it maximises βᵀCa while the largest weighted loss does not rise.
    On the ray, it maximises βᵀC1 while no loss rises.
    """
    fractions = weighted / weighted.sum()
    logs = np.log(len(weighted) * fractions)
    non_uniformity = fractions @ logs
    if non_uniformity <= ON_RAY:
        return gram.sum(axis=1), gram, np.zeros(len(weighted))
    gain = gram @ (r * (logs - non_uniformity))
    largest = weighted == weighted.max()
    constrained = largest | (gain <= 0)
    bounds = np.where(largest | (gain <= 0).all(), 0, gain)
    return gain, gram[constrained], bounds[constrained]


class EPORule(Rule[State]):
    """Solves a linear program on each step. A loss below the reference point counts as equal to it."""

    def weigh(self, state: State, losses: Losses, gram: Gram | None) -> tuple[Array, State]:
        assert gram is not None
        r = self.r[losses.present]
        weighted = r * (losses.values - self.b[losses.present])
        smallest = 1e-9 * max(weighted.max(), 1e-9)
        program = epo_program(np.maximum(weighted, smallest), gram.among(losses.present), r)
        weights = losses.expand(solve_linear(*program))
        state.alpha = normalised(weights)
        return weights, state
