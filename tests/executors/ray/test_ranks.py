"""Data-parallel trials on a local Ray with two simulated GPUs, so with gloo."""

import os
import subprocess
import sys

import pytest

import paretosweep as ps
from tests.conftest import job

RUN = """
import paretosweep as ps
from paretosweep.executors.ray.connection import connect
from paretosweep.job.scratch import new_run_id, remove_scratch

run_id = new_run_id()
with connect(None, run_id):
    ps.run({job}, "out")
remove_scratch(run_id)
"""


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="needs a machine without a GPU, to simulate two")
@pytest.mark.slow
def test_two_gpus_train_one_trial_whose_ranks_may_die_or_fail(tmp_path):
    rays = [{"preference": {"a": a, "b": 1}} for a in (1, 3, 100)]
    values = job("troubled_rank", {"marker": str(tmp_path / "died")}, rays=rays, resources={"gpus": 2})
    values |= {"mlflow": {"enabled": False}, "limits": {"checkpoint_seconds": 1e-3}}
    values["train"]["steps"] = 25
    simulated = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 2}'}
    command = [sys.executable, "-c", RUN.format(job=values)]
    done = subprocess.run(command, cwd=tmp_path, env=simulated, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("torch sees none, so trials there train on the CPU") == 1

    trials = ps.load(tmp_path / "out").trials
    assert trials["status"].tolist() == ["finished", "finished", "failed"]
    assert trials["resumed_from"][0] > 0
    assert trials["val_b"][1] == pytest.approx(3 * trials["val_a"][1], rel=1e-2)
    assert sorted(trials["device"][1].split()[-1].split(",")) == ["0", "1"]
    assert "only on the second rank" in trials["error"][2]
