"""Tells exact losses from noisy ones."""

import numpy as np
import torch
from torch import Tensor

from paretosweep.methods.jacobian import Jacobian


class ExactnessProbe:
    """Checks a step against the trapezoid rule.

    If two steps saw the same smooth function, then the weighted loss changed by the mean of its
    slopes at both ends, up to third order. A new minibatch breaks that rule.
    """

    def __init__(self, jacobian: Jacobian, losses: np.ndarray, weights: np.ndarray) -> None:
        self.parameters, self.losses, self.weights = jacobian.parameters, losses, weights
        self.move = [parameter.detach().clone() for parameter in self.parameters]
        self.gradients: list[Tensor | None] = [
            None if p.grad is None else p.grad / jacobian.scale for p in self.parameters
        ]
        self.slope = 0.0

    def stepped(self) -> None:
        """Call after the optimiser's step, and before the next gradients take up memory."""
        for k, (parameter, gradient) in enumerate(zip(self.parameters, self.gradients, strict=True)):
            move = parameter.detach() - self.move[k]
            self.slope += 0.0 if gradient is None else float((gradient * move).sum())
            self.move[k] = move.to(torch.bfloat16)  # precise enough, in half the memory
        self.gradients = []

    def passes(self, jacobian: Jacobian, losses: np.ndarray) -> bool:
        if len(jacobian.parameters) != len(self.move):
            return False
        slope, change = self.weights @ jacobian.slopes(self.move), losses - self.losses
        error = abs(self.weights @ change - (self.slope + slope) / 2)
        size = abs(self.slope) + abs(slope) + self.weights @ np.abs(change)
        rounding = 2e-6 * self.weights @ np.abs(losses) + 1e-7 * self.weights.min()
        return bool(error <= 0.1 * size + rounding)
