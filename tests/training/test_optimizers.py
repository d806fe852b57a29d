import pytest
import torch
from torch import nn

from paretosweep.training.optimizers import OPTIMIZERS
from paretosweep.training.schedule import learning_rate_factor
from paretosweep.training.settings import Settings
from tests.training.parts import Custom, aimed, embedded, fit, losses, mlp, problem_of


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - {"lbfgs", "sparseadam"}))
def test_any_optimiser_by_name(name):
    lr = 1.0 if name == "adadelta" else 0.05
    assert fit(problem_of(mlp), optimizer=name.upper(), lr=lr).val["b"] < 1


def test_muon_leaves_other_parameters_to_adamw_and_sparse_adam():
    trainer = aimed(problem_of(embedded), optimizer="muon", optimizer_args={"momentum": 0.9, "weight_decay": 0.0})
    shapes = {type(one).__name__: [p.shape for p in one.param_groups[0]["params"]] for one in trainer.optimizers}
    assert shapes == {"Muon": [(16, 8), (2, 16)], "AdamW": [(16,), (2,)], "SparseAdam": [(50, 2)]}
    trainer.run()
    assert max(trainer.finish().val.values()) < 0.3


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("arguments", [{"momentum": 0.9}, {"momentum": 0.9, "dampening": 0.5}])
def test_sgd_with_momentum_survives_skipped_steps_and_late_gradients(precision, arguments):
    def forward(parts, x):
        if torch.is_grad_enabled() and x[0, 0] < 1.5:
            return parts.net(x)
        return parts.net(x) + parts.late(x)

    def large_losses(output, target):  # the first steps in fp16 overflow
        return losses(10 * output, 10 * target)

    problem = problem_of(lambda: Custom(forward, net=mlp(), late=nn.Linear(8, 2)), losses=large_losses)
    settings = {"optimizer": "sgd", "lr": 2e-4, "precision": precision}
    unfused = fit(problem, optimizer_args=arguments | {"fused": False}, **settings).val
    assert fit(problem, optimizer_args=arguments, **settings).val == pytest.approx(unfused, rel=1e-2)


def test_parameter_groups_keep_their_own_learning_rates():
    def groups(model):
        return [{"params": model[0].parameters(), "lr": 0.0}, {"params": model[1].parameters()}]

    result = fit(problem_of(mlp, parameters=groups), steps=150, lr=0.05)
    torch.manual_seed(0)
    assert torch.equal(result.model[0].weight, mlp()[0].weight)
    assert max(result.val.values()) < 0.3


def test_clipping_bounds_the_step():
    moved = fit(problem_of(mlp), steps=1, optimizer="sgd", lr=1.0, clip=0.01).model
    torch.manual_seed(0)
    change = nn.utils.parameters_to_vector(moved.parameters()) - nn.utils.parameters_to_vector(mlp().parameters())
    assert change.norm().item() == pytest.approx(0.01, rel=1e-3)


def test_the_schedule():
    plateau = [learning_rate_factor(Settings(schedule="plateau"), step, 10) for step in range(10)]
    assert plateau == pytest.approx([1] * 7 + [0.75, 0.5, 0.25])
    factors = [learning_rate_factor(Settings(warmup=0.2), step, 10) for step in range(10)]
    assert factors[:3] == pytest.approx([1 / 3, 2 / 3, 1])
    assert factors[6] == pytest.approx(0.5)
    assert learning_rate_factor(Settings(average=True), 10, 10) == pytest.approx(0.5)
