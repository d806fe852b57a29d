"""A fit to data against a demand on the model."""

import math

import torch
from torch import nn
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import mlp

RADIUS = 0.35  # by which an attacker may change each feature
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


class Attacked(nn.Module):
    """Returns the logits of the rows as they are, and after one signed gradient step against the model."""

    def __init__(self):
        super().__init__()
        self.layers = mlp(20, 16, 1)

    def forward(self, rows):
        features = rows[:, :-1]
        signs = rows[:, -1:]
        first, _, second = self.layers
        with torch.no_grad():
            slope = ((first(features) > 0) * second.weight) @ first.weight
        attacked = features - RADIUS * signs * slope.sign()
        return self.layers(torch.stack([features, attacked], dim=1))[..., 0]


def robustness():
    """The log loss on clean rows against that under attack. Weak features help the one and harm the other."""
    random = data.generator()
    signs = torch.randn(6000, 1, generator=random).sign()
    strengths = torch.cat([torch.tensor([0.8, 0.6]), torch.linspace(0.4, 0.1, 18)])
    features = signs * strengths + torch.randn(6000, 20, generator=random)

    def losses(output, target):
        clean, attacked = F.softplus(-target * output).mean(0)
        return {"clean": clean, "attacked": attacked}

    return ps.Problem(model=Attacked, losses=losses, **data.split(torch.cat([features, signs], dim=1), signs))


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


def intervals():
    """An interval for a wine's alcohol: its width against the distance by which it misses."""
    frame = data.wine()
    inputs = data.standardise(data.tensor(frame.drop(columns="alcohol"))).clamp(-4, 4)

    def losses(output, alcohol):
        radius = F.softplus(output[:, 1])
        miss = ((output[:, 0] - alcohol).abs() - radius).relu()
        return {"width": 2 * radius.mean(), "miss": miss.mean()}

    alcohol = data.standardise(data.tensor(frame["alcohol"]))
    return ps.Problem(model=lambda: mlp(11, 24, 2), losses=losses, **data.split(inputs, alcohol))
