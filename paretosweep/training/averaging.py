"""A running mean of a model's weights, which takes the place of the learning rate's last decay."""

import contextlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from paretosweep.training.interpolation import averaged_names, has_mean, refit_spectral_norms
from paretosweep.training.model_state import ModelState

POWER = 4  # the weights after step t count by about t to this power
SAMPLES = 64  # at least this many steps enter the mean, and under twice as many


class Average:
    """The mean of the trained parameters and of normalisation statistics."""

    def __init__(self, model: nn.Module, steps: int) -> None:
        self.model = model
        self.every = max(steps // SAMPLES, 1)
        self.mean: dict[str, Tensor] = {}

    def update(self, step: int) -> None:
        """Take in the weights after `step`, counted from 1."""
        if step % self.every:
            return
        live = self.model.state_dict()
        if not self.mean or any(live[name].shape != mean.shape for name, mean in self.mean.items()):
            self.load(live)
            return
        fraction = (POWER + 1) / (step // self.every + POWER)
        latest = [live[name].to(mean.dtype) for name, mean in self.mean.items()]
        torch._foreach_lerp_(list(self.mean.values()), latest, fraction)

    def load(self, state: Mapping[str, Tensor]) -> None:
        """Start from a copy of these values."""
        live = self.model.state_dict()
        self.mean = {}
        for name in sorted(averaged_names(self.model) & state.keys()):
            if has_mean(state[name]):
                dtype = torch.promote_types(state[name].dtype, torch.float32)  # half would round most updates away
                self.mean[name] = state[name].to(live[name].device, dtype, copy=True)

    @contextlib.contextmanager
    def applied(self, state: ModelState) -> Iterator[None]:
        """Within this block the model holds the mean."""
        live = state.capture()
        try:
            if self.mean:
                state.load(live | self.mean)
                refit_spectral_norms(self.model)
            yield
        finally:
            state.load(live)
