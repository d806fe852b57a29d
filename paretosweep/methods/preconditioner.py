"""How far an optimiser moves for a given gradient, read from its hyperparameters and its state.

An optimiser that is not recognised counts as plain gradient descent.
"""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

RELATIVE_STEP = 0.01  # stands in for `lr=None`: it is the largest step that Adafactor chooses for itself


def group_learning_rate(group: Mapping[str, Any]) -> float:
    learning_rate = group.get("lr")
    return RELATIVE_STEP if learning_rate is None else float(learning_rate)


def largest_learning_rate(optimizers: Sequence[Optimizer]) -> float:
    return max(group_learning_rate(group) for optimizer in optimizers for group in optimizer.param_groups)


def diagonal(
    group: Mapping[str, Any],
    step: float,
    moment: Callable[[str], Tensor | float],
    gradient: Tensor,
) -> Tensor | float:
    """The diagonal P by which the optimiser multiplies a steady gradient, once it has seen `gradient`.

    `step` counts the optimiser's steps so far. `moment(key)` gives the entries of its state that
    belong to `gradient`, or zero.
    """
    momentum = group.get("momentum")
    gain = 1 / (1 - min(float(momentum), 0.999)) if isinstance(momentum, Real) else 1.0
    if not isinstance(group.get("eps"), Real):
        return gain
    if len(group.get("betas") or ()) > 1:  # the Adam family
        beta = float(group["betas"][1])
        square = (beta * moment("exp_avg_sq") + (1 - beta) * gradient**2) / (1 - beta ** (step + 1))
        square = torch.maximum(square, torch.as_tensor(moment("exp_inf")) ** 2)
    elif "centered" in group and "alpha" in group:  # RMSprop
        square = group["alpha"] * moment("square_avg") + (1 - group["alpha"]) * gradient**2
    elif "lr_decay" in group:  # Adagrad
        square = moment("sum") + gradient**2
    else:
        return gain
    return torch.where(square > 0, gain / (square.sqrt() + group["eps"]), 0.0)
