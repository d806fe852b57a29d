import optuna
import pandas as pd
import pytest

from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


def test_tuning_finds_a_rate_prunes_and_is_rebuilt(tmp_path):
    space = {"train.lr": {"low": 1e-4, "high": 0.3, "log": True}, "problem.args.width": [2, 4]}
    values = job("regression", rays=4, train=NOISY | {"lr": 1e-4}, tune={"trials": 10, "space": space})
    assert len(sweep(values, tmp_path, stop_after=12).trials) > 1
    front = sweep(values, tmp_path)
    trials = front.trials
    best = front.tuning["best"]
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


@pytest.mark.parametrize("workers", [1, 3])
def test_only_the_best_settings_continue_to_the_other_rays(workers, tmp_path):
    tune = {"trials": 12, "rays": 3, "space": {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}}}
    train = {"steps": 40, "batch_size": 64, "lr": 1e-5}
    front = sweep(job("regression", rays=1, train=train, tune=tune), tmp_path, workers=workers)
    rays = front.trials[front.trials["role"] == "tune"].groupby("setting").size()
    assert len(rays) == 12
    assert (rays == 3).sum() == 3
    assert rays[front.tuning["best_setting"]] == 3
    assert front.tuning["best"]["train.lr"] > 0.01
    assert {setting["state"] for setting in front.tuning["settings"]} == {"complete", "pruned"}


def test_a_search_does_not_depend_on_which_worker_is_quicker(tmp_path):
    values = job(
        "regression", rays=1, train=NOISY, tune={"trials": 9, "space": {"train.lr": {"low": 1e-4, "high": 0.1}}}
    )
    even = sweep(values, tmp_path / "even", workers=3)
    uneven = sweep(values, tmp_path / "uneven", workers=3, slowness=lambda number: 1 + 9 * (number % 3 == 1))
    assert even.tuning["settings"] == uneven.tuning["settings"]
