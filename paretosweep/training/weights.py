"""Weights and checkpoints as safetensors, so that reading them runs no code."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from paretosweep.errors import InputError

Weights = dict[str, Tensor]


def frozen_names(model: nn.Module) -> set[str]:
    return {name for name, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad}


def snapshot(model: nn.Module, frozen: bool = False) -> Weights:
    """A copy of what training changes (parameters and buffers), or else of the frozen parameters."""
    names = frozen_names(model)
    return {name: t.detach().clone() for name, t in model.state_dict().items() if (name in names) == frozen}


def restore(model: nn.Module, weights: Mapping[str, Tensor], source: str = "The weights") -> None:
    """Load `weights`, which may leave out frozen parameters and the second name of a tied one."""
    own = model.state_dict(keep_vars=True)
    for wrapper in ("module.", "_orig_mod."):  # what DistributedDataParallel and torch.compile put in front
        if all(name.startswith(wrapper) and name not in own for name in weights):
            weights = {name.removeprefix(wrapper): tensor for name, tensor in weights.items()}
    covered = {id(own[name]) for name in weights if name in own} | {id(own[n]) for n in frozen_names(model)}
    faults = {
        "Missing": [name for name, tensor in own.items() if id(tensor) not in covered],
        "Not in the model": [name for name in weights if name not in own],
        "Of another shape": [
            f"{name} is {tuple(tensor.shape)} but the model has {tuple(own[name].shape)}"
            for name, tensor in weights.items()
            if name in own and not nn.parameter.is_lazy(own[name]) and tensor.shape != own[name].shape
        ],
    }
    lines = [
        f"{kind}: {', '.join(names[:8])}{f' and {len(names) - 8} more' if len(names) > 8 else ''}"
        for kind, names in faults.items()
        if names
    ]
    if lines:
        advice = "Check that problem.args builds the model that they were saved from."
        raise InputError("\n".join([f"{source} do not fit the model.", *lines, advice]))
    model.load_state_dict(weights, strict=False)


def blendable(tensor: Tensor) -> bool:
    """Counters have no mean, and nor has a mask that holds infinities."""
    return (tensor.is_floating_point() or tensor.is_complex()) and bool(tensor.isfinite().all())


def blend(states: list[Weights], shares: list[float]) -> Weights:
    """The weighted mean of several models' weights. What has no mean comes from the first."""
    return {
        name: sum((state[name] * share for state, share in zip(states, shares, strict=True)), 0 * first)
        if blendable(first)
        else first
        for name, first in states[0].items()
    }


def to_bytes(weights: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: t.cpu().contiguous() for name, t in weights.items()}, metadata)


def from_bytes(data: bytes) -> Weights:
    return safetensors.torch.load(data)


def metadata(data: bytes) -> dict[str, str]:
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__", {})


def pack(state: Any) -> bytes:
    """Nested dicts, lists and tuples of tensors and JSON's types, as one safetensors file."""
    tensors: Weights = {}

    def encode(node: Any) -> Any:
        if isinstance(node, Tensor):
            tensors[str(len(tensors))] = node.detach().to_dense().to("cpu", copy=True)
            return {"tensor": [str(len(tensors) - 1), node.is_sparse]}
        if isinstance(node, Mapping):
            return {"dict": [[key, encode(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return {type(node).__name__: [encode(item) for item in node]}
        return node

    layout = bytearray(json.dumps(encode(state)).encode())
    return to_bytes(tensors | {"layout": torch.frombuffer(layout, dtype=torch.uint8)})


def unpack(data: bytes) -> Any:
    tensors = from_bytes(data)

    def decode(node: Any) -> Any:
        match node:
            case {"tensor": [key, sparse]}:
                return tensors[key].to_sparse(1) if sparse else tensors[key]
            case {"dict": items}:
                return {key: decode(value) for key, value in items}
            case {"list": items}:
                return [decode(item) for item in items]
            case {"tuple": items}:
                return tuple(decode(item) for item in items)
        return node

    return decode(json.loads(tensors["layout"].numpy().tobytes()))
