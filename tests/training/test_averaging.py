"""The running mean of the weights, and interpolation of checkpoints."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import paretosweep as ps
from paretosweep.errors import TrainingError
from paretosweep.methods.ray import Ray
from paretosweep.training.averaging import Average
from paretosweep.training.criterion import Criterion
from paretosweep.training.interpolation import interpolate
from paretosweep.training.loop import Trainer
from paretosweep.training.model_state import ModelState
from paretosweep.training.settings import Settings
from tests import factories
from tests.training.parts import DEVICES, PREFERENCE

NOISY = {"steps": 200, "batch_size": 8, "lr": 0.05, "schedule": "constant"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_mean_has_its_closed_form_and_leaves_the_model_alone(dtype):
    model = nn.BatchNorm1d(1, dtype=dtype)
    model.register_buffer("mask", torch.tensor([0, -math.inf]))
    average = Average(model, 100)
    values = np.random.default_rng(0).integers(128, 132, 100)
    for step, value in enumerate(values, 1):
        for tensor in (model.weight.data, model.running_mean, model.num_batches_tracked):
            tensor.fill_(value)
        average.update(step)
    expected = np.average(values, weights=[math.comb(step + 3, 4) for step in range(1, 101)])
    assert [average.mean[name].item() for name in ("weight", "running_mean")] == pytest.approx([expected] * 2)
    with average.applied(ModelState(model, lambda: model)):
        assert model.weight.item() == pytest.approx(torch.tensor(expected).to(dtype).item())
        assert model.mask.tolist() == [0, -math.inf]
        assert model.num_batches_tracked == values[-1]
    assert model.weight.item() == values[-1]


def test_interpolation_keeps_masks_and_counters():
    first, second = ({"w": torch.tensor(w), "mask": torch.tensor(-math.inf), "n": torch.tensor(3)} for w in (0.0, 4.0))
    mean = interpolate([first, second], [0.75, 0.25], {"w", "mask"})
    assert {name: tensor.item() for name, tensor in mean.items()} == {"w": 1, "mask": -math.inf, "n": 3}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("norm", [False, True])
def test_averaging_takes_the_noise_out_of_a_high_learning_rate(norm, device):
    def value(average, seed):
        problem = factories.regression(norm=norm)
        result = ps.train(
            problem, PREFERENCE, method="weighted-sum", average=average, seed=seed, device=device, **NOISY
        )
        return sum(Ray.of(PREFERENCE).weighted_losses(result.val))

    plain = sum(value(False, seed) for seed in range(3))
    averaged = sum(value(True, seed) for seed in range(3))
    assert averaged < 0.97 * plain  # most of either is the floor that the bottleneck sets


def test_the_ray_is_met_between_two_checkpoints():
    best_way = Criterion(Ray.of({"a": 1, "b": 1})).best_way
    assert best_way({"a": 0, "b": 3}, {"a": 1, "b": 0}) == 0.75
    assert best_way({"a": 1, "b": 1}, {"a": 0, "b": 0}) == 1
    assert best_way({"a": 1, "b": 1}, {"a": math.nan, "b": 0}) == 0
    trainer = Trainer(factories.bowls(), Settings(steps=1, lr=1e-9, average=True), "cpu")
    trainer.aim(Ray.of({"a": 1, "b": 1}))
    trainer.model.x.data = torch.tensor([1.0, 0.0]).double()
    trainer.consider(trainer.evaluate("val"))
    trainer.model.x.data.copy_(torch.tensor([0.0, 1.0]))
    trainer.run()
    assert trainer.finish().model.x.tolist() == pytest.approx([0.5, 0.5])


def test_divergence_is_named():
    with pytest.raises(TrainingError, match="finite"):
        ps.train(factories.bowls(), PREFERENCE, average=True, optimizer="sgd", lr=1e300, steps=640)
