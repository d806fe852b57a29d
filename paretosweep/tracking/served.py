"""Loads a registered model. This file is copied into the model, and needs neither the job nor its code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree


def named_arrays(tree: Any) -> Any:
    """A tensor as an array; tuples and dicts of tensors as one flat dict of arrays, with names such as "heads.0"."""
    if isinstance(tree, torch.Tensor):
        return _to_array(tree)
    leaves, _ = pytree.tree_flatten_with_path(tree)
    return {".".join(map(_name, path)): _to_array(leaf) for path, leaf in leaves if isinstance(leaf, torch.Tensor)}


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def _name(entry: Any) -> str:
    if isinstance(entry, pytree.SequenceKey):
        return str(entry.idx)
    if isinstance(entry, pytree.MappingKey):
        return str(entry.key)
    return entry.name


class ExportedModel:
    """A graph from torch.export. It takes and gives arrays as `named_arrays` names them."""

    def __init__(self, folder: Path) -> None:
        program = torch.export.load(folder / "model.pt2")
        self.module = program.module()
        self.layout = program.call_spec.in_spec
        self.input_names = json.loads((folder / "inputs.json").read_text())

    def predict(self, model_input: Any, params: Any = None) -> Any:
        arrays = [model_input] if self.input_names is None else [model_input[name] for name in self.input_names]
        arguments, _ = pytree.tree_unflatten([torch.tensor(np.asarray(array)) for array in arrays], self.layout)
        with torch.no_grad():
            return named_arrays(self.module(*arguments))


class TableModel:
    """A model with the preparation of its table. The model holds a copy of paretosweep for it."""

    def __init__(self, folder: Path) -> None:
        from safetensors.torch import load_file

        from paretosweep.problems.table.predictor import Predictor

        self.predictor = Predictor(**json.loads((folder / "predictor.json").read_text()))
        self.module = self.predictor.model().eval()
        self.module.load_state_dict(load_file(folder / "model.safetensors"))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.predictor.predict(self.module, model_input)


def _load_pyfunc(path: str) -> Any:
    folder = Path(path)
    if (folder / "predictor.json").exists():
        return TableModel(folder)
    return ExportedModel(folder)
