"""What real models and real data do to gradient-aware methods."""

import math
import shutil

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import paretosweep as ps
from paretosweep.methods import METHODS
from tests.training.parts import DEVICES, MODELS, Custom, fit, losses, mlp, problem_of, rows


def fit_model(model, steps=120, **settings):
    return fit(problem_of(model, val=rows(seed=1)), steps=steps, **settings)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_the_model_learns_both_tasks(name, device):
    assert max(fit_model(MODELS[name], clip=5.0, device=device).val.values()) < 0.3  # from about 2


def test_no_task_starves_while_both_can_still_fall():
    worse = [max(fit_model(lambda: nn.Linear(8, 2), average=True, seed=seed).val.values()) for seed in range(20)]
    assert max(worse) < 0.01


def test_batch_norm_counts_each_step_once():
    result = fit_model(MODELS["batch norm"], steps=40)
    assert result.model[1].num_batches_tracked == result.best_step


def test_a_compiled_model_trains_like_the_plain_one():
    def plain():
        return mlp(nn.LayerNorm(16), nn.Tanh())

    def compiled():
        return nn.Sequential(torch.compile(plain(), backend="aot_eager"))

    assert fit_model(compiled, 40).val == pytest.approx(fit_model(plain, 40).val, rel=1e-3)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("device", DEVICES)
def test_the_compile_setting(device):
    assert max(fit_model(mlp, compile=True, device=device).val.values()) < 0.1


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_scripted_model():
    assert max(fit_model(lambda: torch.jit.script(MODELS["batch norm"]()), average=True).val.values()) < 0.3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_autocast_with_normalisation_layers(precision, device):
    def model():
        return mlp(nn.BatchNorm1d(16), nn.LayerNorm(16))

    assert max(fit_model(model, precision=precision, clip=5.0, device=device).val.values()) < 0.4


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_parameters_with_averaging_and_clipping(dtype):
    def model():
        return Custom(lambda parts, x: parts.layer(x.to(dtype)).imag, layer=nn.Linear(8, 2, dtype=dtype))

    assert max(fit_model(model, average=True, clip=5.0).val.values()) < 0.01


def test_a_model_that_works_in_place_cannot_change_the_data():
    problem = problem_of(lambda: nn.Sequential(nn.ReLU(inplace=True), mlp()), val=rows())
    fit(problem)
    assert torch.equal(problem.val[0], rows()[0])


def with_nan_label():
    inputs, targets = rows()
    targets[5, 1] = math.nan
    return inputs, targets


@pytest.mark.parametrize(
    "settings",
    [{"method": method} for method in METHODS] + [{"accumulate": 8}, {"precision": "fp16"}, {"clip": 1.0}],
    ids=str,
)
def test_a_batch_with_a_nan_label_is_skipped(settings):
    assert max(fit(problem_of(mlp, train=with_nan_label()), **settings).val.values()) < 0.5


def test_a_nan_label_of_an_objective_without_preference_is_skipped():
    result = ps.train(problem_of(mlp, train=with_nan_label()), {"a": 1, "b": 0}, steps=60, batch_size=32, lr=0.03)
    assert result.val["a"] < 0.1


@pytest.mark.parametrize("source", [lambda pair: pair, lambda pair: DataLoader(TensorDataset(*pair), 32)])
def test_a_nan_label_that_the_loss_hides_is_skipped(source):
    def masked(output, target):
        return dict(zip("ab", (output - target).square().nanmean(0), strict=True))

    problem = problem_of(mlp, train=source(with_nan_label()), losses=masked)
    assert max(fit(problem).val.values()) < 0.1


def test_a_nan_input_does_not_spoil_batch_norm():
    inputs, targets = rows()
    inputs[5, 0] = math.nan
    assert max(fit(problem_of(MODELS["batch norm"], train=(inputs, targets)), steps=120).val.values()) < 0.3


def test_a_nan_label_in_every_batch_is_named():
    with pytest.raises(ps.TrainingError, match=r"The loss 'b' has not been finite.*NaN labels"):
        fit(problem_of(mlp, train=with_nan_label(), losses=losses), batch_size=256)
