import json
import os
import shutil

import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.store.folder import Folder
from paretosweep.store.locking import lock
from tests.conftest import FACTORIES, job
from tests.simulation import sweep

EVEN = job("regression", rays=3, placement="even", train={"steps": 30, "batch_size": 64, "lr": 0.03})


def test_a_moved_folder_opens_without_the_job(tmp_path):
    (tmp_path / "project").mkdir()
    shutil.copy(FACTORIES, tmp_path / "project/model.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "project")
        before = sweep(EVEN | {"problem": "model.py:regression"}, "out")
    shutil.move(tmp_path / "project/out", tmp_path / "moved")
    shutil.rmtree(tmp_path / "project")
    after = ps.load(tmp_path / "moved")
    pd.testing.assert_frame_equal(after.trials, before.trials)
    assert not after.model(0).training
    header = json.loads((tmp_path / "moved/sweep.json").read_text())
    (tmp_path / "moved/sweep.json").write_text(json.dumps(header | {"format": 3}))
    with pytest.raises(ps.InputError, match="has format 3"):
        ps.load(tmp_path / "moved")


@pytest.mark.parametrize(("full_at", "saved"), [(3, 0), (6, 0), (7, 1), (10, 2)])
def test_a_full_disk_corrupts_nothing(full_at, saved, tmp_path, monkeypatch):
    writes = iter(range(1, 1000))

    def fsync(_):
        if next(writes) >= full_at:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ps.SweepError, match=r"No space left.*intact"):
        patch.setattr(os, "fsync", fsync)
        sweep(EVEN, tmp_path)
    stored = ps.load(tmp_path)
    assert len(stored.trials) == saved
    assert not list(tmp_path.rglob("*.partial"))
    assert len(sweep(EVEN, tmp_path).trials) == 3


def test_two_drivers_cannot_write_one_folder(tmp_path):
    with lock(Folder(tmp_path)), pytest.raises(ps.InputError, match="Another driver"):
        ps.run(job(), tmp_path)
