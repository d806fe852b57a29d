"""A sweep's folder, on disk or behind one of pyarrow's filesystems."""

import contextlib
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, SweepError, redact

PARTIAL = ".partial"
LEASE_SECONDS = 15


class Folder:
    """Whole files by relative name. A reader sees a file's old content or its new one, never a part."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        location = os.fspath(location)
        self.label, self.remote = redact(location), None
        if "://" in location:
            from pyarrow import fs

            try:
                system, path = fs.FileSystem.from_uri(location)
            except (ValueError, OSError) as error:
                raise InputError(redact(f"{location} cannot be opened: {error}")) from None
            if isinstance(system, fs.LocalFileSystem):
                location = path
            else:
                self.remote, self.root = system, path.rstrip("/")
        if self.remote is None:
            location = self.root = str(Path(location).expanduser().absolute())
        self.location = location
        self._lost = False

    def read(self, name: str) -> bytes:
        if self.remote is None:
            return Path(self.root, name).read_bytes()
        with self.remote.open_input_stream(f"{self.root}/{name}") as stream:
            return stream.read()

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(redact(f"{name} in {self.label} cannot be read: {error}")) from None
        except ValueError as error:
            raise InputError(f"{name} in {self.label} is damaged: {error}. Restore it from a copy.") from None

    def write(self, name: str, data: bytes) -> None:
        if self._lost:
            raise SweepError(f"Another driver has taken over {self.label}, so this one stops.")
        try:
            if self.remote is None:
                write_file(Path(self.root, name), data)
            elif self.remote.type_name in ("s3", "gcs", "abfs"):  # an object appears whole, when it is closed
                stream = self.remote.open_output_stream(f"{self.root}/{name}")
                stream.write(data)
                stream.close()
            else:
                self.remote.create_dir(f"{self.root}/{name}".rpartition("/")[0])
                with self.remote.open_output_stream(f"{self.root}/{name}{PARTIAL}") as stream:
                    stream.write(data)
                self.remote.move(f"{self.root}/{name}{PARTIAL}", f"{self.root}/{name}")
        except OSError as error:
            advice = "What was stored is intact. Make room or restore access, then run the same command again."
            raise SweepError(redact(f"Could not write {name} in {self.label}: {error}. {advice}")) from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value).encode())

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (os.unlink if self.remote is None else self.remote.delete_file)(f"{self.root}/{name}")

    def names(self, folder: str = "") -> list[str]:
        if self.remote is None:
            found = os.listdir(path) if (path := Path(self.root, folder)).is_dir() else []
        else:
            from pyarrow import fs

            selector = fs.FileSelector(f"{self.root}/{folder}".rstrip("/"), allow_not_found=True)
            found = [info.base_name for info in self.remote.get_file_info(selector)]
        return sorted(name for name in found if not name.startswith(".") and not name.endswith(PARTIAL))

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Be the folder's only writer. The lock of a driver that was killed lapses by itself."""
        with self._file_lock() if self.remote is None else self._lease():
            yield

    def _busy(self, who: str = "") -> InputError:
        return InputError(f"Another driver{who} is writing to {self.label}. Stop it, or choose another --out.")

    @contextlib.contextmanager
    def _file_lock(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            Path(self.root).mkdir(parents=True, exist_ok=True)
            held = FileLock(Path(self.root, ".lock")).acquire(timeout=1)
        except Timeout:
            raise self._busy() from None
        except OSError as error:
            raise InputError(f"--out: {self.label} cannot be written: {error}. Choose another folder.") from None
        with held:
            for partial in Path(self.root).glob(f"*/.*{PARTIAL}") if self.read_json("sweep.json") else ():
                partial.unlink()
            yield

    @contextlib.contextmanager
    def _lease(self) -> Iterator[None]:
        """Object stores have no locks: the holder rewrites a file, and one that stays the same has lapsed."""
        mine, ended = (
            {"id": uuid.uuid4().hex, "host": socket.gethostname(), "beat": time.time()},
            threading.Event(),
        )
        if (other := self.read_json(".lease")) is not None:
            for _ in range(LEASE_SECONDS):
                time.sleep(1)
                if self.read_json(".lease") not in (other, None):
                    raise self._busy(f" on {other['host']}")
        self.write_json(".lease", mine)
        time.sleep(1)  # of two drivers that start together, the later write wins
        if self.read_json(".lease") != mine:
            raise self._busy()

        def renew() -> None:
            while not self._lost and not ended.wait(LEASE_SECONDS / 5):
                with contextlib.suppress(InputError, SweepError):
                    self._lost = (self.read_json(".lease") or {}).get("id") != mine["id"]
                    self.write_json(".lease", mine | {"beat": time.time()})

        (renewer := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            renewer.join()
            if not self._lost:
                with contextlib.suppress(OSError):
                    self.remove(".lease")


def write_file(path: Path, data: bytes) -> None:
    """Replace `path` in one move, once its content is on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_output(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file that the user has named."""
    try:
        write_file(Path(path).expanduser(), data)
    except OSError as error:
        raise InputError(f"{os.fspath(path)} cannot be written: {error.strerror}. Choose another path.") from None
