"""The problem's losses and metrics, as plain numbers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from paretosweep.errors import InputError
from paretosweep.training.problem import Problem
from paretosweep.training.splits import Batch


@torch.no_grad()
def score(problem: Problem, gathered: Batch, with_metrics: bool = True) -> dict[str, float]:
    """The objectives, and the metrics if they are wanted."""
    values = {}
    if problem.summary is None:
        values = as_numbers("losses", _losses(problem, gathered))
    if problem.metrics is not None and (with_metrics or problem.summary):
        metrics = as_numbers("metrics", problem.metrics(*gathered))
        require_other_names(values, metrics)
        values |= metrics
    return values


def require_other_names(losses: Mapping[str, Any], metrics: Mapping[str, Any]) -> None:
    twice = sorted(losses.keys() & metrics.keys())
    if twice:
        raise InputError(f"metrics: {twice[0]!r} is also the name of a loss. Rename one of them.")


def needs_autograd(error: RuntimeError) -> bool:
    """Whether this is how torch refuses a derivative under `no_grad`."""
    return any(words in str(error) for words in ("require grad", "requires_grad", "require gradient"))


def _losses(problem: Problem, gathered: Batch) -> Any:
    try:
        return problem.losses_of(*gathered)
    except RuntimeError as error:
        if not needs_autograd(error):
            raise
        raise InputError(
            "losses: it takes a derivative, but in evaluation it gets outputs without a graph, even under "
            "torch.enable_grad(). Take the derivative in the model's forward, or give a `step`."
        ) from error


def as_numbers(source: str, values: Any) -> dict[str, float]:
    if not isinstance(values, Mapping):
        raise InputError(f"{source}: got a {type(values).__name__}. Return a dict from names to values.")
    for name, value in values.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"{source}: the name {name!r} must be a non-empty string.")
        shape = tuple(np.shape(value))
        if math.prod(shape) != 1:
            raise InputError(f"{source}: {name!r} has shape {shape}. Make it a scalar, as with .mean().")
    return {name: float(value.item() if hasattr(value, "item") else value) for name, value in values.items()}
