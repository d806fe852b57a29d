"""The uncertainty of a split's values, from resamples of its rows.

Every model gets the same resamples, so the differences between two models are paired.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.training.evaluation import ROOTS, Gathered
from paretosweep.training.layouts import Layouts, Rows, is_list, shape_of
from paretosweep.training.problem import Problem
from paretosweep.training.scoring import score
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.splits import Batch
from paretosweep.training.trees import branch

RESAMPLES = 400
ROUGH_RESAMPLES = 16

Groups = dict[int, Tensor]  # for each length that outputs and targets have: the group of each entry, counted from 0


def resample(problem: Problem, gathered: Batch, names: Sequence[str], count: int = RESAMPLES) -> np.ndarray:
    """The values `names` on `count` resamples, a row for each. They spread as the split's own values would.

    Independent rows are drawn with replacement. Groups are not, because the loss would merge two copies of a
    query into one. Half of them are drawn without replacement, which gives the same variance.
    """
    lengths = _lengths(problem, gathered)
    with isolated_randomness(0):
        groups = _groups(problem, gathered, lengths)
        if groups is None:
            return _scores(problem, gathered, names, _bootstrap_samples(max(lengths), count))
        total = 1 + max(int(ids.max()) for ids in groups.values())
        if total < 2:
            return np.full((count, len(names)), np.nan)
        values = _scores(problem, gathered, names, _half_samples(groups, total, count))
        whole = _scores(problem, gathered, names, iter([{}]))
    drawn = total // 2
    deviations = values - np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
    return whole + deviations * math.sqrt(drawn / (total - drawn))


def standard_errors(problem: Problem, gathered: Batch, names: Sequence[str]) -> dict[str, float]:
    """Rough ones, from few resamples. There are none for losses that cannot be computed on resampled rows."""
    try:
        errors = np.std(resample(problem, gathered, names, ROUGH_RESAMPLES), axis=0, ddof=1)
    except GroupsError:
        raise
    except Exception:
        return {}
    return {name: error for name, error in zip(names, errors.tolist(), strict=True) if math.isfinite(error)}


class GroupsError(InputError):
    """`Problem.groups` does not fit the split."""


def _bootstrap_samples(rows: int, count: int) -> Iterator[Mapping[int, Tensor]]:
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        yield {rows: torch.randint(rows, (rows,), generator=generator)}


def _half_samples(groups: Groups, total: int, count: int) -> Iterator[Mapping[int, Tensor]]:
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        drawn = torch.randperm(total, generator=generator) < total // 2
        yield {length: drawn[ids].nonzero()[:, 0] for length, ids in groups.items()}


def _scores(
    problem: Problem, gathered: Batch, names: Sequence[str], samples: Iterator[Mapping[int, Tensor]]
) -> np.ndarray:
    """Each sample gives the positions to keep, by the length of what they index."""
    rows = []
    for sample in samples:

        def select(node: Any, dim: int, sample: Mapping[int, Tensor] = sample) -> Any:
            index = sample.get(_length(node, dim))
            return node if index is None else _select(node, dim, index)

        values = score(problem, _map_rows(select, problem, gathered), with_metrics=False)
        rows.append([values.get(name, np.nan) for name in names])
    return np.array(rows)


def _groups(problem: Problem, gathered: Batch, lengths: set[int]) -> Groups | None:
    """None if the rows are independent."""
    sizes = None
    if isinstance(gathered, Gathered) and lengths != {gathered.split.rows}:
        sizes = gathered.split.rows_per_item()
    item_of_row = None
    if sizes is not None and sum(sizes) in lengths and sum(sizes) != len(sizes):
        item_of_row = torch.repeat_interleave(torch.tensor(sizes))

    if problem.groups is not None:
        ids = _group_ids(problem.groups, gathered[1], lengths)
        groups = {len(ids): ids}
        total = int(ids.max()) + 1
        if sizes is not None and item_of_row is not None and len(ids) == len(sizes):
            groups[len(item_of_row)] = ids[item_of_row]
        elif sizes is not None and item_of_row is not None and len(ids) == len(item_of_row):
            groups[len(sizes)] = torch.full((len(sizes),), total - 1).scatter(0, item_of_row, ids)
        return groups
    if sizes is not None and item_of_row is not None:
        return {len(item_of_row): item_of_row, len(sizes): torch.arange(len(sizes))}
    return None


def _group_ids(groups: Callable[[Any], Tensor], target: Any, lengths: set[int]) -> Tensor:
    try:
        ids = groups(target)
    except Exception as error:
        raise GroupsError(f"Problem: `groups` failed on a split's targets with {error!r}.") from error
    ids = np.asarray(ids.cpu() if isinstance(ids, Tensor) else ids)
    if ids.ndim != 1 or len(ids) not in lengths:
        raise GroupsError(
            f"Problem: `groups` returned shape {ids.shape} for {max(lengths)} rows. Return one id for each row."
        )
    return torch.from_numpy(np.unique(ids, return_inverse=True)[1])


def _lengths(problem: Problem, gathered: Batch) -> set[int]:
    lengths = set()

    def note(node: Any, dim: int) -> Any:
        lengths.add(_length(node, dim))
        return node

    _map_rows(note, problem, gathered)
    if not lengths:
        raise InputError("The outputs and targets have no rows, so they cannot be resampled. Return one entry a row.")
    return lengths


def _map_rows(function: Callable[[Any, int], Any], problem: Problem, gathered: Batch) -> Batch:
    """Apply `function(node, dim)` to each output and target that has rows."""
    layouts: Layouts = gathered.layouts if isinstance(gathered, Gathered) else {}

    def visit(path: str, node: Any) -> Any:
        layout = layouts.get(path)
        if isinstance(layout, Rows) and (is_list(node) or shape_of(node)):
            return function(node, layout.dim)
        inner = branch(node)
        if inner is not None:
            pairs = zip(inner.names, inner.children, strict=True)
            return inner.rebuild([visit(path + name, child) for name, child in pairs])
        if (layout is None or problem.summary) and shape_of(node):
            return function(node, 0)
        return node

    return visit(ROOTS[0], gathered[0]), visit(ROOTS[1], gathered[1])


def _length(node: Any, dim: int) -> int:
    shape = shape_of(node)
    return len(node) if shape is None else shape[dim]


def _select(node: Any, dim: int, index: Tensor) -> Any:
    if isinstance(node, Tensor):
        return node.index_select(dim, index.to(node.device))
    if isinstance(node, np.ndarray):
        return node.take(index.numpy(), dim)
    if isinstance(node, torch.Size):
        return torch.Size([*node[:dim], len(index), *node[dim + 1 :]])
    return type(node)(node[position] for position in index.tolist())
