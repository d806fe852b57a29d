"""Torch's optimisers by name, and their step."""

import inspect
from collections.abc import Callable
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
# The arguments that an optimiser passes on to the one that takes the parameters it refuses.
PASSED_ON = {"adam": ("lr", "betas", "eps"), "adamw": ("lr", "betas", "eps"), "muon": ("lr", "weight_decay")}

Group = dict[str, Any]


def build_optimizers(problem: Problem, model: nn.Module, settings: Settings) -> list[Optimizer]:
    """The named optimiser, and others for the parameters that it refuses.

    Under Adam, AdamW and Muon, sparse embeddings go to SparseAdam. Under Muon, all else that is not
    a real matrix goes to AdamW.
    """
    name = _checked_name(settings)
    groups = _parameter_groups(problem, model)
    embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)]
    sparse = {embedding.weight for embedding in embeddings if embedding.sparse}

    def owner(parameter: Tensor) -> str:
        if name in PASSED_ON and parameter in sparse:
            return "sparseadam"
        if name == "muon" and (parameter.dim() != 2 or parameter.is_complex()):
            return "adamw"
        return name

    optimizers = []
    for kind in dict.fromkeys([name, "adamw", "sparseadam"]):
        own = _filtered(groups, lambda parameter, kind=kind: owner(parameter) == kind)  # type: ignore[misc]
        if not own:
            continue
        arguments = {"lr": settings.lr} | settings.optimizer_args
        if kind != name:
            accepted = inspect.signature(OPTIMIZERS[kind]).parameters
            arguments = {key: value for key, value in arguments.items() if key in PASSED_ON[name] and key in accepted}
        if _can_fuse(kind, own, arguments, sparse):
            arguments.setdefault("fused", True)
        try:
            optimizers.append(OPTIMIZERS[kind](own, **arguments))
        except (TypeError, ValueError) as error:
            raise InputError(f"train.optimizer_args: {name} refuses {settings.optimizer_args}: {error}") from None
    add_momentum_buffers(optimizers)
    return optimizers


def add_momentum_buffers(optimizers: list[Optimizer]) -> None:
    """Give fused SGD all its momentum buffers in advance.

    It would make them uninitialised, and only when all are missing. That fails after a skipped first
    step, and for a parameter whose first gradient comes late.
    """
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            if isinstance(optimizer, torch.optim.SGD) and group["fused"] and group["momentum"]:
                for parameter in group["params"]:
                    if optimizer.state[parameter].get("momentum_buffer") is None:
                        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def _checked_name(settings: Settings) -> str:
    name = settings.optimizer.lower()
    if name not in OPTIMIZERS:
        raise InputError(f"train.optimizer: torch has no {settings.optimizer!r}. {suggest(name, OPTIMIZERS)}")
    if name == "lbfgs":
        raise InputError("train.optimizer: 'lbfgs' searches along one fixed loss, and there is none. Use 'adam'.")
    accepted = inspect.signature(OPTIMIZERS[name]).parameters
    for key in settings.optimizer_args:
        if key not in accepted:
            raise InputError(f"train.optimizer_args.{key}: {name} has no such argument. {suggest(key, accepted)}")
    return name


def _parameter_groups(problem: Problem, model: nn.Module) -> list[Group]:
    given: list[Any] = list(problem.parameters(model) if problem.parameters else model.parameters())
    if not given or not isinstance(given[0], dict):
        given = [{"params": given}]
    groups = [group | {"params": _as_list(group["params"])} for group in given]
    trained = _filtered(groups, lambda parameter: parameter.requires_grad)
    if not trained:
        raise InputError("Problem: the model has no parameter to train. At least one needs requires_grad.")
    return trained


def _as_list(parameters: Any) -> list[Tensor]:
    """Torch also takes one tensor, or tensors with their names."""
    if isinstance(parameters, Tensor):
        return [parameters]
    return [entry[1] if isinstance(entry, tuple) else entry for entry in parameters]


def _filtered(groups: list[Group], keep: Callable[[Tensor], bool]) -> list[Group]:
    filtered = [group | {"params": list(filter(keep, group["params"]))} for group in groups]
    return [group for group in filtered if group["params"]]


def _can_fuse(kind: str, groups: list[Group], arguments: dict[str, Any], sparse: set[Tensor]) -> bool:
    if kind not in ("adam", "adamw", "sgd") or "foreach" in arguments:
        return False
    if any((arguments | group).get("dampening") for group in groups):  # its momentum does not start from zero
        return False
    return all(p.is_floating_point() and p not in sparse for group in groups for p in group["params"])


def take_step(
    optimizers: list[Optimizer], parameters: list[Tensor], scaler: torch.amp.GradScaler | None, clip: float | None
) -> None:
    """Step along the gradients, and clear them."""
    if scaler:
        _scaled_step(optimizers, parameters, scaler, clip)
    else:
        if clip:
            _clip(parameters, clip)
        for optimizer in optimizers:
            optimizer.step()
    for parameter in parameters:
        parameter.grad = None


def _scaled_step(
    optimizers: list[Optimizer], parameters: list[Tensor], scaler: torch.amp.GradScaler, clip: float | None
) -> None:
    active = list(filter(_has_gradient, optimizers))  # the scaler refuses an optimiser without gradients
    if not active:
        return
    if clip:
        for optimizer in active:
            scaler.unscale_(optimizer)
        _clip(parameters, clip)
    for optimizer in active:
        scaler.step(optimizer)
    scaler.update()


def _has_gradient(optimizer: Optimizer) -> bool:
    return any(parameter.grad is not None for group in optimizer.param_groups for parameter in group["params"])


def _clip(parameters: list[Tensor], limit: float) -> None:
    """Clip the gradient's norm. Torch's own function refuses sparse gradients."""
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad.values())
        else:
            gradients.append(parameter.grad)
    if gradients:
        factor = limit / (nn.utils.get_total_norm(gradients) + 1e-6)
        torch._foreach_mul_(gradients, factor.clamp(max=1))
