"""Which of a model's frozen parameters have changed, and what they were at first."""

import hashlib
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from paretosweep.errors import TrainingError
from paretosweep.training import weights
from paretosweep.training.comparing import equal
from paretosweep.training.encoding import is_dense
from paretosweep.training.seeding import isolated_randomness

LARGE = 16 << 20  # bytes of frozen parameters


class FrozenParameters:
    """A frozen parameter can change without a gradient, as a codebook or a teacher network does.

    `.data` hides that from autograd, so values are compared. Of a large base only checksums are kept. If one of
    its parameters does change, the first value comes from a model that `rebuild` makes.
    """

    def __init__(self, model: nn.Module, rebuild: Callable[[], nn.Module]) -> None:
        self.model = model
        self.rebuild = rebuild
        self._copies: dict[str, Tensor] = {}
        self._checksums: dict[str, int] = {}
        state = model.state_dict()
        dense = [name for name in sorted(weights.frozen_names(model)) if is_dense(state[name])]
        if sum(state[name].nbytes for name in dense) > LARGE:
            self._checksums = {name: _checksum(state[name]) for name in dense}
        self._copy_the_others(state)

    @property
    def names(self) -> set[str]:
        return self._copies.keys() | self._checksums.keys()

    def rebase(self) -> None:
        """Take the present values as the first."""
        state = self.model.state_dict()
        for name in self._with_another_checksum(state):
            del self._checksums[name]
        self._copies = {name: first for name, first in self._copies.items() if equal(state[name], first)}
        self._copy_the_others(state)

    def changed(self) -> dict[str, Tensor]:
        """The first values of those that now have others. Do not write to them."""
        if not self._copies and not self._checksums:
            return {}
        state = self.model.state_dict()
        self._recover(self._with_another_checksum(state))
        return {name: first for name, first in self._copies.items() if not equal(state[name], first)}

    def first_values(self) -> dict[str, Tensor]:
        """Do not write to them. Those of a large base are the model's own tensors."""
        state = self.model.state_dict()
        self._recover(self._with_another_checksum(state))
        return {name: self._copies.get(name, state[name]) for name in sorted(self.names)}

    def _copy_the_others(self, state: Mapping[str, Tensor]) -> None:
        for name in weights.frozen_names(self.model) - self.names:
            self._copies[name] = state[name].to("cpu", copy=True)

    def _with_another_checksum(self, state: Mapping[str, Tensor]) -> list[str]:
        return [name for name, checksum in self._checksums.items() if _checksum(state[name]) != checksum]

    def _recover(self, names: list[str]) -> None:
        if not names:
            return
        with isolated_randomness():
            built = self.rebuild().state_dict()
        for name in names:
            if _checksum(built[name]) != self._checksums.pop(name):
                raise TrainingError(
                    f"The frozen parameter {name!r} has changed, and `model` does not build its first value again. "
                    "Build it inside `model`, from torch's global generator or from a file, or make it a buffer."
                )
            self._copies[name] = built[name].to("cpu", copy=True)


def digest_of(parameters: Mapping[str, Tensor]) -> str:
    """A digest of dense tensors, which are read one at a time."""
    digest = hashlib.sha256()
    for name, tensor in sorted(parameters.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(_as_bytes(tensor).cpu().numpy().data)
    return digest.hexdigest()[:16]


def _checksum(tensor: Tensor) -> int:
    """The sum of its bit patterns, which is the same on every device."""
    data = _as_bytes(tensor)
    is_whole_words = len(data) % 4 == 0 and data.storage_offset() % 4 == 0
    return int((data.view(torch.int32) if is_whole_words else data).sum(dtype=torch.int32))


def _as_bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().contiguous().reshape(-1).view(torch.uint8)
