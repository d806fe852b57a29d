"""One model along one ray, without a sweep."""

from collections.abc import Mapping
from typing import Any

import torch

from paretosweep.methods.ray import Ray
from paretosweep.training.checks import require_batch_independence
from paretosweep.training.loop import Result, Trainer
from paretosweep.training.problem import Problem
from paretosweep.training.settings import Settings, parse


def train(
    problem: Problem,
    preference: Mapping[str, float],
    reference: Mapping[str, float] | None = None,
    *,
    method: str = "xwc-mgda",
    options: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Result:
    """Train one model along one ray, without Ray or MLflow. `settings` are the keys of a job's `train`."""
    trainer = Trainer(problem, parse(Settings, settings), device)
    trainer.aim(Ray.of(preference, reference), method, options)
    if problem.summary is not None:  # only its values can show whether a summary depends on the batch size
        require_batch_independence(trainer)
    trainer.run()
    return trainer.finish()
