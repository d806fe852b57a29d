"""Opening an MLflow store, and the names that it accepts."""

import hashlib
import os
import re
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient


def open_store(uri: str) -> MlflowClient:
    """A new SQLite store is built aside and then moved into place, so that no one sees half of it."""
    if uri.startswith("sqlite:///") and not (path := Path(uri.removeprefix("sqlite:///"))).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                partial = path.with_name(f".{path.name}.{os.getpid()}")
                MlflowClient(f"sqlite:///{partial}")
                partial.replace(path)
    return MlflowClient(uri, registry_uri=uri)


def experiment_id(client: MlflowClient, uri: str, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            raise ValueError(f"The experiment {name!r} is deleted. Restore it, or set another mlflow.experiment.")
        return experiment.experiment_id
    beside = Path(uri.removeprefix("sqlite:///")).parent / "mlruns" / key(name).replace("/", "_")
    return client.create_experiment(name, beside.as_uri() if uri.startswith("sqlite:///") else None)


def key(name: str) -> str:
    """`name` if MLflow takes it; otherwise a near spelling, with a digest that keeps names apart."""
    safe = re.sub(r"[^\w\-. ]|\.(?=\.|$)", "_", name)[:200]
    return name if safe == name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:4]}"
