from paretosweep.job.source import Source


def test_only_the_factorys_own_imports_travel(tmp_path):
    files = {
        "model.py": "import os, layers\ndef f():\n from pkg import a",
        "layers.py": "",
        "pkg/__init__.py": "",
    }
    files |= {"pkg/a.py": "from .b import x", "pkg/b.py": "x = 1"}
    for name, text in (files | {".env": "KEY=1", "other.py": "", "data/x.csv": "1", "data/.env": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    source = Source.collect("model.py:f", tmp_path, ["data"])
    assert (source.files, source.included) == (files, {"data/x.csv": b"1"})
