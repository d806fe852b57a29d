"""The notebooks, the manual's examples and the shipped jobs."""

import gzip
import hashlib
import os
import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

import paretosweep as ps
from paretosweep.problems import digits, multi_fashion
from paretosweep.sweep.job import read_job
from tests.conftest import ROOT
from tests.simulation import sweep

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("data"))
    (tmp_path / "notebooks").mkdir()
    notebook = NotebookClient(
        nbformat.read(path, 4), resources={"metadata": {"path": tmp_path / "notebooks"}}
    ).execute()
    assert notebook.cells[-1].outputs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_jobs_links_and_code(page, tmp_path):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "yaml":
            (tmp_path / "job.yaml").write_text(block if re.search("^problem:", block, re.M) else f"problem: x\n{block}")
            assert read_job(tmp_path / "job.yaml")
        elif language == "python":  # an example that begins with its imports is whole, and runs
            code = compile(block, page.name, "exec")
            exec(code, {}) if block.startswith("import torch") else None


def test_no_digit_is_in_two_splits():
    assert sorted(index for source in digits.sources() for index in source.tolist()) == list(range(1797))


def test_the_demo_has_a_real_trade_off(tmp_path):
    table = sweep(ROOT / "jobs/digits.yaml", tmp_path, {"rays": 3, "train.epochs": 8}).table
    left, right = table.iloc[0], table.iloc[-1]
    assert left["test_left_accuracy"] > max(right["test_left_accuracy"] + 0.1, 0.8)
    assert right["test_right_accuracy"] > max(left["test_right_accuracy"] + 0.1, 0.8)


def test_the_reference_job_stays_where_it_dominates_its_reference(tmp_path):
    table = sweep(ROOT / "jobs/vlmop2_reference.yaml", tmp_path).table
    assert (len(table), table[["val_f1", "val_f2"]].max(axis=None) < 0.8, table["miss"].max() < 1e-6) == (
        5,
        True,
        True,
    )


def test_fashion_is_downloaded_with_a_checksum(tmp_path, monkeypatch):
    (mirror := tmp_path / "mirror").mkdir()
    checksums = {}
    for name in multi_fashion.FILES:
        shape = (24, 28, 28) if "images" in name else (24,)
        data = (
            bytes([0, 0, 8, len(shape)])
            + np.array(shape, ">u4").tobytes()
            + (np.arange(np.prod(shape)) % 10).astype("u1").tobytes()
        )
        (mirror / f"{name}.gz").write_bytes(gzip.compress(data))
        checksums[name] = hashlib.sha256(data).hexdigest()
    with pytest.raises(ps.InputError, match="checksum is wrong"):
        multi_fashion.download(tmp_path / "data", mirror.as_uri())
    assert not list(tmp_path.glob("data/t*"))
    monkeypatch.setattr(multi_fashion, "FILES", checksums)
    changes = {
        "problem.args.path": str(multi_fashion.download(tmp_path / "data", mirror.as_uri())),
        "rays": 1,
        "train.steps": 2,
    }
    assert (
        sweep(ROOT / "jobs/multi_fashion.yaml", tmp_path / "out", changes).header.findings.data["train"]["rows"] == 22
    )


def test_an_encoder_is_fine_tuned_and_only_its_trained_layers_are_stored(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub = pytest.importorskip("huggingface_hub")
    if not (config := hub.try_to_load_from_cache("sentence-transformers/all-MiniLM-L6-v2", "config.json")):
        pytest.skip("needs sentence-transformers/all-MiniLM-L6-v2 in the Hugging Face cache")
    rows = pd.read_csv(data / "emobank/emobank.csv", keep_default_na=False)
    pd.concat([rows[::25], rows[rows["text"] == "None"]]).to_csv(tmp_path / "some.csv", index=False)
    args = {"path": str(tmp_path / "some.csv"), "layers": 1, "tokens": 24, "encoder": os.path.dirname(config)}
    changes = {f"problem.args.{key}": value for key, value in args.items()} | {
        "rays": 1,
        "train.steps": 20,
        "train.lr": 1e-3,
    }
    front = sweep(ROOT / "jobs/emobank.yaml", tmp_path / "out", changes)
    assert front.table["train_valence_correlation"][0] > 0.4
    assert len(front.records.weights(front.record(0))) < len(front.records.weights(front.record(0), frozen=True)) / 10
