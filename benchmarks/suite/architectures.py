"""Models with other layers than linear ones: embeddings, convolutions, recurrence and attention."""

import torch
from torch import nn
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import squared_errors

USERS = 150
ITEMS = 100
TOKENS = 12
LENGTH = 6


class Factorisation(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(USERS, 6)
        self.items = nn.Embedding(ITEMS, 6)
        self.head = nn.Linear(6, 2)
        for table in (self.users, self.items):
            nn.init.normal_(table.weight, std=0.3)

    def forward(self, pairs):
        return self.head(self.users(pairs[:, 0]) * self.items(pairs[:, 1]))


def recommender():
    """A click and a rating from one pair of embeddings, which are too short for both."""
    random = data.generator()
    tastes = torch.randn(USERS, 7, generator=random)
    traits = torch.randn(ITEMS, 7, generator=random)
    pairs = torch.cartesian_prod(torch.arange(USERS), torch.arange(ITEMS))
    matches = tastes[pairs[:, 0]] * traits[pairs[:, 1]]
    clicks = torch.bernoulli(matches[:, :4].sum(1).sigmoid(), generator=random)
    ratings = matches[:, 3:].sum(1) / 2 + 0.5 * torch.randn(len(pairs), generator=random)

    def losses(output, target):
        click = F.binary_cross_entropy_with_logits(output[:, 0], target[:, 0])
        return {"click": click, "rating": F.mse_loss(output[:, 1], target[:, 1])}

    return ps.Problem(model=Factorisation, losses=losses, **data.split(pairs, torch.stack([clicks, ratings], dim=1)))


def convolutions():
    """Four filters and a code of five numbers both name a noisy digit and restore it."""
    pictures, labels = data.digits()
    noisy = pictures - 0.3 + 0.3 * torch.randn(pictures.shape, generator=data.generator())

    def model():
        filters = nn.Sequential(nn.Conv2d(1, 4, 4, stride=2), nn.ReLU(), nn.Flatten())
        return nn.Sequential(filters, nn.Linear(36, 5), nn.Linear(5, 64 + 10))

    def losses(output, target):
        restored, logits = output.split([64, 10], dim=1)
        error = (restored - target[:, :64]).square().sum(1).mean()
        return {"digit": F.cross_entropy(logits, target[:, 64].long()), "pixels": error}

    targets = torch.cat([pictures, labels[:, None]], dim=1)
    return ps.Problem(model=model, losses=losses, **data.split(noisy.view(-1, 1, 8, 8), targets))


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent = nn.GRU(3, 6, batch_first=True)
        self.head = nn.Linear(6, 2)

    def forward(self, history):
        _, state = self.recurrent(history)
        return self.head(state[0])


def forecasts():
    """Bicycle rentals one hour and six hours ahead, from the last four."""
    series = data.standardise(data.tensor(data.bike()[["cnt", "hr", "workingday"]]))
    windows = series.unfold(0, 10, 1).transpose(1, 2)[::11]
    losses = squared_errors(["next_hour", "six_hours"])
    return ps.Problem(model=Forecaster, losses=losses, **data.split(windows[:, :4], windows[:, [4, 9], 0]))


class Attention(nn.Module):
    """One learnt query reads the sequence."""

    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, 8)
        self.positions = nn.Parameter(0.3 * torch.randn(LENGTH, 8))
        self.norm = nn.LayerNorm(8)
        self.query = nn.Linear(8, 1, bias=False)
        self.head = nn.Linear(8, 2 * TOKENS)

    def forward(self, sequences):
        states = self.norm(self.tokens(sequences) + self.positions)
        return self.head((self.query(states).softmax(1) * states).sum(1))


def attention():
    """One attention head has to find both the first token of a sequence and its highest."""
    sequences = torch.randint(TOKENS, (5000, LENGTH), generator=data.generator())
    answers = torch.stack([sequences[:, 0], sequences.amax(1)], dim=1)

    def losses(output, target):
        errors = F.cross_entropy(output.view(-1, TOKENS, 2), target, reduction="none", label_smoothing=0.05)
        return dict(zip(("first", "highest"), errors.mean(0), strict=True))

    return ps.Problem(model=Attention, losses=losses, **data.split(sequences, answers))
