"""The uncertainty of a split's values, from resamples of its rows.

Every model gets the same resamples, so the differences between two models are paired.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.training.batch_means import BatchMeans
from paretosweep.training.evaluation import ROOTS, Gathered
from paretosweep.training.layouts import Layouts, Rows, is_list, shape_of
from paretosweep.training.problem import Problem
from paretosweep.training.scoring import score
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.splits import Batch
from paretosweep.training.trees import branch

RESAMPLES = 400

Groups = dict[int, Tensor]  # for each length that outputs and targets have: the group of each entry, counted from 0


class GroupsError(InputError):
    """`Problem.groups` does not fit the split."""


def resample(
    problem: Problem, gathered: Batch | BatchMeans, names: Sequence[str], count: int = RESAMPLES
) -> np.ndarray:
    """The objectives `names` on `count` resamples, a row for each. They spread as the split's own values would."""
    if isinstance(gathered, BatchMeans):
        return gathered.resample(names, count)
    with isolated_randomness(0):
        resampler = Resampler(problem, gathered, with_metrics=False)
        if resampler.units < 2:
            return np.full((count, len(names)), np.nan)
        whole = resampler.values(names, gathered)
        deviations = resampler.deviations(names, whole, count)
    if resampler.groups is not None:  # a sum over half of the groups is off by half
        deviations -= np.ma.masked_invalid(deviations).mean(axis=0).filled(np.nan)
    return whole + deviations


class Resampler:
    """Scores parts and rearrangements of a split's rows. `units` counts its rows, or its groups of rows."""

    def __init__(self, problem: Problem, gathered: Batch, with_metrics: bool) -> None:
        self.problem = problem
        self.gathered = gathered
        self.with_metrics = with_metrics
        lengths = _lengths(problem, gathered)
        self.rows = max(lengths)
        self.groups = _groups(problem, gathered, lengths)
        self.units = self.rows if self.groups is None else 1 + max(int(ids.max()) for ids in self.groups.values())

    def deviations(self, names: Sequence[str], whole: np.ndarray, count: int) -> np.ndarray:
        """How the values on `count` resamples differ from the `whole` split's, a row for each.

        Independent rows are drawn with replacement. Groups are not, because the loss would merge two copies of a
        query into one. Half of them are drawn without replacement, which gives the same variance.
        """
        generator = torch.Generator().manual_seed(0)
        rows = [self.values(names, self._take(self._draw(generator))) for _ in range(count)]
        half = self.units // 2
        scale = 1.0 if self.groups is None else math.sqrt(half / (self.units - half))
        return (np.array(rows) - whole) * scale

    def shuffled(self, names: Sequence[str], count: int) -> np.ndarray:
        """The values when each row gets the output of another, a row for each shuffle."""
        generator = torch.Generator().manual_seed(0)
        rows = []
        for _ in range(count):
            outputs, _ = self._take({self.rows: torch.randperm(self.rows, generator=generator)})
            rows.append(self.values(names, (outputs, self.gathered[1])))
        return np.array(rows)

    def values(self, names: Sequence[str], batch: Batch) -> np.ndarray:
        scored = score(self.problem, batch, self.with_metrics)
        return np.array([scored.get(name, np.nan) for name in names])

    def _draw(self, generator: torch.Generator) -> dict[int, Tensor]:
        if self.groups is None:
            return {self.rows: torch.randint(self.rows, (self.rows,), generator=generator)}
        is_drawn = torch.randperm(self.units, generator=generator) < self.units // 2
        return {length: is_drawn[ids].nonzero()[:, 0] for length, ids in self.groups.items()}

    def _take(self, positions: Mapping[int, Tensor]) -> Batch:
        """`positions` holds those to keep, by the length of what they index."""

        def select(node: Any, dim: int) -> Any:
            index = positions.get(_length(node, dim))
            return node if index is None else _select(node, dim, index)

        return _map_rows(select, self.problem, self.gathered)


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
        if sizes is not None and item_of_row is not None and len(ids) == len(sizes):
            groups[len(item_of_row)] = ids[item_of_row]
        elif sizes is not None and item_of_row is not None and len(ids) == len(item_of_row):
            groups[len(sizes)] = ids.new_zeros(len(sizes)).scatter(0, item_of_row, ids)
        return groups
    if sizes is not None and item_of_row is not None:
        return {len(item_of_row): item_of_row, len(sizes): torch.arange(len(sizes))}
    return None


def _group_ids(groups: Callable[[Any], Tensor], target: Any, lengths: set[int]) -> Tensor:
    try:
        given = groups(target)
    except Exception as error:
        raise GroupsError(f"Problem: `groups` failed on a split's targets with {error!r}.") from error
    ids = np.asarray(given.cpu() if isinstance(given, Tensor) else given)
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
