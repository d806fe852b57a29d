"""Copies of a model's state, and their bytes. They are safetensors, so reading them runs no code."""

import base64
import collections
import contextlib
import copy
import json
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.training.encoding import decode, encode, is_dense
from paretosweep.training.trees import map_leaves

Weights = dict[str, Any]  # a state dict: mostly dense tensors, but extra state can be anything

# Entries that `restore` takes beside those of a state dict.
NON_PERSISTENT = "paretosweep.non_persistent"  # non-persistent buffers that training changed, by name
CREATED = "paretosweep.created"  # the names of buffers that a new model does not have yet

PACKED = "paretosweep.packed"  # in a file: all entries that are not dense tensors
HEADER_LIMIT = 32 << 20  # bytes. Safetensors refuses a header of over 100 MB.


def frozen_names(model: nn.Module) -> set[str]:
    state = model.state_dict(keep_vars=True)
    return {name for name, value in state.items() if isinstance(value, nn.Parameter) and not value.requires_grad}


def copy_of(value: Any) -> Any:
    return map_leaves(lambda leaf: leaf.detach().clone() if isinstance(leaf, Tensor) else copy.deepcopy(leaf), value)


def snapshot(model: nn.Module, without: Container[str] = ()) -> Weights:
    """A copy of the model's state dict."""
    return {name: copy_of(value) for name, value in model.state_dict().items() if name not in without}


def restore(model: nn.Module, weights: Mapping[str, Any], source: str = "The weights") -> None:
    """Load `weights`, which may leave out frozen parameters and the second name of a tied one.

    Buffers take the shapes that they have in `weights`.
    """
    weights = dict(weights)
    non_persistent = weights.pop(NON_PERSISTENT, {})
    for name in weights.pop(CREATED, ()):
        set_buffer(model, name, weights[name])
    own = model.state_dict(keep_vars=True)
    for wrapper in ("module.", "_orig_mod."):  # what DistributedDataParallel and torch.compile put in front
        if all(name.startswith(wrapper) and name not in own for name in weights):
            weights = {name.removeprefix(wrapper): value for name, value in weights.items()}
    _require_fit(own, weights, source)

    buffers = dict(model.named_buffers(remove_duplicate=False))
    state = collections.OrderedDict(weights)
    state._metadata = getattr(own, "_metadata", None)  # type: ignore[attr-defined]  # the modules' versions
    for name, value in weights.items():
        if name in buffers and not can_copy(buffers[name], value):
            set_buffer(model, name, value)
        elif name.endswith("_extra_state"):  # the module may keep it, and change it in place
            state[name] = copy_of(value)
    model.load_state_dict(state, strict=False)
    for name, value in non_persistent.items():
        set_buffer(model, name, value)


def can_copy(target: Tensor, source: Tensor) -> bool:
    """Whether `target.copy_(source)` makes the two equal."""
    if nn.parameter.is_lazy(target):
        return True
    if target.layout != torch.strided or source.layout != torch.strided or target.shape != source.shape:
        return False
    return not any(stride == 0 and size > 1 for stride, size in zip(target.stride(), target.shape, strict=True))


def set_buffer(model: nn.Module, name: str, value: Tensor) -> None:
    owner, _, attribute = name.rpartition(".")
    module = model.get_submodule(owner)
    current = getattr(module, attribute, None)
    if current is None:
        current = next(model.parameters(), value)
    module._buffers[attribute] = value.to(current.device, copy=True)


def _require_fit(own: Weights, weights: Weights, source: str) -> None:
    given = {id(own[name]) for name in weights if name in own}
    parameters = {name: value for name, value in own.items() if isinstance(value, nn.Parameter)}
    given |= {id(parameter) for parameter in parameters.values() if not parameter.requires_grad}
    faults = {
        "Missing": [name for name, value in own.items() if id(value) not in given],
        "Not in the model": [name for name in weights if name not in own],
        "Of another shape": [
            f"{name} is {tuple(weights[name].shape)} but the model has {tuple(parameter.shape)}"
            for name, parameter in parameters.items()
            if name in weights and not nn.parameter.is_lazy(parameter) and weights[name].shape != parameter.shape
        ],
    }
    lines = []
    for kind, names in faults.items():
        if names:
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            lines.append(f"{kind}: {', '.join(names[:8])}{more}")
    if lines:
        advice = "Check that problem.args builds the model that they were saved from."
        raise InputError("\n".join([f"{source} do not fit the model.", *lines, advice]))


def to_bytes(weights: Mapping[str, Any], metadata: dict[str, str] | None = None) -> bytes:
    """A safetensors file. Dense tensors keep their names, and all other entries go into its metadata."""
    dense: dict[str, Tensor] = {}
    others = {}
    storages = set()
    for name, value in weights.items():
        if not is_dense(value):
            others[name] = value
            continue
        tensor = value.detach().resolve_conj().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        dense[name] = tensor.clone() if storage in storages else tensor  # safetensors refuses shared memory
        storages.add(storage)
    if others:
        packed = pack(others)
        if len(packed) <= HEADER_LIMIT:
            metadata = (metadata or {}) | {PACKED: base64.b64encode(packed).decode()}
        else:
            dense[PACKED] = _as_tensor(packed)
    return safetensors.torch.save(dense, metadata)


def from_bytes(data: bytes, source: str) -> Weights:
    """The inverse of `to_bytes`. `source` names the file if it is damaged."""
    with _reading(source):
        weights: Weights = safetensors.torch.load(data)
        header = _header_metadata(data)
        if PACKED in header:
            weights |= _unpack(base64.b64decode(header[PACKED]))
        elif PACKED in weights:
            weights |= _unpack(weights.pop(PACKED).numpy().tobytes())
    return weights


def metadata(data: bytes, source: str = "The weights file") -> dict[str, str]:
    """The metadata that was passed to `to_bytes`."""
    with _reading(source):
        return {key: value for key, value in _header_metadata(data).items() if key != PACKED}


def pack(state: Any) -> bytes:
    """Any nested state, such as a checkpoint, as one safetensors file."""
    tensors: dict[str, Tensor] = {}
    layout = json.dumps(encode(state, tensors, "state"))
    return safetensors.torch.save(tensors | {"layout": _as_tensor(layout.encode())})


def unpack(data: bytes, source: str) -> Any:
    """The inverse of `pack`. `source` names the file if it is damaged."""
    with _reading(source):
        return _unpack(data)


def _unpack(data: bytes) -> Any:
    tensors = safetensors.torch.load(data)
    layout = json.loads(tensors["layout"].numpy().tobytes())
    return decode(layout, tensors)


def _as_tensor(data: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(data, np.uint8).copy())


def _header_metadata(data: bytes) -> dict[str, str]:
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length]).get("__metadata__") or {}


@contextlib.contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged, or is not a safetensors file ({error}). "
            "Restore it from a copy, or train this model again in a new sweep."
        ) from None
