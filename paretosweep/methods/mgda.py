"""MGDA (Désidéri, 2012)."""

import numpy as np

from paretosweep.methods.base import Method
from paretosweep.methods.subproblem import solve_quadratic


def min_norm(gram: np.ndarray) -> np.ndarray:
    """The α on the simplex that minimises ‖Gα‖."""
    return solve_quadratic(np.zeros(len(gram)), gram)


class MGDA(Method):
    """Descends along the shortest convex combination of the gradients. The ray plays no part."""

    def combine(self, losses: np.ndarray, gram: np.ndarray, here: np.ndarray) -> np.ndarray:
        return min_norm(gram)
