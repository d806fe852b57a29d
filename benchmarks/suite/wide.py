"""Models that can learn their training rows by heart, as most deep networks can."""

import pandas as pd
import torch
from torch import nn
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import group_mean, mlp, squared_errors


def noisy_digits(noise):
    pictures, labels = data.digits()
    return pictures - 0.3 + noise * torch.randn(pictures.shape, generator=data.generator()), labels


def two_targets():
    """A wine's quality and its acidity, from two wide layers."""
    frame = data.wine()
    names = ["quality", "pH"]
    inputs = data.standardise(data.tensor(frame.drop(columns=names))).clamp(-4, 4)
    targets = data.standardise(data.tensor(frame[names]))
    return ps.Problem(
        model=lambda: mlp(10, 48, 48, 2), losses=squared_errors(names), **data.split(inputs, targets, train=0.3)
    )


def autoencoder():
    """Eight numbers both describe a noisy digit and name it. The two losses differ about tenfold."""
    pictures, labels = noisy_digits(0.2)

    def model():
        return nn.Sequential(mlp(64, 48, 8), nn.Linear(8, 64 + 10))

    def losses(output, target):
        decoded, logits = output.split([64, 10], dim=1)
        error = (decoded - target[:, :64]).square().sum(1).mean()
        return {"reconstruction": error, "log_loss": F.cross_entropy(logits, target[:, 64].long())}

    targets = torch.cat([pictures, labels[:, None]], dim=1)
    return ps.Problem(model=model, losses=losses, **data.split(pictures, targets, train=0.4))


def mirrored():
    """Noisy digits, a quarter of them mirrored, read by a network with BatchNorm."""
    pictures, labels = noisy_digits(0.25)
    is_mirrored = torch.arange(len(labels)) % 4 == 0
    pictures[is_mirrored] = pictures[is_mirrored].view(-1, 8, 8).flip(2).flatten(1)

    def model():
        return nn.Sequential(nn.Linear(64, 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Linear(48, 10))

    def losses(output, target):
        errors = F.cross_entropy(output, target[:, 0], reduction="none")
        group = target[:, 1].float()
        return {"plain": group_mean(errors, 1 - group), "mirrored": group_mean(errors, group)}

    targets = torch.stack([labels, is_mirrored.long()], dim=1)
    return ps.Problem(model=model, losses=losses, **data.split(pictures, targets, train=0.4))


def riders():
    """Casual and registered riders in an hour, in hundreds, from three layers and few rows."""
    frame = data.bike()
    columns = ["yr", "mnth", "hr", "weekday", "workingday", "weathersit", "temp", "hum", "windspeed"]
    names = ["casual", "registered"]
    splits = data.split(data.standardise(data.tensor(frame[columns])), data.tensor(frame[names]) / 100, train=0.1)
    return ps.Problem(model=lambda: mlp(9, 32, 32, 32, 2), losses=squared_errors(names), **splits)


def three_labels():
    """Three noisy labels of one row, from a wide layer with dropout."""
    random = data.generator()
    inputs = torch.randn(6000, 12, generator=random)
    logits = 3 * data.smooth_functions(inputs, 3, random, hidden=32)
    labels = torch.bernoulli(logits.sigmoid(), generator=random)

    def model():
        return nn.Sequential(nn.Linear(12, 64), nn.GELU(), nn.Dropout(0.1), nn.Linear(64, 3))

    def losses(output, target):
        errors = F.binary_cross_entropy_with_logits(output, target, reduction="none").mean(0)
        return dict(zip(("first", "second", "third"), errors, strict=True))

    return ps.Problem(model=model, losses=losses, **data.split(inputs, labels, train=0.25))


def recidivism():
    """COMPAS: the log loss on those who offend again against that on the others, from two wide layers."""
    frame = pd.read_csv(data.public_file("compas/compas.csv"))
    features = pd.get_dummies(frame.drop(columns=["is_recid", "two_year_recid"]))
    inputs = data.standardise(data.tensor(features)).clamp(-4, 4)

    def losses(output, label):
        errors = F.binary_cross_entropy_with_logits(output[:, 0], label, reduction="none")
        return {"misses": group_mean(errors, label), "false_alarms": group_mean(errors, 1 - label)}

    splits = data.split(inputs, data.tensor(frame["two_year_recid"]), train=0.2)
    return ps.Problem(model=lambda: mlp(inputs.shape[1], 48, 48, 1), losses=losses, **splits)
