"""Several tasks that compete for one model."""

import torch
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import mlp, squared_errors


def shared_trunk():
    """Two overlaid digits are read through one narrow layer."""
    random = data.generator()

    def overlay(pictures, labels, rows):
        pairs = torch.randint(len(pictures), (rows, 2), generator=random)
        first, second = pictures[pairs].view(rows, 2, 8, 8).unbind(1)
        joined = torch.maximum(F.pad(first, (0, 3, 0, 1)), F.pad(second, (3, 0, 1, 0)))
        return joined.flatten(1) - 0.4, labels[pairs]

    def losses(output, target):
        left, right = F.cross_entropy(output.view(-1, 10, 2), target, reduction="none").mean(0)
        return {"left": left, "right": right}

    rows = {"train": 3000, "val": 2000, "test": 2000}
    splits = {name: overlay(*part, rows[name]) for name, part in data.split(*data.digits()).items()}
    return ps.Problem(model=lambda: mlp(99, 8, 20, activation=torch.nn.Tanh), losses=losses, **splits)


def three_targets():
    """Three properties of a wine, each in its own units, from a hidden layer of four."""
    frame = data.wine()
    targets = data.tensor(frame[["quality", "alcohol", "residual sugar"]])
    inputs = data.standardise(data.tensor(frame.drop(columns=["quality", "alcohol", "residual sugar"])))
    return ps.Problem(
        model=lambda: mlp(9, 4, 3, activation=torch.nn.Tanh),
        losses=squared_errors(["quality", "alcohol", "sugar"]),
        **data.split(inputs.clamp(-4, 4), (targets - targets.mean(0)).clamp(max=15)),
    )


def many_targets():
    """Seven related targets, with more to learn than the model can hold."""
    random = data.generator()
    inputs = torch.randn(5000, 10, generator=random)
    targets = data.smooth_functions(inputs, 7, random, hidden=24)
    targets += 0.3 * torch.randn(targets.shape, generator=random)
    names = [f"target{i}" for i in range(7)]
    return ps.Problem(model=lambda: mlp(10, 24, 7), losses=squared_errors(names), **data.split(inputs, targets))


def concave():
    """One output is drawn to two targets by losses that saturate, so a weighted sum finds only the extreme points."""
    random = data.generator()
    inputs = torch.randn(5000, 6, generator=random)
    signal = 0.5 * data.smooth_functions(inputs, 1, random)
    targets = signal + torch.tensor([1.0, -1.0]) + 0.25 * torch.randn(5000, 2, generator=random)

    def losses(output, target):
        high, low = 1 - torch.exp(-(output - target).square().mean(0))
        return {"high": high, "low": low}

    return ps.Problem(model=lambda: mlp(6, 24, 1), losses=losses, **data.split(inputs, targets))


def ranking():
    """One order of eight documents serves both clicks and purchases."""
    random = data.generator()
    documents = torch.randn(4000 * 8, 10, generator=random)
    appeal, value = data.smooth_functions(documents, 2, random).unbind(1)
    utilities = torch.stack([appeal, 0.4 * appeal + value], dim=1).view(4000, 8, 2)
    chosen = (2 * utilities + torch.randn(utilities.shape, generator=random)).argmax(1)

    def losses(output, target):
        clicks, purchases = -output[..., 0].log_softmax(1).gather(1, target).mean(0)
        return {"clicks": clicks, "purchases": purchases}

    return ps.Problem(model=lambda: mlp(10, 24, 1), losses=losses, **data.split(documents.view(4000, 8, 10), chosen))
