"""Warm starts are regularised if the root overfits, and only then."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import paretosweep as ps
from paretosweep.planning import overfitting
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import TrialResult
from tests.simulation import sweep


def noisy_targets(rows=96):
    """Two noisy targets, of which a wide network learns few rows by heart."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(rows + 4000, 8, generator=generator)
    y = torch.stack([x[:, 0].abs(), x[:, 1] - x[:, 2]], dim=1) + 0.5 * torch.randn(len(x), 2, generator=generator)
    sizes = [rows, 2000, 2000]
    train, val, test = zip(x.split(sizes), y.split(sizes), strict=True)

    def losses(output, target):
        return dict(zip("ab", (output - target).square().mean(0), strict=True))

    return ps.Problem(
        model=lambda: nn.Sequential(nn.Linear(8, 48), nn.ReLU(), nn.Linear(48, 2)),
        losses=losses,
        train=train,
        val=val,
        test=test,
    )


def job(**args):
    train = {"steps": 200, "batch_size": 32, "lr": 0.05}
    return {"problem": {"factory": f"{__name__}:noisy_targets", "args": args}, "rays": 5, "train": train}


def decays(front):
    return [trial.spec.decay for trial in front.by_number.values()]


def test_an_overfitting_problem_gets_better_models_on_test(tmp_path, monkeypatch):
    digits = {"problem": "digits", "rays": 5, "train": {"steps": 600, "lr": 0.03, "seed": 2}}
    front = sweep(digits, tmp_path / "default")
    assert [trial.spec.rewind for trial in front.by_number.values()] == pytest.approx([0, 0.5, 0.5, 0, 0])
    monkeypatch.setattr(overfitting, "overfits", lambda *_: False)
    plain = sweep(digits, tmp_path / "plain")
    columns = ["test_left", "test_right"]
    assert front.trials[columns].min().sum() < 0.98 * plain.trials[columns].min().sum()


def test_nothing_decays_with_many_rows_or_without_averaging(tmp_path):
    assert not any(decays(sweep(job(rows=20_000), tmp_path / "rows")))
    assert not any(decays(sweep(job(), tmp_path / "live", {"train.average": False})))


@pytest.mark.parametrize(("optimizer", "factor"), [("AdamW", 2), ("sgd", 1)])
def test_only_an_optimiser_with_bounded_steps_gets_a_higher_learning_rate(tmp_path, optimizer, factor):
    front = sweep(job(), tmp_path, {"train.optimizer": optimizer})
    assert all(decays(front)[1:])
    assert [trial.spec.lr_factor for trial in front.by_number.values()] == [1] + [factor] * 4


def test_a_trial_that_resumes_decays_as_it_would_have(tmp_path):
    values = job() | {"limits": {"checkpoint_seconds": 1e-6}}  # after every step
    expected = sweep(values, tmp_path / "whole")
    sweep(values, tmp_path / "killed", stop_after=250)
    resumed = sweep(values, tmp_path / "killed")
    assert any(trial.spec.decay and trial.result.resumed_from for trial in resumed.by_number.values())
    columns = ["val_a", "val_b"]
    pd.testing.assert_frame_equal(resumed.trials[columns], expected.trials[columns], check_exact=True)


@pytest.mark.parametrize(
    ("train_rows", "val_rows", "sample_rows"),
    [(500, 500, 2048), (100_000, 50_000, 2048), (None, 300, 2048), (10_000, 100, 100)],
)
def test_the_choice_of_rows_alone_passes_for_overfitting_once_in_twenty(train_rows, val_rows, sample_rows):
    rng = np.random.default_rng(0)
    names = ["a", "b", "c"]
    data = {"train": {"rows": train_rows}, "val": {"rows": val_rows}}
    info = ProblemInfo(names, [], {}, {}, data, steps=1, parameters=1, notes=[])
    deviations = np.array([1, 1000, 0])  # the last loss does not depend on the rows
    scored = min(train_rows or sample_rows, sample_rows)

    def result():
        return TrialResult(
            train=info.named(rng.normal(0, deviations / scored**0.5)),
            val=info.named(rng.normal(0, deviations / val_rows**0.5)),
            standard_errors={"val": info.named(deviations / val_rows**0.5)},
            sample_rows=sample_rows,
        )

    assert np.mean([overfitting.overfits(result(), info) for _ in range(2000)]) == pytest.approx(0.05, abs=0.015)
