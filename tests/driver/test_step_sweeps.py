"""Whole sweeps of a problem with a `step` and named sources."""

import dataclasses
import shutil

import pytest

import paretosweep as ps
from paretosweep.driver.fill_process import fill_in_child
from paretosweep.job.reading import read_job
from paretosweep.job.source import Source
from paretosweep.store.fingerprints import data_differences
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from paretosweep.worker.fingerprint import fingerprint
from paretosweep.worker.messages import Run
from tests.simulation import sweep
from tests.training.steps import next_word_step, two_languages

JOB = {"problem": "tests.training.steps:two_languages", "rays": 5, "train": {"steps": 40, "batch_size": 16, "lr": 0.1}}


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    return sweep(JOB, tmp_path_factory.mktemp("sweep"))


def test_filled_and_warm_started_models_have_the_values_of_their_rows(front, tmp_path):
    shutil.copytree(front.records.folder.label, tmp_path / "copy")
    job, base = read_job(JOB, {"fill": 4, "mlflow.enabled": False})
    fill_in_child(ps.load(tmp_path / "copy").records, Run("test", job, Source.collect(job.problem.factory, base, [])))
    filled = ps.load(tmp_path / "copy")
    assert "interpolated" in set(filled.trials["role"])
    assert "parent" in set(filled.trials["start"])
    for _, row in filled.trials.iterrows():
        for name, loss in next_word_step(filled.model(row["trial"]), two_languages().test).items():
            assert row[f"test_{name}"] == pytest.approx(loss.item(), 1e-5)


def test_a_bound_is_certified(front):
    row = front.pick(where="old<=2.4", best="accuracy")
    assert row["certified"]
    assert row["calibration_old"] < 2.4


def test_improve_gives_intervals(front, tmp_path):
    row = sweep(JOB, tmp_path, {"rays": 1}, baseline=two_languages().model().state_dict()).pick()
    assert row["low_test_new"] < row["change_test_new"] < row["high_test_new"] < 0


def test_a_killed_sweep_resumes_to_the_same_result(front, tmp_path):
    sweep(JOB, tmp_path, {"limits.checkpoint_seconds": 1e-9}, stop_after=25)
    assert sweep(JOB, tmp_path).trials["val_new"].tolist() == front.trials["val_new"].tolist()


def test_a_change_in_one_source_is_named():
    problem = two_languages()
    changed = dataclasses.replace(problem, train=problem.train | {"old": two_languages(seed=9).train["old"]})
    before, now = (fingerprint(Trainer(each, Settings(steps=1))) for each in (problem, changed))
    assert data_differences(before, now) == ["train.old data: its values have changed"]
