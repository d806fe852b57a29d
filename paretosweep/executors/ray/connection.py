"""Starting a private, local Ray, or joining a cluster."""

import contextlib
import logging
import signal
import socket
import sys
from collections.abc import Iterator

import ray

from paretosweep.errors import InputError, redact
from paretosweep.executors.ray import patches
from paretosweep.executors.ray.environment import environment
from paretosweep.job.scratch import socket_folder

QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",  # Tune cannot use prestarted workers
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves a trial
}


def connect(address: str | None, run_id: str) -> contextlib.AbstractContextManager[None]:
    """A Ray that the caller had connected to stays connected."""
    if ray.is_initialized():
        return contextlib.nullcontext()
    if address:
        return _join(address)
    return _start_local(run_id)


@contextlib.contextmanager
def _join(address: str) -> Iterator[None]:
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
def _start_local(run_id: str) -> Iterator[None]:
    gpus = 0 if sys.platform == "darwin" else None  # Ray would count Apple's GPU, which trials do not use
    folder = str(socket_folder(run_id))
    with environment(**LOCAL_SETTINGS), patches.private_token(), patches.applied(patches.LOCAL_SESSION):
        try:
            with patches.applied(patches.LOCAL_START), _sigterm_blocked():
                ray.init(address="local", num_gpus=gpus, include_dashboard=False, _temp_dir=folder, **QUIET)
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Processes that start within this block keep the mask, so they outlive a SIGTERM to all of a job's processes.

    Slurm, systemd and `timeout` send that. Without its servers, Ray would hold the driver for a minute and then end it.
    Outside Linux, Ray needs the signal to end the servers of a driver that was killed.
    """
    blocked = {signal.SIGTERM} if sys.platform == "linux" else set()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
