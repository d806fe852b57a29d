"""A trial's model as an MLflow model, without pickle."""

import dataclasses
import json
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import torch
from mlflow.models import Model, ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from paretosweep.errors import InputError
from paretosweep.job.schema import Job
from paretosweep.problems.table.predictor import Predictor
from paretosweep.results import models
from paretosweep.results.sweep import SweepResults
from paretosweep.store.trial import Trial
from paretosweep.tracking import served
from paretosweep.training.data import as_split
from paretosweep.training.trees import tensors

LOADER = "paretosweep_served"
EXAMPLE_ROWS = 8
REQUIREMENTS = ["mlflow", "torch", "numpy", "pandas"]
TABLE_REQUIREMENTS = ["pyarrow", "pydantic", "safetensors"]


def package(sweep: SweepResults, job: Job, trial: Trial, folder: Path) -> Path:
    """Write the model below `folder`, and return its path."""
    data = folder / "data"
    data.mkdir()
    code = [shutil.copy(served.__file__, folder / f"{LOADER}.py")]
    requirements = REQUIREMENTS
    flavours = Model()
    weights = models.stored_weights(sweep, trial)
    predictor = models.table_predictor(weights)
    if predictor is not None:
        signature = _save_table_model(predictor, weights, data)
        ignored = shutil.ignore_patterns("__pycache__")
        code.append(shutil.copytree(Path(__file__).parents[1], folder / "paretosweep", ignore=ignored))
        requirements = REQUIREMENTS + TABLE_REQUIREMENTS
    else:
        with models.stored_problem(sweep.header, job, trial) as problem:
            if isinstance(problem.val, Mapping):
                raise InputError(
                    "--register: only the `step` knows this model's input. Use --save or --save-pretrained."
                )
            inputs, _ = next(as_split("val", problem.val, torch.device("cpu"), 0).in_order(EXAMPLE_ROWS))
            model = models.restored(models.new_model(sweep, problem, trial), weights, trial)
            signature = _export(model, inputs, data)
        flavours.add_flavor("pytorch", model_data="data/data", pytorch_version=str(torch.__version__), code=None)
    mlflow.pyfunc.save_model(
        folder / "model",
        loader_module=LOADER,
        data_path=str(data),
        code_paths=list(map(str, code)),
        signature=signature,
        mlflow_model=flavours,
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in requirements],
    )
    return folder / "model"


def _save_table_model(predictor: Predictor, weights: bytes, data: Path) -> ModelSignature:
    (data / "model.safetensors").write_bytes(weights)
    (data / "predictor.json").write_text(predictor.args.model_dump_json())
    example = predictor.example()
    # Raw cells may be numbers, text or missing in any column; the predictor checks them itself.
    inputs = Schema([ColSpec(AnyType(), column) for column in example])
    outputs = infer_signature(example, served.TableModel(data).predict(example)).outputs
    return ModelSignature(inputs, outputs)


def _export(model: nn.Module, inputs: Any, data: Path) -> ModelSignature:
    if inputs is None:
        raise InputError("--register: this problem has no data, so its model takes no input to serve. Use --save.")
    inputs = _plain(inputs)
    free_sizes: Any = torch.export.ShapesCollection()
    for tensor in tensors(inputs):
        free_sizes[tensor] = dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO)
    model.register_forward_hook(lambda module, arguments, output: _plain(output))
    try:
        program = torch.export.export(model, (inputs,), dynamic_shapes=free_sizes)
        program.example_inputs = None  # they are rows of the user's data
        torch.export.save(program, data / "model.pt2")
    except Exception as error:
        raise InputError(
            f"--register: torch.export cannot trace this model: {str(error).strip().splitlines()[0]}\n"
            "Remove branches on tensor values from its forward pass, or take the weights with --save."
        ) from None

    arrays = served.named_arrays(inputs)
    (data / "inputs.json").write_text(json.dumps(list(arrays) if isinstance(arrays, dict) else None))
    outputs = served.ExportedModel(data).predict(arrays)
    nodes = program.graph.nodes
    traced_inputs = [node for node in nodes if node.name in program.graph_signature.user_inputs]
    traced_outputs = [node for node in program.graph.output_node().args[0] if node is not None]
    return ModelSignature(_schema(arrays, traced_inputs), _schema(outputs, traced_outputs))


def _plain(tree: Any) -> Any:
    """The tensors of a tree in dicts, tuples and lists, which load without the classes that the user defined."""
    if isinstance(tree, Mapping):
        return {key: _plain(value) for key, value in tree.items() if tensors(value)}
    if dataclasses.is_dataclass(tree):
        return _plain({field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)})
    if hasattr(tree, "_asdict"):
        return _plain(tree._asdict())
    if isinstance(tree, tuple | list):
        return type(tree)(map(_plain, tree))
    if tree is None or isinstance(tree, Tensor):
        return tree
    raise InputError(f"a {type(tree).__name__} cannot be served. Use tensors, in tuples, dicts or dataclasses.")


def _schema(arrays: Any, nodes: list[Any]) -> Schema:
    """Each array's type and shape, with −1 for every size that the traced graph leaves free."""
    named = arrays if isinstance(arrays, dict) else {None: arrays}
    specs = []
    for (name, array), node in zip(named.items(), nodes, strict=True):
        shape = [int(size) if is_concrete_int(size) else -1 for size in node.meta["val"].shape]
        specs.append(TensorSpec(array.dtype, shape, name))
    return Schema(specs)
