import math

import numpy as np
import pytest
import torch
from torch import nn

import paretosweep as ps
from paretosweep.training.standard_errors import measure_spread
from tests.factories import group_gap


def spread_of(scores, labels, metrics, **fields):
    def losses(output, _):
        return {"size": output.square().mean()}

    return measure_spread(ps.Problem(model=nn.Identity, losses=losses, metrics=metrics, **fields), (scores, labels))


def recall(scores, positive):
    return {"recall": (scores[positive] > 0).float().mean()}


def gap(scores, group):
    return {"gap": group_gap((scores > 0).float(), group)}


def test_errors_match_the_formulas_for_a_mean_and_a_rate():
    torch.manual_seed(0)
    scores = torch.randn(4000)
    errors = spread_of(scores, torch.arange(4000) < 1000, recall).standard_errors
    assert errors["size"] == pytest.approx(math.sqrt(2 / 4000), rel=0.4)
    assert errors["recall"] == pytest.approx(math.sqrt(0.25 / 1000), rel=0.4)


def test_a_gap_near_zero_is_as_noisy_as_the_difference_behind_it():
    ratios = []
    for seed in range(20):
        torch.manual_seed(seed)
        error = spread_of(torch.randn(1000), torch.arange(1000) < 500, gap).standard_errors["gap"]
        ratios.append(error / math.sqrt(2 * 0.25 / 500))
    assert 1 < np.mean(ratios) < 1.4


def test_a_tiny_group_widens_the_interval_even_if_all_its_rows_agree():
    torch.manual_seed(0)
    scores = torch.randn(2000)
    scores[:10] = 1
    assert spread_of(scores, torch.arange(2000) < 10, recall).standard_errors["recall"] > 0.08
    assert spread_of(scores, torch.arange(2000) < 1, recall).standard_errors["recall"] == math.inf


def test_groups_are_the_units():
    torch.manual_seed(0)
    queries = torch.arange(50).repeat_interleave(40)
    scores = torch.randn(50)[queries]
    grouped = spread_of(scores, queries, None, groups=lambda ids: ids)
    assert grouped.units == 50
    assert grouped.standard_errors["size"] > 4 * spread_of(scores, queries, None).standard_errors["size"]
