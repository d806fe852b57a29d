"""Problems with a `step`."""

import torch
from torch import nn
from torch.nn import functional

import paretosweep as ps

WORDS = 12


class Bigram(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Embedding(WORDS, WORDS)

    def forward(self, ids):
        return self.scores(ids)


def sentences(rows, stride, seed=0):
    """Token lists of 2 to 13 words. Mostly, each word is the last one plus `stride`."""
    generator = torch.Generator().manual_seed(seed)
    found = []
    for length in torch.randint(2, 14, (rows,), generator=generator).tolist():
        jumps = torch.randint(WORDS, (length,), generator=generator)
        follows = torch.rand(length, generator=generator) < 0.7
        found.append((torch.where(follows, stride, jumps).cumsum(0) % WORDS).tolist())
    return found


def padded(items):
    labels = nn.utils.rnn.pad_sequence([torch.tensor(item) for item in items], True, -100)
    return {"input_ids": labels.clamp(min=0), "labels": labels}


def predictions(model, batch):
    """The scores and the label of each next word."""
    return model(batch["input_ids"])[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten()


def next_word_loss(model, batch):
    return functional.cross_entropy(*predictions(model, batch))


def next_word_step(model, batch):
    return {name: next_word_loss(model, part) for name, part in batch.items()}


def accuracy(model, batch):
    scores, labels = predictions(model, batch["new"])
    return {"accuracy": (scores.argmax(1) == labels)[labels >= 0].float().mean()}


def two_languages(seed=0):
    def split(new, old, seed):
        return {"new": padded(sentences(new, 1, seed)), "old": padded(sentences(old, 5, seed + 1))}

    return ps.Problem(
        model=Bigram,
        step=next_word_step,
        metrics=accuracy,
        train=split(200, 30, seed),
        val=split(60, 41, 2),
        test=split(50, 20, 4),
        calibration=split(300, 100, 6),
    )
