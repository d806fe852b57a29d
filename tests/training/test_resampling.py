import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import Dataset

import paretosweep as ps
from paretosweep.training.resampling import resample
from paretosweep.training.standard_errors import measure_spread
from tests.training.outputs import ENCODINGS
from tests.training.parts import Custom, aimed, losses, mlp, problem_of

QUERIES = 101
QUERY_MEANS = torch.randn(QUERIES, generator=torch.Generator().manual_seed(0))
EXPECTED_ERROR = QUERY_MEANS.std().item() / QUERIES**0.5
IDS = torch.arange(QUERIES).repeat_interleave(20)
INPUTS = QUERY_MEANS[IDS, None]


def identity():
    return Custom(lambda parts, x: x, unused=nn.Linear(1, 1))


def mean_and_largest_query(output, query):
    return {"a": output.mean(), "b": query.bincount().max().float()}


class Queries(Dataset):
    def __len__(self):
        return QUERIES

    def __getitem__(self, query):
        return (query == IDS).nonzero()[:, 0]

    def collate_fn(self, items):
        index = torch.cat(items)
        return INPUTS[index], IDS[index]


def resampled(val, **fields):
    problem = problem_of(identity, train=val, val=val, losses=mean_and_largest_query, **fields)
    return resample(problem, aimed(problem).gathered("val"), ["a", "b"])


@pytest.mark.parametrize(
    ("val", "groups"),
    [((INPUTS, IDS), lambda query: 7 * query + 3), (Queries(), lambda query: query), (Queries(), None)],
)
def test_queries_are_resampled_whole_and_never_merged(val, groups):
    means, largest_query = resampled(val, groups=groups).T
    assert means.std() == pytest.approx(EXPECTED_ERROR, rel=0.1)
    assert means.mean() == pytest.approx(QUERY_MEANS.mean().item(), abs=1e-6)
    assert set(largest_query) == {20}


def test_independent_rows_are_resampled_one_by_one():
    means, _ = resampled((INPUTS, IDS)).T
    assert means.std() == pytest.approx(EXPECTED_ERROR / 20**0.5, rel=0.1)


def test_two_models_get_the_same_resamples():
    before = resampled((INPUTS, IDS), groups=lambda query: query)
    after = resampled((INPUTS + 0.01, IDS), groups=lambda query: query)
    assert np.percentile((after - before)[:, 0], [2.5, 97.5]) == pytest.approx([0.01, 0.01], abs=1e-5)


@pytest.mark.parametrize("name", ENCODINGS)
def test_standard_errors_do_not_depend_on_how_the_output_is_laid_out(name):
    def errors(wrap, unwrap):
        problem = problem_of(
            lambda: Custom(lambda parts, x: (wrap(parts.net(x)), parts.gates.bias), net=mlp(), gates=nn.Linear(1, 150)),
            losses=lambda output, target: losses(unwrap(output[0]) + output[1].sum(), target),
        )
        return measure_spread(problem, aimed(problem).gathered("val")).standard_errors

    expected = errors(*ENCODINGS["tensor"])
    assert min(expected.values()) > 0
    assert errors(*ENCODINGS[name]) == pytest.approx(expected, rel=1e-4)


def test_groups_of_another_length_are_refused():
    problem = problem_of(mlp, groups=lambda target: torch.arange(3))
    with pytest.raises(ps.InputError, match=r"`groups` returned shape \(3,\) for 150 rows"):
        measure_spread(problem, aimed(problem).gathered("val"))
