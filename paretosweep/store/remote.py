"""Whole files behind pyarrow's filesystems. Each kind has its own way to replace one in a single move."""

import contextlib
from typing import Any

PARTIAL = ".partial"


class RemoteFiles:
    """A filesystem that can rename, such as HDFS."""

    def __init__(self, filesystem: Any) -> None:
        self.filesystem = filesystem

    def read(self, path: str) -> bytes:
        with self.filesystem.open_input_stream(path) as stream:
            return stream.read()

    def write(self, path: str, data: bytes) -> None:
        self.filesystem.create_dir(path.rpartition("/")[0])
        self._put(path + PARTIAL, data)
        self.filesystem.move(path + PARTIAL, path)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(path)

    def names(self, folder: str) -> list[str]:
        return [info.base_name for info in self._listing(folder)]

    def _listing(self, folder: str) -> list[Any]:
        from pyarrow import fs

        return self.filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True))

    def _put(self, path: str, data: bytes) -> None:
        """An object gets its content when its stream is closed, so a write that fails must not close it."""
        stream = self.filesystem.open_output_stream(path)
        stream.write(data)
        stream.close()


class Objects(RemoteFiles):
    """S3 and Google Cloud Storage, where an object keeps its old content until the new one is whole."""

    def write(self, path: str, data: bytes) -> None:
        self._put(path, data)


class AzureBlobs(RemoteFiles):
    """Arrow empties a blob when it opens it for writing, and most accounts cannot rename one.

    So while a blob is being replaced, a second one holds the new content. An empty blob stands for that one.
    """

    def read(self, path: str) -> bytes:
        data = super().read(path)
        if not data:
            with contextlib.suppress(FileNotFoundError):
                data = super().read(path + PARTIAL)
        if not data:  # the writer may have finished meanwhile, and removed the second blob
            data = super().read(path)
        if not data:  # its first write has not finished
            raise FileNotFoundError(path)
        return data

    def write(self, path: str, data: bytes) -> None:
        if self.filesystem.get_file_info(path).size:
            self._put(path + PARTIAL, data)
        self._put(path, data)
        super().remove(path + PARTIAL)

    def remove(self, path: str) -> None:
        super().remove(path + PARTIAL)
        super().remove(path)

    def names(self, folder: str) -> list[str]:
        filled = [info.base_name for info in self._listing(folder) if info.size != 0]
        return list({name.removesuffix(PARTIAL) for name in filled})


def remote_files(filesystem: Any) -> RemoteFiles:
    kinds = {"s3": Objects, "gcs": Objects, "abfs": AzureBlobs}
    return kinds.get(filesystem.type_name, RemoteFiles)(filesystem)
