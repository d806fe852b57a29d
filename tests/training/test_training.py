import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.training import evaluation, weights
from paretosweep.training.loop import Trainer
from paretosweep.training.optimizers import OPTIMIZERS, rate_factor
from paretosweep.training.settings import Settings
from tests import factories
from tests.training.test_real_models import PREFERENCE, Custom, embedded, losses, mlp, rows

QUICK = {"steps": 60, "batch_size": 32, "lr": 0.03, "device": "cpu"}


def test_a_seed_fixes_the_result():
    first, again, other = (ps.train(factories.regression(), PREFERENCE, seed=seed, **QUICK).val for seed in (1, 1, 2))
    assert first == again != other


def test_values_are_of_whole_splits_and_of_the_returned_model():
    problem = factories.regression(rows=500)
    problem.losses = lambda output, target: dict(
        zip("ab", (output - target).mean(0).abs(), strict=True)
    )  # biased on batches
    result = ps.train(problem, PREFERENCE, **QUICK)
    for split in ("train", "val", "test"):
        x, y = getattr(problem, split)
        assert getattr(result, split)["a"] == pytest.approx(problem.losses(result.model(x), y)["a"].item(), abs=1e-6)
    assert not result.model.training


def test_the_best_checkpoint_is_chosen_on_validation_alone():
    problem = factories.regression()
    result = ps.train(problem, PREFERENCE, **QUICK | {"lr": 0.3, "schedule": "constant", "eval_every": 1})
    best = min(result.curve, key=lambda entry: Ray.of(PREFERENCE).chebyshev(entry["val"]))
    assert result.best_step == best["step"] < result.steps
    assert result.val["a"] == best["val"]["a"]
    problem.test = (problem.test[0], -problem.test[1])
    assert (
        ps.train(problem, PREFERENCE, **QUICK | {"lr": 0.3, "schedule": "constant", "eval_every": 1}).val == result.val
    )


def test_patience_stops_a_ray_early():
    result = ps.train(factories.regression(), PREFERENCE, **QUICK | {"steps": 5000, "eval_every": 10, "patience": 3})
    assert result.steps == result.best_step + 30 < 5000


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"lbfgs", "sparseadam", "muon"}))
def test_any_optimiser_by_name(name):
    problem = ps.Problem(model=mlp, train=rows(), val=rows(seed=1), losses=losses)
    assert (
        ps.train(
            problem, PREFERENCE, optimizer=name.upper(), **QUICK | {"lr": 1.0 if name == "adadelta" else 0.05}
        ).val["b"]
        < 1
    )


def test_the_schedule():
    plateau = [rate_factor(Settings(schedule="plateau"), step, 10) for step in range(10)]
    assert plateau == pytest.approx([1] * 7 + [0.75, 0.5, 0.25])
    factors = [rate_factor(Settings(warmup=0.2), step, 10) for step in range(10)]
    assert factors[:3] == pytest.approx([1 / 3, 2 / 3, 1])
    assert factors[6] == pytest.approx(0.5)
    assert rate_factor(Settings(average=True), 10, 10) == pytest.approx(0.5)


class Dicts(Dataset):
    def __init__(self, seed):
        self.x, self.y = rows(seed=seed)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return {"x": self.x[i], "y": self.y[i], "name": f"row {i}"}


class Stream(IterableDataset):
    def __iter__(self):
        return iter(Dicts(0)[i] for i in range(256))


@pytest.mark.parametrize(
    ("train", "workers"),
    [(Dicts(0), 0), (Dicts(0), 1), (DataLoader(Dicts(0), 32, shuffle=True, num_workers=1), 0), (Stream(), 0)],
)
def test_datasets_and_loaders_of_dicts(train, workers):
    problem = ps.Problem(
        model=lambda: Custom(lambda m, batch: {"out": m.net(batch["x"])}, net=mlp()),
        train=train,
        val=Dicts(1),
        losses=lambda output, batch: losses(output["out"], batch["y"]),
    )
    assert max(ps.train(problem, PREFERENCE, workers=workers, **QUICK).val.values()) < 0.1


def test_a_summary_streams_outputs_that_are_too_large(monkeypatch):
    problem = ps.Problem(model=mlp, train=rows(), val=rows(250, seed=1), losses=losses)
    whole = ps.train(problem, PREFERENCE, **QUICK).val
    monkeypatch.setattr(evaluation, "GATHER_LIMIT", 1000)
    with pytest.raises(ps.InputError, match="summary"):
        ps.train(problem, PREFERENCE, **QUICK)
    problem.summary = lambda output, target: (
        (output - target).square().sum(0, keepdim=True),
        torch.tensor([len(target)]),
    )
    problem.metrics = lambda sums, counts: dict(zip("ab", sums.sum(0) / counts.sum(), strict=True))
    assert ps.train(problem, PREFERENCE, **QUICK).val == pytest.approx(whole, rel=1e-3)


def test_a_model_that_works_in_place_cannot_change_the_data():
    problem = ps.Problem(
        model=lambda: nn.Sequential(nn.ReLU(inplace=True), mlp()), train=rows(), val=rows(), losses=losses
    )
    ps.train(problem, PREFERENCE, **QUICK)
    assert torch.equal(problem.val[0], rows()[0])


@pytest.mark.parametrize("source", ["tensors", "loader", "sparse"])
@pytest.mark.parametrize("method", ["xwc-mgda", "pmtl"])
@pytest.mark.parametrize("average", [False, True])
def test_a_checkpoint_goes_on_exactly(source, method, average):
    problem = factories.regression(norm=True)
    if source == "loader":
        problem.train = DataLoader(TensorDataset(*problem.train), 32, shuffle=True)
    if source == "sparse":
        problem = ps.Problem(model=embedded, train=rows(), val=rows(seed=1), losses=losses)

    def trainer():
        made = Trainer(problem, Settings(steps=70, batch_size=32, lr=0.03, average=average), "cpu")
        made.aim(Ray.of(PREFERENCE), method)
        return made

    (whole := trainer()).run()
    (first := trainer()).run(until=37)
    stored = weights.pack(first.state_dict())
    (second := trainer()).load_state_dict(weights.unpack(stored))
    second.run()
    assert second.finish().val == whole.finish().val
    assert second.curve == whole.curve


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"learning_rate": 1}, "learning_rate: unknown key"),
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"epochs": 1}, "Keep one"),
        ({"options": {"flor": 0}}, "Did you mean 'floor'"),
        ({"method": "epos"}, "Did you mean 'epo'"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ps.InputError, match=message):
        ps.train(factories.bowls(), PREFERENCE, steps=5, **call)


def test_training_imports_no_ray_mlflow_or_optuna():
    code = (
        "import sys, paretosweep as ps; from paretosweep.problems.vlmop2 import problem;"
        "ps.train(problem(), {'f1': 1, 'f2': 1}, steps=2);"
        "sys.exit(bool({'ray', 'mlflow', 'optuna'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_tie_goes_to_the_other_losses_and_the_best_checkpoint_outlasts_a_turn():
    trainer = Trainer(factories.bowls(), Settings(steps=3, lr=1e-9, eval_every=1), "cpu")
    trainer.aim(Ray.of({"a": 1, "b": 1}, {"a": -100}))
    for place in ([0.0, 1.0], [0.0, -1.0]):  # equally far from a, and the first is at b
        trainer.model.x.data.copy_(torch.tensor(place))
        trainer.consider(trainer.evaluate("val"))
    trainer.aim(Ray.of({"a": 1, "b": 1}))
    trainer.run()
    assert trainer.finish().model.x.tolist() == [0, 1]
