import re
import sys
import types

import pytest

from paretosweep.job.reading import read_job
from paretosweep.methods import METHODS
from paretosweep.planning.registry import SAMPLERS
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_jobs_links_and_code(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SAMPLERS, "random", None)  # so that what the examples register is removed again
    monkeypatch.setitem(METHODS, "unit-gradients", None)
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "yaml":
            (tmp_path / "job.yaml").write_text(block if re.search("^problem:", block, re.M) else f"problem: x\n{block}")
            assert read_job(tmp_path / "job.yaml")
        elif language == "python":  # an example that begins with its imports is whole, and runs
            code = compile(block, page.name, "exec")
            if block.startswith("import "):
                monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
                exec(code, vars(sys.modules["example"]))
