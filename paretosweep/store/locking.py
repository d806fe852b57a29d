"""One writer for each sweep's folder. The lock of a driver that was killed lapses by itself."""

import contextlib
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, SweepError
from paretosweep.store.folder import Folder
from paretosweep.store.remote import PARTIAL

LEASE = ".lease"
LEASE_SECONDS = 15


def lock(folder: Folder) -> contextlib.AbstractContextManager[None]:
    """Within this block, this process is the folder's only writer."""
    if folder.remote is None:
        return _file_lock(folder)
    return _lease(folder)


def _busy(folder: Folder, who: str = "Another driver") -> InputError:
    return InputError(f"{who} is writing to {folder.label}. Stop it, or choose another --out.")


@contextlib.contextmanager
def _file_lock(folder: Folder) -> Iterator[None]:
    from filelock import FileLock, Timeout

    root = Path(folder.root)
    try:
        root.mkdir(parents=True, exist_ok=True)
        held = FileLock(root / ".lock").acquire(timeout=1)
    except Timeout:
        raise _busy(folder) from None
    except OSError as error:
        raise InputError(f"--out: {folder.label} cannot be written: {error}. Choose another folder.") from None
    with held:
        if (root / "sweep.json").exists():
            for partial in root.glob(f"*/.*{PARTIAL}"):
                partial.unlink()
        yield


@contextlib.contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Object stores have no locks: the holder rewrites a file, and one that stays the same has lapsed."""
    _wait_until_lapsed(folder)
    lease = {"id": uuid.uuid4().hex, "host": socket.gethostname(), "beat": time.time()}
    folder.write_json(LEASE, lease)
    time.sleep(1)  # of two drivers that start together, the later write wins
    if folder.read_json(LEASE) != lease:
        raise _busy(folder)

    released = threading.Event()
    renewer = threading.Thread(target=_renew, args=(folder, lease, released), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        if not folder.taken_over:
            with contextlib.suppress(OSError):
                folder.remove(LEASE)


def _wait_until_lapsed(folder: Folder) -> None:
    earlier = folder.read_json(LEASE)
    if earlier is None:
        return
    for _ in range(LEASE_SECONDS):
        time.sleep(1)
        if folder.read_json(LEASE) not in (earlier, None):
            raise _busy(folder, f"Another driver on {earlier['host']}")


def _renew(folder: Folder, lease: dict[str, Any], released: threading.Event) -> None:
    while not folder.taken_over and not released.wait(LEASE_SECONDS / 5):
        with contextlib.suppress(InputError, SweepError):
            current = folder.read_json(LEASE) or {}
            folder.taken_over = current.get("id") != lease["id"]
            folder.write_json(LEASE, lease | {"beat": time.time()})
