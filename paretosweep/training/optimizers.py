"""Torch's optimisers by name, and the learning-rate schedule."""

import inspect
import math
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from paretosweep.errors import InputError, suggest
from paretosweep.training.problem import Problem
from paretosweep.training.settings import Settings

OPTIMIZERS: dict[str, Any] = {
    name.lower(): value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and issubclass(value, Optimizer) and value is not Optimizer
}
DECAY = {"linear": 1.0, "plateau": 0.4}  # the last share of the steps, over which the rate falls to zero


def build_optimizers(problem: Problem, model: nn.Module, settings: Settings) -> list[Optimizer]:
    """The named optimiser. Adam and AdamW hand sparse embeddings, which they refuse, to SparseAdam."""
    name = settings.optimizer.lower()
    if name not in OPTIMIZERS:
        raise InputError(f"train.optimizer: torch has no {settings.optimizer!r}. {suggest(name, OPTIMIZERS)}")
    if name == "lbfgs":
        raise InputError("train.optimizer: 'lbfgs' searches along one fixed loss, and there is none. Use 'adam'.")
    accepted = inspect.signature(OPTIMIZERS[name]).parameters
    for key in settings.optimizer_args:
        if key not in accepted:
            raise InputError(f"train.optimizer_args.{key}: {name} has no such argument. {suggest(key, accepted)}")

    given: list[Any] = list(problem.parameters(model) if problem.parameters else model.parameters())
    groups = given if given and isinstance(given[0], dict) else [{"params": given}]
    groups = [group | {"params": [p for p in _tensors(group["params"]) if p.requires_grad]} for group in groups]
    if not any(group["params"] for group in groups):
        raise InputError("Problem: the model has no parameter to train. At least one needs requires_grad.")
    sparse = {m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag) and m.sparse}
    apart = sparse if name in ("adam", "adamw") else set()

    def part(is_apart: bool) -> list[dict]:
        kept = [group | {"params": [p for p in group["params"] if (p in apart) == is_apart]} for group in groups]
        return [group for group in kept if group["params"]]

    arguments: dict[str, Any] = {"lr": settings.lr} | settings.optimizer_args
    fusable = all(p.is_floating_point() and p not in sparse for group in part(False) for p in group["params"])
    if name in ("adam", "adamw", "sgd") and fusable and "foreach" not in arguments:
        arguments.setdefault("fused", True)
    try:
        optimizers = [OPTIMIZERS[name](part(False), **arguments)] if part(False) else []
    except (TypeError, ValueError) as error:
        raise InputError(f"train.optimizer_args: {name} refuses {settings.optimizer_args}: {error}") from None
    if part(True):
        shared = {key: value for key, value in arguments.items() if key in ("lr", "betas", "eps")}
        optimizers.append(torch.optim.SparseAdam(part(True), **shared))
    return optimizers


def _tensors(params: Any) -> list[Any]:
    """Torch also takes one tensor, or tensors with their names."""
    return [params] if isinstance(params, torch.Tensor) else [p[1] if isinstance(p, tuple) else p for p in params]


def rate_factor(settings: Settings, step: int, steps: int) -> float:
    """What the learning rate is multiplied by at `step`, counted from 0."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    done = (step - warmup) / (steps - warmup)
    if settings.schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    return min((1 - done) / DECAY[settings.schedule], 1.0) if settings.schedule in DECAY else 1.0
