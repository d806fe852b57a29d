"""Loads a registered model. This file is copied into the model, and needs neither the job nor its code."""

import importlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten


def named_arrays(tree: Any) -> Any:
    """A tensor as an array; tuples and dicts of tensors as one flat dict of arrays."""
    if isinstance(tree, torch.Tensor):
        return tree.detach().numpy()
    leaves = tree_flatten_with_path(tree)[0]
    return {
        ".".join(str(_step(step)) for step in path): leaf.detach().numpy() for path, leaf in leaves if leaf is not None
    }


def _step(step: Any) -> Any:
    return next(iter(vars(step).values()))  # a key, an index or an attribute's name


class Exported:
    """A graph from torch.export. It takes and gives arrays as `named_arrays` names them."""

    def __init__(self, folder: Path) -> None:
        program = torch.export.load(folder / "model.pt2")
        self.module, self.layout = program.module(), program.call_spec.in_spec
        self.inputs = json.loads((folder / "inputs.json").read_text())

    def predict(self, model_input: Any, params: Any = None) -> Any:
        arrays = [model_input if name is None else model_input[name] for name in self.inputs]
        arguments, _ = tree_unflatten([torch.tensor(np.asarray(array)) for array in arrays], self.layout)
        with torch.no_grad():
            return named_arrays(self.module(*arguments))


class RawRows:
    """A model with the preparation of its table."""

    def __init__(self, folder: Path) -> None:
        from safetensors.torch import load_file

        described = json.loads((folder / "predictor.json").read_text())
        module, _, function = described["factory"].partition(":")
        self.predictor = getattr(importlib.import_module(module), function)(**described["args"])
        self.module = self.predictor.model().eval()
        self.module.load_state_dict(load_file(folder / "model.safetensors"))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.predictor.predict(self.module, model_input)


def _load_pyfunc(path: str) -> Any:
    return (RawRows if Path(path, "predictor.json").exists() else Exported)(Path(path))
