"""The job's `bounds`, held in training."""

from types import SimpleNamespace

import pytest

from paretosweep.front.bounds import Bound
from paretosweep.planning.boundary import certifiable_bounds
from paretosweep.results import summary
from paretosweep.store.trial import TrialResult
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


def test_bounds_spend_the_trials_in_their_region(tmp_path):
    front = sweep(job(rays=12, bounds=["b <= 0.2"]), tmp_path)
    assert (front.table["val_b"] <= 0.2).sum() >= 8


@pytest.mark.parametrize(("bound", "name", "limit"), [("b <= 0.2", "b", 0.2), ("score >= -0.3", "score", -0.3)])
def test_one_trial_sits_at_the_limit_of_a_loss_or_a_metric(bound, name, limit, tmp_path):
    trials = sweep(job(rays=4, bounds=[bound]), tmp_path, {"train.steps": 300}).trials
    (value,) = trials[f"val_{name}"][trials["role"] == "bound"]
    assert Bound.parse(bound).holds(value)
    assert value == pytest.approx(limit, abs=0.01)


def test_two_bounds_are_held_at_once(tmp_path):
    """The best a lies where both bounds are at their limits, at x = (t, s, s) with t + 2s = 1."""
    front = sweep(job(args={"names": "abc"}, rays=9, bounds=["b <= 1", "c <= 1"]), tmp_path, {"train.steps": 300})
    row = front.pick(where=["b <= 1", "c <= 1"], best="a")
    s = (3 - 3**0.5) / 6
    assert row["role"] == "bound"
    assert row["val_a"] == pytest.approx(6 * s**2, abs=0.03)


def test_a_bound_is_held_under_noise(tmp_path):
    values = job("regression", rays=4, bounds=["b <= 0.3"], train=NOISY | {"steps": 600})
    row = sweep(values, tmp_path).pick(where="b <= 0.3", best="a")
    assert row["role"] == "bound"
    assert 0.28 < row["val_b"] <= 0.3


def test_with_calibration_rows_one_trial_keeps_a_margin_and_the_last_sits_at_the_limit(tmp_path):
    train = {"steps": 300, "batch_size": 256, "lr": 0.05, "seed": 4}
    front = sweep(job("lending", rays=6, bounds=["gap <= 0.1"], train=train), tmp_path)
    inside, at_limit = front.trials[front.trials["role"] == "bound"].to_dict("records")
    assert 0.02 < inside["val_gap"] < 0.1 - inside["noise_gap"]
    assert max(0.08, inside["val_gap"]) < at_limit["val_gap"] <= 0.1
    assert front.pick(where="gap <= 0.1", best="accuracy")["val_accuracy"] >= inside["val_accuracy"]


def test_margins_shrink_until_two_bounds_can_hold_together():
    """Two models lie at (0, 1) and (1, 0), so their means leave 0.2 between the limits, and each margin wants 0.28."""
    errors = {"val": {"a": 0.1, "b": 0.1}}
    units = {"val": 100, "calibration": 100}
    results = [TrialResult(val={"a": a, "b": 1 - a}, standard_errors=errors, units=units) for a in (0, 1)]
    survey = SimpleNamespace(
        info=SimpleNamespace(data={"calibration": {}}),
        bounds=[Bound.parse("a <= 0.6"), Bound.parse("b <= 0.6")],
        models=[SimpleNamespace(result=result) for result in results],
    )
    assert [bound.limit for bound in certifiable_bounds(survey)] == pytest.approx([0.525, 0.525])


def test_a_bound_that_nothing_can_meet_is_reported_with_the_nearest_model(tmp_path):
    front = sweep(job(rays=7, bounds=["b <= -1"]), tmp_path)
    nearest = front.trials["trial"][front.trials["val_b"].idxmin()]
    assert f"No model meets b <= -1 on validation. The nearest is trial {nearest}," in " ".join(
        summary.sentences(front)
    )
