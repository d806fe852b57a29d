"""Temporary folders for copies of the user's code and data.

A run's id begins with a digest of its sweep's location. So the next run of that sweep can find
and remove what a killed one left behind.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path


def new_run_id(sweep: str | None = None) -> str:
    """An id for one run of the sweep at this location, or for work that belongs to no sweep."""
    owner = sweep or secrets.token_hex()
    return f"{hashlib.sha256(owner.encode()).hexdigest()[:10]}-{secrets.token_hex(4)}"


def scratch_folder(run_id: str) -> Path:
    """The folder that the workers of one run share on this machine."""
    return _create(Path(tempfile.gettempdir()), run_id)


def socket_folder(run_id: str) -> Path:
    """A folder for the same run whose path is short enough for Unix sockets, whatever TMPDIR is."""
    return _create(_short_root(), run_id)


def remove_scratch(run_id: str) -> None:
    """Remove this machine's folders of this run, and of every earlier run of the same sweep."""
    sweep_digest = run_id.partition("-")[0]
    for root in {Path(tempfile.gettempdir()), _short_root()}:
        for folder in root.glob(f"paretosweep-{sweep_digest}-*"):
            shutil.rmtree(folder, ignore_errors=True)


def _short_root() -> Path:
    return Path("/tmp" if os.name == "posix" else tempfile.gettempdir())


def _create(root: Path, run_id: str) -> Path:
    folder = root / f"paretosweep-{run_id}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
