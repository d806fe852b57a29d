"""A split's value is that of one call on the whole split, or the output is refused by name."""

import itertools

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import paretosweep as ps
from paretosweep.training import evaluation
from paretosweep.training.checks import require_batch_independence
from paretosweep.training.settings import SAMPLE_ROWS
from tests.training.layers import PeakScaler
from tests.training.outputs import CONTAINERS, ENCODINGS
from tests.training.parts import Custom, aimed, fit, losses, mlp, plain_values, problem_of, rows


def returning(wrap, unwrap, **fields):
    """A problem whose model returns `wrap(predictions)`."""
    return problem_of(
        lambda: Custom(lambda parts, x: wrap(parts.net(x)), net=mlp()),
        losses=lambda output, target: losses(unwrap(output), target),
        **fields,
    )


def loaders(inputs, targets, size):
    yield inputs, targets
    yield DataLoader(TensorDataset(inputs, targets), size, shuffle=True)
    yield DataLoader(list(zip(inputs.split(size), targets.split(size), strict=True)), batch_size=None)


@pytest.mark.parametrize("name", ENCODINGS | CONTAINERS)
@pytest.mark.parametrize("count", [32, 33])  # batches of one size, and a last batch of one row
def test_an_output_has_the_value_of_one_call(name, count):
    problem = returning(*(ENCODINGS | CONTAINERS)[name], val=rows(count, seed=1))
    expected = plain_values(problem, aimed(problem).model)
    for source in loaders(*problem.val, 8):
        problem.val = source
        trainer = aimed(problem, eval_batch_size=8)
        require_batch_independence(trainer)
        assert trainer.evaluate("val") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("length", [1, 4, 8, 32])
def test_an_output_without_rows_is_not_repeated_even_if_it_is_as_long_as_a_batch(length):
    problem = problem_of(
        lambda: Custom(lambda parts, x: (parts.net(x), parts.gates.weight), net=mlp(), gates=nn.LayerNorm(length)),
        val=rows(32),
        losses=lambda output, target: {"a": losses(output[0], target)["a"], "b": output[1].sum()},
    )
    for source in loaders(*problem.val, 8):
        problem.val = source
        assert aimed(problem, eval_batch_size=8).evaluate("val")["b"] == length


class Opaque:
    def __init__(self, value):
        self.value = value


UNJOINABLE = {
    "auxiliary loss": (lambda x: {"x": x, "aux": x.var()}, lambda out: out["x"] + out["aux"], r"output\['aux'\]"),
    "mean of the batch": (lambda x: (x, x.mean(0)), lambda out: out[0] - out[1], r"output\[1\] \(shape \(2,\)\)"),
    "batch size": (lambda x: (x, len(x)), lambda out: out[0] / out[1], r"output\[1\] \(int\)"),
    "pairs of rows": (lambda x: (x, x @ x.T), lambda out: out[1].softmax(1) @ out[0], "has the shapes"),
    "centred in the batch": (lambda x: x - x.mean(0), lambda out: out, "changes with the other rows"),
    "unknown object": (Opaque, lambda out: out.value, r"output \(Opaque\)"),
}


@pytest.mark.parametrize("name", UNJOINABLE)
def test_what_cannot_be_joined_is_refused_and_one_call_is_the_way_out(name):
    wrap, unwrap, message = UNJOINABLE[name]
    problem = returning(wrap, unwrap, train=rows(400), val=rows(128, seed=1))
    with pytest.raises(ps.InputError, match=message):
        fit(problem, steps=4)
    with pytest.raises(ps.InputError, match=message):
        require_batch_independence(aimed(problem))
    require_batch_independence(aimed(problem, eval_batch_size=128))
    result = fit(problem, steps=4, eval_batch_size=128)
    assert result.val == pytest.approx(plain_values(problem, result.model), rel=1e-5)


def test_a_dependence_on_the_batch_that_training_brings_out_is_refused():
    def forward(parts, x):
        return parts.net(x) + parts.gate.bias * x[:, :2].mean(0)

    problem = problem_of(lambda: Custom(forward, net=mlp(), gate=nn.LayerNorm(2)))
    require_batch_independence(aimed(problem))
    with pytest.raises(ps.InputError, match="changes with the other rows"):
        fit(problem, lr=0.1)


def test_a_model_that_is_random_in_eval_mode_passes_and_scores_repeatably():
    trainer = aimed(returning(lambda x: x + torch.randn(2, len(x)).T, lambda x: x))
    require_batch_independence(trainer)
    assert trainer.evaluate("val") == trainer.evaluate("val")


def test_a_model_that_changes_in_eval_mode_is_refused_if_one_call_is_too_large(monkeypatch):
    monkeypatch.setattr(evaluation, "ONE_CALL_LIMIT", 100)
    inputs, targets = rows()
    inputs[-1] *= 30
    with pytest.raises(ps.InputError, match=r"self\.training"):
        aimed(problem_of(lambda: mlp(PeakScaler()), val=(inputs, targets))).evaluate("val")


def test_a_hugging_face_output_with_a_cache_and_a_loss():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=11, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    tokens = torch.randint(11, (40, 5), generator=torch.Generator().manual_seed(0))

    def model():
        return Custom(lambda parts, x: parts.lm(input_ids=x, labels=x), lm=transformers.GPT2LMHeadModel(config))

    def token_losses(output, target):
        return {"a": nn.functional.cross_entropy(output.logits.mT, target), "b": output["logits"].square().mean()}

    problem = problem_of(model, train=(tokens, tokens), val=(tokens, tokens), losses=token_losses)
    result = fit(problem, steps=3, batch_size=8)
    assert result.val == pytest.approx(plain_values(problem, result.model), rel=1e-5)
    problem.losses = lambda output, target: token_losses(output, target) | {"a": output.loss}
    with pytest.raises(ps.InputError, match=r"output\['loss'\]"):
        fit(problem, steps=3, batch_size=8)


def test_a_list_beside_the_tensors_of_a_split_follows_its_rows():
    inputs, targets = rows(50)
    labels = {"y": targets, "first": targets[:, 0].tolist()}
    problem = problem_of(mlp, train=(inputs, labels), val=(inputs, labels))
    _, gathered = aimed(problem, eval_batch_size=8).gathered("val")
    assert gathered["first"] == labels["first"]


def test_a_summary_streams_outputs_that_are_too_large(monkeypatch):
    problem = problem_of(mlp, val=rows(250, seed=1))
    whole = fit(problem).val
    monkeypatch.setattr(evaluation, "GATHER_LIMIT", 1000)
    with pytest.raises(ps.InputError, match="summary"):
        fit(problem)

    def summary(output, target):
        return (output - target).square().sum(0, keepdim=True), torch.tensor([len(target)])

    problem.summary = summary
    problem.metrics = lambda sums, counts: dict(zip("ab", sums.sum(0) / counts.sum(), strict=True))
    assert fit(problem).val == pytest.approx(whole, rel=1e-3)


def test_a_summary_that_depends_on_the_batch_size_is_refused():
    problem = problem_of(
        mlp,
        summary=lambda output, target: ((output - target).abs().amax(0, keepdim=True), None),
        metrics=lambda largest, _: dict(zip("ab", largest.mean(0), strict=True)),
    )
    with pytest.raises(ps.InputError, match=r"'a' on `val` is .* with a batch size of 64, and .* with 32"):
        fit(problem)


def test_a_derivative_in_forward_is_evaluated_and_one_in_the_losses_is_refused():
    def slopes(value, x):
        return torch.autograd.grad(value.sum(), x, create_graph=True)[0][:, :2]

    def forward(parts, x):
        x.requires_grad_()
        return slopes(parts.net(x), x)

    problem = problem_of(lambda: Custom(forward, net=mlp(nn.Tanh())))
    result = fit(problem, steps=5, average=True)
    assert result.val == pytest.approx(plain_values(problem, result.model), rel=1e-5)
    problem.model = lambda: Custom(lambda parts, x: (parts.net(x.requires_grad_()), x), net=mlp(nn.Tanh()))
    problem.losses = lambda output, target: losses(slopes(*output), target)
    with pytest.raises(ps.InputError, match="Take the derivative in the model's forward"):
        fit(problem, steps=5)


class Numbered(Dataset):
    """Each row's target is its position."""

    def __len__(self):
        return 50_000

    def __getitem__(self, position):
        return torch.zeros(8), torch.full((2,), float(position))


class Endless(IterableDataset):
    def __iter__(self):
        return (Numbered()[position] for position in itertools.count())


def scored_positions(train, seed=0, **fields):
    _, targets = aimed(problem_of(mlp, train=train, **fields), seed=seed).gathered("train")
    return targets[:, 0]


def numbered_tensors():
    return torch.zeros(50_000, 8), torch.arange(50_000.0)[:, None].repeat(1, 2)


@pytest.mark.parametrize("source", [numbered_tensors, Numbered, lambda: DataLoader(Numbered(), 100)])
def test_a_large_training_split_is_scored_on_one_fixed_sample_from_all_over_it(source):
    positions = scored_positions(source())
    assert len(positions.unique()) == SAMPLE_ROWS
    assert positions.mean().item() == pytest.approx(25_000, rel=0.05)
    assert torch.equal(positions, scored_positions(source(), seed=1))


def test_the_sample_holds_whole_groups():
    positions = scored_positions(numbered_tensors(), groups=lambda target: target[:, 0] // 10)
    _, sizes = (positions // 10).unique(return_counts=True)
    assert sizes.tolist() == [10] * 204


@pytest.mark.parametrize("source", [Endless(), DataLoader(Endless(), 64)])
def test_an_endless_stream_is_scored_on_its_beginning(source):
    assert torch.equal(scored_positions(source), torch.arange(float(SAMPLE_ROWS)))
    assert fit(problem_of(mlp, train=source), steps=5).steps == 5
