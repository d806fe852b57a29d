import re

import numpy as np
import pytest
import torch

import paretosweep as ps
from paretosweep.front.table import Axes
from paretosweep.job.reading import read_job
from paretosweep.planning.improve import ImproveSampler
from paretosweep.planning.sampler import SamplerContext
from paretosweep.results import summary
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialResult
from tests import factories
from tests.conftest import MINIBATCHES, ROOT, job
from tests.simulation import sweep


def test_the_fan_widens_to_all_that_dominates_the_baseline():
    """The front is a line from a gain of 1 on a to one of 50 on b, though both gradients are equally long."""
    zeros = {"a": 0.0, "b": 0.0}
    info = ProblemInfo(["a", "b"], [], zeros, {"a": 1.0, "b": 1.0}, {}, 1, 1, [], baseline={"val": zeros})
    checked, _ = read_job(job(rays=10))
    sampler = ImproveSampler(SamplerContext(checked, info, Axes(dict.fromkeys(zeros, "min")), "xwc-mgda", 0))
    trials = []
    for _ in range(10):
        spec = sampler.propose(trials)
        gain = 1 / info.losses(spec.ray.preference)
        trials.append(Trial(spec, TrialResult(status="finished", val=info.named(-gain / (gain @ [1, 1 / 50])))))
    along = sorted(-trial.result.val["a"] for trial in trials)
    assert along[0] < 0.4  # a fan that is fixed in advance stays above 0.9
    assert np.diff(along).max() < 0.3


def test_improve_beats_an_undertrained_baseline_and_documents_its_columns(tmp_path):
    baseline = ps.train(
        factories.regression(), {"a": 3, "b": 1}, method="weighted-sum", **MINIBATCHES | {"steps": 8}, device="cpu"
    )
    torch.save(
        {"epoch": 1, "state_dict": {f"module.{k}": v for k, v in baseline.model.state_dict().items()}},
        tmp_path / "b.pt",
    )
    front = sweep(job("regression", rays=3, train=MINIBATCHES), tmp_path / "out", baseline=tmp_path / "b.pt")
    assert front.baseline["val"] == pytest.approx(baseline.val)
    assert front.trials["beats_baseline"].all()
    row = front.pick()
    assert row["reference_a"] == pytest.approx(baseline.val["a"])
    assert row["low_test_a"] < row["change_test_a"] == pytest.approx(row["test_a"] - baseline.test["a"])
    assert row["change_test_a"] < row["high_test_a"] < 0

    problem = factories.regression()  # the interval agrees with the paired normal one
    x, y = problem.test
    model = front.model(row["trial"])
    paired = ((model(x) - y).square() - (baseline.model(x) - y).square())[:, 0].detach()
    assert row["high_test_a"] - row["low_test_a"] == pytest.approx(
        2 * 1.96 * paired.std().item() / len(x) ** 0.5, rel=0.2
    )

    manual = (ROOT / "docs/results.md").read_text()
    for column in front.trials:
        assert f"`{re.sub('_(a|b|mae|threads)$', '_NAME', re.sub('_(val|test)_', '_SPLIT_', column))}`" in manual


def test_improve_says_when_nothing_is_better(tmp_path):
    values = job("shifted_vlmop2", rays=3)
    sweep(values, tmp_path / "first", {"train.steps": 300, "placement": "even"})
    on_front = sweep(values, tmp_path / "again", baseline=f"{tmp_path}/first:1")
    assert not on_front.trials["beats_baseline"].any()
    assert "None is better than the baseline" in " ".join(summary.sentences(on_front))
    plain = job("regression", rays=3, train=MINIBATCHES | {"steps": 1, "lr": 1e-5})
    problem = factories.regression()
    problem.train = problem.val
    near = ps.train(problem, {"a": 1, "b": 1}, **MINIBATCHES, device="cpu").model.state_dict()
    assert not sweep(plain, tmp_path / "noise", baseline=near).trials["beyond_noise"].any()
