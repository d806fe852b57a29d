"""Small operations on gradients, which may be dense, sparse or complex."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]
REENTRANT = "CheckpointFunctionBackward"


def as_real(tensor: Tensor) -> Tensor:
    """A complex tensor as pairs of reals, which is how optimisers treat it."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def dot(gradient: Tensor | None, direction: Tensor) -> float:
    """The slope along `direction`, which is real."""
    if gradient is None:
        return 0.0
    return float((as_real(gradient) * direction).sum())


def all_finite(gradients: Iterable[Tensor | None]) -> bool:
    total = 0.0
    for gradient in gradients:
        if gradient is not None:
            entries = gradient._values() if gradient.is_sparse else gradient
            wide = torch.promote_types(entries.dtype, torch.float32)
            total += abs(entries.sum(dtype=wide).item())  # a sum is far quicker than isfinite
    return total < torch.inf


def take_gradients(parameters: Sequence[Tensor]) -> Gradients:
    """Remove each parameter's `.grad`, and return them."""
    gradients = [parameter.grad for parameter in parameters]
    for parameter in parameters:
        parameter.grad = None
    return gradients


def add_gradients(parameters: Sequence[Tensor], gradients: Gradients) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is not None:
            parameter.grad = add(parameter.grad, gradient)


def add(total: Tensor | None, gradient: Tensor) -> Tensor:
    if total is None:
        return gradient
    if total.is_sparse and not gradient.is_sparse:  # torch adds only in this order
        return gradient + total
    return total + gradient


def gradients_of(loss: Tensor, parameters: Sequence[Tensor], seed: Tensor, retain_graph: bool) -> Gradients:
    """The gradient of one loss, times `seed`. It leaves `.grad` as it is."""
    if not _uses_reentrant_checkpointing(loss):
        return torch.autograd.grad(loss, parameters, seed, retain_graph=retain_graph, allow_unused=True)
    # Reentrant checkpointing hides its parameters from autograd.grad and only fills `.grad`.
    earlier = take_gradients(parameters)
    loss.backward(seed, retain_graph=retain_graph)
    gradients = take_gradients(parameters)
    add_gradients(parameters, earlier)
    return gradients


def reached_parameters(losses: Iterable[Tensor], parameters: Sequence[Tensor]) -> Sequence[Tensor]:
    """Those of the parameters that the losses may depend on."""
    nodes = list(_graph(losses))
    if any(node.name() == REENTRANT for node in nodes):
        return parameters
    reached = {node.variable for node in nodes if hasattr(node, "variable")}
    return [parameter for parameter in parameters if parameter in reached]


def _uses_reentrant_checkpointing(loss: Tensor) -> bool:
    return any(node.name() == REENTRANT for node in _graph([loss]))


def _graph(losses: Iterable[Tensor]) -> Iterator[Any]:
    stack = [loss.grad_fn for loss in losses]
    seen = set()
    while stack:
        node = stack.pop()
        if node is None or node in seen:
            continue
        yield node
        seen.add(node)
        stack.extend(following for following, _ in node.next_functions)
