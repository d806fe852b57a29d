import pytest

import paretosweep as ps
from tests.conftest import inline, job
from tests.simulation import sweep


def test_trials_that_fail_alike_end_the_sweep_with_one_traceback(tmp_path):
    with pytest.raises(ps.SweepError, match="All 3 trials failed alike") as raised:
        sweep(job("breaks_later", rays=30, placement="even"), tmp_path)
    assert str(raised.value).count("Traceback") == 1
    assert '{}["late"]' in str(raised.value)
    assert len(sweep(job(rays=2), tmp_path).table) == 2  # nothing had finished, so the mended job may start afresh


def test_failed_trials_are_trained_again_on_request(tmp_path):
    rays = [{"preference": {"a": a, "b": 1}} for a in (1, 9)]
    values = inline(job("troubled", {"marker": str(tmp_path / "died")}, rays=rays))
    first = ps.run(values, tmp_path / "out")
    assert first.trials["status"].tolist() == ["finished", "failed"]
    assert ps.run(values, tmp_path / "out").by_number[1].uid == first.by_number[1].uid
    retried = ps.run(values, tmp_path / "out", retry_failed=True)
    assert retried.by_number[0].uid == first.by_number[0].uid
    assert retried.by_number[1].uid != first.by_number[1].uid


@pytest.mark.parametrize(("count", "rays"), [(32, 16), (64, 4)])
def test_the_promised_number_of_objectives_works(count, rays, tmp_path):
    names = [f"loss {i}" for i in range(count)]
    front = sweep(job(args={"names": names}, rays=rays), tmp_path, {"train.steps": 10, "warm_start": False})
    assert set(front.trials["status"]) == {"finished"}
    assert front.hypervolume > 0
    assert front.pick()["on_front"]
    assert ps.compare(front).table["hypervolume"][0] == pytest.approx(front.hypervolume)
