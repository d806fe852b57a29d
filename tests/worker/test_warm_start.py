import torch

from paretosweep.training import interpolation, schedule
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


def test_an_interpolation_is_kept_if_training_makes_it_worse(tmp_path, monkeypatch):
    sweep(job(rays=4), tmp_path)
    monkeypatch.setattr(schedule, "learning_rate_factor", lambda *_: -0.1)  # uphill
    front = sweep(job(rays=5), tmp_path)
    last = front.record(4)
    parts = zip(last.spec.parents, last.spec.coefficients, strict=True)
    assert (last.result.start, last.result.best_step) == ("blend", 0)
    assert torch.allclose(front.model(4).x, sum(coefficient * front.model(parent).x for parent, coefficient in parts))


def test_a_parent_is_the_start_where_interpolations_are_bad(tmp_path, monkeypatch):
    values = job("regression", {"norm": True}, rays=6, train=NOISY)
    assert "blend" in set(sweep(values, tmp_path / "a").trials["start"])
    interpolate = interpolation.interpolate

    def spoilt(states, coefficients, names):
        return {name: -30 * value for name, value in interpolate(states, coefficients, names).items()}

    monkeypatch.setattr(interpolation, "interpolate", spoilt)
    trials = sweep(values, tmp_path / "b").trials
    assert set(trials["start"]) == {"scratch", "parent"}
    assert set(trials["status"]) == {"finished"}
