import itertools
import multiprocessing
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.training import weights
from paretosweep.training.data import as_split
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from tests import factories
from tests.training.parts import PREFERENCE, Custom, aimed, embedded, fit, losses, mlp, plain_values, problem_of, rows


def test_a_seed_fixes_the_result():
    first, again, other = (fit(factories.regression(), seed=seed).val for seed in (1, 1, 2))
    assert first == again
    assert first != other


def test_values_are_of_whole_splits_and_of_the_returned_model():
    def biased_on_batches(output, target):
        return dict(zip("ab", (output - target).mean(0).abs(), strict=True))

    problem = factories.regression(rows=500)
    problem.losses = biased_on_batches
    result = fit(problem)
    for split in ("train", "val", "test"):
        assert getattr(result, split)["a"] == pytest.approx(plain_values(problem, result.model, split)["a"], abs=1e-6)
    assert not result.model.training


def test_the_best_checkpoint_is_chosen_on_validation_alone():
    settings = {"lr": 0.3, "schedule": "constant", "eval_every": 1}
    problem = factories.regression()
    result = fit(problem, **settings)
    best = min(result.curve, key=lambda entry: Ray.of(PREFERENCE).chebyshev(entry["val"]))
    assert result.best_step == best["step"] < result.steps
    assert result.val["a"] == best["val"]["a"]
    inputs, targets = problem.test
    problem.test = (inputs, -targets)
    assert fit(problem, **settings).val == result.val


def test_patience_stops_a_ray_early():
    result = fit(factories.regression(), steps=5000, eval_every=10, patience=3)
    assert result.steps == result.best_step + 30 < 5000


def test_a_trial_can_be_shortened_slowed_and_reordered():
    def trained(**keywords):
        trainer = Trainer(problem_of(mlp), Settings(steps=200, batch_size=32, optimizer="sgd"), "cpu", **keywords)
        start = trainer.model[0].weight.detach().clone()
        trainer.aim(Ray.of(PREFERENCE), "weighted-sum")
        trainer.run(until=1)
        return trainer.steps, trainer.model[0].weight.detach() - start

    _, move = trained()
    steps, shorter_move = trained(fraction=0.25, lr_factor=0.5)
    _, other_move = trained(order_seed=1)
    assert steps == 50
    torch.testing.assert_close(shorter_move, move / 2, atol=1e-7, rtol=0)
    assert not torch.equal(other_move, move)


class Dicts(Dataset):
    def __init__(self, seed):
        self.x, self.y = rows(seed=seed)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return {"x": self.x[i], "y": self.y[i], "name": f"row {i}"}


class Stream(IterableDataset):
    def __iter__(self):
        items = Dicts(0)
        return (items[i] for i in range(len(items)))


@pytest.mark.parametrize(
    ("train", "workers"),
    [(Dicts(0), 0), (Dicts(0), 1), (DataLoader(Dicts(0), 32, shuffle=True, num_workers=1), 0), (Stream(), 0)],
)
def test_datasets_and_loaders_of_dicts(train, workers):
    problem = ps.Problem(
        model=lambda: Custom(lambda parts, batch: {"out": parts.net(batch["x"])}, net=mlp()),
        train=train,
        val=Dicts(1),
        losses=lambda output, batch: losses(output["out"], batch["y"]),
    )
    assert max(fit(problem, workers=workers).val.values()) < 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a loader's processes are spawned.")
def test_workers_read_a_dataset_that_cannot_be_pickled():
    class Local(TensorDataset):
        pass

    x, y = rows()
    split = as_split("val", Local(x, y), torch.device("cpu"), workers=1)
    assert torch.equal(torch.cat([inputs for inputs, _ in split.in_order(64)]), x)


class Augmented(Dicts):
    def __getitem__(self, i):
        return self.x[i] + torch.randn(()), self.y[i]


def test_persistent_workers_carry_nothing_over_from_another_run():
    loader = DataLoader(Augmented(0), 64, shuffle=True, num_workers=1, persistent_workers=True)
    split = as_split("train", loader, torch.device("cpu"), workers=0)
    first, second = (list(itertools.islice(split.forever(64, 0, 0), 2 * len(loader))) for _ in range(2))
    torch.testing.assert_close(first, second)


def test_a_loaders_processes_begin_with_torch_imported():
    as_split("train", DataLoader(Dicts(0), num_workers=1), torch.device("cpu"), workers=0)
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert "torch" in pool.apply(eval, ["list(__import__('sys').modules)"])


@pytest.mark.parametrize("source", ["tensors", "loader", "sparse"])
@pytest.mark.parametrize("method", ["xwc-mgda", "pmtl"])
@pytest.mark.parametrize("average", [False, True])
def test_a_checkpoint_resumes_exactly(source, method, average):
    problem = factories.regression(norm=True)
    if source == "loader":
        problem.train = DataLoader(TensorDataset(*problem.train), 32, shuffle=True)
    if source == "sparse":
        problem = problem_of(embedded)

    whole = aimed(problem, method, steps=70, average=average)
    whole.run()
    paused = aimed(problem, method, steps=70, average=average)
    paused.run(until=37)
    checkpoint = weights.pack(paused.state_dict())
    resumed = aimed(problem, method, steps=70, average=average)
    resumed.load_state_dict(weights.unpack(checkpoint, "the checkpoint"))
    resumed.run()
    assert resumed.finish().val == whole.finish().val
    assert resumed.curve == whole.curve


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


IMPORTS = """
import sys
import paretosweep.methods.ray
import paretosweep.training.settings
assert "torch" not in sys.modules

import paretosweep as ps
from paretosweep.problems.vlmop2 import problem
ps.train(problem(), {"f1": 1, "f2": 1}, steps=2)
assert not {"ray", "mlflow", "optuna"} & set(sys.modules)
"""


def test_settings_need_no_torch_and_training_needs_no_ray_mlflow_or_optuna():
    assert subprocess.run([sys.executable, "-c", IMPORTS]).returncode == 0


def test_a_tie_goes_to_the_other_losses_and_the_best_checkpoint_outlasts_a_new_ray():
    trainer = Trainer(factories.bowls(), Settings(steps=3, lr=1e-9, eval_every=1), "cpu")
    trainer.aim(Ray.of({"a": 1, "b": 1}, {"a": -100}))
    for place in ([0.0, 1.0], [0.0, -1.0]):  # equally far from a, and the first is at b
        trainer.model.x.data.copy_(torch.tensor(place))
        trainer.consider(trainer.evaluate("val"))
    trainer.aim(Ray.of({"a": 1, "b": 1}))
    trainer.run()
    assert trainer.finish().model.x.tolist() == [0, 1]
