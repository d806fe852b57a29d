"""A sweep's folder, on disk or behind one of pyarrow's filesystems."""

import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, SweepError, redact
from paretosweep.store.remote import PARTIAL, RemoteFiles, remote_files


class DamagedFileError(InputError):
    """A stored file does not hold what was written to it."""


class Folder:
    """Whole files by relative name. A reader sees a file's old content or its new one, never a part.

    Attributes:
        location: The absolute path, or the URI with its credentials.
        label: The location as the user gave it, without credentials.
        remote: Its files behind a pyarrow filesystem; None for a local folder.
        taken_over: Whether another driver has become the writer.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.label = redact(self.location)
        self.remote, self.root = _open_filesystem(self.location)
        if self.remote is None:
            self.location = self.root
        self.taken_over = False

    @property
    def identity(self) -> str:
        """A text that tells this folder from any other, on this machine or elsewhere."""
        return self.root if self.remote else f"{socket.gethostname()}:{self.root}"

    def read(self, name: str) -> bytes:
        if self.remote is None:
            return Path(self.root, name).read_bytes()
        return self.remote.read(f"{self.root}/{name}")

    def read_json(self, name: str) -> Any:
        """None if there is no such file."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(redact(f"{name} in {self.label} cannot be read: {error}")) from None
        except ValueError as error:
            raise self.damaged(name, str(error)) from None

    def damaged(self, name: str, cause: str, advice: str = "Restore it from a copy.") -> DamagedFileError:
        return DamagedFileError(f"{name} in {self.label} is damaged: {cause}. {advice}")

    def write(self, name: str, data: bytes) -> None:
        if self.taken_over:
            raise SweepError(f"Another driver has taken over {self.label}, so this one stops.")
        try:
            if self.remote is None:
                write_file(Path(self.root, name), data)
            else:
                self.remote.write(f"{self.root}/{name}", data)
        except OSError as error:
            advice = "What was stored is intact. Make room or restore access, then run the same command again."
            raise SweepError(redact(f"Could not write {name} in {self.label}: {error}. {advice}")) from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value).encode())

    def remove(self, name: str) -> None:
        if self.remote is None:
            Path(self.root, name).unlink(missing_ok=True)
        else:
            self.remote.remove(f"{self.root}/{name}")

    def names(self, subfolder: str = "") -> list[str]:
        if self.remote is None:
            path = Path(self.root, subfolder)
            found = os.listdir(path) if path.is_dir() else []
        else:
            found = self.remote.names(f"{self.root}/{subfolder}".rstrip("/"))
        return sorted(name for name in found if not name.startswith(".") and not name.endswith(PARTIAL))


def _open_filesystem(location: str) -> tuple[RemoteFiles | None, str]:
    """The remote filesystem, or None for the local one; and the folder's path on it."""
    if "://" in location:
        from pyarrow import fs

        try:
            filesystem, path = fs.FileSystem.from_uri(location)
        except (ValueError, OSError) as error:
            raise InputError(redact(f"{location} cannot be opened: {error}")) from None
        if not isinstance(filesystem, fs.LocalFileSystem):
            return remote_files(filesystem), path.rstrip("/")
        location = path
    return None, str(Path(location).expanduser().absolute())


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
