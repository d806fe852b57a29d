"""The stored model is the one that was scored."""

import random

import pytest
import safetensors.torch
import torch
from torch import nn

import paretosweep as ps
from paretosweep.training import weights
from paretosweep.training.checks import require_batch_independence, require_new_model
from paretosweep.training.loop import Trainer
from paretosweep.training.seeding import build_model
from paretosweep.training.settings import Settings
from tests.training.layers import LAYERS, Centring, MergedAdapter, PeakScaler, RandomMask
from tests.training.outputs import CONTAINERS, ENCODINGS
from tests.training.parts import (
    Custom,
    aimed,
    fit,
    losses,
    mlp,
    plain_values,
    problem_of,
    rebuilt,
    rows,
    through_bytes,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|beta state|reduce_range)")


def with_layer(name, **fields):
    return problem_of(lambda: mlp(LAYERS[name]()), **fields)


def assert_reproduced(trainer, result):
    for split in ("val", "test"):
        again = plain_values(trainer.problem, rebuilt(trainer), split)
        assert again == pytest.approx(getattr(result, split), rel=1e-4)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_stored_model_reproduces_its_values(name, average):
    inputs, targets = rows(100, seed=2)
    inputs[-1] *= 30  # an outlier that must reach no buffer
    trainer = aimed(with_layer(name, test=(inputs, targets)), steps=12, average=average)
    require_new_model(trainer)
    require_batch_independence(trainer)
    trainer.run()
    result = trainer.finish()
    assert result.val == pytest.approx(trainer.best.val, rel=1e-5)
    assert plain_values(trainer.problem, result.model) == pytest.approx(result.val, rel=1e-4)
    assert_reproduced(trainer, result)


@pytest.mark.parametrize("name", LAYERS)
def test_evaluation_leaves_training_as_it_would_have_been(name):
    def last_values(eval_every):
        trainer = aimed(with_layer(name), "weighted-sum", steps=8, eval_every=eval_every)
        trainer.run()
        return trainer.curve[-1]["val"]

    assert last_values(1) == last_values(8)


@pytest.mark.parametrize("name", LAYERS)
def test_any_state_resumes_exactly(name):
    whole = aimed(with_layer(name), steps=12, average=True)
    whole.run(until=7)
    checkpoint = weights.pack(whole.state_dict())
    whole.run()
    resumed = aimed(with_layer(name), steps=12, average=True)
    resumed.load_state_dict(weights.unpack(checkpoint, "the checkpoint"))
    resumed.run()
    assert resumed.finish().val == whole.finish().val


def random_problem(draw):
    layers = draw.sample(sorted(LAYERS), draw.randint(1, 3))
    wrappers = [ENCODINGS[draw.choice(sorted(ENCODINGS))]]
    wrappers += [CONTAINERS[name] for name in draw.choices(sorted(CONTAINERS), k=draw.randint(0, 2))]
    shared_length = draw.randint(1, 12)

    def forward(parts, x):
        output = parts.net(x)
        for wrap, _ in wrappers:
            output = wrap(output)
        return output, parts.costs.bias

    def model():
        return Custom(forward, net=mlp(*(LAYERS[name]() for name in layers)), costs=nn.Linear(1, shared_length))

    def wrapped_losses(output, target):
        predictions, costs = output
        for _, unwrap in reversed(wrappers):
            predictions = unwrap(predictions)
        error = predictions - target
        return {"a": error.square().mean() + costs.square().sum(), "b": error[:, 1].mean().abs()}

    val = rows(draw.randint(20, 70), seed=1)
    test = rows(draw.randint(20, 70), seed=2)
    return problem_of(model, train=rows(64), val=val, test=test, losses=wrapped_losses)


@pytest.mark.parametrize("seed", range(30))
def test_random_models_reproduce_their_values_in_one_plain_call(seed):
    draw = random.Random(seed)
    problem = random_problem(draw)
    settings = {
        "steps": 6,
        "batch_size": draw.randint(4, 32),
        "eval_batch_size": draw.randint(2, 30),
        "average": draw.random() < 0.5,
    }
    parents = []
    for method in ("xwc-mgda", "mgda", "weighted-sum"):
        trainer = aimed(problem, method, **settings)
        if len(parents) == 2:
            fraction = draw.random()
            trainer.load_interpolation(parents, [fraction, 1 - fraction])
            values = trainer.evaluate("val")
            assert plain_values(problem, rebuilt(trainer)) == pytest.approx(values, rel=1e-4, abs=1e-6)
            trainer.consider(values)
        trainer.run()
        assert_reproduced(trainer, trainer.finish())
        changed, _ = trainer.stored_weights()
        parents.append(through_bytes(changed))


def test_the_test_split_does_not_reach_the_returned_model():
    def peak(scale):
        inputs, targets = rows(seed=2)
        return fit(with_layer("observer", test=(scale * inputs, targets)), steps=10).model[1].peak

    assert peak(1) == peak(1000)


def test_plain_attributes_keep_no_trace_either():
    class Counting(nn.Linear):
        rows_seen = 0

        def forward(self, x):
            self.rows_seen += len(x)
            return super().forward(x)

    assert fit(problem_of(lambda: Counting(8, 2)), steps=10).model.rows_seen == 10 * 32


def test_evaluation_does_not_consume_the_training_random_stream():
    def last_weight(eval_every):
        problem = problem_of(lambda: Custom(lambda parts, x: parts.net(x + torch.randn_like(x)), net=mlp()))
        trainer = aimed(problem, "weighted-sum", steps=8, eval_every=eval_every)
        trainer.run()
        return trainer.model.parts.net[0].weight

    assert torch.equal(last_weight(1), last_weight(8))


def test_a_submodule_in_eval_mode_stays_there():
    trainer = aimed(with_layer("batch norm left in eval mode"), steps=8)
    trainer.run()
    assert [module.training for module in trainer.model] == [True, False, True]
    assert trainer.model[1].num_batches_tracked == 0


@pytest.mark.parametrize("name", ["spectral norm", "spectral norm by hook"])
def test_spectral_norm_holds_for_a_mean_of_unrelated_models(name):
    states = [aimed(with_layer(name), seed=seed).stored_weights()[0] for seed in range(2)]
    trainer = aimed(with_layer(name))
    trainer.load_interpolation(states, [0.5, 0.5])
    layer = rebuilt(trainer)[1]
    weight = layer(torch.eye(16)) - layer.bias
    assert torch.linalg.matrix_norm(weight, 2).item() == pytest.approx(1, abs=0.01)


def test_a_mask_is_taken_whole_and_not_averaged():
    mask = fit(problem_of(lambda: mlp(RandomMask())), average=True).model[1].mask
    assert set(mask.tolist()) <= {0.0, 1.0}


def test_interpolation_measures_batch_norm_again_on_training_rows():
    inputs, targets = rows()
    problem = problem_of(lambda: nn.Sequential(nn.BatchNorm1d(8), mlp()), train=(inputs + 5, targets))
    trainer = aimed(problem)
    state, _ = trainer.stored_weights()
    trainer.load_interpolation([state], [1.0])
    assert trainer.model[0].running_mean.abs().max() == 0
    trainer.load_interpolation([state, state], [0.5, 0.5])
    assert trainer.model[0].running_mean.min() > 4


def test_only_frozen_parameters_that_did_not_move_are_stored_apart():
    trainer = aimed(problem_of(lambda: mlp(Centring(), MergedAdapter())), steps=8)
    trainer.run()
    trainer.finish()
    changed, unchanged = trainer.stored_weights()
    assert sorted(unchanged) == ["2.base.bias", "2.base.weight"]
    assert "1.centre" in changed


def test_a_baselines_frozen_parameters_count_as_unchanged():
    problem = with_layer("frozen")
    baseline = weights.snapshot(build_model(problem, seed=7))
    trainer = Trainer(problem, Settings(steps=3), "cpu")
    weights.restore(trainer.model, baseline)
    trainer.aim(aimed(problem).ray)
    trainer.run()
    trainer.finish()
    _, unchanged = trainer.stored_weights()
    assert torch.equal(unchanged["1.weight"], baseline["1.weight"])


def test_plain_safetensors_loads_a_dense_state_beside_a_non_persistent_buffer():
    trainer = aimed(problem_of(lambda: mlp(PeakScaler(persistent=False))), steps=3)
    trainer.run()
    changed, _ = trainer.stored_weights()
    model = trainer.problem.model()
    model.load_state_dict(safetensors.torch.load(weights.to_bytes(changed)))
    assert torch.equal(model[0].weight, trainer.model[0].weight)


def test_layers_that_trials_would_share_are_refused():
    trained = nn.Linear(16, 16)
    frozen = nn.Linear(16, 16).requires_grad_(False)

    def merging_into_a_shared_layer():
        adapter = MergedAdapter()
        adapter.base = frozen
        return mlp(adapter)

    require_new_model(aimed(problem_of(lambda: mlp(frozen), losses=losses)))
    with pytest.raises(ps.InputError, match=r"the same '1\.weight'"):
        require_new_model(aimed(problem_of(lambda: mlp(trained))))
    with pytest.raises(ps.InputError, match=r"the same '1\.base\.weight'"):
        require_new_model(aimed(problem_of(merging_into_a_shared_layer)))
