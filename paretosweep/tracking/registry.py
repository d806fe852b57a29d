"""Putting a trial's model into the MLflow model registry."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException

from paretosweep.errors import InputError, redact
from paretosweep.job.schema import Job
from paretosweep.results.sweep import SweepResults
from paretosweep.store.trial import Trial
from paretosweep.tracking.client import RECORD_TAG, Experiment, safe_name
from paretosweep.tracking.packaging import package
from paretosweep.tracking.uris import sweep_tracking_uri


def register(sweep: SweepResults, job: Job, trial: Trial, name: str) -> str:
    """Returns the `models:/` URI of the new version."""
    uri = sweep_tracking_uri(sweep)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default takes minutes to give up
    in_catalog = _is_unity_catalog(uri)
    if in_catalog and not re.fullmatch(r"[^./\s]+\.[^./\s]+\.[^./\s]+", name):
        raise InputError(f"--register: Unity Catalog does not take {name!r}. Name it as in catalog.schema.model.")
    tags = {"sweep": sweep.name, "trial": str(trial.number)}
    for metric, value in trial.result.val.items():
        key = safe_name(f"val_{metric}")
        tags[re.sub(r"\W", "_", key) if in_catalog else key] = str(value)  # its tags take no dot, dash or space
    with tempfile.TemporaryDirectory() as folder:
        model = package(sweep, job, trial, Path(folder))
        try:
            experiment = Experiment(uri, sweep.header.job)
            run = _run_of(experiment, sweep, trial)
            experiment.client.log_artifacts(run.run_id, str(model), "model")
            _ensure_registered(experiment, name)
            created = experiment.client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags)
        except MlflowException as error:
            raise InputError(redact(f"--register: {uri} did not take {name!r}: {error}")) from None
    return f"models:/{name}/{created.version}"


def _is_unity_catalog(uri: str) -> bool:
    """It is the default registry on Databricks."""
    registry = os.environ.get("MLFLOW_REGISTRY_URI") or re.sub(r"^databricks(?=:|$)", "databricks-uc", uri)
    return registry.partition(":")[0] == "databricks-uc"


def _ensure_registered(experiment: Experiment, name: str) -> None:
    try:
        experiment.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
            raise


def _run_of(experiment: Experiment, sweep: SweepResults, trial: Trial) -> Any:
    """The trial's own run, or a new one if this store does not have it."""
    run = next(experiment.runs_tagged(RECORD_TAG, trial.uid), None)
    if run is None:
        run = experiment.client.create_run(experiment.id, run_name=f"{sweep.name}: model of trial {trial.number}")
        experiment.client.set_terminated(run.info.run_id)
    return run.info
