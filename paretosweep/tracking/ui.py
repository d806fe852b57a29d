"""Serving the MLflow UI for a sweep's store."""

import os
import socket
import sys
from collections.abc import Callable

from paretosweep.errors import InputError, redact
from paretosweep.results.sweep import SweepResults
from paretosweep.tracking.uris import sqlite_path, sweep_tracking_uri, tracking_uri

HOST = "127.0.0.1"


def serve(sweep: SweepResults | None, port: int, announce: Callable[[str], None]) -> None:
    """Become an MLflow server on loopback. For a store that has a server already, only announce its address."""
    uri = sweep_tracking_uri(sweep) if sweep else tracking_uri()
    page = f"/#/experiments/{sweep.mlflow['experiment']}/runs" if sweep and sweep.mlflow else ""
    if uri.startswith(("http://", "https://")):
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

    announce(f"http://{HOST}:{port}{page} in a few seconds. Ctrl-C ends it.")
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, command, os.environ | settings)
