import pytest
import torch
from torch import nn

from paretosweep.training import frozen
from paretosweep.training.eval_mode import evaluating
from paretosweep.training.low_rank import mean_adapters
from paretosweep.training.model_state import ModelState

NAMES = {"layer.lora_A.weight", "layer.lora_B.weight"}


def adapter(down, up):
    return {"layer.lora_A.weight": down, "layer.lora_B.weight": up}


def product(state):
    return state["layer.lora_B.weight"] @ state["layer.lora_A.weight"]


@pytest.mark.parametrize("seed", range(5))
def test_a_mean_adapter_is_the_nearest_to_the_mean_product(seed):
    torch.manual_seed(seed)
    states = [adapter(torch.randn(3, 10), torch.randn(7, 3)) for _ in range(2)]
    left, sizes, right = torch.linalg.svd(0.3 * product(states[0]) + 0.7 * product(states[1]))
    nearest = left[:, :3] * sizes[:3] @ right[:3]
    torch.testing.assert_close(product(mean_adapters(states, [0.3, 0.7], NAMES)), nearest, atol=1e-3, rtol=0)


def test_factors_that_differ_only_in_sign_do_not_cancel():
    down = torch.randn(3, 10)
    up = torch.randn(7, 3)
    mean = mean_adapters([adapter(down, up), adapter(-down, -up)], [0.5, 0.5], NAMES)
    torch.testing.assert_close(mean, adapter(down, up))


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 5).requires_grad_(False), nn.Linear(5, 1))


@pytest.fixture
def large(monkeypatch):
    """The state of a model whose base counts as large."""
    monkeypatch.setattr(frozen, "LARGE", 0)
    return ModelState(build(), build)


def test_a_large_base_is_not_copied(large):
    assert large.capture().keys() == {"1.weight", "1.bias"}
    assert large.frozen.first_values()["0.weight"].data_ptr() == large.model[0].weight.data_ptr()


def test_a_change_in_a_large_base_is_stored_and_can_be_undone(large):
    first = large.capture()
    large.model[0].weight.data[2, 3] += 1e-6
    assert large.capture().keys() == {"0.weight", "1.weight", "1.bias"}
    large.load(first)
    assert torch.equal(large.model[0].weight, build()[0].weight)


def test_evaluation_leaves_no_trace_in_a_large_base(large):
    with evaluating(large):
        large.model[0].bias.data += 1
    assert torch.equal(large.model[0].bias, build()[0].bias)


def test_a_baseline_may_replace_a_large_base(large):
    large.model[0].weight.data.fill_(2)
    large.rebase_frozen()
    assert "0.weight" in large.unchanged()
    assert large.frozen.first_values()["0.weight"].unique().tolist() == [2]
