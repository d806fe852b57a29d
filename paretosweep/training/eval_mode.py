"""Evaluation that leaves no trace in the model."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from paretosweep.training.comparing import equal
from paretosweep.training.model_state import ModelState
from paretosweep.training.problem import Problem
from paretosweep.training.splits import Batch
from paretosweep.training.weights import can_copy, copy_of


class Modes:
    """Which modules are in training mode. Some are left in eval mode on purpose, such as a frozen backbone."""

    def __init__(self, model: nn.Module) -> None:
        self.modes = [(module, module.training) for module in model.modules()]

    def restore(self) -> None:
        """Go through the modules' own `train`, parents first."""
        for module, training in self.modes:
            if module.training != training:
                module.train(training)


class _Tensors:
    """The values of all of a model's tensors, and its extra state. Unchanged frozen parameters need no copy."""

    def __init__(self, state: ModelState) -> None:
        model = state.model
        self.state = state
        self.unchanged = state.unchanged()
        modules = list(model.modules())
        parameters = dict(model.named_parameters())
        self.buffers = [(module, dict(module._buffers.items())) for module in modules]
        self.parameters = [(module, dict(module._parameters.items())) for module in modules]
        self.values: list[tuple[Tensor, Tensor]] = [
            (parameter, parameter.detach().clone())
            for name, parameter in parameters.items()
            if name not in self.unchanged
        ]
        attributes = [value for module in modules for value in vars(module).values() if isinstance(value, Tensor)]
        others = [*model.buffers(), *(tensor for tensor in attributes if tensor.is_leaf)]
        self.values += [(tensor, tensor.detach().clone()) for tensor in others]
        self.extra_states = [
            (module, copy_of(module.get_extra_state()))
            for module in modules
            if type(module).set_extra_state is not nn.Module.set_extra_state
        ]

    @torch.no_grad()
    def restore(self) -> None:
        for module, buffers in self.buffers:
            for name, _ in list(module._buffers.items()):
                if name not in buffers:
                    del module._buffers[name]
            for name, buffer in buffers.items():
                module._buffers[name] = buffer
        for module, parameters in self.parameters:
            for name, parameter in parameters.items():
                module._parameters[name] = parameter
        live = self.state.model.state_dict(keep_vars=True) if self.unchanged else {}
        reverted = [
            (live[name], first) for name, first in self.state.frozen.changed().items() if name in self.unchanged
        ]
        for tensor, value in self.values + reverted:
            if equal(tensor, value):
                continue
            if tensor.layout != torch.strided or (can_copy(tensor, value) and tensor.dtype == value.dtype):
                tensor.copy_(value)
            else:
                tensor.data = value.to(tensor.device, copy=True)
        for module, state in self.extra_states:
            module.set_extra_state(state)


@contextlib.contextmanager
def evaluating(state: ModelState) -> Iterator[None]:
    """Within this block the model is in eval mode. Afterwards it is exactly as it was before."""
    model = state.model
    modes = Modes(model)
    tensors = _Tensors(state)
    if model.training:
        model.eval()
    # What eval() does to plain attributes, train() undoes. What the forward pass does to them is undone here.
    attributes = [(module, dict(vars(module))) for module in model.modules()]
    try:
        yield
    finally:
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)
        modes.restore()
        tensors.restore()


def initialise_lazy_modules(
    problem: Problem, model: nn.Module, batches: Callable[[int], Iterator[Batch]], size: int
) -> None:
    """Give lazy modules their shapes, with one forward pass in eval mode."""
    if not any(map(nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        return
    modes = Modes(model)
    model.eval()
    inputs, _ = next(batches(size))
    problem.forward(model, inputs)
    modes.restore()
