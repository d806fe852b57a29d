"""Finds out where the rows of each output are, by comparing one call with two calls on its halves.

A shape alone cannot tell: a vector with one entry for each task may be as long as the batch, and
a sequence model may put time first.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paretosweep.training.comparing import REPEATED, differ
from paretosweep.training.trees import branch

CONSTANTS = (type(None), bool, int, float, complex, str, bytes, np.generic, enum.Enum, torch.dtype, torch.device)
PER_BATCH = "is computed from a whole batch, and has no dimension of rows"


@dataclass(frozen=True)
class Rows:
    """The rows run along `dim`, of `ndim` dimensions."""

    dim: int
    ndim: int


@dataclass(frozen=True)
class Shared:
    """The value has no rows, and is the same for every batch."""


@dataclass(frozen=True)
class Unjoinable:
    reason: str


Layout = Rows | Shared | Unjoinable
Layouts = dict[str, Layout]  # by path, as in "output['logits'][0]"


def is_list(node: Any) -> bool:
    return type(node) in (list, tuple)


def shape_of(node: Any) -> tuple[int, ...] | None:
    """A distribution holds its batch shape as a `torch.Size`, which is treated like a tensor of that shape."""
    if isinstance(node, torch.Size):
        return tuple(node)
    if isinstance(node, np.ndarray) or (isinstance(node, Tensor) and not node.is_nested):
        return tuple(node.shape)
    return None


def concatenate(parts: Sequence[Any], rows: Rows) -> Any:
    """The parts joined along their rows, or None if their other dimensions differ."""
    first = parts[0]
    if all(map(is_list, parts)):
        return type(first)(entry for part in parts for entry in part)
    shapes = []
    for part in parts:
        shape = shape_of(part)
        if shape is not None and len(shape) == rows.ndim - 1:  # squeeze() on a batch of one row
            shape = (*shape[: rows.dim], 1, *shape[rows.dim :])
        if shape is None or len(shape) != rows.ndim:
            return None
        shapes.append(shape)
    if len({shape[: rows.dim] + shape[rows.dim + 1 :] for shape in shapes}) > 1:
        return None
    if isinstance(first, torch.Size):
        total = sum(shape[rows.dim] for shape in shapes)
        return torch.Size([*shapes[0][: rows.dim], total, *shapes[0][rows.dim + 1 :]])
    shaped = [part if part.shape == shape else part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    if isinstance(first, np.ndarray):
        return np.concatenate(shaped, rows.dim)
    return torch.cat(shaped, rows.dim)


def find_layouts(path: str, whole: Any, halves: Sequence[Any], reseeded: Any, tolerance: float | None) -> Layouts:
    """The layout of each part of `whole`.

    Args:
        path: The name of `whole`.
        whole: The result of one call on some rows.
        halves: The results of calls on the two halves of those rows.
        reseeded: The result of the first call under another seed. Where it differs, the model is random.
        tolerance: How far the joined halves may be from `whole`. None compares shapes alone.
    """
    rows = _row_dimension(whole, halves)
    if rows is not None:
        joined = concatenate(halves, rows)
        if tolerance is not None and differ(whole, joined, tolerance) and not differ(whole, reseeded, tolerance / 10):
            return {path: Unjoinable("changes with the other rows of its batch")}
        return {path: rows}
    node = branch(whole)
    if node is None:
        return {path: _layout_without_rows(whole, halves)}
    others = [branch(other) for other in (*halves, reseeded)]
    if any(other is None or other.names != node.names for other in others):
        return {}  # whether it can be joined shows on the split's own batches
    layouts: Layouts = {}
    for position, name in enumerate(node.names):
        *inner_halves, inner_reseeded = (other.children[position] for other in others if other is not None)
        layouts |= find_layouts(path + name, node.children[position], inner_halves, inner_reseeded, tolerance)
    return layouts


def _row_dimension(whole: Any, halves: Sequence[Any]) -> Rows | None:
    if is_list(whole):
        grows = all(map(is_list, halves)) and len(whole) == sum(map(len, halves))
        return Rows(0, 1) if grows else None
    shape = shape_of(whole)
    sizes = [shape_of(half) for half in halves]
    if shape is None or None in sizes:
        return None
    for dim in range(len(shape)):
        rows = Rows(dim, len(shape))
        if concatenate([torch.Size(size or ()) for size in sizes], rows) == shape:
            return rows
    return None


def _layout_without_rows(whole: Any, halves: Sequence[Any]) -> Layout:
    shapes = [shape_of(value) for value in (whole, *halves)]
    if len(set(shapes)) > 1:
        return Unjoinable(f"has the shapes {shapes[1]} and {shapes[2]} on two batches, and {shapes[0]} on both at once")
    if any(differ(whole, half, REPEATED) for half in halves):
        return Unjoinable(PER_BATCH)
    return Shared()
