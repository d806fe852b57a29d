"""What training has changed in a model."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from paretosweep.methods.gradients import all_finite
from paretosweep.training import weights
from paretosweep.training.comparing import equal
from paretosweep.training.frozen import FrozenParameters
from paretosweep.training.weights import CREATED, NON_PERSISTENT, Weights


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

    Args:
        rebuild: Builds the model again as it was at first.
    """

    def __init__(self, model: nn.Module, rebuild: Callable[[], nn.Module]) -> None:
        self.model = model
        self.frozen = FrozenParameters(model, rebuild)
        self._first_names = set(model.state_dict())
        self._first_non_persistent = weights.copy_of(_non_persistent_buffers(model))

    def rebase_frozen(self) -> None:
        """Take the frozen parameters' present values as their first."""
        self.frozen.rebase()

    def unchanged(self) -> set[str]:
        """The frozen parameters that have their first values."""
        return self.frozen.names - self.frozen.changed().keys()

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
        return {name: first for name, first in self.frozen.first_values().items() if name not in captured}

    def load(self, state: Mapping[str, Any]) -> None:
        """The inverse of `capture`."""
        reverted = self.frozen.changed()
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
