"""Going on with a stored sweep, and what must not go on."""

import json
import os
import shutil
import warnings

import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.sweep.storage import Folder
from tests.conftest import PROBLEMS, job
from tests.simulation import sweep

VALUES = ["trial", "val_a", "val_b", "test_a"]
EVEN = job("regression", rays=3, placement="even", train={"steps": 30, "batch_size": 64, "lr": 0.03})


def test_an_interrupted_trial_goes_on_from_its_checkpoint(tmp_path):
    often = {"limits.checkpoint_seconds": 1e-9}
    cut = sweep(EVEN, tmp_path / "cut", often, workers=1, stop_after=42)
    assert (len(cut.trials), cut.header.state) == (1, "running")
    resumed, whole = sweep(EVEN, tmp_path / "cut"), sweep(EVEN, tmp_path / "whole")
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


def test_a_changed_job_is_refused_with_the_difference(tmp_path):
    code, out = tmp_path / "model.py", tmp_path / "out"
    code.write_text(PROBLEMS.read_text().replace("manual_seed(seed)", "manual_seed(int(os.getenv('DATA', 0)))"))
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
    with warnings.catch_warnings(action="ignore"):
        assert sweep(values, tmp_path).table.empty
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


def test_a_moved_folder_opens_without_the_job(tmp_path):
    (tmp_path / "project").mkdir()
    shutil.copy(PROBLEMS, tmp_path / "project/model.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "project")
        before = sweep(EVEN | {"problem": "model.py:regression"}, "out")
    shutil.move(tmp_path / "project/out", tmp_path / "moved")
    shutil.rmtree(tmp_path / "project")
    after = ps.load(tmp_path / "moved")
    pd.testing.assert_frame_equal(after.trials, before.trials)
    assert not after.model(0).training
    header = json.loads((tmp_path / "moved/sweep.json").read_text())
    (tmp_path / "moved/sweep.json").write_text(json.dumps(header | {"format": 2}))
    with pytest.raises(ps.InputError, match="has format 2"):
        ps.load(tmp_path / "moved")


@pytest.mark.parametrize("full_at", [3, 6, 7])
def test_a_full_disk_corrupts_nothing(full_at, tmp_path, monkeypatch):
    writes = iter(range(1, 1000))

    def fsync(_):
        if next(writes) >= full_at:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ps.SweepError, match=r"No space left.*intact"):
        patch.setattr(os, "fsync", fsync)
        sweep(EVEN, tmp_path)
    stored = ps.load(tmp_path)
    assert len(stored.trials) == (full_at - 3) // 2
    assert not list(tmp_path.rglob("*.partial"))
    assert len(sweep(EVEN, tmp_path).trials) == 3


def test_two_drivers_cannot_write_one_folder(tmp_path):
    with Folder(tmp_path).lock(), pytest.raises(ps.InputError, match="Another driver"):
        ps.run(job(), tmp_path)


def test_trials_that_fail_alike_end_the_sweep_with_one_traceback(tmp_path):
    with pytest.raises(ps.SweepError, match="All 3 trials failed alike") as raised:
        sweep(job("breaks_later", rays=30, placement="even"), tmp_path)
    assert str(raised.value).count("Traceback") == 1
    assert '{}["late"]' in str(raised.value)
    assert len(sweep(job(rays=2), tmp_path).table) == 2  # nothing had finished, so the mended job may start afresh


def test_a_sweep_stored_in_format_1_opens_whole(tmp_path):
    front = ps.load(PROBLEMS.with_name("stored") / "format-1")
    assert front.trials[["status", "on_front"]].to_numpy().tolist() == [["finished", True]] * 3
    assert front.table["val_a"].tolist() == pytest.approx([0.0167, 0.5, 1.6515], abs=1e-3)
    assert front.model(1).x.tolist() == pytest.approx([0.5, 0.5], abs=1e-6)
    shutil.copytree(front.records.folder.root, tmp_path / "sweep")
    (tmp_path / "model.py").write_text(front.header.files["model.py"])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert len(sweep(front.header.job | {"rays": 4}, "sweep").table) == 4


def test_a_sweep_interrupted_in_format_1_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    """Its last trial is a warm start, whose checkpoint holds no mean of the weights."""
    stored = ps.load(shutil.copytree(PROBLEMS.with_name("stored") / "format-1-interrupted", tmp_path / "sweep"))
    (tmp_path / "model.py").write_text(stored.header.files["model.py"])
    monkeypatch.chdir(tmp_path)
    front = sweep(stored.header.job, "sweep")
    assert (len(stored.table), len(front.table), front.record(3).resumed_from) == (3, 4, 15)
    assert front.record(3).ray.miss(front.record(3).val) < 1e-3
