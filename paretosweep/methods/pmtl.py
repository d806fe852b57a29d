"""Pareto Multi-Task Learning (Lin et al., NeurIPS 2019)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paretosweep.methods.base import Method
from paretosweep.methods.mgda import min_norm


def pmtl_weights(losses: np.ndarray, gram: np.ndarray, borders: np.ndarray, entering: bool) -> np.ndarray:
    """MGDA over the losses and the broken constraints `borders` l ≤ 0; over those alone while `entering`."""
    broken = borders[borders @ losses > 0]
    rows = broken if entering and len(broken) else np.vstack([np.eye(len(losses)), broken])
    weights = min_norm(rows @ gram @ rows.T) @ rows
    return weights / max(np.abs(weights).sum(), 1e-300)


class PMTL(Method):
    """Keeps l − b in the sector that is nearer to its own ray than to any other.

    Args:
        sectors: The preferences of the other rays. By default, this ray's own with one weight
            doubled or halved.
    """

    saved = (*Method.saved, "_entering")

    def __init__(self, *ray: Any, sectors: Sequence[Mapping[str, float]] = (), **loop: Any) -> None:
        super().__init__(*ray, **loop)
        self.sectors = np.array([[other[name] for name in self.names] for other in sectors])
        self._entering = True

    def combine(self, losses: np.ndarray, gram: np.ndarray, here: np.ndarray) -> np.ndarray:
        unit = np.eye(len(self.r))
        others = self.sectors if len(self.sectors) else self.r * 2.0 ** np.vstack([unit, -unit])
        directions = 1 / np.maximum(np.vstack([self.r, others])[:, here], 1e-12)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        borders, gaps = directions[1:] - directions[0], losses - self.b[here]
        borders = borders[np.abs(borders).max(axis=1) > 1e-9]
        self._entering &= bool((borders @ gaps > 0).any()) and self.step <= (self.steps or 1000) // 5
        return pmtl_weights(gaps, gram, borders, self._entering)
