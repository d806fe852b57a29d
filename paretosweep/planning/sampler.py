"""The interface of a sampler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from paretosweep.front.table import Axes
from paretosweep.job.schema import Job
from paretosweep.methods.ray import Ray
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialSpec
from paretosweep.worker.messages import Continue, Reply

MIN_WARMUP = 0.1  # from trained weights, which a new optimiser's first steps would throw off


@dataclass(frozen=True)
class SamplerContext:
    """What a sampler knows before any trial. `workers` is how many of its trials can run at once."""

    job: Job
    info: ProblemInfo
    axes: Axes
    method: str
    seed: int
    workers: int = 1


class Sampler(ABC):
    """Proposes the trials of one method and seed.

    Each call gets that group's `trials`, running ones too, in the order in which they were
    proposed. A sampler derives everything from them, so that a sweep can resume from its records.
    """

    def __init__(self, context: SamplerContext) -> None:
        self.context = context
        self.job = context.job
        self.info = context.info

    @abstractmethod
    def propose(self, trials: list[Trial]) -> TrialSpec | None:
        """The next trial, or None to wait for a running one."""

    def remaining(self, trials: list[Trial]) -> int:
        """How many more trials it will propose."""
        return max(self.job.ray_count - len(trials), 0)

    def reply(self, trial: Trial, trials: list[Trial]) -> Reply:
        """What to tell a trial that has reached one of its milestones."""
        return Continue()

    def spec(self, ray: Ray, **fields: Any) -> TrialSpec:
        """A spec with the job's training settings, except where `fields` say otherwise."""
        train = self.job.train
        from_trained_weights = bool(fields.get("parents")) or self.info.baseline is not None
        defaults: dict[str, Any] = {
            "schedule": train.schedule,
            "warmup": max(train.warmup, MIN_WARMUP) if from_trained_weights else train.warmup,
            "average": False,
        }
        if train.average is not None:
            fields["average"] = train.average
        return TrialSpec(ray=ray, method=self.context.method, seed=self.context.seed, **defaults | fields)

    def settled(self, trials: list[Trial], required: Iterable[Trial] = ()) -> list[Trial] | None:
        """The trials whose results may be used now; None while one of them still runs.

        A result is used once the trials planned after it add up to `lag` times its own length, however
        early it has come in. So a proposal does not depend on which worker was quicker.
        """
        lag = lag_for(self.context.workers)
        required_numbers = {trial.number for trial in required}
        settled = []
        planned_since = 0.0
        for trial in reversed(trials):
            if planned_since >= lag * trial.spec.fraction or trial.number in required_numbers:
                if trial.running:
                    return None
                settled.append(trial)
            planned_since += trial.spec.fraction
        return settled[::-1]


def lag_for(workers: int) -> float:
    """The slowest of many workers is further behind than the slowest of a few, so it grows faster than their number."""
    return (workers - 1) * max(math.log2(workers) / 2, 1)
