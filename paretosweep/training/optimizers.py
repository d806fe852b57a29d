"""Torch's optimisers by name, their step, and the learning-rate schedule."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn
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
    """What the learning rate is multiplied by at `step`, counted from 0. Averaging replaces the second half."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    done = (step - warmup) / (steps - warmup) / (2 if settings.average else 1)
    if settings.schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    return min((1 - done) / DECAY[settings.schedule], 1.0) if settings.schedule in DECAY else 1.0


def take_step(
    optimizers: list[Optimizer], parameters: list[Tensor], scaler: torch.amp.GradScaler | None, clip: float | None
) -> None:
    """Step along the gradients, and clear them."""
    if scaler:  # which refuses an optimiser without gradients
        optimizers = [o for o in optimizers if any(p.grad is not None for g in o.param_groups for p in g["params"])]
    if clip:
        for optimizer in optimizers if scaler else ():
            scaler.unscale_(optimizer)  # type: ignore[union-attr]
        _clip(parameters, clip)
    for optimizer in optimizers:
        scaler.step(optimizer) if scaler else optimizer.step()
    if scaler and optimizers:
        scaler.update()
    for parameter in parameters:
        parameter.grad = None


def _clip(parameters: list[Tensor], limit: float) -> None:
    """Clip the gradient's norm; torch's own function refuses sparse gradients."""
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
    gradients = [p.grad.values() if p.grad.is_sparse else p.grad for p in parameters if p.grad is not None]
    if gradients:
        torch._foreach_mul_(gradients, (limit / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1))
