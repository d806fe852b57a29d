import pytest

from paretosweep.results import summary
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


def test_stopping_rules(tmp_path):
    levelled = sweep(job(rays=400, stop={"patience": 3}), tmp_path / "a", {"train.steps": 30})
    assert 10 < len(levelled.trials) < 150
    assert "patience" in levelled.header.stopped_by
    timed = sweep(job(rays=5000, stop={"seconds": 1}), tmp_path / "b")
    assert 0 < len(timed.trials) < 1000


def test_even_rays_that_may_stop_early_go_from_coarse_to_fine(tmp_path):
    weights = sweep(job(rays=5, placement="even", stop={"seconds": 600}), tmp_path).trials["preference_a"]
    assert sorted(weights[:2]) == pytest.approx([0.01, 0.99])
    assert weights[2] == pytest.approx(0.5)
    assert sorted(weights[3:]) == pytest.approx([0.255, 0.745])


def test_several_methods_share_rays_and_seeds(tmp_path):
    front = sweep(job(method=["xwc-mgda", "weighted-sum"], rays=3, seeds=2), tmp_path)
    ours, theirs = (sorted(zip(g["seed"], g["preference_a"], strict=True)) for _, g in front.trials.groupby("method"))
    assert ours == theirs
    assert len(ours) == 6
    assert "± " in summary.sentences(front)[2]
