"""Channels-last convolutions on the CPU, where no code of the user's can meet that layout.

Only runs of torch's own layers inside an `nn.Sequential` use it, from a convolution to a max-pooling: max-pooling
is what gains, and without it the layout is slower. Such a run takes and gives tensors and gradients in the usual
layout, so `.view` works, dropout draws the same masks, and the weights stay as they are. The choice depends on the
layers alone and not on a timing, so one seed gives one result.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

FEWEST_CHANNELS = 8  # with fewer, BatchNorm loses more than max-pooling gains
INDIFFERENT = (nn.BatchNorm2d, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Identity)


def stacks_that_gain(model: nn.Module) -> list[nn.Sequential]:
    stacks = [module for module in model.modules() if isinstance(module, nn.Sequential)]
    plain = [stack for stack in stacks if type(stack).forward is nn.Sequential.forward and "forward" not in vars(stack)]
    return [stack for stack in plain if any(gains for gains, _ in _runs(stack))]


@contextlib.contextmanager
def channels_last(stacks: list[nn.Sequential]) -> Iterator[None]:
    """Within this block, these stacks use the layout where it gains."""
    for stack in stacks:
        vars(stack)["forward"] = functools.partial(_forward, stack)
    try:
        yield
    finally:
        for stack in stacks:
            del vars(stack)["forward"]


def _forward(stack: nn.Sequential, input: Any) -> Any:
    x = input
    for gains, layers in _runs(stack):
        if gains and _is_plain_batch(x):
            x = _forward_channels_last(layers, x)
            continue
        for layer in layers:
            x = layer(x)
    return x


def _forward_channels_last(layers: list[nn.Module], x: Tensor) -> Tensor:
    x = _converted(x)
    for layer in layers:
        x = layer._conv_forward(x, _converted(layer.weight), layer.bias) if isinstance(layer, nn.Conv2d) else layer(x)
    return x.contiguous()


def _converted(tensor: Tensor) -> Tensor:
    """A channels-last copy, whose gradient comes back in the usual layout."""
    copy = tensor.clone(memory_format=torch.channels_last)
    if copy.requires_grad:
        copy.register_hook(lambda gradient: None if gradient is None else gradient.contiguous())
    return copy


def _runs(stack: nn.Sequential) -> Iterator[tuple[bool, list[nn.Module]]]:
    """The stack's layers in runs, each with whether it gains."""
    for is_known, group in itertools.groupby(stack, _takes_either_layout):
        layers = list(group)
        kinds = [type(layer) for layer in layers]
        start = kinds.index(nn.Conv2d) if is_known and nn.Conv2d in kinds else len(layers)
        yield False, layers[:start]
        yield nn.MaxPool2d in kinds[start:], layers[start:]


def _takes_either_layout(layer: Any) -> bool:
    if type(layer) not in (nn.Conv2d, nn.MaxPool2d, *INDIFFERENT) or "forward" in vars(layer):
        return False
    if layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks:
        return False
    if isinstance(layer, nn.Conv2d):
        return layer.out_channels >= FEWEST_CHANNELS
    return not getattr(layer, "return_indices", False)


def _is_plain_batch(x: Any) -> bool:
    if type(x) is not Tensor or torch._C._are_functorch_transforms_active():  # vmap has no other layout
        return False
    return x.is_cpu and x.dim() == 4 and x.dtype == torch.float32 and x.layout == torch.strided and x.is_contiguous()
