"""Ray takes most of its settings from environment variables."""

import contextlib
import os
import sys
from collections.abc import Iterator


def cluster_address(given: str | None) -> str | None:
    """The cluster to join: the one this process is in, the given one, or RAY_ADDRESS. None asks for a local Ray."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return "auto"
    address = given or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        return None
    return address


@contextlib.contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set these variables, and put the user's own back afterwards."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
