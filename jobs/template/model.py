"""Accuracy against fairness, on made-up loans. Replace the data, the model and the losses with your own."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import paretosweep as ps


def loans(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    group = torch.rand(rows, generator=generator) < 0.4
    x = torch.randn(rows, 8, generator=generator)
    x[:, 0] += 1.5 * group
    noise = 0.5 * torch.randn(rows, generator=generator)
    repaid = x[:, 0] + x[:, 1] * x[:, 2] + x[:, 3] + noise > 0.5
    return x, {"repaid": repaid.float(), "group": group}


def gap(rates, group):
    return (rates[group].mean() - rates[~group].mean()).abs()


def losses(output, target):
    """What is minimised: differentiable scalars, by name."""
    return {
        "error": binary_cross_entropy_with_logits(output[:, 0], target["repaid"]),
        "gap": gap(output[:, 0].sigmoid(), target["group"]),
    }


def metrics(output, target):
    """What you judge a model by. It gets a whole split, and need not be differentiable."""
    approved = (output[:, 0] > 0).float()
    return {
        "accuracy": (approved == target["repaid"]).float().mean(),
        "rate_gap": gap(approved, target["group"]),
    }


def problem(width=32):
    return ps.Problem(
        model=lambda: nn.Sequential(nn.Linear(8, width), nn.ReLU(), nn.Linear(width, 1)),
        train=loans(12_000, seed=0),
        val=loans(4_000, seed=1),
        test=loans(4_000, seed=2),
        calibration=loans(8_000, seed=3),  # optional: `pick --where` certifies its bounds on these rows
        losses=losses,
        metrics=metrics,
    )
