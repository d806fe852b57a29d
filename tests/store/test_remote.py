import contextlib
import itertools
from pathlib import Path
from types import SimpleNamespace

from pyarrow import fs

from paretosweep.store.folder import Folder
from paretosweep.store.remote import remote_files


class Killed(BaseException):
    pass


class Azure:
    """As in Arrow: opening a blob empties it, and closing it commits. The writer is killed after `operations`."""

    type_name = "abfs"

    def __init__(self):
        self.operations = -1
        self.local = fs.LocalFileSystem()
        self.get_file_info = self.local.get_file_info
        self.open_input_stream = self.local.open_input_stream

    def operate(self, action):
        if self.operations == 0:
            raise Killed
        self.operations -= 1
        action()

    def open_output_stream(self, path):
        self.operate(lambda: Path(path).write_bytes(b""))
        staged = bytearray()
        return SimpleNamespace(write=staged.extend, close=lambda: self.operate(lambda: Path(path).write_bytes(staged)))

    def delete_file(self, path):
        self.operate(lambda: self.local.delete_file(path))


def test_on_azure_a_file_stays_whole_wherever_its_writers_are_killed(tmp_path_factory):
    for fates in itertools.product((1, 5), range(6), range(6)):
        azure = Azure()
        folder = Folder(tmp_path_factory.mktemp("blobs"))
        folder.remote = remote_files(azure)
        before = None
        for version, operations in enumerate(fates):
            azure.operations = operations
            with contextlib.suppress(Killed):
                folder.write_json("sweep.json", version)
            now = folder.read_json("sweep.json")
            assert now in ([version] if operations == 5 else [before, version]), fates
            assert folder.names() == ([] if now is None else ["sweep.json"])
            before = now
        azure.operations = -1
        folder.remove("sweep.json")
        assert folder.names() == []
