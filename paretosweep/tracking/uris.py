"""Which MLflow store a sweep goes to."""

import os
from pathlib import Path

from paretosweep.errors import InputError
from paretosweep.job.credentials import expand_variables, was_redacted
from paretosweep.results.sweep import SweepResults

SQLITE = "sqlite:///"


def sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def tracking_uri(given: str | None = None) -> str:
    """The given URI, else the environment's, else mlflow.db in the current folder."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    uri = expand_variables(uri, "mlflow.tracking_uri")
    path = sqlite_path(uri)
    return uri if path is None else f"{SQLITE}{path.absolute()}"


def require_experiment_name(uri: str, name: str) -> None:
    if uri.partition(":")[0] == "databricks" and not name.startswith("/"):
        raise InputError(
            f"mlflow.experiment: on Databricks an experiment is named by a path in the workspace, and not {name!r}. "
            f"Set it as in /Users/you@example.com/{name}."
        )


def sweep_tracking_uri(sweep: SweepResults) -> str:
    """The store that a stored sweep went to."""
    stored = sweep.mlflow.get("tracking_uri") or sweep.header.job["mlflow"]["tracking_uri"]
    if not stored:
        return tracking_uri()
    if was_redacted(stored):
        if "MLFLOW_TRACKING_URI" not in os.environ:
            raise InputError(f"The credentials of {stored} are not stored. Set MLFLOW_TRACKING_URI.")
        return tracking_uri()
    path = sqlite_path(stored)
    has_moved_away = path is not None and not path.exists()
    return tracking_uri(None if has_moved_away else stored)
