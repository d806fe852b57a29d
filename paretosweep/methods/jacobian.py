"""One gradient for each loss, and their Gram matrix."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from paretosweep.methods import preconditioner
from paretosweep.methods.gradients import add, all_finite, as_real, dot, gradients_of
from paretosweep.methods.ranks import average_over_ranks
from paretosweep.methods.rule import Array, Gram

CHUNK = 1 << 18  # entries stacked at once, so that the Gram matrix needs no second copy of the gradients


class Block(NamedTuple):
    """A piece of one parameter's Jacobian, with a row for each loss."""

    values: Tensor
    rows: Tensor | None  # of a sparse embedding: the rows that were looked up
    span: slice  # its place in the flattened parameter, or in those rows


class Jacobian:
    """Collects the gradients of one step, over its micro-batches and ranks.

    `columns[k][i]` is the gradient of loss i for parameter k, times `scale`, or None if there is none.
    """

    def __init__(self, optimizers: Sequence[Optimizer], losses: int, scale: float = 1.0) -> None:
        self.optimizers = optimizers
        self.losses = losses
        self.scale = scale
        self.owners = [
            (parameter, group, optimizer)
            for optimizer in optimizers
            for group in optimizer.param_groups
            for parameter in group["params"]
            if parameter.requires_grad
        ]
        self.parameters: list[Tensor] = [parameter for parameter, _, _ in self.owners]
        self.columns: list[list[Tensor | None]] = [[None] * losses for _ in self.parameters]

    def add(self, losses: dict[int, Tensor], fraction: float = 1.0) -> None:
        """Add `fraction` of the gradients of these losses, which are given by position."""
        for count, (position, loss) in enumerate(losses.items(), 1):
            seed = torch.full_like(loss, self.scale * fraction)
            gradients = gradients_of(loss, self.parameters, seed, retain_graph=count < len(losses))
            for column, gradient in zip(self.columns, gradients, strict=True):
                if gradient is not None:
                    column[position] = add(column[position], gradient)

    def add_if_finite(self, losses: dict[int, Tensor], fraction: float) -> bool:
        """The same, unless a gradient is not finite. Returns whether they were added."""
        earlier = [list(column) for column in self.columns]
        self.add(losses, fraction)
        if all(map(all_finite, self.columns)):
            return True
        self.columns = earlier
        return False

    def average_over_ranks(self) -> None:
        average_over_ranks(self.columns, self.parameters)

    def gram(self, weights: Array | None = None) -> Gram:
        """The Gram matrix. With `weights`, it is also preconditioned for a step along G·weights."""
        device = self.parameters[0].device
        largest = preconditioner.largest_learning_rate(self.optimizers)
        dtype = torch.float32 if device.type == "mps" else torch.float64  # Apple's GPU has no float64
        sums = torch.zeros(2, self.losses, self.losses, dtype=dtype, device=device)
        for (parameter, group, optimizer), column in zip(self.owners, self.columns, strict=True):
            for block in _blocks(column):
                values = block.values.div_(self.scale)
                plain = values @ values.T
                preconditioned = plain
                if weights is not None:
                    state = optimizer.state.get(parameter, {})
                    moment = partial(_moment, state, parameter, block)
                    gradient = torch.as_tensor(weights).to(values) @ values
                    diagonal = preconditioner.diagonal(group, float(state.get("step", 0)), moment, gradient)
                    relative = preconditioner.group_learning_rate(group) / largest if largest else 1.0
                    preconditioned = (values * diagonal) @ values.T * relative
                sums += torch.stack([plain, preconditioned]).to(device)
        matrix, skewed = sums.cpu().double().numpy()
        return Gram(matrix, (skewed + skewed.T) / 2)

    def slopes(self, direction: Sequence[Tensor]) -> Array:
        """The derivative of each loss along `direction`."""
        slopes = np.zeros(self.losses)
        for column, move in zip(self.columns, direction, strict=True):
            slopes += [dot(gradient, move) for gradient in column]
        return slopes / self.scale

    def apply(self, weights: Array) -> None:
        """Add the weighted gradients to `.grad`, and release them."""
        for parameter, column in zip(self.parameters, self.columns, strict=True):
            pairs = zip(column, weights.tolist(), strict=True)
            terms = [(gradient, weight) for gradient, weight in pairs if gradient is not None]
            terms.sort(key=lambda term: term[0].is_sparse)
            column.clear()
            for gradient, weight in terms:
                if parameter.grad is not None:
                    parameter.grad.add_(gradient, alpha=weight)
                elif gradient.is_sparse:
                    parameter.grad = gradient * weight
                else:  # fused optimisers need the parameter's own strides
                    parameter.grad = torch.mul(gradient, weight, out=torch.empty_like(parameter))


def _blocks(column: list[Tensor | None]) -> Iterator[Block]:
    given = [gradient for gradient in column if gradient is not None]
    if not given:
        return
    rows = None
    if all(gradient.is_sparse for gradient in given):
        rows = torch.cat([gradient.coalesce().indices()[0] for gradient in given]).unique()
    flat = [None if gradient is None else _flatten(gradient, rows) for gradient in column]
    example = next(gradient for gradient in flat if gradient is not None)
    dtype = torch.promote_types(example.dtype, torch.float32)
    for start in range(0, len(example), CHUNK):
        span = slice(start, start + CHUNK)
        pieces = [torch.zeros_like(example[span]) if gradient is None else gradient[span] for gradient in flat]
        yield Block(torch.stack(pieces).to(dtype), rows, span)


def _flatten(tensor: Tensor, rows: Tensor | None) -> Tensor:
    if rows is not None:
        tensor = tensor.index_select(0, rows)
    return as_real(tensor.to_dense()).reshape(-1)


def _moment(state: Mapping[str, Any], parameter: Tensor, block: Block, key: str) -> Tensor | float:
    """The entries of an optimiser's running moment that belong to `block`. A factored moment counts as zero."""
    moment = state.get(key)
    if not isinstance(moment, Tensor) or moment.shape != parameter.shape:
        return 0.0
    return _flatten(moment, block.rows)[block.span]
