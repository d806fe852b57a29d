"""The jobs that are shipped in jobs/."""

import gzip
import hashlib
import os

import numpy as np
import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.problems import digits, multi_fashion
from tests.conftest import ROOT
from tests.simulation import sweep


def test_no_digit_is_in_two_splits():
    assert sorted(index for source in digits.sources() for index in source.tolist()) == list(range(1797))


def test_the_demo_has_a_real_trade_off(tmp_path):
    table = sweep(ROOT / "jobs/digits.yaml", tmp_path, {"rays": 3, "train.epochs": 8}).table
    left = table.iloc[0]
    right = table.iloc[-1]
    assert left["test_left_accuracy"] > max(right["test_left_accuracy"] + 0.1, 0.8)
    assert right["test_right_accuracy"] > max(left["test_right_accuracy"] + 0.1, 0.8)


def test_the_reference_job_stays_where_it_dominates_its_reference(tmp_path):
    table = sweep(ROOT / "jobs/vlmop2_reference.yaml", tmp_path).table
    assert len(table) == 5
    assert table[["val_f1", "val_f2"]].max(axis=None) < 0.8
    assert table["miss"].max() < 1e-6


def test_fashion_is_downloaded_with_a_checksum(tmp_path, monkeypatch):
    mirror = tmp_path / "mirror"
    mirror.mkdir()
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
    assert sweep(ROOT / "jobs/multi_fashion.yaml", tmp_path / "out", changes).info.data["train"]["rows"] == 22


def test_an_encoder_is_fine_tuned_and_only_its_trained_layers_are_stored(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub = pytest.importorskip("huggingface_hub")
    weights = hub.try_to_load_from_cache("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    if not weights:  # they are fetched last, so a download that broke off lacks them
        pytest.skip("needs sentence-transformers/all-MiniLM-L6-v2 in the Hugging Face cache")
    rows = pd.read_csv(data / "emobank/emobank.csv", keep_default_na=False)
    pd.concat([rows[::25], rows[rows["text"] == "None"]]).to_csv(tmp_path / "some.csv", index=False)
    args = {"path": str(tmp_path / "some.csv"), "layers": 1, "tokens": 24, "encoder": os.path.dirname(weights)}
    changes = {f"problem.args.{key}": value for key, value in args.items()} | {
        "rays": 1,
        "train.steps": 20,
        "train.lr": 1e-3,
    }
    front = sweep(ROOT / "jobs/emobank.yaml", tmp_path / "out", changes)
    assert front.table["train_valence_correlation"][0] > 0.4
    size = sum(parameter.nbytes for parameter in front.model(0).parameters())
    assert sum(path.stat().st_size for path in tmp_path.glob("out/weights/*")) < size / 10
