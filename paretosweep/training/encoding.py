"""Nested values as JSON plus dense tensors, which is what safetensors can hold. Nothing is pickled."""

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from paretosweep.errors import InputError

COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "Size": torch.Size}
MAPPINGS: dict[str, Any] = {"OrderedDict": collections.OrderedDict, "Counter": collections.Counter}


@functools.cache
def _safetensors_knows(dtype: torch.dtype) -> bool:
    try:
        safetensors.torch.load(safetensors.torch.save({"sample": torch.empty(1, dtype=dtype)}))
    except (KeyError, RuntimeError, safetensors.SafetensorError):
        return False
    return True


def is_dense(value: Any) -> bool:
    """Whether safetensors can store this value as it is."""
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_quantized:
        return False
    return _safetensors_knows(value.dtype)


def encode(value: Any, tensors: dict[str, Tensor], name: str) -> Any:
    """`value` in JSON's types. Its tensors are added to `tensors`. `name` is for the error message."""

    def inner(child: Any) -> Any:
        return encode(child, tensors, name)

    kind = type(value).__name__
    if isinstance(value, Tensor):
        return _encode_tensor(value.detach(), tensors, inner)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OV":
        array = [value.dtype.str, list(value.shape), inner(value.tobytes())]
        return {"array" if isinstance(value, np.ndarray) else "scalar": array}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        items = [[inner(key), encode(child, tensors, f"{name}[{key!r}]")] for key, child in value.items()]
        return {kind if kind in MAPPINGS else "dict": items}
    if type(value) in COLLECTIONS.values():
        return {kind: [inner(child) for child in value]}
    if isinstance(value, collections.deque):
        return {"deque": [inner(list(value)), value.maxlen]}
    if isinstance(value, bytes):
        return {"bytes": inner(torch.from_numpy(np.frombuffer(value, np.uint8).copy()))}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, torch.dtype | torch.layout):
        return {"torch": str(value).removeprefix("torch.")}
    raise InputError(
        f"{name} is of type {kind}, which cannot be stored without pickle. Let get_extra_state return tensors, "
        "arrays, numbers and strings, in dicts, lists or tuples."
    )


def _encode_tensor(tensor: Tensor, tensors: dict[str, Tensor], inner: Callable[[Any], Any]) -> Any:
    is_embedding_gradient = tensor.is_sparse and tensor.sparse_dim() == 1 and tensor.dim() == 2
    if is_dense(tensor) or is_embedding_gradient:
        key = str(len(tensors))
        tensors[key] = tensor.to_dense().resolve_conj().to("cpu", copy=True).contiguous()
        return {"tensor": [key, tensor.is_sparse]}
    if tensor.is_sparse:
        return {"coo": inner([tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()])}
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = [tensor.crow_indices(), tensor.col_indices()]
        return {"compressed": inner([*parts, tensor.values(), tensor.shape, tensor.layout])}
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        parts = [tensor.ccol_indices(), tensor.row_indices()]
        return {"compressed": inner([*parts, tensor.values(), tensor.shape, tensor.layout])}
    if tensor.is_quantized and tensor.qscheme() == torch.per_tensor_affine:
        return {"quantized": inner([tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point()])}
    if tensor.is_quantized:
        grid = [tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()]
        return {"quantized_channels": inner([tensor.int_repr(), *grid])}
    raw = tensor.resolve_conj().contiguous().reshape(-1).view(torch.uint8)
    return {"raw": inner([raw, tensor.dtype, tensor.shape])}


def decode(node: Any, tensors: Mapping[str, Tensor]) -> Any:
    """The inverse of `encode`. Malformed input raises KeyError, TypeError, ValueError or RuntimeError."""
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](decode(child, tensors) for child in content)
    if kind == "dict" or kind in MAPPINGS:
        items = {decode(key, tensors): decode(child, tensors) for key, child in content}
        return MAPPINGS.get(kind, dict)(items)
    match kind, decode(content, tensors):
        case "tensor", [key, sparse]:
            return tensors[key].to_sparse(1) if sparse else tensors[key]
        case (("array" | "scalar"), [dtype, shape, data]):
            array = np.frombuffer(decode(data, tensors), dtype).reshape(shape).copy()
            return array if kind == "array" else array[()]
        case "deque", [children, limit]:
            return collections.deque(decode(children, tensors), limit)
        case "bytes", data:
            return data.numpy().tobytes()
        case "complex", [real, imaginary]:
            return complex(real, imaginary)
        case "torch", name if isinstance(vars(torch)[name], torch.dtype | torch.layout):
            return vars(torch)[name]
        case "coo", [indices, values, shape, coalesced]:
            return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=coalesced, check_invariants=True)
        case "compressed", [*parts, layout]:
            return torch.sparse_compressed_tensor(*parts, layout=layout, check_invariants=True)  # type: ignore[misc]
        case "quantized", parts:
            return torch._make_per_tensor_quantized_tensor(*parts)
        case "quantized_channels", parts:
            return torch._make_per_channel_quantized_tensor(*parts)
        case "raw", [data, dtype, shape]:
            return data.view(dtype).reshape(shape)
    raise ValueError(f"unknown entry {kind!r}")
