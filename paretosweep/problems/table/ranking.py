"""Rows that come in queries: their batches, their loss and NDCG. `queries` numbers each row's query from 0."""

import torch
from torch import Tensor

DEFAULT_CUTOFF = 10


class Queries(torch.utils.data.Dataset):
    """An item is a query. A batch is the rows of its queries, one below the other, without padding."""

    def __init__(self, inputs: Tensor, labels: dict[str, Tensor]) -> None:
        self.inputs = inputs
        self.labels = labels
        sizes = labels["query"].unique_consecutive(return_counts=True)[1]
        self.rows = torch.arange(len(inputs)).split(sizes.tolist())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, query: int) -> Tensor:
        return self.rows[query]

    def collate_fn(self, rows: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        index = torch.cat(rows)
        return self.inputs[index], {name: values[index] for name, values in self.labels.items()}


def number_queries(ids: Tensor, sizes: Tensor) -> Tensor:
    """Number the queries from 0. `sizes` is by id: a query that a resample draws twice counts as two."""
    distinct, queries, counts = ids.unique(return_inverse=True, return_counts=True)
    sizes = sizes.to(ids.device)
    if (counts <= sizes[distinct]).all():
        return queries
    order = queries.argsort(stable=True)
    copies = torch.empty_like(queries)
    copies[order] = _ranks(queries[order]) // sizes[ids[order]]
    return (copies * len(distinct) + queries).unique(return_inverse=True)[1]


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return values.mean()
    weights = weights.to(values.dtype)
    return (values * weights).sum() / weights.sum()


def listwise_loss(scores: Tensor, gains: Tensor, queries: Tensor, weights: Tensor | None = None) -> Tensor | None:
    """Softmax cross-entropy between each query's scores and its rows' fractions of the gain."""
    total_gain = _sum_by(queries, gains)
    judged = total_gain > 0
    if not judged.any():
        return None
    top = scores.new_zeros(len(total_gain)).scatter_reduce(0, queries, scores.detach(), "amax", include_self=False)
    shifted = scores - top[queries]
    weighted = _sum_by(queries, gains * shifted)[judged] / total_gain[judged]
    normaliser = _sum_by(queries, shifted.exp())[judged].log()
    return weighted_mean(normaliser - weighted, _query_weights(queries, weights, judged))


def ndcg(scores: Tensor, gains: Tensor, queries: Tensor, cutoff: int, weights: Tensor | None = None) -> float:
    """With the labels as gains, averaged over the queries that have a relevant row."""
    if scores.isnan().any():
        return float("nan")
    ideal = _dcg(gains, gains.double(), queries, cutoff)
    achieved = _dcg(scores, gains.double(), queries, cutoff)
    judged = ideal > 0
    return float(weighted_mean((achieved / ideal)[judged], _query_weights(queries, weights, judged)))


def _query_weights(queries: Tensor, weights: Tensor | None, judged: Tensor) -> Tensor | None:
    """All rows of a query have its weight."""
    if weights is None:
        return None
    return weights.new_zeros(len(judged)).scatter(0, queries, weights)[judged]


def _dcg(scores: Tensor, gains: Tensor, queries: Tensor, cutoff: int) -> Tensor:
    """Rows with equal scores each get the mean discount of their ranks, as in scikit-learn."""
    order = scores.argsort(descending=True, stable=True)
    order = order[queries[order].argsort(stable=True)]
    scores = scores[order]
    queries = queries[order]
    ranks = _ranks(queries)
    discounts = (ranks < cutoff) / torch.log2(ranks.double() + 2)
    starts_tie = (ranks == 0) | (scores != scores.roll(1))
    ties = starts_tie.cumsum(0) - 1
    mean_discounts = _sum_by(ties, discounts) / ties.bincount()
    return _sum_by(queries, gains[order] * mean_discounts[ties])


def _ranks(sorted_queries: Tensor) -> Tensor:
    """Each row's position in its query."""
    positions = torch.arange(len(sorted_queries), device=sorted_queries.device)
    return positions - torch.searchsorted(sorted_queries, sorted_queries)


def _sum_by(numbers: Tensor, values: Tensor) -> Tensor:
    return values.new_zeros(int(numbers.max()) + 1).index_add(0, numbers, values)
