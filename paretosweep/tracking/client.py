"""An experiment in an MLflow store, and the names and values that it accepts."""

import hashlib
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from paretosweep.errors import InputError
from paretosweep.tracking.uris import SQLITE, sqlite_path

SWEEP_TAG = "paretosweep.sweep"
RECORD_TAG = "paretosweep.record"
IS_PARENT = "tags.folder != ''"  # a search for the runs of whole sweeps
MAX_NAME = 200
MAX_PARAM = 6000
MAX_TAG = 5000
Point = tuple[str, float, int]  # a metric's name, value and step


class Experiment:
    """The experiment of a stored job. It is created if the store lacks it."""

    def __init__(self, uri: str, job: Mapping[str, Any]) -> None:
        database = sqlite_path(uri)
        if database is not None:
            _create_database(database)
        self.client = MlflowClient(uri)  # its registry is MLFLOW_REGISTRY_URI, or the default for this store
        self.id = self._find_or_create(job["mlflow"]["experiment"] or job["name"], database)

    def runs_tagged(self, tag: str, value: str) -> Iterator[Any]:
        return self._search(f"tags.`{tag}` = '{value}'")

    def parent_runs(self) -> Iterator[Any]:
        return self._search(IS_PARENT)

    def _search(self, condition: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.id], condition, max_results=500, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def log(
        self,
        run_id: str,
        points: Iterable[Point] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        when: float | None = None,
    ) -> None:
        stamp = milliseconds(when or time.time())
        self.client.log_batch(
            run_id,
            [Metric(safe_name(name), value, stamp, step) for name, value, step in points if math.isfinite(value)],
            [Param(safe_name(name), str(value)[:MAX_PARAM]) for name, value in (params or {}).items()],
            [RunTag(name, str(value)[:MAX_TAG]) for name, value in (tags or {}).items()],
        )

    def _find_or_create(self, name: str, database: Path | None) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = None
            if database is not None:
                artifacts = (database.parent / "mlruns" / safe_name(name).replace("/", "_")).as_uri()
            return self.client.create_experiment(name, artifacts)
        if experiment.lifecycle_stage == "deleted":
            raise InputError(f"The experiment {name!r} is deleted. Restore it, or set another mlflow.experiment.")
        return experiment.experiment_id


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def safe_name(name: str) -> str:
    """`name` if MLflow takes it; otherwise a near spelling, with a digest that keeps names apart."""
    safe = re.sub(r"[^\w\-. ]|\.(?=\.|$)", "_", name)[:MAX_NAME]
    if safe == name:
        return name
    return f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:4]}"


def _create_database(path: Path) -> None:
    """A new SQLite store is built aside and then moved into place, so that no one sees half of it."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            partial = path.with_name(f".{path.name}.{os.getpid()}")
            MlflowClient(f"{SQLITE}{partial}")
            partial.replace(path)
