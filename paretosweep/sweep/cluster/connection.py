"""Starting a private, local Ray, or joining a cluster."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from unittest import mock

import ray
from ray._private import node, ray_constants, utils

from paretosweep.errors import InputError, redact
from paretosweep.sweep.cluster import environment

QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[bool]:
    """Yields whether Ray is this process's own. One that the caller had connected to stays connected."""
    if ray.is_initialized():
        yield False
    elif address:
        with _joined(address):
            yield False
    else:
        with _local():
            yield True


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"--address: {redact(address)} is not a cluster's host:port. Run on one of its nodes with "
            "--address auto, or send the job with `paretosweep submit JOB --address http://HOST:8265`."
        )
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **QUIET)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        advice = "Check that the cluster runs, that the address is its host:port, and its token in RAY_AUTH_TOKEN."
        raise InputError(redact(f"--address: cannot join {address}: {error}\n{advice}")) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _local() -> Iterator[None]:
    """On loopback only, and without the dashboard's process, which asks cloud metadata addresses who it is."""
    with (
        # Ray's socket paths must be short, which a long TMPDIR would prevent.
        tempfile.TemporaryDirectory(
            prefix="ps", dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True
        ) as folder,
        environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        environment(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0"),  # Tune cannot use those
        mock.patch.object(utils, "get_dashboard_dependency_error", ImportError),  # the small agent of a plain install
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # the same switch, as read at import
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),  # would copy the current folder
    ):
        try:
            unwanted = ("start_api_server", "start_monitor", "start_log_monitor")  # the last two only cost time
            with mock.patch.multiple(node.Node, **dict.fromkeys(unwanted, mock.DEFAULT)):
                ray.init(address="local", include_dashboard=False, _temp_dir=folder, **QUIET)
            yield
        finally:
            ray.shutdown()
