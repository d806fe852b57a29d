"""Sweeps that earlier releases stored open, predict, resume and extend."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import paretosweep as ps
from tests.simulation import sweep

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Opens a copy of a stored sweep in `sweep`, with its job's files in the current folder."""

    def copy(name):
        monkeypatch.chdir(tmp_path)
        front = ps.load(shutil.copytree(STORED / name, "sweep"))
        for file, text in front.header.files.items():
            Path(file).write_text(text)
        return front

    return copy


def test_a_finished_sweep_opens_whole_and_extends(stored):
    front = stored("format-1")
    assert front.trials[["status", "on_front"]].to_numpy().tolist() == [["finished", True]] * 3
    assert front.table["val_a"].tolist() == pytest.approx([0.0167, 0.5, 1.6515], abs=1e-3)
    assert front.model(1).x.tolist() == pytest.approx([0.5, 0.5], abs=1e-6)
    assert json.loads(Path("sweep/sweep.json").read_text())["format"] == 1  # opening it changes nothing
    extended = sweep(front.header.job | {"rays": 4}, "sweep")
    assert len(extended.table) == 4
    before = front.trials.drop(columns="on_front")
    pd.testing.assert_frame_equal(extended.trials[:3][before.columns], before)


def test_an_interrupted_warm_start_resumes_from_its_checkpoint(stored):
    before = stored("format-1-interrupted")
    front = sweep(before.header.job, "sweep")
    resumed = front.record(3)
    assert (len(before.table), len(front.table), resumed.result.resumed_from) == (3, 4, 15)
    assert resumed.spec.ray.miss(resumed.result.val) < 1e-3


def test_an_interrupted_search_resumes(stored):
    before = stored("format-1-tuning")
    front = sweep(before.header.job, "sweep")
    assert before.trials["pruned"].any()
    assert front.trials["resumed_from"].max() > 0
    assert len(front.tuning["settings"]) == 4
    assert (front.trials["role"] != "tune").sum() == 3


def test_a_table_sweep_predicts_as_it_did_and_extends_with_its_own_preparation(stored):
    front = stored("format-1-table")
    shutil.copy(STORED / "loans.csv", ".")
    expected = pd.read_csv(STORED / "loans-predicted.csv")
    pd.testing.assert_frame_equal(front.predict("loans.csv", 0), expected, rtol=1e-5)
    job_as_written = json.loads(Path("sweep/sweep.json").read_text())["job"]
    for rays in (3, 4):
        extended = sweep(job_as_written | {"rays": rays}, "sweep")
        assert len(extended.trials) == rays
    assert extended.axes.names == front.axes.names == front.info.objectives
    assert extended.header.job["problem"]["args"]["model"] == "network"
    assert extended.model(3).state_dict().keys() == front.model(0).state_dict().keys()
