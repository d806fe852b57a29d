"""The loss and the metrics of each kind of objective. Labels are NaN where a row has none."""

from collections import Counter

import torch
from torch import Tensor
from torch.nn import functional

from paretosweep.problems.table.files import key
from paretosweep.problems.table.network import output_columns
from paretosweep.problems.table.options import GAPS, Objective
from paretosweep.problems.table.targets import Target, label_id

Labels = dict[str, Tensor]


def rate_gap(logits: Tensor, groups: Tensor, count: int) -> Tensor | None:
    """The highest group's rate of positive predictions less the lowest's. Group −1 does not count.

    Its value is the real gap after thresholding, and its gradient is that of the mean probabilities:
    a gap in probabilities can be zero while the decisions are far apart. Tied groups share the gradient, so a
    gap of zero has none. It would go on pushing all probabilities to zero, at the cost of the other objectives.
    """
    members = (groups[:, None] == torch.arange(count, device=groups.device)).to(logits.dtype)
    members = members[:, members.any(0)]
    if members.shape[1] < 2:
        return None
    hard, soft = torch.stack([(logits > 0).to(logits.dtype), logits.sigmoid()]) @ members / members.sum(0)
    rates = hard + (soft - soft.detach())
    return rates.max() - rates.min()


def auc(scores: Tensor, truth: Tensor) -> float:
    """How often a positive row outscores a negative one; a tie counts half."""
    negative, positive = scores[truth == 0].sort().values, scores[truth == 1]
    below = torch.searchsorted(negative, positive) + torch.searchsorted(negative, positive, right=True)
    return float(below.double().mean() / (2 * len(negative))) if scores.isfinite().all() else float("nan")


def _per_query(values: Tensor, queries: Tensor) -> Tensor:
    return values.new_zeros(int(queries.max()) + 1).index_add(0, queries, values)


def listwise(scores: Tensor, gains: Tensor, queries: Tensor) -> Tensor | None:
    """Softmax cross-entropy between each query's scores and its shares of the gain."""
    total = _per_query(gains, queries)
    if not (judged := total > 0).any():
        return None
    top = scores.new_zeros(len(total)).scatter_reduce(0, queries, scores.detach(), "amax", include_self=False)
    shifted = scores - top[queries]
    weighted = _per_query(gains * shifted, queries)[judged] / total[judged]
    return (_per_query(shifted.exp(), queries)[judged].log() - weighted).mean()


def ndcg(scores: Tensor, gains: Tensor, queries: Tensor, at: int) -> float:
    """With the labels as gains, averaged over the queries that have a relevant row."""

    def discounted(by: Tensor) -> Tensor:
        order = by.argsort(descending=True, stable=True)
        order = order[queries[order].argsort(stable=True)]
        rank = torch.arange(len(order), device=by.device) - torch.searchsorted(queries[order], queries[order])
        return _per_query(gains[order] * (rank < at) / torch.log2(rank + 2.0), queries[order])

    best = discounted(gains)
    return float((discounted(scores)[best > 0] / best[best > 0]).mean())


class Objectives:
    def __init__(self, objectives: dict[str, Objective], targets: dict[str, Target], partial: set[str]) -> None:
        """`partial` holds the labels that some rows lack."""
        self.objectives, self.targets, self.partial = objectives, targets, partial
        self.columns = output_columns(targets)
        self._ids = {name: (label_id(o), f"group:{key(o.group)}") for name, o in objectives.items()}

    def _rows(self, name: str, output: Tensor, labels: Labels) -> tuple[Tensor, ...]:
        """An objective's outputs and labels, and its groups or queries, on the rows that count for it."""
        objective, (label, group) = self.objectives[name], self._ids[name]
        own, truth = output[:, self.columns[label]], labels[label]
        if objective.kind in GAPS:
            groups = labels[group].nan_to_num(-1)
            return own, truth, groups if objective.kind == "parity" else torch.where(truth == 1, groups, -1)
        parts = (own, truth, labels["query"].unique(return_inverse=True)[1] if objective.query else truth)
        return tuple(part[~truth.isnan()] for part in parts) if label in self.partial else parts

    def _loss(self, name: str, own: Tensor, truth: Tensor, by: Tensor) -> Tensor | None:
        if not len(truth):
            return None
        match self.objectives[name].kind:
            case "regression":
                return functional.mse_loss(own, truth)
            case "binary":
                return functional.binary_cross_entropy_with_logits(own, truth)
            case "multiclass":
                return functional.cross_entropy(own, truth.long())
            case "ranking":
                return listwise(own, truth, by)
        return rate_gap(own, by, len(self.targets[self._ids[name][1]]["classes"]))

    def losses(self, output: Tensor, labels: Labels) -> dict[str, Tensor]:
        found = {name: self._loss(name, *self._rows(name, output, labels)) for name in self.objectives}
        return {name: loss for name, loss in found.items() if loss is not None}

    def _metrics(self, name: str, own: Tensor, truth: Tensor, by: Tensor) -> dict[str, float]:
        match (objective := self.objectives[name]).kind:
            case "regression":
                errors = (own - truth).double() * self.targets[self._ids[name][0]]["scale"]
                return {"rmse": float(errors.square().mean().sqrt()), "mae": float(errors.abs().mean())}
            case "binary":
                return {"accuracy": float(((own > 0) == truth).double().mean()), "auc": auc(own, truth)}
            case "multiclass":
                return {"accuracy": float((own.argmax(1) == truth).double().mean())}
            case "ranking":
                return {"ndcg": ndcg(own, truth, by, objective.at)}
        gap = self._loss(name, own.double(), truth, by)
        return {"parity_gap" if objective.kind == "parity" else "tpr_gap": float("nan" if gap is None else gap)}

    def metrics(self, output: Tensor, labels: Labels) -> dict[str, float]:
        """A metric has its plain name unless that is taken; then its objective's name stands in front."""
        found = {name: self._metrics(name, *self._rows(name, output, labels)) for name in self.objectives}
        uses = Counter([*found, *(metric for metrics in found.values() for metric in metrics)])
        return {
            metric if uses[metric] == 1 else f"{name}_{metric}": value
            for name, metrics in found.items()
            for metric, value in metrics.items()
        }
