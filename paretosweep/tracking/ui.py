"""Serving the MLflow UI for a sweep's store."""

import os
import socket
import sys
from collections.abc import Callable
from urllib.parse import urlencode

from mlflow import MlflowClient

from paretosweep.errors import InputError, redact
from paretosweep.results.sweep import SweepResults
from paretosweep.tracking.client import IS_PARENT, SWEEP_TAG
from paretosweep.tracking.uris import sqlite_path, sweep_tracking_uri, tracking_uri
from paretosweep.tracking.views import VIEW_TAG

HOST = "127.0.0.1"


def serve(sweep: SweepResults | None, port: int, announce: Callable[[str], None]) -> None:
    """Become an MLflow server on loopback. For a store that has a server already, only announce its address."""
    uri = sweep_tracking_uri(sweep) if sweep else tracking_uri()
    if uri.startswith(("http://", "https://")):
        page = _runs_page(sweep.mlflow["experiment"], sweep.header.id, has_view=False) if sweep and sweep.mlflow else ""
        announce(redact(uri).replace("***@", "").rstrip("/") + page)
        return

    database = sqlite_path(uri)
    if database is not None and not database.exists():
        advice = "Name a sweep: paretosweep ui DIR"
        if sweep:
            advice = f"`paretosweep sync {sweep.records.folder.label}` makes one"
        raise InputError(f"There is no MLflow store at {uri}. {advice}.")
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: {port} cannot be used: {error}. Choose another.") from None

    announce(f"http://{HOST}:{port}{_landing_page(uri, sweep)} in a few seconds. Ctrl-C ends it.")
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]  # or its own address, a page on traces, would bury ours
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, command, os.environ | settings)


def _landing_page(uri: str, sweep: SweepResults | None) -> str:
    """That of the sweep, or of the store's newest. The store is asked, since a running sweep has noted no ids yet."""
    client = MlflowClient(uri)
    experiments = {experiment.experiment_id: experiment for experiment in client.search_experiments()}
    search = f"{IS_PARENT} and {_runs_of(sweep.header.id)}" if sweep else IS_PARENT
    runs = client.search_runs(list(experiments), search, max_results=1)
    if not runs:
        return ""
    experiment = experiments[runs[0].info.experiment_id]
    sweep_id = runs[0].data.tags[SWEEP_TAG]
    return _runs_page(experiment.experiment_id, sweep_id, has_view=VIEW_TAG + sweep_id in experiment.tags)


def _runs_page(experiment_id: str, sweep_id: str, has_view: bool) -> str:
    """Without `workflowType`, MLflow takes every experiment for one of LLM traces, and hides its runs."""
    query = {"viewStateShareKey": sweep_id} if has_view else {"searchFilter": _runs_of(sweep_id)}
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&{urlencode(query)}"


def _runs_of(sweep_id: str) -> str:
    return f"tags.`{SWEEP_TAG}` = '{sweep_id}'"
