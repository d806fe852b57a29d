"""Every use of Ray's internals. Ray has no options for these."""

import contextlib
import os
import pkgutil
import secrets
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from unittest import mock

import psutil

from paretosweep.errors import SweepError
from paretosweep.executors.ray.environment import environment


@dataclass(frozen=True)
class Patch:
    """Replaces one attribute in Ray.

    Attributes:
        reason: What Ray would do without it.
        protects_network: Whether that would open a port or a connection. Then a sweep does not run without it.
    """

    owner: str
    attribute: str
    replacement: Any
    reason: str
    protects_network: bool = False


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _kill_with_descendants(server: subprocess.Popen[bytes]) -> None:
    """The raylet's agents would outlive it by a minute."""
    descendants = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    for process in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


LOCAL_START = (
    Patch(
        "ray._private.node:Node",
        "start_api_server",
        _do_nothing,
        "start the dashboard's process, which connects to cloud metadata addresses",
        protects_network=True,
    ),
    Patch("ray._private.node:Node", "start_monitor", _do_nothing, "start an autoscaler, which only costs time"),
    Patch("ray._private.node:Node", "start_log_monitor", _do_nothing, "follow logs that no one reads"),
)
LOCAL_SESSION = (
    Patch(
        "ray._private.ray_constants",
        "ENABLE_RAY_CLUSTER",
        False,
        "listen on every network interface",
        protects_network=True,
    ),
    Patch(
        "ray._private.utils",
        "get_dashboard_dependency_error",
        ImportError,
        "start the full dashboard agent, which opens ports of its own",
        protects_network=True,
    ),
    Patch("ray._private.ray_constants", "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False, "copy the current folder under uv run"),
    Patch(
        "ray._private.services:ConsolePopen",
        "terminate",
        _kill_with_descendants,
        "wait a second at the end for each of its servers, in which SIGTERM is blocked",
    ),
)
TUNE = (Patch("ray.air._internal.usage", "tag_callbacks", _do_nothing, "import MLflow, which takes seconds"),)

TOKEN_LOADER = "ray._raylet:AuthenticationTokenLoader"


@contextlib.contextmanager
def applied(patches: Iterable[Patch]) -> Iterator[None]:
    """Within this block Ray is patched. A patch that no longer applies is left out, unless it protects the network."""
    with contextlib.ExitStack() as stack:
        for patch in patches:
            owner = _resolve(patch.owner)
            if hasattr(owner, patch.attribute):
                stack.enter_context(mock.patch.object(owner, patch.attribute, patch.replacement))
            elif patch.protects_network:
                raise SweepError(
                    f"Ray {version('ray')} has no {patch.owner}.{patch.attribute}, so a local Ray might "
                    f"{patch.reason}. Install an earlier Ray, join a cluster with --address, or set executor: inline."
                )
        yield


@contextlib.contextmanager
def private_token() -> Iterator[None]:
    """Authenticate a local Ray with a token of its own, which Ray would otherwise write to ~/.ray.

    Ray caches the token that it has read, so that cache is cleared on both sides of the block.
    Where it cannot be, Ray keeps to its own file.
    """
    loader = _resolve(TOKEN_LOADER)
    if not hasattr(loader, "reset_cache"):
        yield
        return
    try:
        with environment(RAY_AUTH_TOKEN=secrets.token_hex(32)), _token_mode():
            loader.instance().reset_cache()
            yield
    finally:
        loader.instance().reset_cache()


@contextlib.contextmanager
def _token_mode() -> Iterator[None]:
    """Before 2.59 a local Ray asks for no token by default. Ray reads that setting once, so it is read again."""
    raylet = _resolve("ray._raylet")
    if "RAY_AUTH_MODE" in os.environ or raylet.get_authentication_mode() == raylet.AuthenticationMode.TOKEN:
        yield
        return
    try:
        with environment(RAY_AUTH_MODE="token"):
            raylet.Config.initialize("")
            yield
    finally:
        raylet.Config.initialize("")


def _resolve(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None
