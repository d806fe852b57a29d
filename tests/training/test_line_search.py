"""A warm-started trial ends with a line search along its own move."""

import pytest
import torch

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from tests.factories import Point


def trainer_of(loss, first, lr):
    """One step of plain descent from x = `first`."""
    problem = ps.Problem(model=lambda: Point(1), losses=lambda x, _: {"a": loss(x[0])})
    trainer = Trainer(problem, Settings(steps=1, optimizer="sgd", lr=lr, schedule="constant"), "cpu")
    trainer.aim(Ray.of({"a": 1}), "weighted-sum")
    torch.nn.init.constant_(trainer.model.x, first)
    trainer.start = trainer.state.capture()
    trainer.run()
    return trainer


@pytest.mark.parametrize("trained_to", [1 / 2, 2 / 3, 8 / 9, 1, 8 / 7, 2])
def test_a_move_that_is_too_short_or_too_long_ends_at_the_minimum(trained_to):
    result = trainer_of(lambda x: (x - 1).square() / 2, first=0, lr=trained_to).finish()
    assert result.model.x.item() == pytest.approx(1)
    assert result.val["a"] == pytest.approx(0, abs=1e-10)
    assert result.best_step == 1


def test_a_trial_does_not_end_as_a_copy_of_its_start():
    result = trainer_of(lambda x: (x - 1).square() / 2, first=0, lr=10).finish()
    assert result.model.x.item() == 5


def test_finishing_twice_moves_once():
    trainer = trainer_of(lambda x: -x, first=0, lr=1)
    assert [trainer.finish().val["a"] for _ in range(2)] == [-2, -2]


@pytest.mark.parametrize("loss", [lambda x: x.log(), lambda x: torch.distributions.Normal(0, x).entropy()])
def test_a_parameter_stays_in_its_range(loss):
    result = trainer_of(loss, first=1, lr=0.7).finish()
    assert result.model.x.item() == pytest.approx(0.3 - 0.7 / 4)


def test_a_running_variance_is_not_extrapolated():
    def model():
        return torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Linear(1, 1))

    def losses(output, target):
        return {"a": (output - target).square().mean()}

    rows = (torch.randn(64, 1) / 10, torch.full((64, 1), 9.0))
    problem = ps.Problem(model=model, losses=losses, train=rows, val=rows)
    trainer = Trainer(problem, Settings(steps=20, lr=0.01), "cpu")
    trainer.aim(Ray.of({"a": 1}), "weighted-sum")
    trainer.start = trainer.state.capture()
    trainer.run()
    variance = trainer.model[0].running_var.clone()
    trained = trainer.best.val["a"]
    result = trainer.finish()
    assert result.val["a"] < trained
    assert result.model[0].running_var == variance
