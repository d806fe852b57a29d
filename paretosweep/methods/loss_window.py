"""Checks each batch's losses, and keeps their values until the rule is called."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from paretosweep.errors import InputError, TrainingError, suggest
from paretosweep.methods.ray import Ray
from paretosweep.methods.rule import Array

PATIENCE = 25  # steps in a row on which a loss may be non-finite


def require_losses(losses: object) -> None:
    if not isinstance(losses, Mapping):
        raise InputError(f"losses: got a {type(losses).__name__}. Return a dict from names to tensors.")


def require_loss(name: str, loss: object) -> None:
    if not isinstance(loss, Tensor):
        raise InputError(f"losses: {name!r} is a {type(loss).__name__}. Return a tensor, without .item().")
    if loss.numel() != 1:
        raise InputError(f"losses: {name!r} has shape {tuple(loss.shape)}. Make it a scalar, as with .mean().")
    if loss.is_complex():
        raise InputError(f"losses: {name!r} is complex. Make it real, as with .abs() or .real.")
    if not loss.requires_grad:
        raise InputError(
            f"losses: {name!r} has no gradient. Compute it from the model's output without detach(), argmax "
            "or a threshold, or return it from `metrics`. Where a batch lacks its task, leave it out of the dict."
        )


class BatchLosses(NamedTuple):
    losses: dict[int, Tensor]  # those to differentiate, by position
    row: list[Any]  # each objective's value: NaN if it is absent, and infinity if it is not finite
    suspect: bool  # some loss is not finite, and may have spoilt the gradients of the others


class LossWindow:
    """Values on a GPU stay there until `take`, because reading one waits for the device."""

    def __init__(self, ray: Ray, names: list[str], accumulate: int, rank_device: torch.device | None) -> None:
        """`rank_device` is where ranks exchange values, and None if there is only one."""
        self.ray = ray
        self.names = names
        self.accumulate = accumulate
        self.rank_device = rank_device
        self.positions = {name: position for position, name in enumerate(names)}
        self.rows: list[list[Any]] = []
        self.bad_steps = np.zeros(len(names))

    def read(self, losses: Mapping[str, Tensor]) -> BatchLosses:
        require_losses(losses)
        usable = {}
        row: list[Any] = [math.nan] * len(self.names)
        suspect = False
        for name, loss in losses.items():
            position = self.positions.get(name)
            if position is None:
                if name not in self.ray.preference:
                    raise InputError(f"losses: {name!r} has no preference. {suggest(name, self.ray.preference)}")
                suspect |= isinstance(loss, Tensor) and loss.is_cpu and not math.isfinite(loss.detach().sum())
                continue
            require_loss(name, loss)
            if loss.dim():
                loss = loss.reshape(())
            usable[position] = loss
            if not loss.is_cpu:
                row[position] = loss.detach().nan_to_num(math.inf, math.inf, math.inf)
                continue
            row[position] = loss.item()
            if not math.isfinite(row[position]):
                row[position] = math.inf
                suspect = True
                if self.rank_device is None:  # ranks must agree on which parameters get a gradient
                    del usable[position]
        return BatchLosses(usable, row, suspect)

    def mark_skipped(self, batch: BatchLosses) -> None:
        """Record that the batch's gradient was not finite. If no loss explains that, all take the blame."""
        explained = math.inf in batch.row
        for position in batch.losses:
            batch.row[position] = math.nan if explained else math.inf

    def values(self) -> Array:
        """A row for each batch."""
        cells = [cell for row in self.rows for cell in row]
        on_device = [cell for cell in cells if isinstance(cell, Tensor)]
        if on_device:
            fetched = iter(torch.stack(on_device).tolist())
            cells = [next(fetched) if isinstance(cell, Tensor) else cell for cell in cells]
        return np.array(cells).reshape(-1, len(self.names))

    def take(self, step: int) -> Array:
        """Empty the window. Returns a row for each step, averaged over micro-batches and ranks."""
        values = self.values()
        self.rows = []
        if self.accumulate == 1 and self.rank_device is None and np.isfinite(values).all():
            self.bad_steps.fill(0)
            return values
        values = values.reshape(-1, self.accumulate, len(self.names))
        finite = np.isfinite(values)
        sums = np.stack([np.where(finite, values, 0), finite, np.isinf(values)]).sum(axis=2)
        if self.rank_device is not None:
            exchanged = torch.as_tensor(sums, device=self.rank_device)
            dist.all_reduce(exchanged)
            sums = exchanged.cpu().numpy()
        totals, good_batches, bad_batches = sums
        for good, bad in zip(good_batches, bad_batches, strict=True):
            self.bad_steps = np.where(good > 0, 0, self.bad_steps + (bad > 0))
        self._require_progress(step)
        return np.divide(totals, good_batches, out=np.full_like(totals, np.nan), where=good_batches > 0)

    def _require_progress(self, step: int) -> None:
        longest = self.bad_steps.max()
        if longest < PATIENCE:
            return
        names = ", ".join(repr(name) for name, bad in zip(self.names, self.bad_steps, strict=True) if bad > 1)
        raise TrainingError(
            f"The loss {names} has not been finite, or its gradient has not, for {longest:.0f} steps, up to step "
            f"{step}. Lower the learning rate, clip the gradient, guard its logarithms and divisions, "
            "or remove rows with NaN labels before computing it."
        )
