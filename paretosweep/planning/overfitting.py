"""Tells whether a model fits its training rows better than it fits others."""

import numpy as np

from paretosweep.planning.sampler import SamplerContext
from paretosweep.store.trial import TrialResult

CRITICAL_VALUE = 1.645  # of a one-sided test at 95%


def overfits(result: TrialResult, context: SamplerContext) -> bool:
    """Whether its losses on validation exceed those in training by more than the choice of rows explains.

    Each objective's gap counts in its standard errors, and they are combined by Stouffer's method.
    """
    info = context.info
    if "val" not in result.standard_errors:
        return False
    gaps = info.losses(result.val) - info.losses(result.train)
    errors = info.losses(result.standard_errors["val"]) * (1 + _rows_ratio(context)) ** 0.5
    known = np.isfinite(gaps) & (errors > 0)
    scores = gaps[known] / errors[known]
    return bool(scores.sum() > CRITICAL_VALUE * len(scores) ** 0.5)


def _rows_ratio(context: SamplerContext) -> float:
    """Validation rows for each training row that is scored. A stream counts as long enough for the sample."""
    sample = context.job.train.scored_rows
    rows = {split: context.info.data.get(split, {}).get("rows") or sample for split in ("train", "val")}
    return rows["val"] / min(rows["train"], sample)
