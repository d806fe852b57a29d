"""Putting a trial's model into the MLflow model registry, without pickle."""

import json
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import torch
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from paretosweep.errors import InputError, redact
from paretosweep.sweep import models
from paretosweep.sweep.records import Trial
from paretosweep.sweep.results import Front
from paretosweep.sweep.tracking import served
from paretosweep.sweep.tracking.store import experiment_id, key, open_store
from paretosweep.training import weights
from paretosweep.training.data import as_split, tree_map

LOADER = "paretosweep_served"


def register(front: Front, trial: Trial, name: str) -> str:
    uri = front.tracking_uri
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default takes minutes to give up
    with tempfile.TemporaryDirectory() as temporary:
        folder = _package(front, trial, Path(temporary))
        try:
            client = open_store(uri)
            run = _run(client, uri, front, trial)
            client.log_artifacts(run.run_id, str(folder), "model")
            try:
                client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            tags = {"sweep": front.name, "trial": str(trial.trial)} | {
                key(f"val_{n}"): str(v) for n, v in trial.val.items()
            }
            made = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags)
        except MlflowException as error:
            raise InputError(redact(f"--register: {uri} did not take {name!r}: {error}")) from None
    return f"models:/{name}/{made.version}"


def _run(client: Any, uri: str, front: Front, trial: Trial) -> Any:
    """The trial's own run, or a new one if this store does not have it."""
    experiment = experiment_id(client, uri, front.header.job["mlflow"]["experiment"] or front.name)
    if found := client.search_runs([experiment], f"tags.`paretosweep.record` = '{trial.uid}'"):
        return found[0].info
    info = client.create_run(experiment, run_name=f"{front.name}: model of trial {trial.trial}").info
    client.set_terminated(info.run_id)
    return info


def _package(front: Front, trial: Trial, temporary: Path) -> Path:
    (data := temporary / "data").mkdir()
    code = [shutil.copy(served.__file__, temporary / f"{LOADER}.py")]
    needs, flavours = ["mlflow", "torch", "numpy", "pandas"], Model()
    state = models.whole_weights(front, trial)
    if (predictor := models.predictor(state)) is not None:
        (data / "model.safetensors").write_bytes(state)
        (data / "predictor.json").write_text(weights.metadata(state)["predictor"])
        code.append(
            shutil.copytree(
                Path(__file__).parents[2],
                temporary / "paretosweep",
                ignore=shutil.ignore_patterns("__pycache__"),
            )
        )
        needs += ["pyarrow", "pydantic", "safetensors"]
        example = predictor.example()
        # Raw cells may be numbers, text or missing in any column; the predictor checks them itself.
        inputs = Schema([ColSpec(AnyType(), column) for column in example])
        signature = ModelSignature(inputs, infer_signature(example, served.RawRows(data).predict(example)).outputs)
    else:
        signature = _export(front, trial, data)
        flavours.add_flavor("pytorch", model_data="data/data", pytorch_version=str(torch.__version__), code=None)
    mlflow.pyfunc.save_model(
        temporary / "model",
        loader_module=LOADER,
        data_path=str(data),
        code_paths=list(map(str, code)),
        signature=signature,
        mlflow_model=flavours,
        pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in needs],
    )
    return temporary / "model"


def _export(front: Front, trial: Trial, data: Path) -> ModelSignature:
    with models.stored_problem(front, trial) as problem:
        model = models.rebuild(front, trial, problem)
        inputs = next(as_split("val", problem.val, torch.device("cpu"), 0).in_order(8))[0]
    if inputs is None:
        raise InputError("--register: this problem has no data, so its model takes no input to serve. Use --save.")
    free: Any = torch.export.ShapesCollection()
    tree_map(
        lambda tensor: free.__setitem__(tensor, dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO)),
        inputs,
    )
    try:
        program = torch.export.export(model, (inputs,), dynamic_shapes=free)
        program.example_inputs = None  # they are rows of the user's data
        torch.export.save(program, data / "model.pt2")
    except Exception as error:
        raise InputError(
            f"--register: torch.export cannot trace this model: {str(error).strip().splitlines()[0]}\n"
            "Remove branches on tensor values from its forward pass, or take the weights with --save."
        ) from None
    arrays = served.named_arrays(inputs)
    (data / "inputs.json").write_text(json.dumps(list(arrays) if isinstance(arrays, dict) else [None]))
    with torch.no_grad():
        return infer_signature(arrays, served.named_arrays(model(inputs)))
