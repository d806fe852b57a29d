"""Exact Pareto Optimal search (Mahapatra and Rajan, ICML 2020)."""

import numpy as np

from paretosweep.methods.base import Method
from paretosweep.methods.subproblem import solve_linear

ON_RAY = 1e-4  # the non-uniformity below which a point counts as on its ray


def epo_program(gaps: np.ndarray, gram: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gain, rows and bounds of the paper's linear program, for the positive gaps r ⊙ (l − b).

    With ĝ the gaps over their sum, μ = Σ ĝ log(m ĝ) and a = r ⊙ (log(m ĝ) − μ): off the ray,
    maximise βᵀCa while no largest gap rises; on it, maximise βᵀC1 while no loss rises.
    """
    share = gaps / gaps.sum()
    logs = np.log(len(gaps) * share)
    if (non_uniformity := share @ logs) <= ON_RAY:
        return gram.sum(axis=1), gram, np.zeros(len(gaps))
    pull = gram @ (r * (logs - non_uniformity))
    largest = gaps == gaps.max()
    bound = largest | (pull <= 0)
    return pull, gram[bound], np.where(largest | (pull <= 0).all(), 0, pull)[bound]


class EPO(Method):
    """Solves a linear program each step. It needs losses above the reference; lower ones count as on it."""

    def combine(self, losses: np.ndarray, gram: np.ndarray, here: np.ndarray) -> np.ndarray:
        gaps = self.r[here] * (losses - self.b[here])
        return solve_linear(*epo_program(np.maximum(gaps, 1e-9 * max(gaps.max(), 1e-9)), gram, self.r[here]))
