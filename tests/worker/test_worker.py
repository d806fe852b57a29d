"""Devices that are missing or broken, and loaders whose processes are spawned."""

import pytest
import torch

import paretosweep as ps
from paretosweep.job.reading import read_job
from paretosweep.worker import configuration
from tests import factories
from tests.conftest import inline, job

SPAWNED = """
import torch
from torch.utils.data import DataLoader, Dataset

import paretosweep as ps


class Rows(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, row):
        return torch.ones(2) * row, torch.zeros(2)


def problem():
    train = DataLoader(Rows(), 4, num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
    losses = lambda output, target: dict(zip("ab", (output - target).square().mean(0)))
    return ps.Problem(model=lambda: torch.nn.Linear(2, 2), train=train, val=Rows(), losses=losses)
"""


def test_a_spawned_loader_finds_the_dataset_in_the_jobs_file(tmp_path):
    (tmp_path / "model.py").write_text(SPAWNED)
    info = ps.check(inline(job(problem=f"{tmp_path}/model.py:problem")))
    assert info.objectives == ["a", "b"]


def test_gpus_that_were_asked_for_and_that_torch_cannot_use_are_refused(monkeypatch):
    monkeypatch.setattr(configuration, "NVIDIA_DEVICE", __file__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    asking, _ = read_job(job(resources={"gpus": 1}))
    with pytest.raises(ps.InputError, match="cannot use it"):
        configuration.claim_resources(asking, wants_gpu=True)
    assert configuration.claim_resources(read_job(job())[0], wants_gpu=True) == "cpu"


def test_apples_gpu_is_refused():
    with pytest.raises(ps.InputError, match="no float64"):
        ps.train(factories.bowls(), {"a": 1, "b": 1}, device="mps")


def test_an_error_on_the_device_keeps_its_cause_and_stops_an_inline_sweep(tmp_path, monkeypatch):
    for name in ("is_initialized", "synchronize"):  # so that they are put back
        monkeypatch.setattr(torch.cuda, name, getattr(torch.cuda, name))
    rays = [{"preference": {"a": a, "b": 1}} for a in (9, 1)]
    with pytest.raises(ps.SweepError, match=r"(?s)lost its GPU.*CUBLAS_STATUS_EXECUTION_FAILED"):
        ps.run(inline(job("breaks_its_gpu", rays=rays, resources={"gpus": 0})), tmp_path)
    assert ps.load(tmp_path).trials["status"].tolist() == ["failed"]
