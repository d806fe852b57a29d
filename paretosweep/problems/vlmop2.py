"""VLMOP2: two objectives with a known, concave front."""

import torch
from torch import Tensor, nn

from paretosweep.training.problem import Problem


class Point(nn.Module):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.x = nn.Parameter((2 * torch.rand(n, dtype=torch.float64) - 1) / n**0.5)

    def forward(self) -> Tensor:
        return self.x


def problem(n: int = 20) -> Problem:
    """f1 = 1 − exp(−‖x − e/√n‖²) and f2 = 1 − exp(−‖x + e/√n‖²), with e the vector of ones."""

    def losses(x: Tensor, _: None) -> dict[str, Tensor]:
        offset = 1 / n**0.5
        return {
            "f1": 1 - torch.exp(-(x - offset).square().sum()),
            "f2": 1 - torch.exp(-(x + offset).square().sum()),
        }

    return Problem(model=lambda: Point(n), losses=losses)
