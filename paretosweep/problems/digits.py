"""Two overlaid handwritten digits, from scikit-learn's copy of the UCI set (Alpaydin and Kaynak)."""

import torch
from sklearn.datasets import load_digits

from paretosweep.problems.overlay import Heads, classification, mlp, overlay
from paretosweep.training.problem import Problem

CORNERS = {"left": (0, 0), "right": (2, 2)}
SPLIT_ROWS = (20_000, 3_000, 3_000)


def sources() -> tuple[torch.Tensor, ...]:
    """The source images of train, val and test. They are split before any is overlaid."""
    generator = torch.Generator().manual_seed(0)
    return torch.randperm(1797, generator=generator).split([1197, 300, 300])


def problem(width: int = 6) -> Problem:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.uint8)
    labels = torch.tensor(digits.target)
    splits = [
        overlay(images[source], labels[source], CORNERS, rows, seed=0)
        for source, rows in zip(sources(), SPLIT_ROWS, strict=True)
    ]
    return classification(lambda: Heads(mlp(100, width), width, 2, white=16), list(CORNERS), splits)
