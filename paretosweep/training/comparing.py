"""Whether two outputs are the same but for rounding."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paretosweep.training.device import HALF
from paretosweep.training.trees import leaves

REPEATED = 1e-6  # the relative difference that the same computation may show when it is run again
FLIPPED = 0.05  # the fraction of integers, such as predicted classes, that rounding may change


def rounding_tolerance(model: nn.Module) -> float:
    """The relative difference that another batch size may cause in this model's outputs."""
    parameters = list(model.parameters())
    if any(parameter.dtype in HALF.values() for parameter in parameters):
        return 5e-2
    if all(parameter.is_cpu for parameter in parameters):
        return 1e-3
    return 1e-2  # TensorFloat-32 has ten bits of mantissa


def equal(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.layout != torch.strided or second.layout != torch.strided:
        return first.layout == second.layout and not (first.to_sparse() - second.to_sparse()).coalesce().values().any()
    return torch.equal(first.to(second.device), second)


def differ(first: Any, second: Any, tolerance: float) -> bool:
    """Whether any tensor, array or number of two trees differs by more than `tolerance`, relative to its norm."""
    left = _numeric_leaves(first)
    right = _numeric_leaves(second)
    if len(left) != len(right):
        return True
    return any(_tensors_differ(a, b, tolerance) for a, b in zip(left, right, strict=True))


def _numeric_leaves(tree: Any) -> list[Tensor]:
    found = []
    scalars = []
    for leaf in leaves(tree):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc":
            leaf = torch.from_numpy(leaf.copy())
        if isinstance(leaf, Tensor) and not leaf.is_nested:
            found.append(_entries(leaf))
        elif isinstance(leaf, int | float | np.integer | np.floating):
            scalars.append(float(leaf))
    if scalars:
        found.append(torch.tensor(scalars, dtype=torch.float64))
    return found


def _entries(tensor: Tensor) -> Tensor:
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.layout != torch.strided:  # as a dense tensor, a graph may not fit into memory
        return tensor.to_sparse().coalesce().values()
    return tensor


def _tensors_differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    if first.shape != second.shape:
        return True
    if torch.equal(first, second):
        return False
    if not (first.is_floating_point() or first.is_complex()):
        return tolerance <= REPEATED or float((first != second).float().mean()) > FLIPPED
    first = first.nan_to_num(0, 0, 0)
    second = second.nan_to_num(0, 0, 0)
    floor = 1e-3 * math.sqrt(first.numel())  # for values that are zero but for rounding
    return float((first - second).norm()) > tolerance * (float(first.norm()) + floor)
