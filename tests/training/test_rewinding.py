import math

import pytest
import torch
from torch import nn

from paretosweep.training.rewinding import Rewinder


def grown(factor, steps=640):
    """A layer whose weights and biases were all 1, and its rewinder."""
    layer = nn.Linear(3, 2)
    nn.utils.vector_to_parameters(torch.ones(8), layer.parameters())
    rewinder = Rewinder(layer, steps, decay=2.0)
    nn.utils.vector_to_parameters(torch.full((8,), float(factor)), layer.parameters())
    return layer, rewinder


@pytest.mark.parametrize("steps", [30, 640])
def test_weights_decay_by_their_growth_and_biases_stay(steps):
    layer, rewinder = grown(5, steps)
    rewinder.begin(0.25)
    assert layer.weight.unique().item() == 4
    for step in range(steps):
        rewinder.update(step)
    assert layer.weight.unique().item() == pytest.approx(4 * math.exp(-2 * 0.8), rel=1e-4)
    assert layer.bias.unique().item() == 5
    assert rewinder.tempered(32) == pytest.approx(2)


@pytest.mark.parametrize("factor", [-1, 0, 0.5])
def test_weights_that_have_not_grown_do_not_decay(factor):
    layer, rewinder = grown(factor)
    rewinder.begin(0.0)
    rewinder.update(0)
    assert layer.weight.unique().item() == factor
