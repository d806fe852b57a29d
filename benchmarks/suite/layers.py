"""What the problems' models and losses have in common."""

import itertools

from torch import nn


def mlp(*widths, activation=nn.ReLU):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


def group_mean(values, member):
    """The mean over the rows in which `member` is 1."""
    return values @ member / member.sum().clamp(min=1)


def squared_errors(names):
    """A `losses` function with one objective for each column."""

    def losses(output, target):
        return dict(zip(names, (output - target).square().mean(0), strict=True))

    return losses
