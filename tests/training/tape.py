"""A stand-in for CUDA graphs on the CPU: it replays operators on the same memory, and runs no Python of the step."""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from paretosweep.training import graphs
from paretosweep.training.device import DeviceContext


class Tape(TorchDispatchMode):
    def __init__(self, function):
        super().__init__()
        self.calls = []
        with self:
            self.output = function()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function.namespace == "aten":
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, recorded in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(pytree.tree_leaves(recorded), pytree.tree_leaves(fresh), strict=True):
                if torch.is_tensor(old) and torch.is_tensor(new) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)

    class refusing_waits(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags):
                raise RuntimeError("called a synchronizing CUDA operation")
            return function(*args, **kwargs or {})


def graphs_on(device, monkeypatch):
    """Lets steps be captured on this device, and returns a list that grows with each replay."""
    if device == "cpu":
        monkeypatch.setitem(graphs.GRAPHS, "cpu", Tape)
        scaler = {"init_scale": 1.0, "backoff_factor": 1 - 1e-9, "growth_interval": 2**30}  # as on a GPU
        monkeypatch.setattr(DeviceContext, "make_scaler", lambda *_: torch.amp.GradScaler("cpu", **scaler))
    replays = []
    replay = graphs.GRAPHS[device].replay

    def counted(graph):
        replays.append(None)
        replay(graph)

    monkeypatch.setattr(graphs.GRAPHS[device], "replay", counted)
    return replays
