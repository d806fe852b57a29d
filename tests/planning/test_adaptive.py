"""Adaptive placement, with real training on a simulated clock."""

import numpy as np
import pandas as pd
import pytest

from paretosweep.front.indicators import hypervolume, widest_hole
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 500)])
def test_ten_trials_nearly_reach_the_best_hypervolume_at_any_scale(scale, shift, tmp_path):
    front = sweep(job("shifted_vlmop2", {"scale": scale, "shift": shift}, rays=10), tmp_path, {"train.steps": 300})
    assert hypervolume((front.axes.points(front.table) - [0, shift]) / [1, scale], np.ones(2)) >= 0.299
    assert front.trials["role"].tolist() == ["inner", "end", "end"] + ["gap"] * 7
    assert front.trials["steps"].tolist() == [2 * 30 + 180, 180, 180] + [60] * 7


def test_as_many_workers_as_trials_still_spread_out(tmp_path):
    front = sweep(job("shifted_vlmop2", rays=10), tmp_path, {"train.steps": 200}, workers=10)
    assert hypervolume(front.axes.points(front.table), np.ones(2)) >= 0.29


def test_three_objectives_cover_the_inside_of_the_front(tmp_path):
    front = sweep(job(args={"names": "abc"}, rays=15), tmp_path)
    places = np.array([front.model(trial).x.detach().numpy() for trial in front.table["trial"]])
    probes = np.random.default_rng(0).dirichlet(np.ones(3), 500)
    assert len(places) == 15
    assert np.linalg.norm(probes[:, None] - places, axis=2).min(axis=1).mean() < 0.18


def test_a_hole_that_cannot_be_filled_is_given_up(tmp_path):
    front = sweep(job("islands", rays=16), tmp_path, {"train.steps": 150})
    a = front.table["val_a"]
    assert (a < 0.4).sum() >= 3
    assert (a > 0.6).sum() >= 3
    assert a.round(2).nunique() >= 11


def test_holes_are_judged_in_the_fronts_metrics(tmp_path):
    front = sweep(job(rays=10, front={"score": "max", "b": "min"}), tmp_path)
    assert front.directions == {"score": "max", "b": "min"}
    assert len(front.table) == 10
    assert widest_hole(front.axes.points(front.table)) < 0.45


def test_one_setting_gives_independent_trials(tmp_path):
    trials = sweep(job(rays=6, warm_start=False), tmp_path).trials
    assert set(trials["parents"]) == {""}
    assert set(trials["steps"][1:]) == {60}
    assert trials["on_front"].sum() >= 5  # the equal-weight model may coincide with the root


def test_the_front_does_not_depend_on_a_losss_scale(tmp_path):
    def front(scale):
        values = job("regression", {"scale": scale}, rays=8, train=NOISY | {"steps": 300})
        table = sweep(values, tmp_path / str(scale)).table
        return table[["val_a", "val_b"]].to_numpy() / [1, scale]

    plain = front(1)
    worst = 1.1 * plain.max(axis=0)
    assert hypervolume(front(1000), worst) == pytest.approx(hypervolume(plain, worst), rel=0.03)


@pytest.mark.parametrize("rays", [1, 2, 3, 4, 9])
@pytest.mark.parametrize("names", ["a", "ab", "abcdefg"])
def test_one_model_always_has_equal_weights(names, rays, tmp_path):
    trials = sweep(job(args={"names": names}, rays=rays), tmp_path, {"train.steps": 100}).trials
    (equal,) = trials[trials["role"] == "equal"].to_dict("records")
    assert len(trials) == rays
    assert [equal[f"preference_{name}"] for name in names] == pytest.approx([1 / len(names)] * len(names))
    assert [equal[f"val_{name}"] for name in names] == pytest.approx([1 - 1 / len(names)] * len(names), abs=0.01)


def test_with_many_objectives_the_default_pick_is_the_equal_weight_model(tmp_path):
    assert sweep(job(args={"names": "abcdefg"}, rays=12), tmp_path).pick()["role"] == "equal"


@pytest.mark.parametrize(("workers", "rays"), [(2, 9), (4, 20)])
def test_one_seed_gives_one_front_whichever_worker_is_late_and_across_a_kill(workers, rays, tmp_path):
    values = job("regression", rays=rays, train=NOISY, limits={"checkpoint_seconds": 0.01})
    columns = ["trial", "role", "parents", "val_a", "val_b"]
    expected = sweep(values, tmp_path / "even", workers=workers).trials[columns]

    def slowness(number):
        return 1 + 20 * (number % 3 == 1)

    for reports in (2, 9, 15):
        sweep(values, tmp_path / "uneven", workers=workers, slowness=slowness, stop_after=reports)
    resumed = sweep(values, tmp_path / "uneven", workers=workers, slowness=slowness).trials[columns]
    pd.testing.assert_frame_equal(resumed, expected, check_exact=True)


def test_more_rays_fill_the_holes_of_a_finished_sweep(tmp_path):
    first = sweep(job(rays=9), tmp_path, workers=1)
    grown = sweep(job(rays=17), tmp_path)
    before = widest_hole(first.axes.points(first.table))
    points = grown.axes.points(grown.table)
    assert widest_hole(points) < 0.6 * before
    assert widest_hole(points / np.ptp(points, axis=0)) < 0.2
