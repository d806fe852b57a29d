"""Rates of positive decisions by group, and the gaps between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

NO_GROUP = -1


@dataclass(frozen=True)
class Rate:
    """The fraction of positive decisions among some of a group's rows: all, or those with one label."""

    name: str
    gap: str
    rows: str
    label_is_positive: bool | None = None

    def counts(self, labels: Any, positive_class: int) -> Any:
        """Which rows count. `labels` is an array or a tensor."""
        if self.label_is_positive is None:
            return True
        return labels == (positive_class if self.label_is_positive else 1 - positive_class)


SELECTION_RATE = Rate("selection_rate", "parity_gap", "row")
TPR = Rate("tpr", "tpr_gap", "positive row", label_is_positive=True)
FPR = Rate("fpr", "fpr_gap", "negative row", label_is_positive=False)
RATES = {"parity": [SELECTION_RATE], "equal-opportunity": [TPR], "equalized-odds": [TPR, FPR]}


def group_rates(logits: Tensor, groups: Tensor, count: int, weights: Tensor | None, threshold: float) -> Tensor:
    """Each group's rate of logits above the threshold; NaN for a group without rows.

    The values are the real rates, and their gradients are those of the mean probabilities:
    a gap in probabilities can be zero while the decisions are far apart.
    """
    slots = groups.nan_to_num(NO_GROUP).long() - NO_GROUP
    mass = torch.ones_like(logits) if weights is None else weights.to(logits.dtype)
    decisions = (logits > threshold).to(logits.dtype)
    if logits.requires_grad:
        probabilities = logits.sigmoid()
        decisions = decisions + (probabilities - probabilities.detach())
    sizes = logits.new_zeros(count + 1).scatter_add(0, slots, mass)[1:]
    positives = logits.new_zeros(count + 1).scatter_add(0, slots, mass * decisions)[1:]
    is_empty = sizes == 0
    return (positives / (sizes + is_empty)).masked_fill(is_empty, torch.nan)


def gap(rates: Tensor) -> Tensor | None:
    """The highest rate less the lowest. None with fewer than two groups.

    Tied groups split the gradient, so a gap of zero has none. Otherwise it would push all probabilities to zero,
    at the cost of the other objectives.
    """
    known = rates[~rates.isnan()]
    return known.max() - known.min() if len(known) > 1 else None


def metric_suffixes(groups: Sequence[object]) -> list[str]:
    """The groups' names as they end a metric's name. Where those would not differ, they are numbered too."""
    words = [re.sub(r"\W+", "_", str(group).casefold()).strip("_") for group in groups]
    if len({*words, "", "gap"}) == len(words) + 2:
        return words
    return [f"{number}_{word}".rstrip("_") for number, word in enumerate(words)]
