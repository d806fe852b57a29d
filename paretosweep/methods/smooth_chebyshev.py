"""Smooth Chebyshev scalarisation (Lin et al., ICML 2024)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.methods.base import Method


class SmoothChebyshev(Method):
    """Descends on μ·logsumexp(r ⊙ (l − b) / μ). It ends near its ray, off by a term in `mu`."""

    def __init__(self, *ray: Any, mu: float = 0.1, **loop: Any) -> None:
        super().__init__(*ray, **loop)
        if not mu > 0:
            raise InputError(f"mu: {mu} must be above 0.")
        self.mu = mu

    def needs_gram(self) -> bool:
        return self.accumulate > 1 or self.distributed  # the weights depend on the whole step's losses

    def combine(self, losses: np.ndarray, gram: np.ndarray, here: np.ndarray) -> np.ndarray:
        return self.r[here] * self._softmax(losses, here)

    def descend(self, losses: dict[int, Tensor]) -> None:
        gaps = [(loss - self.b[i]) * (self.r[i] / self.mu) for i, loss in losses.items()]
        value = self.mu * torch.stack(gaps).logsumexp(0)
        (self.scaler.scale(value) if self.scaler else value).backward()

    def review(self, losses: np.ndarray) -> np.ndarray:
        if np.isfinite(losses[-1]).all():
            self._alpha = self._softmax(losses[-1], np.arange(len(self.r)))
        return self.weights

    def _softmax(self, losses: np.ndarray, here: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.r[here] * (losses - self.b[here]) / self.mu).softmax(0).numpy()
