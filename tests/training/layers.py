"""Layers of width 16 whose state is more than trained tensors."""

import numpy as np
import torch
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrizations

WIDTH = 16


def linear():
    return nn.Linear(WIDTH, WIDTH)


class PeakScaler(nn.Module):
    """Divides by the largest value that it has seen, in either mode."""

    def __init__(self, persistent=True):
        super().__init__()
        self.register_buffer("peak", torch.ones(()), persistent=persistent)

    def forward(self, x):
        self.peak = torch.maximum(self.peak, x.detach().abs().max())
        return 3 * x / self.peak


class Centring(nn.Module):
    """Subtracts a running mean, which is a frozen parameter that changes without a gradient."""

    def __init__(self):
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(WIDTH), requires_grad=False)

    def forward(self, x):
        if self.training:
            self.centre.data.lerp_(x.detach().mean(0) + 0.5, 0.1)
        return x - self.centre


class MergedAdapter(nn.Module):
    """Adds a low-rank update to its frozen weight in `eval`. Its `train` returns nothing."""

    def __init__(self):
        super().__init__()
        self.base = linear().requires_grad_(False)
        self.down = nn.Parameter(0.3 * torch.randn(2, WIDTH))
        self.up = nn.Parameter(0.3 * torch.randn(WIDTH, 2))
        self.merged = False

    def train(self, mode=True):
        super().train(mode)
        if self.merged == mode:
            sign = -1 if mode else 1
            self.base.weight.data.add_((self.up @ self.down).detach(), alpha=sign)
            self.merged = not mode

    def forward(self, x):
        if self.merged:
            return self.base(x)
        return self.base(x) + x @ self.down.T @ self.up.T


class ExtraState(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = {"calls": np.int64(0), "shift": np.zeros(WIDTH, np.float32), "gains": [torch.ones(WIDTH)]}

    def get_extra_state(self):
        return self.memory

    def set_extra_state(self, state):
        self.memory = state

    def forward(self, x):
        if self.training:
            self.memory["calls"] += 1
            self.memory["shift"] += 0.01
            self.memory["gains"][0].mul_(0.99)
        gain = self.memory["gains"][0].clone()
        return gain * x + torch.tensor(self.memory["shift"]) + 0.01 * int(self.memory["calls"])


class SparseMixer(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.register_buffer("mix", torch.eye(WIDTH).to_sparse(layout=layout))

    def forward(self, x):
        if self.training:  # it gains entries
            dense = self.mix.to_dense()
            dense[0, torch.randint(WIDTH, ())] += 0.02
            self.mix = dense.to_sparse(layout=self.mix.layout)
        return x @ self.mix.to_dense()


class GrowingMemory(nn.Module):
    """Its buffer is None at first, and gains a row with each training batch."""

    def __init__(self):
        super().__init__()
        self.register_buffer("means", None)

    def forward(self, x):
        if self.training:
            latest = x.detach().mean(0, keepdim=True)
            self.means = latest if self.means is None else torch.cat([self.means, latest])
        return x if self.means is None else x - self.means.mean(0)


class RandomMask(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.ones(WIDTH))

    def forward(self, x):
        if self.training:
            self.mask = (torch.rand(WIDTH) > 0.1).float()
        return x * self.mask


def quantised():
    layers = nn.Sequential(linear())
    layers.qconfig = quantization.get_default_qat_qconfig("x86")
    return quantization.prepare_qat(layers)


LAYERS = {
    "batch norm": lambda: nn.BatchNorm1d(WIDTH),
    "batch norm left in eval mode": lambda: nn.BatchNorm1d(WIDTH).eval(),
    "dropout": lambda: nn.Dropout(0.1),
    "frozen": lambda: linear().requires_grad_(False),
    "spectral norm": lambda: parametrizations.spectral_norm(linear()),
    "spectral norm by hook": lambda: nn.utils.spectral_norm(linear()),
    "weight norm": lambda: parametrizations.weight_norm(linear()),
    "weight norm by hook": lambda: nn.utils.weight_norm(linear()),
    "orthogonal": lambda: parametrizations.orthogonal(linear()),
    "observer": PeakScaler,
    "non-persistent observer": lambda: PeakScaler(persistent=False),
    "moving frozen parameter": Centring,
    "merged adapter": MergedAdapter,
    "extra state": ExtraState,
    "sparse coo": lambda: SparseMixer(torch.sparse_coo),
    "sparse csr": lambda: SparseMixer(torch.sparse_csr),
    "growing buffer": GrowingMemory,
    "mask": RandomMask,
    "quantisation": quantised,
}
