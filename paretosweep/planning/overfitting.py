"""Keeps warm starts from inheriting the root's overfitting."""

from dataclasses import replace

import numpy as np

from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialResult, TrialSpec

CRITICAL_VALUE = 1.645  # of a one-sided test at 95%
DECAY = 2.0  # for a trial as long as the root
LR_FACTOR = 2.0  # at most
BOUNDED_OPTIMIZERS = ("adam", "adamw")  # their step does not grow with the gradient, where SGD's could diverge


def regularised(spec: TrialSpec, root: Trial, info: ProblemInfo, optimizer: str) -> TrialSpec:
    """If the root overfits, the trial gets weight decay and, unless it is pretrained, a higher learning rate.

    An extreme point also forgets, before it trains, as much of the root as it has the steps to learn again.
    A job that forbids averaging forbids this mixing of weights too.
    """
    if not spec.average or not overfits(root.result, info):
        return spec
    length = spec.fraction / root.spec.fraction
    rewind = length / (length + 1) if "end" in spec.sampler_attrs else 0.0
    may_hurry = optimizer.lower() in BOUNDED_OPTIMIZERS and info.baseline is None
    return replace(spec, decay=DECAY * length, rewind=rewind, lr_factor=LR_FACTOR if may_hurry else 1.0)


def overfits(result: TrialResult, info: ProblemInfo) -> bool:
    """Whether its losses on validation exceed those in training by more than the choice of rows explains.

    Each objective's gap counts in its standard errors, and they are combined by Stouffer's method.
    """
    if "val" not in result.standard_errors:
        return False
    gaps = info.losses(result.val) - info.losses(result.train)
    errors = info.losses(result.standard_errors["val"]) * (1 + _rows_ratio(info, result.sample_rows)) ** 0.5
    known = np.isfinite(gaps) & (errors > 0)
    scores = gaps[known] / errors[known]
    return bool(scores.sum() > CRITICAL_VALUE * len(scores) ** 0.5)


def _rows_ratio(info: ProblemInfo, sample: int) -> float:
    """Validation rows for each training row that is scored. A stream counts as long enough for the sample."""
    rows = {split: info.data.get(split, {}).get("rows") or sample for split in ("train", "val")}
    return rows["val"] / min(rows["train"], sample)
