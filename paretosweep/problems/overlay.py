"""Several images laid over each other, and a classifier with a head for each."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from paretosweep.training.problem import Problem

Corners = dict[str, tuple[int, int]]  # each item's name, and the row and column of its top left corner


def overlay(images: Tensor, labels: Tensor, corners: Corners, rows: int, seed: int) -> tuple[Tensor, Tensor]:
    """`rows` pictures, each with one random image at every corner, and a column of labels per corner."""
    generator = torch.Generator().manual_seed(seed)
    side = images.shape[-1]
    size = side + max(max(corner) for corner in corners.values())
    canvas = torch.zeros(rows, 1, size, size, dtype=images.dtype)
    columns = []
    for top, left in corners.values():
        chosen = torch.randperm(max(rows, len(images)), generator=generator)[:rows] % len(images)
        window = canvas[:, 0, top : top + side, left : left + side]
        window.copy_(torch.maximum(window, images[chosen]))
        columns.append(labels[chosen])
    return canvas, torch.stack(columns, dim=1)


class Heads(nn.Module):
    """A shared trunk and a ten-way head per item. Pixels run from 0 to `white`."""

    def __init__(self, trunk: nn.Module, features: int, items: int, white: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.white = white
        self.heads = nn.ModuleList(nn.Linear(features, 10) for _ in range(items))

    def forward(self, images: Tensor) -> Tensor:
        features = self.trunk(images.float() / self.white)
        return torch.stack([head(features) for head in self.heads], dim=1)


def mlp(pixels: int, width: int) -> nn.Module:
    """A trunk whose last layer is so narrow that the items compete for it."""
    return nn.Sequential(nn.Flatten(), nn.Linear(pixels, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))


def classification(model: Callable[[], nn.Module], names: Sequence[str], splits: list[tuple]) -> Problem:
    def losses(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {name: cross_entropy(logits[:, item], labels[:, item]) for item, name in enumerate(names)}

    def metrics(logits: Tensor, labels: Tensor) -> dict[str, float]:
        accuracies = (logits.argmax(-1) == labels).double().mean(0).tolist()
        return {f"{name}_accuracy": accuracy for name, accuracy in zip(names, accuracies, strict=True)}

    train, val, test = splits
    return Problem(model=model, train=train, val=val, test=test, losses=losses, metrics=metrics)
