"""The captured step: on a GPU as a CUDA graph, and on the CPU with the stand-in in tape.py."""

import itertools
import random

import pytest
import torch
from torch import nn

from paretosweep.methods.loss_window import LossWindow
from paretosweep.methods.ray import Ray
from paretosweep.training import graphs, weights
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from tests.training.parts import DEVICES, PREFERENCE, QUICK, losses, mlp, problem_of
from tests.training.tape import graphs_on

pytestmark = pytest.mark.parametrize("device", DEVICES)


def noisy_model():
    model = mlp(nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1))
    model[0].bias = None  # before BatchNorm its gradient is only rounding, which Adam would magnify
    return model


def start(problem, device, capture, method="xwc-mgda", **settings):
    trainer = Trainer(problem, Settings(**QUICK | {"eval_every": 25} | settings), device, capture=capture)
    trainer.aim(Ray.of(PREFERENCE), method)
    return trainer


def trained(problem, device, capture, **settings):
    trainer = start(problem, device, capture, **settings)
    trainer.run()
    return trainer


def assert_same(trainer, expected):
    torch.testing.assert_close(trainer.model.state_dict(), expected.model.state_dict(), atol=1e-4, rtol=1e-3)
    for point, other in zip(trainer.curve, expected.curve, strict=True):
        assert point["val"] == pytest.approx(other["val"], rel=1e-3)
        assert point["alpha"] == pytest.approx(other["alpha"], abs=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"average": True, "warmup": 0.2},
        {"method": "weighted-sum", "optimizer": "sgd", "optimizer_args": {"momentum": 0.9}},
        {"method": "smooth-chebyshev", "optimizer": "adamw", "clip": 0.5},
    ],
    ids=lambda settings: settings.get("method", "xwc-mgda"),
)
def test_replayed_steps_equal_eager_ones(settings, device, monkeypatch):
    replays = graphs_on(device, monkeypatch)
    captured = trained(problem_of(noisy_model), device, capture=True, **settings)
    assert captured.stepper.eager_because is None
    assert len(replays) > 50
    assert_same(captured, trained(problem_of(noisy_model), device, capture=False, **settings))


def test_a_captured_trial_turns_to_a_new_ray_and_resumes(device, monkeypatch):
    graphs_on(device, monkeypatch)

    def interrupted(capture):
        first = start(problem_of(noisy_model), device, capture)
        first.run(until=21)
        first.aim(Ray.of({"a": 3, "b": 1}))
        first.run(until=37)
        checkpoint = weights.pack(first.state_dict())
        second = start(problem_of(noisy_model), device, capture)
        second.load_state_dict(weights.unpack(checkpoint, "the checkpoint"))
        second.run()
        return second

    assert_same(interrupted(capture=True), interrupted(capture=False))


def test_a_turn_reads_no_loss_after_its_first_step(device, monkeypatch):
    replays = graphs_on(device, monkeypatch)
    trainer = start(problem_of(mlp), device, capture=True, steps=200, eval_every=200)
    trainer.run(until=70)  # the next Gram matrix is due after step 190
    reads = []
    values = LossWindow.values

    def counted(window):
        reads.append(len(replays))
        return values(window)

    monkeypatch.setattr(LossWindow, "values", counted)
    starts = []
    while trainer.step < 150:
        starts.append(len(replays))
        trainer.take_turn()
    assert reads
    assert set(reads) <= set(starts)


class Counting(nn.Identity):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * 2 if self.calls > 30 else x


def annealed():
    steps = itertools.count()
    return problem_of(mlp, losses=lambda output, target: losses(output * (1 + 1e-7 * next(steps)), target))


def with_loss(change):
    return problem_of(mlp, losses=lambda output, target: losses(change(output), target))


UNCAPTURABLE = {
    "synchronizing": (lambda: with_loss(lambda output: output if output.sum().item() else -output), {}),
    "random numbers on the host": (lambda: with_loss(lambda output: output * (random.random() < 2)), {}),
    "assigns to '1.calls'": (lambda: problem_of(lambda: mlp(Counting())), {}),
    "Python numbers": (annealed, {}),
    "not a fused": (lambda: problem_of(mlp), {"optimizer": "rmsprop", "lr": 0.003}),
    "train.accumulate": (lambda: problem_of(mlp), {"accumulate": 2}),
}


@pytest.mark.parametrize("reason", UNCAPTURABLE)
def test_what_cannot_be_captured_runs_eagerly_and_says_why(reason, device, monkeypatch):
    graphs_on(device, monkeypatch)
    build, settings = UNCAPTURABLE[reason]
    trainer = trained(build(), device, capture=True, **settings)
    assert reason in trainer.stepper.eager_because
    assert_same(trainer, trained(build(), device, capture=False, **settings))


def test_a_graph_that_differs_from_the_eager_step_is_not_used(device, monkeypatch):
    graphs_on(device, monkeypatch)
    monkeypatch.setattr(graphs.GRAPHS[device], "replay", lambda graph: None)
    trainer = trained(problem_of(noisy_model), device, capture=True)
    assert "differ from the eager step" in trainer.stepper.eager_because
    assert_same(trainer, trained(problem_of(noisy_model), device, capture=False))


def test_a_buffer_that_was_replaced_is_captured_anew(device, monkeypatch):
    graphs_on(device, monkeypatch)

    def replaced(capture):
        trainer = start(problem_of(noisy_model), device, capture)
        trainer.run(until=25)
        trainer.model[1].running_mean = torch.ones(16, device=device)
        trainer.run()
        return trainer

    assert_same(replaced(capture=True), replaced(capture=False))
