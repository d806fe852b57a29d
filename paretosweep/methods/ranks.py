"""Gradients across the ranks of the default process group."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

ABSENT, DENSE, SPARSE = range(3)


def average_over_ranks(columns: list[list[Tensor | None]], parameters: Sequence[Tensor]) -> None:
    """Replace each gradient in `columns[k]`, which belong to parameter k, by its mean over the ranks."""
    # A rank without a gradient must send zeros in the layout that the others use.
    local = [[_layout(gradient) for gradient in column] for column in columns]
    layouts = torch.tensor(local, device=parameters[0].device)
    dist.all_reduce(layouts, dist.ReduceOp.MAX)
    for k, position in layouts.nonzero().tolist():
        gradient = columns[k][position]
        if gradient is None:
            gradient = torch.zeros_like(parameters[k])
            if layouts[k, position] == SPARSE:
                gradient = gradient.to_sparse(1)
        gradient = gradient / dist.get_world_size()
        if not gradient.is_sparse:
            gradient = gradient.contiguous()  # ranks add up memory, whatever its strides
        dist.all_reduce(gradient)
        columns[k][position] = gradient


def _layout(gradient: Tensor | None) -> int:
    if gradient is None:
        return ABSENT
    return SPARSE if gradient.is_sparse else DENSE
