"""The loss and the metrics of each kind of objective. Labels are NaN where a row has none."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from paretosweep.problems.table import ranking
from paretosweep.problems.table.network import output_columns
from paretosweep.problems.table.options import GAPS, Objective
from paretosweep.problems.table.prepared import Schema

Labels = dict[str, Tensor]
NO_GROUP = -1


def rate_gap(logits: Tensor, groups: Tensor, count: int) -> Tensor | None:
    """The highest group's rate of positive predictions less the lowest's. None with fewer than two groups.

    Its value is the real gap after thresholding, and its gradient is that of the mean probabilities:
    a gap in probabilities can be zero while the decisions are far apart. Tied groups split the gradient, so a
    gap of zero has none. Otherwise it would push all probabilities to zero, at the cost of the other objectives.
    """
    members = (groups[:, None] == torch.arange(count, device=groups.device)).to(logits.dtype)
    members = members[:, members.any(0)]
    if members.shape[1] < 2:
        return None
    decisions = (logits > 0).to(logits.dtype)
    hard, soft = torch.stack([decisions, logits.sigmoid()]) @ members / members.sum(0)
    rates = hard + (soft - soft.detach())
    return rates.max() - rates.min()


def auc(scores: Tensor, truth: Tensor) -> float:
    """How often a positive row outscores a negative one; a tie counts half."""
    if not scores.isfinite().all():
        return float("nan")
    negative = scores[truth == 0].sort().values
    positive = scores[truth == 1]
    below = torch.searchsorted(negative, positive)
    not_above = torch.searchsorted(negative, positive, right=True)
    return float((below + not_above).double().mean() / (2 * len(negative)))


class Scored(NamedTuple):
    """The rows that count for one objective. `ids` are their groups or queries, where it has any."""

    output: Tensor
    truth: Tensor
    ids: Tensor


class Objectives:
    def __init__(self, objectives: dict[str, Objective], schema: Schema, all_labels: Labels) -> None:
        self.objectives = objectives
        self.targets = schema.targets
        self.positive_classes = schema.positive_classes
        self.columns = output_columns(schema.targets)
        self.target_ids = {name: objective.target_id for name, objective in objectives.items()}
        self.partly_labelled = {name for name, values in all_labels.items() if values.isnan().any()}
        self.query_sizes = all_labels["query"].bincount() if "query" in all_labels else torch.empty(0)

    def losses(self, output: Tensor, labels: Labels) -> dict[str, Tensor]:
        """An objective is absent from a batch that has no rows for it."""
        losses = {name: self._loss(name, self._select(name, output, labels)) for name in self.objectives}
        return {name: loss for name, loss in losses.items() if loss is not None}

    def metrics(self, output: Tensor, labels: Labels) -> dict[str, float]:
        """A metric has its plain name unless that is taken; then its objective's name stands in front."""
        by_objective = {name: self._metrics(name, self._select(name, output, labels)) for name in self.objectives}
        uses = Counter(self.objectives.keys())
        for metrics in by_objective.values():
            uses.update(metrics.keys())
        named = {}
        for name, metrics in by_objective.items():
            for metric, value in metrics.items():
                named[metric if uses[metric] == 1 else f"{name}_{metric}"] = value
        return named

    def _select(self, name: str, output: Tensor, labels: Labels) -> Scored:
        objective = self.objectives[name]
        target_id = self.target_ids[name]
        own = output[:, self.columns[target_id]]
        truth = labels[target_id]
        if objective.kind in GAPS:
            groups = labels[objective.group_id].nan_to_num(NO_GROUP)
            if objective.kind == "equal-opportunity":
                groups = torch.where(truth == self.positive_classes[name], groups, NO_GROUP)
            return Scored(own, truth, groups)
        ids = ranking.number_queries(labels["query"], self.query_sizes) if objective.query else truth
        if target_id not in self.partly_labelled:
            return Scored(own, truth, ids)
        labelled = ~truth.isnan()
        return Scored(own[labelled], truth[labelled], ids[labelled])

    def _loss(self, name: str, rows: Scored) -> Tensor | None:
        if not len(rows.truth):
            return None
        objective = self.objectives[name]
        match objective.kind:
            case "regression":
                return functional.mse_loss(rows.output, rows.truth)
            case "binary":
                return functional.binary_cross_entropy_with_logits(rows.output, rows.truth)
            case "multiclass":
                return functional.cross_entropy(rows.output, rows.truth.long())
            case "ranking":
                return ranking.listwise_loss(rows.output, rows.truth, rows.ids)
        return rate_gap(rows.output, rows.ids, len(self.targets[objective.group_id].classes))

    def _metrics(self, name: str, rows: Scored) -> dict[str, float]:
        objective = self.objectives[name]
        match objective.kind:
            case "regression":
                errors = (rows.output - rows.truth).double() * self.targets[objective.target_id].scale
                return {"rmse": float(errors.square().mean().sqrt()), "mae": float(errors.abs().mean())}
            case "binary":
                correct = (rows.output > 0) == rows.truth
                return {"accuracy": float(correct.double().mean()), "auc": auc(rows.output, rows.truth)}
            case "multiclass":
                correct = rows.output.argmax(1) == rows.truth
                return {"accuracy": float(correct.double().mean())}
            case "ranking":
                cutoff = objective.at or ranking.DEFAULT_CUTOFF
                return {"ndcg": ranking.ndcg(rows.output, rows.truth, rows.ids, cutoff)}
        gap = self._loss(name, rows._replace(output=rows.output.double()))
        metric = "parity_gap" if objective.kind == "parity" else "tpr_gap"
        return {metric: float("nan") if gap is None else float(gap)}
