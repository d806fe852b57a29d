"""Gives each method and seed a sampler, numbers their trials, and applies the job's `stop` rules."""

import bisect
import math
import time
from dataclasses import replace

from paretosweep.front.table import Axes
from paretosweep.job.schema import Job
from paretosweep.planning.registry import create_sampler
from paretosweep.planning.sampler import Sampler, SamplerContext
from paretosweep.planning.stopping import has_levelled_off
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialSpec
from paretosweep.worker.messages import Continue, Reply

Group = tuple[str, int]  # a method and a seed


class Planner:
    """`trials` holds the ended and the running ones by number. `stopped_by` names the rule that ended the sweep."""

    def __init__(self, job: Job, info: ProblemInfo, axes: Axes, trials: list[Trial], workers: int = 1) -> None:
        self.job = job
        self.trials: dict[int, Trial] = {}
        self.stopped_by: str | None = None
        groups = [(method, job.train.seed + i) for i in range(job.seeds) for method in job.method]
        workers_each = math.ceil(workers / len(groups))
        self._samplers = {
            group: _sampler(SamplerContext(job, info, axes, *group, workers_each), workers) for group in groups
        }
        self._histories: dict[Group, list[Trial]] = {group: [] for group in groups}
        self._levelled_off: set[Group] = set()
        self._lowest_free_number = 0
        self._began = time.monotonic()
        for trial in trials:
            self.update(trial)

    @property
    def remaining(self) -> int:
        """How many trials may yet be proposed."""
        count = sum(map(self._remaining, self._samplers))
        seconds = self.job.stop.seconds
        if count and seconds and time.monotonic() - self._began > seconds:
            self.stopped_by = f"stop.seconds: {seconds:g} s have passed"
            return 0
        return count

    def propose(self) -> TrialSpec | None:
        """The next trial; None if there is none, or none until a running one has ended."""
        if not self.remaining:
            return None
        for group in sorted(filter(self._remaining, self._samplers), key=self._remaining, reverse=True):
            spec = self._propose(group)
            if spec is not None:
                spec = replace(spec, number=self._next_number())
                self.update(Trial(spec))
                return spec
        return None

    def reply(self, trial: Trial) -> Reply:
        """What to tell a trial that has reached a milestone."""
        group = (trial.spec.method, trial.spec.seed)
        if group not in self._samplers:
            return Continue()
        return self._samplers[group].reply(trial, self._histories[group])

    def update(self, trial: Trial) -> None:
        """Take in a new trial, or a later state of a known one."""
        is_known = trial.number in self.trials
        self.trials[trial.number] = trial
        for history in self._histories_of(trial.spec):
            position = bisect.bisect_left(history, trial.number, key=lambda other: other.number)
            if is_known:
                history[position] = trial
            else:
                history.insert(position, trial)

    def _histories_of(self, spec: TrialSpec) -> list[list[Trial]]:
        if spec.role == "interpolated":
            return []
        if spec.role == "tune":  # one search serves all methods and seeds
            return list(self._histories.values())
        history = self._histories.get((spec.method, spec.seed))
        return [] if history is None else [history]

    def _remaining(self, group: Group) -> int:
        if group in self._levelled_off:
            return 0
        return self._samplers[group].remaining(self._histories[group])

    def _propose(self, group: Group) -> TrialSpec | None:
        sampler = self._samplers[group]
        history = self._histories[group]
        patience = self.job.stop.patience
        if patience:
            settled = sampler.settled(history)
            if settled is None:
                return None
            if has_levelled_off(settled, patience, sampler.context):
                self._levelled_off.add(group)
                self.stopped_by = f"stop.patience: the hypervolume has not grown in {patience} trials"
                return None
        return sampler.propose(history)

    def _next_number(self) -> int:
        while self._lowest_free_number in self.trials:
            self._lowest_free_number += 1
        return self._lowest_free_number


def _sampler(context: SamplerContext, workers: int) -> Sampler:
    if context.job.tune is None:
        return create_sampler(context)
    from paretosweep.planning.tuning import TuningSampler  # Optuna takes a while to import

    return TuningSampler(replace(context, workers=workers), context)
