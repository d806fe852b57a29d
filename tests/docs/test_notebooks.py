import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.conftest import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("data"))
    (tmp_path / "notebooks").mkdir()
    notebook = NotebookClient(
        nbformat.read(path, 4), resources={"metadata": {"path": tmp_path / "notebooks"}}
    ).execute()
    assert notebook.cells[-1].outputs
