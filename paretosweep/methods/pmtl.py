"""Pareto Multi-Task Learning (Lin et al., NeurIPS 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paretosweep.methods.mgda import min_norm
from paretosweep.methods.ray import Ray
from paretosweep.methods.rule import Array, Gram, Losses, Rule, State, normalised
from paretosweep.methods.state import stored_as


def pmtl_weights(losses: Array, gram: Array, borders: Array, entering: bool) -> Array:
    """MGDA over the losses and the violated constraints `borders` l ≤ 0, or over those alone while `entering`."""
    rows = borders[borders @ losses > 0]
    if not (entering and len(rows)):
        rows = np.vstack([np.eye(len(losses)), rows])
    weights = min_norm(rows @ gram @ rows.T) @ rows
    return weights / max(np.abs(weights).sum(), 1e-300)


@dataclass(kw_only=True)
class PMTLState(State):
    entering: bool = field(default=True, metadata=stored_as("_entering"))  # the model is on its way into the sector


class PMTLRule(Rule[PMTLState]):
    """Keeps l − b in the sector that is nearer to its own ray than to any other.

    Args:
        sectors: The preferences of the other rays. By default, this ray's own with one weight
            doubled or halved.
    """

    def __init__(self, ray: Ray, steps: int | None = None, *, sectors: Sequence[Mapping[str, float]] = ()) -> None:
        super().__init__(ray, steps)
        if len(sectors):
            self.sectors = np.array([[other[name] for name in self.names] for other in sectors])
        else:
            unit = np.eye(len(self.r))
            self.sectors = self.r * 2.0 ** np.vstack([unit, -unit])

    def initial_state(self) -> PMTLState:
        return PMTLState(**vars(super().initial_state()))

    def weigh(self, state: PMTLState, losses: Losses, gram: Gram | None) -> tuple[Array, PMTLState]:
        assert gram is not None
        borders = self._borders(losses.present)
        shifted = losses.values - self.b[losses.present]
        outside = bool((borders @ shifted > 0).any())
        early = state.step <= (self.steps or 1000) // 5
        state.entering = state.entering and outside and early
        weights = losses.expand(pmtl_weights(shifted, gram.among(losses.present), borders, state.entering))
        state.alpha = normalised(weights)
        return weights, state

    def _borders(self, present: Array) -> Array:
        preferences = np.vstack([self.r, self.sectors])[:, present]
        directions = 1 / np.maximum(preferences, 1e-12)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        borders = directions[1:] - directions[0]
        return borders[np.abs(borders).max(axis=1) > 1e-9]
