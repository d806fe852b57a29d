"""Smooth Chebyshev scalarisation (Lin et al., ICML 2024)."""

import torch
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.methods.ray import Ray
from paretosweep.methods.rule import Array, Gram, Losses, Scalarization, State


class SmoothChebyshevRule(Scalarization[State]):
    """Descends on μ·logsumexp(r ⊙ (l − b) / μ). It ends near its ray, off by a term in `mu`."""

    def __init__(self, ray: Ray, steps: int | None = None, *, mu: float = 0.1) -> None:
        super().__init__(ray, steps)
        if not mu > 0:
            raise InputError(f"mu: {mu} must be above 0.")
        self.mu = mu

    def scalar(self, losses: dict[int, Tensor]) -> Tensor:
        exponents = [(loss - self.b[i]) * (self.r[i] / self.mu) for i, loss in losses.items()]
        return self.mu * torch.stack(exponents).logsumexp(0)

    def weigh(self, state: State, losses: Losses, gram: Gram | None) -> tuple[Array, State]:
        if not losses.present.size:
            return state.weights, state
        exponents = self.r[losses.present] * (losses.values - self.b[losses.present]) / self.mu
        state.alpha = losses.expand(torch.from_numpy(exponents).softmax(0).numpy())
        return self.r * state.alpha, state
