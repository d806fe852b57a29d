"""A sweep never mixes two data sets, and rounding makes no other data set."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import paretosweep as ps
from paretosweep.store.fingerprints import data_differences
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from paretosweep.worker.fingerprint import fingerprint


class Rows(Dataset):
    def __init__(self, x, y):
        self.x = x
        self.y = y

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i], self.y[i]


class Augmented(Rows):
    generator = torch.Generator()

    def __getitem__(self, i):
        return self.x[i] + torch.randn(3, generator=self.generator), self.y[i]


FORMS = {
    "tensors": lambda x, y: (x, y),
    "dataset": Rows,
    "loader": lambda x, y: DataLoader(Rows(x, y), 50, shuffle=True),
}


def rows():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(3000, 3, generator=generator) * torch.tensor([1e9, 1, 1e-3])
    return x, torch.randint(50_000, (3000,), generator=generator)


def fingerprint_of(train, **fields):
    problem = ps.Problem(model=lambda: nn.Linear(3, 1), losses=dict, train=train, val=rows(), **fields)
    return fingerprint(Trainer(problem, Settings(), "cpu"))


CHANGES = {
    "one label": lambda x, y: y[2900:2901].add_(1),
    "one cell of a small column": lambda x, y: x[2900:2901, 2].neg_(),
    "the unit of a small column": lambda x, y: x[:, 2].mul_(100),
    "a missing value": lambda x, y: x[5:6, 1].fill_(torch.nan),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", CHANGES)
def test_changed_training_rows_are_found(change, form):
    changed = rows()
    CHANGES[change](*changed)
    differences = data_differences(fingerprint_of(FORMS[form](*rows())), fingerprint_of(FORMS[form](*changed)))
    assert differences == ["train data: its values have changed"]


@pytest.mark.parametrize("form", FORMS)
def test_rounding_is_no_change(form):
    x, y = rows()
    rounded = torch.where(torch.rand(x.shape) < 0.5, x, x.nextafter(2 * x))
    assert not data_differences(fingerprint_of(FORMS[form](x, y)), fingerprint_of(FORMS[form](rounded, y)))


def test_random_augmentation_is_no_change():
    assert not data_differences(fingerprint_of(Augmented(*rows())), fingerprint_of(Augmented(*rows())))


def test_the_data_version_shows_what_the_tensors_hide():
    assert data_differences(
        fingerprint_of(rows(), data_version="dollars"), fingerprint_of(rows(), data_version="cents")
    )
