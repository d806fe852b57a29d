import paretosweep as ps
from paretosweep.driver import driver
from paretosweep.job.scratch import new_run_id, remove_scratch, scratch_folder, socket_folder
from tests.conftest import inline, job


def test_a_resumed_sweep_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    other_run = new_run_id("another sweep")
    others = scratch_folder(other_run)
    with monkeypatch.context() as killed:
        killed.setattr(driver, "remove_scratch", lambda run_id: None)
        ps.run(inline(job(rays=1)), tmp_path / "out")
    (left,) = set(temporary.iterdir()) - {others}
    sockets = socket_folder(left.name.removeprefix("paretosweep-"))

    ps.run(inline(job(rays=2)), tmp_path / "out")
    assert list(temporary.iterdir()) == [others]
    assert not sockets.exists()
    remove_scratch(other_run)
    assert not others.exists()
