"""Known answers, worked out without the code under test."""

import numpy as np
import torch
from scipy.optimize import brentq

from paretosweep.problems import vlmop2


def vlmop2_front(t):
    return np.array([1 - np.exp(-((t - 1) ** 2)), 1 - np.exp(-((t + 1) ** 2))])


def vlmop2_target(r, reference=0):
    """Where the ray with the preference (r, 1 − r) meets the front."""
    return vlmop2_front(brentq(lambda t: np.array([r, r - 1]) @ (vlmop2_front(t) - reference), -1, 1))


def noisy_vlmop2(noise):
    """Training sees normal noise on each loss and on each entry of its gradient; evaluation does not."""
    problem = vlmop2.problem()
    exact = problem.losses

    def losses(x, _):
        shaken = noise * torch.is_grad_enabled()
        return {
            name: loss + shaken * (torch.randn(()) + torch.randn_like(x) @ (x - x.detach()))
            for name, loss in exact(x, None).items()
        }

    problem.losses = losses
    return problem


def brute_force_front(points):
    """The rows that are finite, that no row dominates, and that repeat no earlier row."""
    finite = [i for i, point in enumerate(points) if np.isfinite(point).all()]
    return [
        i
        for i in finite
        if not any((points[j] <= points[i]).all() and ((points[j] < points[i]).any() or j < i) for j in finite)
    ]
