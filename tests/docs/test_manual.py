import re

import pytest

from paretosweep.job.reading import read_job
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_jobs_links_and_code(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
                exec(code, {"__name__": "example"})
