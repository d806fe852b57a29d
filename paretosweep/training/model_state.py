"""What training has changed in a model."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from paretosweep.methods.gradients import all_finite
from paretosweep.training import weights
from paretosweep.training.weights import CREATED, NON_PERSISTENT, Weights


def equal(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.layout != torch.strided or second.layout != torch.strided:
        return first.layout == second.layout and not (first.to_sparse() - second.to_sparse()).coalesce().values().any()
    return torch.equal(first.to(second.device), second)


def _non_persistent_buffers(model: nn.Module) -> dict[str, Tensor]:
    found = {}
    for prefix, module in model.named_modules():
        for name in sorted(module._non_persistent_buffers_set):
            buffer = getattr(module, name, None)
            if buffer is not None:
                found[f"{prefix}.{name}".removeprefix(".")] = buffer
    return found


class ModelState:
    """Captures and loads a model's state, without the frozen parameters that still have their first values.

    A frozen parameter can change without a gradient, as a codebook or a teacher network does, and
    `.data` hides that from autograd. So the first values are kept, on the CPU, and compared.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self._first_names = set(model.state_dict())
        self._first_non_persistent = weights.copy_of(_non_persistent_buffers(model))
        self._first_frozen: dict[str, Tensor] = {}
        self.rebase_frozen()

    def rebase_frozen(self) -> None:
        """Take the frozen parameters' present values as their first."""
        unchanged = self.unchanged()
        state = self.model.state_dict()
        for name in sorted(weights.frozen_names(self.model) - unchanged.keys()):
            self._first_frozen[name] = state[name].to("cpu", copy=True)

    def unchanged(self) -> Weights:
        """The frozen parameters that have their first values. Do not write to them."""
        if not self._first_frozen:
            return {}
        state = self.model.state_dict()
        return {name: first for name, first in self._first_frozen.items() if equal(state[name], first)}

    def capture(self) -> Weights:
        """A copy of everything else."""
        state = weights.snapshot(self.model, without=self.unchanged())
        buffers = dict(self.model.named_buffers(remove_duplicate=False))
        created = [name for name in state if name in buffers and name not in self._first_names]
        if created:
            state[CREATED] = created
        changed = self._changed_non_persistent()
        if changed:
            state[NON_PERSISTENT] = weights.copy_of(changed)
        return state

    def left_out_of(self, captured: Mapping[str, Any]) -> Weights:
        """The frozen parameters that complete what `capture` returned. Do not write to them."""
        return {name: first for name, first in self._first_frozen.items() if name not in captured}

    def load(self, state: Mapping[str, Any]) -> None:
        """The inverse of `capture`."""
        unchanged = self.unchanged()
        reverted = {name: first for name, first in self._first_frozen.items() if name not in unchanged}
        non_persistent = {name: self._first_non_persistent[name] for name in self._changed_non_persistent()}
        non_persistent |= state.get(NON_PERSISTENT, {})
        for name in self.model.state_dict().keys() - self._first_names - state.keys():
            owner, _, attribute = name.rpartition(".")
            self.model.get_submodule(owner)._buffers[attribute] = None  # it was created after `state` was captured
        weights.restore(self.model, reverted | dict(state) | {NON_PERSISTENT: non_persistent})

    def _changed_non_persistent(self) -> dict[str, Tensor]:
        """One that has another size is a cache, whose length the module tracks by itself."""
        changed = {}
        for name, buffer in _non_persistent_buffers(self.model).items():
            first = self._first_non_persistent.get(name)
            if first is not None and first.shape == buffer.shape and not equal(buffer, first):
                changed[name] = buffer
        return changed


@contextlib.contextmanager
def buffers_kept_finite(model: nn.Module) -> Iterator[None]:
    """Undo what the block does to each buffer that it makes non-finite, as a NaN input does to BatchNorm's."""
    dense = [buffer for buffer in model.buffers() if buffer.layout == torch.strided and buffer.is_floating_point()]
    saved = [(buffer, buffer.clone()) for buffer in dense if all_finite([buffer])]
    yield
    for buffer, before in saved:
        if buffer.shape == before.shape and not all_finite([buffer]):
            buffer.data.copy_(before)  # through `.data`, since the backward pass is still to come
