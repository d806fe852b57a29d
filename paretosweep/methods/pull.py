"""XWC-MGDA's subproblem with α pulled towards equal weights.

With the weighted losses g = r ⊙ (l − b) of m objectives, a pull τ and the curvature H, it solves

    maximise  αᵀg − ½ (α − 1/m)ᵀ (H + τ m I) (α − 1/m)    subject to  Σα = 1, α ≥ 0

A pull of zero leaves the Chebyshev problem, which lands on the ray at any cost. An infinite one leaves
the weighted sum, which pays nothing for landing anywhere, but slides off a concave front.

H holds α back as the pull does. One batch's H is mostly noise, and −½ αᵀHα would let that noise choose α: it would
go to the objective with the least preference.
"""

import math

import numpy as np

from paretosweep.methods.subproblem import solve_quadratic


def pulled_alpha(
    weighted: np.ndarray, pull: float, curvature: np.ndarray | float = 0.0, floor: np.ndarray | float = 0.0
) -> np.ndarray:
    count = len(weighted)
    if pull == math.inf:
        return np.full(count, 1 / count)
    hessian = curvature + pull * count * np.eye(count)
    return solve_quadratic(weighted + hessian.mean(axis=1), hessian, floor)


def pulled_value(weighted: np.ndarray, pull: float) -> float:
    """The maximum without curvature, which is the scalar that training with this pull descends on."""
    if pull == math.inf:
        return float(weighted.mean())
    alpha = pulled_alpha(weighted, pull)
    return float(alpha @ weighted - pull * len(alpha) / 2 * np.square(alpha - 1 / len(alpha)).sum())
