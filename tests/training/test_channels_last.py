import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from paretosweep.training import evaluation, stepper
from tests.training.parts import fit, problem_of


class Net(nn.Module):
    """It calls `.view` on activations and on gradients."""

    def __init__(self, use):
        super().__init__()
        self.use = use
        self.features = nn.Sequential(
            nn.Conv2d(2, 8, 3, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Dropout(0.2),
            nn.Conv2d(8, 8, 2),
            nn.MaxPool2d(2),
        )
        self.head = nn.Linear(32, 2)

    def forward(self, x):
        if self.use == "checkpoint":
            return self.head(checkpoint(self.features, x, use_reentrant=False).view(len(x), -1))
        if self.use == "plain" or not self.training:
            return self.head(self.features(x).view(len(x), -1))
        output = self.head(self.features(x.requires_grad_()).view(len(x), -1))
        gradients = torch.autograd.grad(output.mean(), [x, self.features[0].weight], create_graph=True)
        return output + 0.1 * sum(gradient.view(-1).square().sum() for gradient in gradients)


class PoolingLayouts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.channels_last = {"training": 0, "evaluation": 0}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten.max_pool2d_with_indices.default:
            phase = "training" if torch.is_grad_enabled() else "evaluation"
            self.channels_last[phase] += args[0].is_contiguous(memory_format=torch.channels_last)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("use", ["plain", "checkpoint", "gradient penalty"])
def test_channels_last_changes_nothing_but_rounding(use, monkeypatch):
    generator = torch.Generator().manual_seed(0)
    rows = (torch.randn(32, 2, 12, 12, generator=generator), torch.randn(32, 2, generator=generator))
    problem = problem_of(lambda: Net(use), train=rows, val=rows)
    settings = {"steps": 6, "batch_size": 16, "optimizer": "sgd", "lr": 0.01}
    with PoolingLayouts() as layouts:
        result = fit(problem, **settings)
    assert layouts.channels_last["training"] == 2 * 6
    assert layouts.channels_last["evaluation"] > 0
    assert "forward" not in vars(result.model.features)
    for module in (stepper, evaluation):
        monkeypatch.setattr(module, "stacks_that_gain", lambda model: [])
    expected = fit(problem, **settings)
    torch.testing.assert_close(result.model.state_dict(), expected.model.state_dict(), check_stride=True)
    assert result.val == pytest.approx(expected.val, rel=1e-5)
