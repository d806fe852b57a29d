"""The loss and the metrics of each kind of objective. Labels are NaN where a row has none."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from paretosweep.problems.table import gaps, ranking
from paretosweep.problems.table.network import output_columns
from paretosweep.problems.table.options import GAPS, Options
from paretosweep.problems.table.prepared import Schema

Labels = dict[str, Tensor]
DECISION_METRICS = {  # what people judge each kind by, and which way is better
    "regression": ("rmse", "min"),
    "binary": ("accuracy", "max"),
    "multiclass": ("accuracy", "max"),
    "ranking": ("ndcg", "max"),
    "parity": ("parity_gap", "min"),
    "equal-opportunity": ("tpr_gap", "min"),
    "equalized-odds": ("equalized_odds_gap", "min"),
}


def auc(scores: Tensor, truth: Tensor, weights: Tensor | None = None) -> float:
    """How often a positive row outscores a negative one; a tie counts half."""
    values = scores.cpu().numpy()  # NumPy sorts several times as fast
    is_positive = truth.cpu().numpy() == 1
    if not np.isfinite(values).all() or is_positive.all() or not is_positive.any():
        return math.nan
    mass = None if weights is None else weights.cpu().numpy()
    positives, positive_mass = _in_order(values, mass, np.flatnonzero(is_positive))
    negatives, negative_mass = _in_order(values, mass, np.flatnonzero(~is_positive))
    below = np.append(0, negative_mass.cumsum())
    outscored = (below[negatives.searchsorted(positives)] + below[negatives.searchsorted(positives, "right")]) / 2
    return float(np.average(outscored, weights=positive_mass) / below[-1])


def _in_order(values: np.ndarray, weights: np.ndarray | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These rows' values from low to high, and their weights."""
    if weights is None:
        return np.sort(values[rows]), np.ones(len(rows))
    rows = rows[values[rows].argsort()]
    return values[rows], weights[rows].astype(float)


class Scored(NamedTuple):
    """The rows that count for one objective. `ids` are their groups or queries, where it has any."""

    output: Tensor
    truth: Tensor
    ids: Tensor | None
    weights: Tensor | None

    def mean(self, values: Tensor) -> Tensor:
        return ranking.weighted_mean(values, self.weights)


class Objectives:
    def __init__(self, options: Options, schema: Schema, all_labels: Labels) -> None:
        self.objectives = options.objectives
        self.with_group_rates = options.group_rates
        self.targets = schema.targets
        self.positive_classes = schema.positive_classes
        self.columns = output_columns(schema.targets)
        self.target_ids = {name: objective.target_id for name, objective in self.objectives.items()}
        self.group_ids = {name: objective.group_id for name, objective in self.objectives.items() if objective.group}
        self.suffixes = {name: gaps.metric_suffixes(self.targets[key].classes) for name, key in self.group_ids.items()}
        self.partly_labelled = {name for name, values in all_labels.items() if values.isnan().any()}
        self.query_sizes = all_labels["query"].bincount() if "query" in all_labels else torch.empty(0)
        self.uses = Counter(self.objectives.keys())
        for name in self.objectives:
            self.uses.update(self._metric_names(name))

    def losses(self, output: Tensor, labels: Labels) -> dict[str, Tensor]:
        """An objective is absent from a batch that has no rows for it."""
        losses = {name: self._loss(name, self._select(name, output, labels)) for name in self.objectives}
        return {name: loss for name, loss in losses.items() if loss is not None}

    def metrics(self, output: Tensor, labels: Labels) -> dict[str, float]:
        """The rates of single groups come last, so that a short table leaves them out."""
        overall: dict[str, float] = {}
        by_group: dict[str, float] = {}
        for name in self.objectives:
            rows = self._select(name, output, labels)
            if name in self.group_ids:
                rates = self._rates(name, rows._replace(output=rows.output.double()))
                overall |= self._named(name, self._gap_metrics(name, rates))
                by_group |= self._named(name, self._rate_metrics(name, rates))
            else:
                overall |= self._named(name, self._metrics(name, rows))
        return overall | by_group

    def axes(self) -> dict[str, str]:
        """One metric for each objective, with "min" or "max"."""
        chosen = {name: DECISION_METRICS[objective.kind] for name, objective in self.objectives.items()}
        return {self._public_name(name, metric): direction for name, (metric, direction) in chosen.items()}

    def _public_name(self, name: str, metric: str) -> str:
        """A metric has its plain name unless that is taken; then its objective's name stands in front."""
        return metric if self.uses[metric] == 1 else f"{name}_{metric}"

    def _named(self, name: str, metrics: dict[str, float]) -> dict[str, float]:
        return {self._public_name(name, metric): value for metric, value in metrics.items()}

    def _metric_names(self, name: str) -> list[str]:
        kind = self.objectives[name].kind
        if kind not in GAPS:
            return {"regression": ["rmse", "mae"], "binary": ["accuracy", "auc"]}.get(kind, [DECISION_METRICS[kind][0]])
        rates = {rate: torch.zeros(len(self.suffixes[name])) for rate in gaps.RATES[kind]}
        return [*self._gap_metrics(name, rates), *self._rate_metrics(name, rates)]

    def _select(self, name: str, output: Tensor, labels: Labels) -> Scored:
        target_id = self.target_ids[name]
        rows = Scored(output[:, self.columns[target_id]], labels[target_id], None, labels.get("weight"))
        if name in self.group_ids:
            return rows._replace(ids=labels[self.group_ids[name]])
        if self.objectives[name].query:
            rows = rows._replace(ids=ranking.number_queries(labels["query"], self.query_sizes))
        if target_id not in self.partly_labelled:
            return rows
        labelled = ~rows.truth.isnan()
        return Scored._make(None if values is None else values[labelled] for values in rows)

    def _loss(self, name: str, rows: Scored) -> Tensor | None:
        if not len(rows.truth):
            return None
        match self.objectives[name].kind:
            case "regression":
                return rows.mean(functional.mse_loss(rows.output, rows.truth, reduction="none"))
            case "binary":
                return rows.mean(functional.binary_cross_entropy_with_logits(rows.output, rows.truth, reduction="none"))
            case "multiclass":
                return rows.mean(functional.cross_entropy(rows.output, rows.truth.long(), reduction="none"))
            case "ranking":
                assert rows.ids is not None
                return ranking.listwise_loss(rows.output, rows.truth, rows.ids, rows.weights)
        measured = [gap for gap in map(gaps.gap, self._rates(name, rows).values()) if gap is not None]
        return max(measured, default=None)

    def _metrics(self, name: str, rows: Scored) -> dict[str, float]:
        objective = self.objectives[name]
        target = self.targets[self.target_ids[name]]
        match objective.kind:
            case "regression":
                errors = (rows.output - rows.truth).double() * target.scale
                return {"rmse": float(rows.mean(errors.square()).sqrt()), "mae": float(rows.mean(errors.abs()))}
            case "binary":
                correct = (rows.output.double() > target.logit_threshold) == rows.truth
                accuracy = float(rows.mean(correct.double()))
                return {"accuracy": accuracy, "auc": auc(rows.output, rows.truth, rows.weights)}
            case "multiclass":
                correct = rows.output.argmax(1) == rows.truth
                return {"accuracy": float(rows.mean(correct.double()))}
        assert rows.ids is not None
        cutoff = objective.at or ranking.DEFAULT_CUTOFF
        return {"ndcg": ranking.ndcg(rows.output, rows.truth, rows.ids, cutoff, rows.weights)}

    def _rates(self, name: str, rows: Scored) -> dict[gaps.Rate, Tensor]:
        """Of decisions for the gap's own positive class."""
        assert rows.ids is not None
        positive = self.positive_classes[name]
        threshold = self.targets[self.target_ids[name]].logit_threshold
        rates = {}
        for rate in gaps.RATES[self.objectives[name].kind]:
            groups = rows.ids
            if rate.label_is_positive is not None:
                groups = torch.where(rate.counts(rows.truth, positive), groups, gaps.NO_GROUP)
            of_second_class = gaps.group_rates(rows.output, groups, len(self.suffixes[name]), rows.weights, threshold)
            rates[rate] = of_second_class if positive else 1 - of_second_class
        return rates

    def _gap_metrics(self, name: str, rates: dict[gaps.Rate, Tensor]) -> dict[str, float]:
        measured = {rate.gap: gaps.gap(values) for rate, values in rates.items()}
        metrics = {metric: math.nan if gap is None else float(gap) for metric, gap in measured.items()}
        widest, _ = DECISION_METRICS[self.objectives[name].kind]
        return {widest: float(np.max(list(metrics.values())))} | metrics

    def _rate_metrics(self, name: str, rates: dict[gaps.Rate, Tensor]) -> dict[str, float]:
        if not self.with_group_rates:
            return {}
        return {
            f"{rate.name}_{suffix}": value
            for rate, values in rates.items()
            for suffix, value in zip(self.suffixes[name], values.tolist(), strict=True)
        }
