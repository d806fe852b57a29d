"""A running mean of a model's weights, which takes the place of the learning rate's last decay."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from paretosweep.training import weights

POWER = 4  # the weights after step t count by about t to this power
SAMPLES = 64  # at least this many steps enter the mean, and under twice as many


class Average:
    """Of the parameters that are trained, and of buffers such as BatchNorm's statistics."""

    def __init__(self, model: nn.Module, steps: int) -> None:
        self.model, self.every = model, max(steps // SAMPLES, 1)
        self.mean: weights.Weights = {}

    def update(self, step: int) -> None:
        """Take in the weights after `step`, counted from 1."""
        if step % self.every:
            return
        if self.mean:
            live, share = self.model.state_dict(), (POWER + 1) / (step // self.every + POWER)
            torch._foreach_lerp_(list(self.mean.values()), [live[n].to(t.dtype) for n, t in self.mean.items()], share)
        else:  # in half precision, most updates would be rounded away
            first = weights.snapshot(self.model).items()
            self.mean = {n: t.to(torch.promote_types(t.dtype, torch.float32)) for n, t in first if weights.blendable(t)}

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Within this block the model holds the mean."""
        live = weights.snapshot(self.model)
        weights.restore(self.model, live | self.mean)
        try:
            yield
        finally:
            weights.restore(self.model, live)


def crossing(first: Sequence[float], second: Sequence[float]) -> float:
    """How far from one model to another the largest gap is lowest, if the gaps change evenly on the way."""
    if not np.isfinite(second).all():
        return 0.0
    way = np.linspace(first, second, 21)
    return float(way.max(axis=1).argmin() / (len(way) - 1))
