"""Adaptive placement, warm starts and tuning, with real training on a simulated clock."""

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from paretosweep.sweep import summary, warm_start
from paretosweep.sweep.placement import Placement
from paretosweep.sweep.records import Findings, Trial

from paretosweep.front.indicators import hypervolume, widest_gap
from paretosweep.front.table import Axes
from paretosweep.training import loop, weights
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 500)])
def test_ten_trials_nearly_reach_the_best_hypervolume_at_any_scale(scale, shift, tmp_path):
    front = sweep(job("shifted_vlmop2", {"scale": scale, "shift": shift}, rays=10), tmp_path, {"train.steps": 300})
    assert hypervolume((front.axes.points(front.table) - [0, shift]) / [1, scale], np.ones(2)) >= 0.297
    warm = front.trials[front.trials["parents"] != ""]
    assert len(warm) >= 7
    assert set(front.trials["steps"].drop(warm.index)) == {180}
    assert 30 <= warm["steps"].min() < warm["steps"].max() == 60  # fewer in narrow gaps


def test_as_many_workers_as_trials_still_spread_out(tmp_path):
    front = sweep(job("shifted_vlmop2", rays=10), tmp_path, {"train.steps": 200}, workers=10)
    assert hypervolume(front.axes.points(front.table), np.ones(2)) >= 0.29


def test_three_objectives_cover_the_inside_of_the_front(tmp_path):
    front = sweep(job(args={"names": "abc"}, rays=15), tmp_path)
    places = np.array([front.model(trial).x.detach().numpy() for trial in front.table["trial"]])
    probes = np.random.default_rng(0).dirichlet(np.ones(3), 500)
    assert len(places) == 15
    assert np.linalg.norm(probes[:, None] - places, axis=2).min(axis=1).mean() < 0.18


def test_a_gap_that_cannot_be_filled_is_given_up(tmp_path):
    front = sweep(job("islands", rays=16), tmp_path, {"train.steps": 150})
    a = front.table["val_a"]
    assert (a < 0.4).sum() >= 3
    assert (a > 0.6).sum() >= 3
    assert a.round(2).nunique() >= 11


def test_bounds_spend_the_trials_in_their_region(tmp_path):
    front = sweep(job(rays=12, bounds=["b <= 0.2"]), tmp_path)
    assert (front.table["val_b"] <= 0.2).sum() >= 8


def test_a_small_region_between_distant_parents_is_trained_like_a_wide_gap(tmp_path):
    trials = sweep(job(rays=4, bounds=["b <= 0.3", "b >= 0.25"]), tmp_path, workers=1).records.trials()
    assert (trials[3].start, trials[3].length, trials[3].rate) == ("blend", 0.2, 1)


def test_gaps_are_judged_in_the_fronts_metrics(tmp_path):
    front = sweep(job(rays=10, front={"score": "max", "b": "min"}), tmp_path)
    assert front.directions == {"score": "max", "b": "min"}
    assert len(front.table) == 10
    assert widest_gap(front.axes.points(front.table)) < 0.45


def test_objectives_that_do_not_conflict_are_pointed_out(tmp_path):
    assert "do not conflict" in " ".join(summary.sentences(sweep(job(args={"apart": 0}, rays=5), tmp_path / "a")))
    assert sweep(job(rays=5), tmp_path / "b").conflict


def test_stopping_rules(tmp_path):
    levelled = sweep(job(rays=400, stop={"patience": 3}), tmp_path / "a", {"train.steps": 30})
    assert 10 < len(levelled.trials) < 150
    assert "patience" in levelled.header.stopped_by
    timed = sweep(job(rays=5000, stop={"seconds": 1}), tmp_path / "b")
    assert 0 < len(timed.trials) < 1000


def test_one_setting_gives_independent_trials(tmp_path):
    trials = sweep(job(rays=6, warm_start=False), tmp_path).trials
    assert (set(trials["parents"]), set(trials["steps"]), trials["on_front"].sum()) == ({""}, {60}, 6)


def test_a_longer_warm_start_gives_trials_from_scratch_all_their_steps(tmp_path):
    trials = sweep(job(rays=4, warm_start=0.5), tmp_path).trials
    assert trials.groupby("start")["steps"].max().to_dict() == {"scratch": 60, "blend": 30}


def test_a_blend_is_kept_if_training_makes_it_worse(tmp_path, monkeypatch):
    sweep(job(rays=3), tmp_path)
    monkeypatch.setattr(loop, "rate_factor", lambda *_: -0.1)  # uphill
    monkeypatch.setattr(warm_start, "PROBES", 0)
    front = sweep(job(rays=4), tmp_path)
    last = front.records.trials()[-1]
    blend = sum(share * front.model(parent).x for parent, share in zip(last.parents, last.shares, strict=True))
    assert (last.start, last.best_step) == ("blend", 0)
    assert torch.allclose(front.model(last.trial).x, blend)


def test_blends_alone_find_the_ray(tmp_path, monkeypatch):
    def miss(probes):
        sweep(job(rays=3), tmp_path / str(probes))
        with monkeypatch.context() as patch:
            patch.setattr(loop, "rate_factor", lambda *_: 0)
            patch.setattr(warm_start, "PROBES", probes)
            last = sweep(job(rays=4), tmp_path / str(probes)).records.trials()[-1]
        return last.ray.miss(last.val)

    assert miss(warm_start.PROBES) < 0.25 * miss(0)


def test_narrow_gaps_get_smaller_steps(tmp_path, monkeypatch):
    rates, step = set(), loop.take_step
    front = sweep(job(rays=14), tmp_path)
    monkeypatch.setattr(loop, "take_step", lambda o, *rest: (rates.add(o[0].param_groups[0]["lr"]), step(o, *rest)))
    last = sweep(job(rays=15), tmp_path).records.trials()[-1]
    assert front.records.trials()[3].rate == 1
    assert last.rate < 0.3
    assert any(rate == pytest.approx(last.rate * front.header.job["train"]["lr"]) for rate in rates)


@pytest.mark.parametrize(("steps", "together"), [(300, 18), (4000, 100), (100_000, 1800)])
def test_the_ends_part_early_in_a_long_job(steps, together):
    ones = {"a": 1.0, "b": 1.0}
    findings = Findings(list(ones), [], ones, ones, {}, steps, 1, [])
    end = Placement(findings, Axes(dict.fromkeys(ones, "min")), [], 0.2).propose([], 9)
    assert end.milestones[0] * end.length * steps == pytest.approx(together)


def test_an_end_returns_if_going_outwards_gained_nothing():
    ones = {"error": 1.0, "gap": 1.0}
    findings = Findings(["error", "gap"], [], {"error": 0.7, "gap": 0.0}, ones, {}, 100, 1, [])
    placement = Placement(findings, Axes(dict.fromkeys(ones, "min")), [], 0.2)
    reached = [{"error": 0.5, "gap": 0.0}, {"error": 1.1, "gap": 0.0}]
    end = Trial(method="xwc-mgda", role="end", placement={"end": "gap"}, reached=reached)
    assert placement.turn(end, [end], 9)["reference"] == reached[0]


def test_a_bad_blend_falls_back_to_a_parent(tmp_path, monkeypatch):
    values = job("regression", {"norm": True}, rays=6, train=NOISY)
    assert "blend" in set(sweep(values, tmp_path / "a").trials["start"])
    blend = weights.blend
    monkeypatch.setattr(weights, "blend", lambda *given: {name: -30 * t for name, t in blend(*given).items()})
    trials = sweep(values, tmp_path / "b").trials
    assert set(trials["start"]) == {"scratch", "parent"}
    assert set(trials["status"]) == {"finished"}


def test_several_methods_share_rays_and_seeds(tmp_path):
    front = sweep(job(method=["xwc-mgda", "weighted-sum"], rays=3, seeds=2), tmp_path)
    ours, theirs = (sorted(zip(g["seed"], g["preference_a"], strict=True)) for _, g in front.trials.groupby("method"))
    assert ours == theirs
    assert len(ours) == 6
    assert "± " in summary.sentences(front)[2]


def test_placement_is_rebuilt_from_the_records(tmp_path):
    sweep(job(rays=9), tmp_path / "cut", workers=1, stop_after=8)
    resumed, whole = (sweep(job(rays=9), tmp_path / name, workers=1) for name in ("cut", "whole"))
    pd.testing.assert_frame_equal(resumed.table[["trial", "val_a", "val_b"]], whole.table[["trial", "val_a", "val_b"]])
    grown = sweep(job(rays=17), tmp_path / "cut")
    assert widest_gap(grown.axes.points(grown.table)) < 0.6 * widest_gap(whole.axes.points(whole.table))


def test_growing_a_sweep_of_fully_trained_ends_fills_its_gaps(tmp_path):
    sweep(job(rays=9, warm_start=0.34), tmp_path, workers=1)
    grown = sweep(job(rays=17, warm_start=0.34), tmp_path)
    assert widest_gap(grown.axes.points(grown.table)) < 0.3


def test_tuning_finds_a_rate_prunes_and_is_rebuilt(tmp_path):
    space = {"train.lr": {"low": 1e-4, "high": 0.3, "log": True}, "problem.args.width": [2, 4]}
    values = job("regression", rays=4, train=NOISY | {"lr": 1e-4}, tune={"trials": 10, "space": space})
    assert len(sweep(values, tmp_path, stop_after=12).trials) > 1
    front = sweep(values, tmp_path)
    trials, best = front.trials, front.tuning["best"]
    assert best["train.lr"] > 0.005
    assert trials["setting"].nunique() == 10
    assert trials["pruned"].any()
    assert not trials["on_front"][trials["pruned"]].any()
    assert trials["param_train.lr"][trials["role"] != "tune"].tolist() == [best["train.lr"]] * 4
    assert front.model(front.pick()["trial"])[0].out_features == 4 * front.pick()["param_problem.args.width"]
    study = optuna.load_study(study_name="test", storage=f"sqlite:///{tmp_path}/optuna.db")
    assert (study.best_params, len(study.trials)) == (best, 10)
    assert len(pd.read_parquet(tmp_path / "tuning.parquet")) == 10
    assert sum(front.tuning["importances"].values()) == pytest.approx(1)


def test_building_a_model_leaves_the_callers_randomness_alone(tmp_path):
    front = sweep(job("regression", rays=1, train=NOISY), tmp_path)
    before = torch.get_rng_state()
    front.model(0)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("workers", [1, 3])
def test_only_the_best_settings_go_on_to_the_other_rays(workers, tmp_path):
    tune = {"trials": 12, "rays": 3, "space": {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}}}
    train = {"steps": 40, "batch_size": 64, "lr": 1e-5}
    front = sweep(job("regression", rays=1, train=train, tune=tune), tmp_path, workers=workers)
    rays = front.trials[front.trials["role"] == "tune"].groupby("setting").size()
    assert len(rays) == 12
    assert 3 <= (rays == 3).sum() <= 2 + workers
    assert rays[front.tuning["best_setting"]] == 3
    assert front.tuning["best"]["train.lr"] > 0.01
    assert {setting["state"] for setting in front.tuning["settings"]} == {"complete", "pruned"}
