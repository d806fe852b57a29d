"""All that touches Ray."""

import contextlib
import os
import sys
from collections.abc import Iterator


def cluster_address(given: str | None) -> str | None:
    """The cluster to join: the given one, the one this process is in, or RAY_ADDRESS. None asks for a local Ray."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    address = "auto" if connected else given or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address or None


@contextlib.contextmanager
def environment(**values: str) -> Iterator[None]:
    """Ray takes most of its settings from the environment. The user's own are put back afterwards."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
