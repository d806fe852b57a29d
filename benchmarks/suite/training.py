"""Single models, trained as a plain loop would. A run is a dict of `val` and `test` rows, and its `steps`."""

from dataclasses import replace

import torch

import paretosweep as ps

COMMON = {"batch_size": 128, "eval_batch_size": 8192}


def weighted_sum(problem, weights, **train):
    """Descends on the weighted sum, and keeps the checkpoint at which that is lowest on validation."""
    factors = torch.tensor(list(weights), dtype=torch.float32)

    def total(output, target):
        losses = problem.losses(output, target)
        return {"total": torch.stack(list(losses.values())) @ factors}

    summed = replace(problem, losses=total, metrics=problem.losses)
    return ps.train(summed, {"total": 1}, method="weighted-sum", device="cpu", **COMMON, **train)


def smooth_chebyshev(problem, preference, **train):
    return ps.train(problem, preference, method="smooth-chebyshev", device="cpu", **COMMON, **train)


def as_run(results, names):
    return {
        "val": [[result.val[name] for name in names] for result in results],
        "test": [[result.test[name] for name in names] for result in results],
        "steps": sum(result.steps for result in results),
    }
