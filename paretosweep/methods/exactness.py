"""Tells exact losses from noisy ones."""

import numpy as np
import torch
from torch import Tensor

from paretosweep.methods.gradients import as_real, dot
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.rule import Array

TOLERANCE = 0.1  # of the sizes of the change and the slopes


class ExactnessProbe:
    """Checks a step against the trapezoid rule.

    If two steps saw the same smooth function, then the weighted sum of the losses changed by the mean
    of its slopes before and after the move, up to third order. A new minibatch breaks that rule.
    """

    def __init__(self, jacobian: Jacobian, losses: Array, weights: Array) -> None:
        self.parameters = jacobian.parameters
        self.losses = losses
        self.weights = weights
        self.starts = [parameter.detach().clone() for parameter in self.parameters]
        self.gradients = [None if p.grad is None else p.grad / jacobian.scale for p in self.parameters]
        self.moves: list[Tensor] = []
        self.first_slope = 0.0

    def measure_move(self) -> None:
        """Call this after the optimiser's step, and before the next gradients take up memory."""
        for parameter in self.parameters:
            move = as_real(parameter.detach() - self.starts.pop(0))
            self.first_slope += dot(self.gradients.pop(0), move)
            self.moves.append(move.to(torch.bfloat16))  # precise enough, in half the memory

    def passes(self, jacobian: Jacobian, losses: Array) -> bool:
        if len(jacobian.parameters) != len(self.moves):
            return False
        second_slope = self.weights @ jacobian.slopes(self.moves)
        change = losses - self.losses
        error = abs(self.weights @ change - (self.first_slope + second_slope) / 2)
        size = abs(self.first_slope) + abs(second_slope) + self.weights @ np.abs(change)
        rounding = 2e-6 * self.weights @ np.abs(losses) + 1e-7 * self.weights.min()
        return bool(error <= TOLERANCE * size + rounding)
