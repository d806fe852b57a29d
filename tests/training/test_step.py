import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.training import checks, weights
from paretosweep.training.loop import Trainer
from paretosweep.training.resampling import resample
from paretosweep.training.settings import Settings
from paretosweep.training.standard_errors import measure_spread
from tests.training.steps import Bigram, next_word_loss, next_word_step, padded, predictions, sentences, two_languages


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def trainer_of(step, val, model=Bigram, train=None, **settings):
    problem = ps.Problem(model=model, step=step, train=val if train is None else train, val=val)
    return Trainer(problem, Settings(**{"steps": 10, "batch_size": 4} | settings))


def by_token(scores, labels):
    return functional.cross_entropy(scores, labels, reduction="none")


MEANS = {
    "cross-entropy": lambda s, y: functional.cross_entropy(s, y),
    "module with class weights": lambda s, y: nn.CrossEntropyLoss(torch.linspace(1, 9, 12))(s, y),
    "masked sum": lambda s, y: (by_token(s, y) * (y > 8)).sum() / (y > 8).sum().clamp(min=1),
    "sum over a number": lambda s, y: functional.cross_entropy(s, y, reduction="sum") / 2 / int((y >= 0).sum()),
    "selected": lambda s, y: by_token(s, y)[y >= 0].mean(),
    "nanmean": lambda s, y: torch.where(y >= 0, s[:, 0], torch.nan).nanmean(),
    "mse": lambda s, y: functional.mse_loss(s[y > 5], s[y > 5].tanh()),
    "batchmean": lambda s, y: functional.kl_div(s[y >= 0], s[y >= 0].softmax(1), reduction="batchmean"),
    "two means": lambda s, y: 1 - functional.cross_entropy(s, y) + 0.3 * s[y == 3].square().mean().float(),
    "stack": lambda s, y: torch.stack([functional.cross_entropy(s, y), s[y == 3].square().mean()]).mean(),
    "weighted stack": lambda s, y: (torch.tensor([1, 3]) * torch.stack([s[y > 5].mean(), s.mean() * 0])).sum(dim=0),
    "nan to zero": lambda s, y: s[y == 3].square().mean().nan_to_num(),
    "indexed vector": lambda s, y: s[y >= 0].mean(0)[2],
    "unpacked vector": lambda s, y: next(iter((s * (y > 3)[:, None]).sum(0) / (y > 3).sum())),
}
if hasattr(functional, "linear_cross_entropy"):
    MEANS["linear cross-entropy"] = lambda s, y: functional.linear_cross_entropy(s, torch.eye(12), y)


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize("size", [1, 7])
def test_a_splits_value_is_that_of_one_call_on_all_its_tokens(name, size):
    def step(model, batch):
        return {"loss": MEANS[name](*predictions(model, batch))}

    items = sentences(30, 1)
    trainer = trainer_of(step, DataLoader(items, size, collate_fn=padded))
    assert trainer.evaluate("val")["loss"] == pytest.approx(step(trainer.model, padded(items))["loss"].item(), 1e-5)


@pytest.mark.parametrize(
    "mean",
    [
        lambda errors: torch.stack([errors[:, 0].mean(), errors[:, 1].mean()]).mean(),
        lambda errors: sum(row.mean() for row in errors) / len(errors),
        lambda errors: errors.mean(1).mean(),
        lambda errors: errors.sum() * (1 / len(errors)),
    ],
)
def test_other_means_count_by_their_rows(mean):
    def step(model, batch):
        return {"loss": mean((model(batch[0]) - batch[1]).square())}

    data = torch.randn(19, 3), torch.randn(19, 2)
    trainer = trainer_of(step, data, lambda: nn.Linear(3, 2))
    assert trainer.evaluate("val")["loss"] == pytest.approx(step(trainer.model, data)["loss"].item(), 1e-5)


@pytest.mark.parametrize("rows", [12, 14])
def test_a_stack_of_each_rows_mean_counts_by_rows(rows):
    def step(model, batch):
        each = [next_word_loss(model, padded([item])) for item in batch]
        return {"loss": torch.stack(each).mean()}

    items = sentences(rows, 1)
    trainer = trainer_of(step, DataLoader(items, 4, collate_fn=list))
    expected = np.mean([next_word_loss(trainer.model, padded([item])).item() for item in items])
    assert trainer.evaluate("val")["loss"] == pytest.approx(expected, 1e-5)


def test_a_loss_that_is_not_understood_is_named_and_can_be_given_its_count():
    def hidden(model, batch):
        return {"loss": next_word_loss(model, batch).exp().log()}

    def counted(model, batch):
        return {"loss": (hidden(model, batch)["loss"], (batch["labels"][:, 1:] >= 0).sum())}

    data = padded(sentences(30, 1))
    (warning,) = checks.batch_size_warnings(trainer_of(hidden, data))
    assert "'loss' on `val`" in warning
    trainer = trainer_of(counted, data)
    assert not checks.batch_size_warnings(trainer)
    assert trainer.evaluate("val")["loss"] == pytest.approx(next_word_loss(trainer.model, data).item(), 1e-5)
    assert trainer.stepper.losses((data, data))["loss"].requires_grad


def hugging_face(items):
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"ids": items})
    return DataLoader(dataset, 5, shuffle=True, collate_fn=lambda rows: padded([row["ids"] for row in rows]))


KINDS = {
    "tensors": padded,
    "loader": lambda items: DataLoader(items, 3, collate_fn=padded),
    "stream": lambda items: DataLoader(Stream(items), 4, collate_fn=padded),
    "whole batches": lambda items: DataLoader([padded(items[:1]), padded(items[1:])], None),
    "hugging face": hugging_face,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("new", "old"), [(50, 2), (50, 23), (9, 40)])
def test_each_source_counts_exactly_once(kind, new, old):
    def step(model, batch):
        losses = next_word_step(model, batch)
        return losses | {"both": losses["new"] + 2 * losses["old"]}

    items = {"new": sentences(new, 1), "old": sentences(old, 5, seed=1)}
    trainer = trainer_of(step, {"new": KINDS["loader"](items["new"]), "old": KINDS[kind](items["old"])})
    expected = step(trainer.model, {name: padded(rows) for name, rows in items.items()})
    assert trainer.evaluate("val") == pytest.approx({name: loss.item() for name, loss in expected.items()}, 1e-5)


def recording(seen):
    def step(model, batch):
        seen.append({name: rows.flatten().tolist() for name, rows in batch.items()})
        return {name: model(rows).square().mean() for name, rows in batch.items()}

    return step


def test_short_sources_cycle_in_training_but_not_in_evaluation():
    seen = []
    data = {"long": torch.arange(40.0)[:, None], "short": torch.arange(8.0)[:, None]}
    trainer = trainer_of(recording(seen), data, lambda: nn.Linear(1, 1), steps=None, epochs=1, eval_every=99)
    trainer.aim(Ray.of({"long": 1, "short": 1}))
    trainer.run()

    def counts(batches, name):
        return Counter(itertools.chain.from_iterable(batch[name] for batch in batches))

    assert counts(seen[:10], "long") == dict.fromkeys(range(40), 1)
    assert counts(seen[:10], "short") == dict.fromkeys(range(8), 5)
    assert counts(seen[10:], "long") == dict.fromkeys(range(40), 1)
    assert counts(seen[10:], "short") == dict.fromkeys(range(8), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_continues_each_source_where_it_was(kind):
    def aimed():
        data = {"new": padded(sentences(21, 1)), "old": KINDS[kind](sentences(13, 5))}
        trainer = trainer_of(next_word_step, data, steps=12, lr=0.1, accumulate=2)
        trainer.aim(Ray.of({"new": 1, "old": 2}))
        return trainer

    whole = aimed()
    whole.run(until=7)
    checkpoint = weights.pack(whole.state_dict())
    whole.run()
    resumed = aimed()
    resumed.load_state_dict(weights.unpack(checkpoint, "checkpoint"))
    resumed.run()
    assert torch.equal(resumed.model.scores.weight, whole.model.scores.weight)


def test_a_step_may_take_derivatives_and_gets_the_batch_as_it_is():
    def step(model, batch):
        x, y, scale = batch
        x.requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return {"fit": (scale * (model(x) - y)).square().mean(), "slope": slope.square().mean()}

    x = torch.linspace(-1, 1, 50)[:, None]
    data = TensorDataset(x, 3 * x, torch.ones(50, 1))
    problem = ps.Problem(model=lambda: nn.Sequential(nn.LazyLinear(1)), step=step, train=data, val=data)
    result = ps.train(problem, {"fit": 1, "slope": 1}, steps=150, lr=0.1)
    assert result.val["slope"] == pytest.approx(result.model[0].weight.item() ** 2, 1e-5)
    assert result.val["slope"] == pytest.approx(result.val["fit"], 0.02)


def test_the_columns_of_a_dict_stay_together_and_may_be_popped():
    def step(model, batch):
        assert batch.pop("text") == [str(number) for number in batch["number"].tolist()]
        return {"loss": model(batch["number"]).mean()}

    trainer = trainer_of(step, {"text": list(map(str, range(12))), "number": torch.arange(12)})
    assert trainer.evaluate("val")["loss"] == pytest.approx(trainer.model.scores.weight.mean().item(), 1e-4)
    trainer.stepper.losses(next(trainer.splits["train"].forever(4, 0, 0)))


def test_batches_with_as_many_tokens_count_alike_whatever_their_rows():
    items = [[1, 2], [3, 4], [5, 7, 9]]
    trainer = trainer_of(next_word_step, {"new": DataLoader(items, 2, collate_fn=padded)})
    assert trainer.evaluate("val")["new"] == pytest.approx(next_word_loss(trainer.model, padded(items)).item(), 1e-5)


def test_a_step_needs_no_data():
    def step(model, batch):
        return {"a": (model.weight - 1).square().sum(), "b": (model.weight + 1).square().sum()}

    result = ps.train(ps.Problem(model=lambda: nn.Linear(1, 1), step=step), {"a": 1, "b": 1}, optimizer="sgd", lr=0.1)
    assert result.val == pytest.approx({"a": 1, "b": 1}, 1e-3)


def test_a_hugging_face_data_set_without_a_collator_gives_rows():
    datasets = pytest.importorskip("datasets")
    data = padded(sentences(10, 1))
    dataset = datasets.Dataset.from_dict({name: rows.tolist() for name, rows in data.items()})
    trainer = trainer_of(next_word_step, datasets.DatasetDict(new=dataset))
    assert trainer.evaluate("val")["new"] == pytest.approx(next_word_loss(trainer.model, data).item(), 1e-5)


def test_standard_errors_match_the_spread_over_fresh_samples():
    values = []
    errors = []
    for seed in range(40):
        trainer = trainer_of(next_word_step, {"new": padded(sentences(40, 1, seed))}, batch_size=64)
        means = trainer.gathered("val")
        values.append(means.values["new"])
        errors.append(measure_spread(trainer.problem, means).standard_errors["new"])
    assert means.units == 20
    assert np.mean(errors) == pytest.approx(np.std(values), 0.25)
    assert resample(trainer.problem, means, ["new"]).std() == pytest.approx(errors[-1], 0.15)


def test_a_perfect_rate_keeps_a_standard_error():
    problem = dataclasses.replace(two_languages(), metrics=lambda model, batch: {"rate": 1.0})
    means = Trainer(problem, Settings(steps=1)).gathered("val")
    assert measure_spread(problem, means).standard_errors["rate"] > 0.01


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"losses": print}, "not both"),
        ({"step": None, "losses": print}, "Named sources need `step`"),
        ({"groups": print}, "one item of a Dataset"),
        ({"val": {"new": 3}}, "`val.new` is a int"),
        ({"step": lambda model, batch: next_word_loss(model, batch["new"])}, "step: got a Tensor"),
        ({"val": {"new": DataLoader(range(9), 2, drop_last=True)}}, "`val.new` drops its last batch"),
    ],
)
def test_what_is_wrong_is_named(fields, message):
    with pytest.raises(ps.InputError, match=message):
        Trainer(dataclasses.replace(two_languages(), **fields), Settings(steps=1)).evaluate("val")
