"""The model for a table: an MLP over numbers and embedded categories."""

import torch
from torch import Tensor, nn

from paretosweep.problems.table.features import Feature
from paretosweep.problems.table.options import NetworkShape
from paretosweep.problems.table.targets import Target


def output_columns(targets: dict[str, Target]) -> dict[str, int | slice]:
    """Where each target's outputs lie. All rankings share one score: that is what makes them compete."""
    columns: dict[str, int | slice] = {}
    used = 0
    score = None
    for name, target in targets.items():
        if target.kind == "group":
            continue
        if target.kind == "multiclass":
            columns[name] = slice(used, used + len(target.classes))
            used += len(target.classes)
        elif target.kind == "ranking" and score is not None:
            columns[name] = score
        else:
            columns[name] = used
            if target.kind == "ranking":
                score = used
            used += 1
    return columns


def output_width(targets: dict[str, Target]) -> int:
    return max(place.stop if isinstance(place, slice) else place + 1 for place in output_columns(targets).values())


class Network(nn.Module):
    """A row holds `leading` further numbers, and then the features in the model's order."""

    offsets: Tensor

    def __init__(self, features: list[Feature], outputs: int, shape: NetworkShape, leading: int = 0) -> None:
        super().__init__()
        sizes = [len(feature.categories) + 1 for feature in features if feature.kind == "category"]
        self.numbers = leading + sum(feature.width for feature in features if feature.kind != "category")
        self.first = nn.Linear(max(self.numbers, 1), shape.width)
        # Summed embeddings are a linear layer on one-hot codes. Each column's row 0 starts at zero,
        # so that an unseen category adds nothing, or what a missing one has learnt to add.
        self.embedding = nn.Embedding(sum(sizes), shape.width) if sizes else None
        self.register_buffer("offsets", torch.tensor([0, *sizes]).cumsum(0)[:-1], persistent=False)
        if self.embedding is not None:
            with torch.no_grad():
                self.embedding.weight.mul_(0.1)
                self.embedding.weight.index_fill_(0, self.offsets, 0)
        self.rest = nn.Sequential()
        for size in [shape.width] * (shape.depth - 1) + [outputs]:
            self.rest.extend([nn.ReLU(), nn.Dropout(shape.dropout), nn.Linear(shape.width, size)])

    def forward(self, rows: Tensor) -> Tensor:
        numbers = rows[:, : self.numbers] if self.numbers else torch.zeros_like(rows[:, :1])
        hidden = self.first(numbers)
        if self.embedding is not None:
            codes = rows[:, self.numbers :].long()
            hidden = hidden + self.embedding(codes + self.offsets).sum(1)
        return self.rest(hidden)
