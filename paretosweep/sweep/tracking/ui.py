"""Serving the MLflow UI for a sweep's store."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from paretosweep.errors import InputError, redact
from paretosweep.sweep.mirror import tracking_uri
from paretosweep.sweep.results import load


def serve(sweep: str | None, port: int, announce: Callable[[str], None]) -> None:
    """Become an MLflow server on loopback; for a store that has a server already, only tell its address."""
    front = load(sweep) if sweep else None
    uri, page = front.tracking_uri if front else tracking_uri(), ""
    if front and front.mlflow:
        page = f"/#/experiments/{front.mlflow['experiment']}/runs"
    if uri.startswith(("http://", "https://")):
        return announce(redact(uri).replace("***@", "").rstrip("/") + page)
    if uri.startswith("sqlite:///") and not Path(uri.removeprefix("sqlite:///")).exists():
        advice = f"`paretosweep sync {sweep}` makes one" if sweep else "Name a sweep: paretosweep ui DIR"
        raise InputError(f"There is no MLflow store at {uri}. {advice}.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: {port} cannot be used: {error}. Choose another.") from None
    announce(f"http://127.0.0.1:{port}{page} in a few seconds. Ctrl-C ends it.")
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, command, os.environ | settings)
