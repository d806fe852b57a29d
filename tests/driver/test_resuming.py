"""Resuming a stored sweep, and what must not resume."""

import os
import warnings

import pandas as pd
import pytest

import paretosweep as ps
from tests.conftest import FACTORIES, job, write_job
from tests.simulation import sweep

VALUES = ["trial", "val_a", "val_b", "test_a"]
EVEN = job("regression", rays=3, placement="even", train={"steps": 30, "batch_size": 64, "lr": 0.03})


def test_an_interrupted_trial_resumes_from_its_checkpoint(tmp_path):
    often = {"limits.checkpoint_seconds": 1e-9}
    cut = sweep(EVEN, tmp_path / "cut", often, workers=1, stop_after=42)
    assert (len(cut.trials), cut.header.state) == (1, "running")
    resumed = sweep(EVEN, tmp_path / "cut")
    whole = sweep(EVEN, tmp_path / "whole")
    assert resumed.trials["resumed_from"].tolist() == [0, 12, 0]
    assert resumed.by_number[0].uid == cut.by_number[0].uid
    pd.testing.assert_frame_equal(resumed.trials[VALUES], whole.trials[VALUES], check_exact=True)
    assert not os.listdir(tmp_path / "cut/checkpoints")


def test_more_rays_extend_a_finished_sweep(tmp_path):
    first = sweep(job(rays=4, placement="even"), tmp_path / "even")
    more = sweep(job(rays=7, placement="even"), tmp_path / "even")
    assert [trial.uid for trial in more.by_number.values()][:4] == [trial.uid for trial in first.by_number.values()]
    assert more.trials["preference_a"].sort_values().diff().dropna().tolist() == pytest.approx([0.98 / 6] * 6)
    rays = [{"preference": {"a": 1, "b": b}} for b in (1, 2, 3)]
    sweep(job(rays=rays[1:]), tmp_path / "list")
    assert sweep(job(rays=rays), tmp_path / "list").trials["preference_b"].tolist() == [2, 3, 1]


CONFIGURED = """
import dataclasses, pathlib
from tests import factories

def problem():
    factor = float(pathlib.Path("factor.txt").read_text())
    plain = factories.regression()
    losses = lambda output, target: {name: factor * loss for name, loss in plain.losses(output, target).items()}
    return dataclasses.replace(plain, losses=losses)
"""


def test_losses_that_a_file_has_changed_are_refused(tmp_path):
    (tmp_path / "model.py").write_text(CONFIGURED)
    values = EVEN | {"problem": f"{tmp_path}/model.py:problem", "rays": 2}
    write_job(tmp_path, values)
    (tmp_path / "factor.txt").write_text("1")
    sweep(tmp_path / "job.yaml", tmp_path / "out")
    (tmp_path / "factor.txt").write_text("0.1")
    with pytest.raises(ps.InputError, match="a of the untrained model"):
        sweep(tmp_path / "job.yaml", tmp_path / "out", {"rays": 3})
    with pytest.raises(ps.InputError, match="other losses"):
        ps.fill(tmp_path / "out", 2)
    (tmp_path / "factor.txt").write_text("1.001")
    assert len(sweep(tmp_path / "job.yaml", tmp_path / "out", {"rays": 3}).trials) == 3


def test_a_changed_job_is_refused_with_the_difference(tmp_path):
    code = tmp_path / "model.py"
    out = tmp_path / "out"
    code.write_text(FACTORIES.read_text().replace("manual_seed(seed)", "manual_seed(int(os.getenv('DATA', 0)))"))
    values = EVEN | {"problem": f"{code}:regression", "rays": 1}
    sweep(values, out)
    before = (out / "sweep.json").read_bytes()
    with pytest.raises(ps.InputError, match=r"train\.lr: 0\.03 → 0\.1"):
        sweep(values, out, {"train.lr": 0.1})
    with pytest.raises(ps.InputError, match="holds another sweep, 'test'"):
        sweep(values | {"name": "other"}, out)
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(ps.InputError, match="train data: its values have changed"),
    ):
        patch.setenv("DATA", "1")
        sweep(values, out)
    code.write_text(code.read_text().replace("nn.Tanh()", "nn.ReLU()"))
    with pytest.raises(ps.InputError, match=r"\+.*nn\.ReLU"):
        sweep(values, out)
    assert (out / "sweep.json").read_bytes() == before
    assert "Tanh" in str(ps.load(out).model(0))  # from the code that the sweep stored
    code.write_text(code.read_text().replace("nn.ReLU()", "nn.Tanh()") + "# a comment\n")
    assert len(sweep(values | {"rays": 2}, out).trials) == 2


def test_a_search_that_found_nothing_may_be_mended_and_one_that_was_used_may_not(tmp_path):
    values = job(rays=2, tune={"trials": 5, "space": {"train.lr": [1e30, 1e40]}})
    with warnings.catch_warnings(action="ignore"), pytest.raises(ps.SweepError, match="every setting diverged"):
        sweep(values, tmp_path)
    assert ps.load(tmp_path).table.empty
    values = job(rays=2, tune={"trials": 5, "space": {"train.steps": {"low": 20, "high": 21}}})
    assert len(sweep(values, tmp_path).tuning["settings"]) == 2
    with pytest.raises(ps.InputError, match=r"tune\.trials: 5 → 6"):
        sweep(values, tmp_path, {"tune.trials": 6})
    with pytest.raises(ps.InputError, match="placement: it was adaptive"):
        sweep(values, tmp_path, {"method": ["xwc-mgda", "epo"]})


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "trials.parquet").write_text("mine")
    with pytest.raises(ps.InputError, match="holds other files"):
        ps.run(job(), tmp_path)
    assert (tmp_path / "trials.parquet").read_text() == "mine"
