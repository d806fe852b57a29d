"""A fit to data against a demand on the model."""

import math

import torch
from torch import nn
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import mlp

RADIUS = 0.06  # by which an attacker may change each pixel
TICK = 0.01  # of the finite difference in time


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = mlp(64, 24, 12)
        self.decode = mlp(6, 24, 64)

    def forward(self, pictures):
        mean, log_variance = self.encode(pictures).chunk(2, dim=1)
        variance = log_variance.exp()
        noise = torch.randn(mean.shape, generator=None if self.training else data.generator())
        rate = (mean.square() + variance - log_variance - 1).sum(1) / 2
        return self.decode(mean + noise * (log_variance / 2).exp()), rate


def rate_distortion():
    """A variational autoencoder of digits."""
    pictures, _ = data.digits()
    pictures = 1.5 * (pictures - pictures.mean(0))

    def losses(output, target):
        decoded, rate = output
        return {"distortion": F.mse_loss(decoded, target, reduction="sum") / len(target), "rate": rate.mean()}

    return ps.Problem(model=Autoencoder, losses=losses, **data.split(pictures, pictures))


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = mlp(64, 24, 10)

    def forward(self, pictures):
        size = self.layers[0].weight.norm(1) + self.layers[2].weight.norm(1)
        return self.layers(pictures), size.expand(len(pictures))


def sparsity():
    """The log loss on digits against the weights' L1 norm, in hundreds."""

    def losses(output, labels):
        logits, size = output
        return {"log_loss": F.cross_entropy(logits, labels), "size": size.mean() / 100}

    return ps.Problem(model=Sparse, losses=losses, **data.split(*data.digits()))


class Certified(nn.Module):
    """Returns the logits, the middles of their intervals under attack, and those intervals' radii."""

    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(64, 32)
        self.head = nn.Linear(32, 10)

    def forward(self, pictures):
        hidden = self.hidden(pictures)
        reach = RADIUS * self.hidden.weight.abs().sum(1)
        low = (hidden - reach).relu()
        high = (hidden + reach).relu()
        radii = F.linear((high - low) / 2, self.head.weight.abs())
        return self.head(hidden.relu()), self.head((high + low) / 2), radii


def robustness():
    """The log loss on clean digits against a bound on it under attack, by interval propagation."""

    def losses(output, labels):
        logits, middles, radii = output
        worst = middles + radii * (1 - 2 * F.one_hot(labels, 10))
        return {"clean": F.cross_entropy(logits, labels), "attacked": F.cross_entropy(worst, labels)}

    return ps.Problem(model=Certified, losses=losses, **data.split(*data.digits()))


def physics():
    """Temperatures of a body that is heated in pulses, against a law of cooling that knows of no heating."""
    random = data.generator()
    times = torch.rand(3000, generator=random)
    temperatures = 2 * torch.exp(-2 * times) + 0.4 * torch.sin(4 * math.pi * times)
    temperatures += 0.1 * torch.randn(3000, generator=random)
    moments = torch.stack([times - TICK, times + TICK], dim=1)
    phases = moments[..., None] * math.pi * torch.arange(1, 5)
    inputs = torch.cat([phases.sin(), phases.cos()], dim=2)

    def losses(output, measured):
        before, after = output[..., 0].unbind(1)
        temperature = (before + after) / 2
        slope = (after - before) / (2 * TICK)
        return {"data": F.mse_loss(temperature, measured), "residual": (slope + 2 * temperature).square().mean()}

    return ps.Problem(
        model=lambda: mlp(8, 24, 1, activation=nn.Tanh), losses=losses, **data.split(inputs, temperatures)
    )
