"""CUDA graphs, and what shows that a piece of code would not do the same when it is replayed."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


class NotCapturableError(Exception):
    """Its message says why a step cannot be replayed."""


class CudaGraph:
    """Records the kernels that a function launches. `replay` launches them again, on the same memory."""

    def __init__(self, function: Callable[[], Tensor]) -> None:
        self._graph = torch.cuda.CUDAGraph()
        current = torch.cuda.current_stream()
        # Graphs that run side by side need a stream each, since cuBLAS keeps one workspace for a stream.
        stream = None if current == torch.cuda.default_stream() else current
        # A loader's thread may pin memory meanwhile.
        capturing = torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local")
        with torch.cuda.stream(current), capturing:  # a capture that fails does not put the stream back
            self.output = function()

    def replay(self) -> None:
        self._graph.replay()

    @staticmethod
    @contextlib.contextmanager
    def refusing_waits() -> Iterator[None]:
        """Within this block, whatever waits for the device raises. In a capture it would do so less cleanly."""
        before = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


GRAPHS: dict[str, Any] = {"cuda": CudaGraph}  # by device type


class Trace(TorchDispatchMode):
    """The operators that a block calls, with their Python numbers. A graph holds both fixed."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, str]] = []

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        numbers = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, int | float)]
        self.calls.append((function, repr(numbers)))  # as text, NaN equals NaN
        return function(*args, **kwargs or {})


def host_state(model: nn.Module, device: torch.device) -> dict[str, Any]:
    """What a replay would not change, by the words for a step that does."""
    _, keys, *position = np.random.get_state()
    generators = [random.getstate(), np.asarray(keys).tobytes(), position]
    if device.type != "cpu":
        generators.append(torch.get_rng_state().tolist())
    state: dict[str, Any] = {"draws random numbers on the host": generators}
    for prefix, module in model.named_modules():
        for name, value in (vars(module) | module._buffers | module._parameters).items():
            change = f"assigns to {f'{prefix}.{name}'.removeprefix('.')!r}"
            if isinstance(value, Tensor):
                state[change] = value.data_ptr() if value.layout == torch.strided else id(value)
            elif isinstance(value, int | float | str | None):
                state[change] = repr(value)
    return state
