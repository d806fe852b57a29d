"""Data, models and helpers that the tests of training and of the methods share."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import paretosweep as ps
from paretosweep.methods.ray import Ray
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.training.seeding import build_model
from paretosweep.training.settings import Settings

PREFERENCE = {"a": 1, "b": 2}
QUICK = {"steps": 60, "batch_size": 32, "lr": 0.03}
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


def rows(count=256, seed=0):
    x = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return x, torch.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 2]], dim=1)


def losses(output, target):
    return dict(zip("ab", (output - target).square().mean(0), strict=True))


def mlp(*middle):
    return nn.Sequential(nn.Linear(8, 16), *middle, nn.Linear(16, 2))


def problem_of(model, **fields):
    defaults = {"train": rows(), "val": rows(150, seed=1), "losses": losses}
    return ps.Problem(model=model, **defaults | fields)


def fit(problem, **settings):
    return ps.train(problem, PREFERENCE, **QUICK | {"device": "cpu"} | settings)


def aimed(problem, method="xwc-mgda", **settings):
    trainer = Trainer(problem, Settings(**QUICK | settings), "cpu")
    trainer.aim(Ray.of(PREFERENCE), method)
    return trainer


def plain_values(problem, model, split="val"):
    """The losses of one call on a whole split of tensors."""
    inputs, target = getattr(problem, split)
    values = problem.losses(model(inputs.clone()), target)
    return {name: value.item() for name, value in values.items()}


def through_bytes(state):
    return weights.from_bytes(weights.to_bytes(state), "the test's file")


def rebuilt(trainer):
    """A new model with the trainer's stored weights."""
    changed, unchanged = trainer.stored_weights()
    model = build_model(trainer.problem, seed=1234)
    weights.restore(model, through_bytes(unchanged) | through_bytes(changed))
    model.eval()
    return model


class Custom(nn.Module):
    def __init__(self, forward, **modules):
        super().__init__()
        self.parts = nn.ModuleDict(modules)
        self.run = forward

    def forward(self, x):
        return self.run(self.parts, x)


def tied():
    model = mlp(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16))
    model[3].weight = model[1].weight
    return model


def checkpointed(reentrant):
    def forward(parts, x):
        return checkpoint(parts.rest, parts.first(x), use_reentrant=reentrant)

    return Custom(forward, first=nn.Linear(8, 8), rest=mlp(nn.Tanh()))


def embedded():
    def forward(parts, x):
        return parts.head(x) + parts.table((x[:, 0] > 0).long())

    return Custom(forward, head=mlp(), table=nn.Embedding(50, 2, sparse=True))


def recurrent():
    def forward(parts, x):
        states, _ = parts.lstm(x.view(-1, 2, 4))
        return parts.head(states.flatten(1))

    return Custom(forward, lstm=nn.LSTM(4, 8, batch_first=True), head=nn.Linear(16, 2))


MODELS = {
    "batch norm": lambda: mlp(nn.BatchNorm1d(16), nn.ReLU()),
    "dropout": lambda: mlp(nn.Dropout(0.1)),
    "in place": lambda: mlp(nn.ReLU(inplace=True)),
    "lstm": recurrent,
    "checkpointing": lambda: checkpointed(False),
    "reentrant checkpointing": lambda: checkpointed(True),
    "frozen": lambda: mlp(nn.Linear(16, 16).requires_grad_(False)),
    "unused": lambda: Custom(lambda parts, x: parts.used(x), used=mlp(), idle=nn.Linear(3, 3)),
    "tied": tied,
    "sparse": embedded,
    "lazy": lambda: nn.Sequential(nn.LazyLinear(16), nn.Linear(16, 2)),
}
