import bdb
import os
import signal
import sys

import pytest
import torch

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.planning.fixed import FixedSampler
from paretosweep.planning.registry import SAMPLERS
from paretosweep.worker.messages import Retarget
from tests.conftest import FACTORIES, inline, job


@pytest.fixture
def job_with_breakpoint(tmp_path):
    code = FACTORIES.read_text().replace(
        "        calls.append(1)\n", "        calls.append(1)\n        breakpoint()\n", 1
    )
    (tmp_path / "model.py").write_text(code)
    return inline(job(problem=f"{tmp_path}/model.py:breaks_later", rays=1))


def test_a_breakpoint_in_a_loss_is_reached_and_quitting_it_stops_the_sweep(job_with_breakpoint, tmp_path, monkeypatch):
    seen = []

    def debugger():
        seen.append(sys._getframe(1).f_code.co_filename)
        if (tmp_path / "out/sweep.json").exists():
            raise bdb.BdbQuit

    monkeypatch.setattr(sys, "breakpointhook", debugger)
    with pytest.raises(KeyboardInterrupt):
        ps.run(job_with_breakpoint, tmp_path / "out")
    assert set(seen) == {str(tmp_path / "model.py")}
    assert ps.load(tmp_path / "out").header.state == "stopped"


def test_a_signal_that_arrives_in_a_finaliser_stops_the_sweep(job_with_breakpoint, tmp_path, monkeypatch):
    class Finalised:
        def __del__(self):
            if (tmp_path / "out/sweep.json").exists():
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(sys, "breakpointhook", Finalised)
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    with pytest.raises(KeyboardInterrupt, match="SIGTERM"):
        ps.run(job_with_breakpoint, tmp_path / "out")
    assert ps.load(tmp_path / "out").header.state == "stopped"


def test_the_callers_process_is_left_as_it_was(tmp_path):
    def state():
        return os.getcwd(), torch.get_num_threads(), torch.get_rng_state().tolist()

    before = state()
    (tmp_path / "job.yaml").write_text("problem: vlmop2\nrays: 1\nresources: {cpus: 3}\ntrain: {steps: 5}")
    ps.run(tmp_path / "job.yaml", tmp_path / "out", set={"executor": "inline", "mlflow.enabled": False})
    assert state() == before


def test_a_trial_past_its_time_limit_fails(tmp_path):
    values = inline(job("regression", {"pause": 0.01}, rays=1, limits={"trial_seconds": 0.05}))
    with pytest.raises(ps.SweepError, match=r"time limit of 0\.05 s"):
        ps.run(values, tmp_path, set={"limits.checkpoint_seconds": 0.01})


def test_an_address_is_refused(tmp_path):
    with pytest.raises(ps.InputError, match="runs in this process"):
        ps.run(inline(job()), tmp_path, address="auto")


def test_a_trial_follows_a_new_ray(tmp_path, monkeypatch):
    class Turning(FixedSampler):
        def propose(self, trials):
            return self.spec(Ray.of({"a": 1, "b": 1}), milestones=(0.2,))

        def reply(self, trial, trials):
            return Retarget(Ray.of({"a": 9, "b": 1}))

    monkeypatch.setitem(SAMPLERS, "turning", Turning)
    row = ps.run(inline(job(rays=1, placement="turning")), tmp_path).pick()
    assert row["preference_a"] == 9
    assert row["val_b"] == pytest.approx(9 * row["val_a"], rel=1e-3)
