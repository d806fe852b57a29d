"""Damaged files: those that hold the truth are named, and those that derive from it are rebuilt."""

import shutil

import pandas as pd
import pytest

import paretosweep as ps
from tests.conftest import REGRESSION, ROOT, job
from tests.simulation import sweep

DAMAGE = {
    "cut short": lambda data: data[:-9],
    "empty": lambda data: b"",
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
}


@pytest.fixture
def folder(front, tmp_path):
    return shutil.copytree(front.records.folder.root, tmp_path / "sweep")


def damage(path, how="cut short"):
    path.write_bytes(DAMAGE[how](path.read_bytes()))


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("pattern", ["00001.*", "frozen-*"])
def test_damaged_weights_are_named_and_never_shipped(pattern, how, folder, tmp_path):
    path = next((folder / "weights").glob(pattern))
    damage(path, how)
    front = ps.load(folder)
    with pytest.raises(ps.InputError, match=f"weights/{path.name} .* is damaged.*Restore it"):
        front.model(1)
    with pytest.raises(ps.InputError, match=path.name):
        front.save(1, tmp_path / "model.safetensors")
    assert not (tmp_path / "model.safetensors").exists()


def test_weights_without_a_checksum_are_checked_too(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "sweep")
    damage(folder / "weights/00001.safetensors")
    with pytest.raises(ps.InputError, match=r"00001\.safetensors .* is damaged"):
        ps.load(folder).save(1, tmp_path / "model.safetensors")


def test_the_advice_mends_a_damaged_sweep(folder):
    damage(folder / "weights/00004.safetensors")
    damage(next(folder.glob("weights/frozen-*")))
    (folder / "records/00004.json").write_text("[]")
    with pytest.raises(ps.InputError, match=r"records/00004\.json .* is damaged.*delete it"):
        ps.load(folder)
    (folder / "records/00004.json").unlink()
    front = sweep(REGRESSION, folder)
    assert not any(front.model(trial).training for trial in range(5))


@pytest.mark.parametrize("content", [b'{"cut', b"[]"])
def test_damaged_derived_files_are_rebuilt(content, tmp_path):
    values = job(rays=2, tune={"trials": 3, "space": {"train.lr": [0.1, 0.2, 0.3]}})
    before = sweep(values, tmp_path)
    tuning = before.tuning
    derived = [path for path in tmp_path.glob("[a-z]*.*") if path.name != "sweep.json"]
    for path in [*derived, tmp_path / "mlflow.json"]:
        path.write_bytes(content)
    assert ps.load(tmp_path).tuning["best"] == tuning["best"]
    sweep(values, tmp_path)
    assert len(derived) == 7
    assert not [path.name for path in derived if path.read_bytes() == content]
    assert pd.read_parquet(tmp_path / "trials.parquet")["val_a"].equals(before.trials["val_a"])


@pytest.mark.parametrize("suffix", ["safetensors", "json"])
def test_a_trial_with_a_damaged_checkpoint_starts_again(suffix, tmp_path):
    values = job(rays=1, limits={"checkpoint_seconds": 1e-9})
    sweep(values, tmp_path / "cut", stop_after=5)
    damage(tmp_path / f"cut/checkpoints/00000.{suffix}")
    result = sweep(values, tmp_path / "cut").record(0).result
    assert result.resumed_from == 0
    assert result.val == sweep(values, tmp_path / "whole").record(0).result.val
