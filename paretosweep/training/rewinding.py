"""Against overfitting: a warm-started model goes back towards its initial weights, and then its weights decay."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from paretosweep.training.averaging import SAMPLES
from paretosweep.training.interpolation import has_mean


class Rewinder:
    """Make it while the model holds its initial weights. Biases, gains and frozen weights are left alone.

    Args:
        decay: The exponent by which weights that have far outgrown the initial ones decay over all `steps`.

    Attributes:
        growth: The fraction of the weights' norm that earlier training has added. The decay is in proportion to it,
            so weights that have hardly moved, such as pretrained ones, keep what they have learnt.
    """

    def __init__(self, model: nn.Module, steps: int, decay: float) -> None:
        self.weights = [p for p in model.parameters() if p.requires_grad and p.dim() > 1 and has_mean(p)]
        self.initial = [weight.detach().clone() for weight in self.weights]
        self.every = max(steps // SAMPLES, 1)
        self.rate = decay / steps
        self.growth = 0.0

    @torch.no_grad()
    def begin(self, fraction: float) -> None:
        """The model holds its parents' weights now. Go this fraction of the way back at once."""
        norm = _norm(self.weights)
        self.growth = max(1 - _norm(self.initial) / norm, 0.0) if norm else 0.0
        for weight, initial in zip(self.weights, self.initial, strict=True):
            if weight.shape == initial.shape:
                weight.lerp_(initial, fraction)

    def tempered(self, lr_factor: float) -> float:
        """The factor tends to 1 with the growth, since weights that have grown much had a high rate already."""
        return lr_factor ** (1 - self.growth)

    def update(self, step: int) -> None:
        self.initial = []  # only `begin` needs them
        if step % self.every == 0:
            factor = math.exp(-self.rate * self.growth * self.every)
            for weight in self.weights:
                weight.detach().mul_(factor)


def _norm(tensors: Iterable[Tensor]) -> float:
    return float(nn.utils.get_total_norm(tensors))
