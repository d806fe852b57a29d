"""The model for a table: an MLP over numbers and embedded categories."""

import torch
from torch import Tensor, nn

from paretosweep.problems.table import features
from paretosweep.problems.table.targets import Target


def output_columns(targets: dict[str, Target]) -> dict[str, int | slice]:
    """Where each target's outputs lie. All rankings share one score: that is what makes them compete."""
    columns: dict[str, int | slice] = {}
    used, score = 0, None
    for name, target in targets.items():
        if target["kind"] == "multiclass":
            columns[name] = slice(used, used := used + len(target["classes"]))
        elif target["kind"] == "ranking" and score is not None:
            columns[name] = score
        elif target["kind"] != "group":
            columns[name], used = used, used + 1
            score = columns[name] if target["kind"] == "ranking" else score
    return columns


class Network(nn.Module):
    offsets: Tensor

    def __init__(
        self,
        fitted: list[features.Feature],
        targets: dict[str, Target],
        width: int,
        depth: int,
        dropout: float,
    ) -> None:
        super().__init__()
        sizes = [len(feature["categories"]) + 1 for feature in fitted if feature["kind"] == "category"]
        self.numbers = sum(map(features.width, fitted)) - len(sizes)
        self.first = nn.Linear(max(self.numbers, 1), width)
        # Summed embeddings are a linear layer on one-hot codes. Each column's row 0 starts at zero,
        # so that an unseen category adds nothing, or what a missing one has learnt to add.
        self.embedding = nn.Embedding(sum(sizes), width) if sizes else None
        self.register_buffer("offsets", torch.tensor([0, *sizes]).cumsum(0)[:-1], persistent=False)
        if self.embedding is not None:
            with torch.no_grad():
                self.embedding.weight.mul_(0.1).index_fill_(0, self.offsets, 0)
        outputs = max(
            place.stop if isinstance(place, slice) else place + 1 for place in output_columns(targets).values()
        )
        layers = [
            (nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, size)) for size in [*[width] * (depth - 1), outputs]
        ]
        self.rest = nn.Sequential(*(layer for group in layers for layer in group))

    def forward(self, rows: Tensor) -> Tensor:
        hidden = self.first(rows[:, : self.numbers] if self.numbers else rows[:, :1] * 0)
        if self.embedding is not None:
            hidden = hidden + self.embedding(rows[:, self.numbers :].long() + self.offsets).sum(1)
        return self.rest(hidden)
