"""One gradient per loss, and their Gram matrix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.optim import Optimizer

_CHUNK = 1 << 18  # columns stacked at once, so that the Gram matrix needs no second copy of the gradients


def learning_rate(optimizers: Sequence[Optimizer]) -> float:
    return max(float(group["lr"]) for optimizer in optimizers for group in optimizer.param_groups)


class Jacobian:
    """Gathers the gradients of one step, over its micro-batches and ranks.

    `columns[k][i]` is the gradient of loss i for parameter k, times `scale`; None if it has none.
    """

    def __init__(self, optimizers: Sequence[Optimizer], losses: int, scale: float) -> None:
        self.optimizers, self.scale = optimizers, scale
        self.owners = [
            (parameter, group, optimizer)
            for optimizer in optimizers
            for group in optimizer.param_groups
            for parameter in group["params"]
            if parameter.requires_grad
        ]
        self.parameters: list[Tensor] = [owner[0] for owner in self.owners]
        self.columns: list[list[Tensor | None]] = [[None] * losses for _ in self.parameters]
        self.losses = losses

    def add(self, losses: dict[int, Tensor], share: float) -> None:
        for left, (i, loss) in zip(reversed(range(len(losses))), losses.items(), strict=True):
            seed = torch.full_like(loss, self.scale * share)
            for column, gradient in zip(self.columns, self._gradients(loss, seed, left > 0), strict=True):
                if gradient is not None:
                    earlier = column[i]
                    column[i] = gradient if earlier is None else earlier + gradient

    def _gradients(self, loss: Tensor, seed: Tensor, keep: bool) -> Sequence[Tensor | None]:
        if not _reentrant(loss):
            return torch.autograd.grad(loss, self.parameters, seed, retain_graph=keep, allow_unused=True)
        # Reentrant checkpointing hides its parameters from autograd.grad and only fills `.grad`.
        held = [parameter.grad for parameter in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward(seed, retain_graph=keep)
        gradients = [parameter.grad for parameter in self.parameters]
        for parameter, gradient in zip(self.parameters, held, strict=True):
            parameter.grad = gradient
        return gradients

    def average_over_ranks(self) -> None:
        # 1 for a dense gradient and 2 for a sparse one: a rank that has none must send the same kind.
        kinds = torch.tensor(
            [[0 if g is None else 1 + g.is_sparse for g in column] for column in self.columns],
            device=self.parameters[0].device,
        )
        dist.all_reduce(kinds, dist.ReduceOp.MAX)
        for k, i in kinds.nonzero().tolist():
            gradient = self.columns[k][i]
            if gradient is None:
                gradient = torch.zeros_like(self.parameters[k])
                gradient = gradient.to_sparse(1) if kinds[k, i] == 2 else gradient
            gradient = gradient / dist.get_world_size()
            dist.all_reduce(gradient)
            self.columns[k][i] = gradient

    def grams(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """GᵀG, and GᵀPG where the optimisers would step by −lr·P·(G weights); the same without weights."""
        device, rate = self.parameters[0].device, learning_rate(self.optimizers)
        both = torch.zeros(2, self.losses, self.losses, dtype=torch.float64, device=device)
        for (parameter, group, optimizer), column in zip(self.owners, self.columns, strict=True):
            for place, block in _blocks(column):
                block /= self.scale
                plain = stepped = block @ block.T
                if weights is not None:
                    gradient = torch.as_tensor(weights).to(block) @ block
                    gain = _gain(group, optimizer.state.get(parameter, {}), place, gradient)
                    stepped = (block * gain) @ block.T * (float(group["lr"]) / rate if rate else 1.0)
                both += torch.stack([plain, stepped]).to(device)
        result = both.cpu().numpy()
        return result[0], (result[1] + result[1].T) / 2

    def slopes(self, direction: Sequence[Tensor]) -> np.ndarray:
        """The derivative of each loss along `direction`."""
        slopes = np.zeros(self.losses)
        for column, step in zip(self.columns, direction, strict=True):
            slopes += [0.0 if g is None else float((g * step).sum()) for g in column]
        return slopes / self.scale

    def apply(self, weights: np.ndarray) -> None:
        """Add the weighted gradients to `.grad`, and let go of them."""
        for parameter, column in zip(self.parameters, self.columns, strict=True):
            terms = [(g, float(w)) for g, w in zip(column, weights, strict=True) if g is not None]
            column.clear()
            for gradient, weight in sorted(terms, key=lambda term: term[0].is_sparse):
                if parameter.grad is not None:
                    parameter.grad.add_(gradient, alpha=weight)
                elif gradient.is_sparse:
                    parameter.grad = gradient * weight
                else:  # fused optimisers need the parameter's own strides
                    parameter.grad = torch.mul(gradient, weight, out=torch.empty_like(parameter))


def _reentrant(loss: Tensor) -> bool:
    stack, seen = [loss.grad_fn], set()
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            if node.name() == "CheckpointFunctionBackward":
                return True
            seen.add(node)
            stack.extend(following for following, _ in node.next_functions)
    return False


def _blocks(column: list[Tensor | None]) -> Iterator[tuple[Any, Tensor]]:
    """Pieces of one parameter's Jacobian, a row per loss, with their place in the flat parameter."""
    given = [gradient for gradient in column if gradient is not None]
    if not given:
        return
    dtype = torch.promote_types(given[0].dtype, torch.float32)
    rows = None
    if all(gradient.is_sparse for gradient in given):  # only the rows of an embedding that were looked up
        rows = torch.cat([gradient.coalesce().indices()[0] for gradient in given]).unique()
    flat = [None if g is None else (g if rows is None else g.index_select(0, rows)).to_dense() for g in column]
    flat = [None if g is None else g.reshape(-1) for g in flat]
    sample = next(g for g in flat if g is not None)
    for start in range(0, len(sample), _CHUNK):
        span = slice(start, start + _CHUNK)
        pieces = [torch.zeros_like(sample[span]) if g is None else g[span] for g in flat]
        yield (rows, span), torch.stack(pieces).to(dtype)


def _gain(group: dict[str, Any], state: dict[str, Any], place: Any, gradient: Tensor) -> Tensor | float:
    """The diagonal P: what the optimiser multiplies a steady gradient by, once it has seen `gradient`."""

    def past(*keys: str) -> Tensor | float:
        rows, span = place
        for key in keys:
            if key in state:
                return (state[key] if rows is None else state[key][rows]).reshape(-1)[span]
        return 0.0

    momentum = 1 / (1 - min(group.get("momentum", 0.0), 0.999))
    if "betas" in group:  # the Adam family
        beta, step = float(group["betas"][1]), float(state.get("step", 0)) + 1
        square = (beta * past("exp_avg_sq") + (1 - beta) * gradient**2) / (1 - beta**step)
        square = torch.maximum(square, torch.as_tensor(past("exp_inf")) ** 2)
    elif "centered" in group:  # RMSprop
        square = group["alpha"] * past("square_avg") + (1 - group["alpha"]) * gradient**2
    elif "lr_decay" in group:  # Adagrad
        square = past("sum") + gradient**2
    else:
        return momentum
    return torch.where(square > 0, momentum / (square.sqrt() + group["eps"]), 0.0)
