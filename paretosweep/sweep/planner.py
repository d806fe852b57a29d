"""Decides which trial comes next. Everything it knows comes from the job and the trials."""

import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.front.indicators import hypervolume, non_dominated, worst_corner
from paretosweep.front.table import Axes
from paretosweep.methods.ray import Ray
from paretosweep.sweep import rays
from paretosweep.sweep.job import Job
from paretosweep.sweep.placement import INNER_SHARE, Placement
from paretosweep.sweep.records import Findings, Trial

if TYPE_CHECKING:
    from paretosweep.sweep.tuning import Search

GROWTH = 1e-3  # the share by which the hypervolume must grow within `stop.patience` trials
FAN_INSET = 0.4
Group = tuple[str, int]  # a method and a seed


class Planner:
    """`trials` holds the finished and the running ones, by number; the planner adds what it proposes."""

    def __init__(self, job: Job, findings: Findings, axes: Axes, trials: list[Trial]) -> None:
        self.job, self.findings, self.axes = job, findings, axes
        self.trials: dict[int, Trial] = {}
        self._groups: dict[Group, list[Trial]] = {
            (method, job.train.seed + i): [] for i in range(job.seeds) for method in job.method
        }
        self._tuning: list[Trial] = []
        for trial in trials:
            self._add(trial)
        self._free, self._began = 0, time.monotonic()
        self.stopped_by: str | None = None
        self._ended: set[Group] = set()

        self.placement: Placement | None = None
        self._queues: dict[Group, list[Ray]] = {}
        if job.adaptive and findings.baseline is None:
            self.placement = Placement(findings, axes, [Bound.parse(text) for text in job.bounds], job.warm_start)
        else:
            self._rays = self._fixed_rays(job.ray_count)
            listed = isinstance(job.rays, list)
            self._queues = {g: rays.missing_rays(self._rays, done, listed)[::-1] for g, done in self._groups.items()}
        self.search = self._search()
        self._best: tuple[int, dict[str, Any]] | None = None

    def _fixed_rays(self, count: int) -> list[Ray]:
        baseline = self.findings.baseline
        if isinstance(self.job.rays, list):
            start = {name: baseline["val"][name] for name in self.findings.objectives} if baseline else {}
            return [Ray.of(given.preference, start | given.reference) for given in self.job.rays]
        return (
            rays.fan(count, self.findings, FAN_INSET) if baseline else rays.even_rays(count, self.findings.objectives)
        )

    @cached_property
    def _fan(self) -> np.ndarray:
        return rays.even_shares(self.job.ray_count, len(self.findings.objectives), FAN_INSET)

    def _search(self) -> "Search | None":
        if self.job.tune is None:
            return None
        from paretosweep.sweep.tuning import Search

        count = self.job.tune.rays
        if self.placement:
            return Search(self.job, rays.fan(count, self.findings, 2 / 3), {"min_share": INNER_SHARE})
        # Rays that a setting was scored on stay, even if the job's own have grown since.
        earlier = [ray for _, ray in sorted({trial.placement["ray"]: trial.ray for trial in self._tuning}.items())]
        count = max(min(count, len(self._rays)), len(earlier))
        spread = [self._rays[int((i + 0.5) * len(self._rays) / count)] for i in range(count)]
        return Search(self.job, (earlier + [ray for ray in spread if ray not in earlier])[:count])

    def _add(self, trial: Trial) -> None:
        self.trials[trial.trial] = trial
        (self._tuning if trial.role == "tune" else self._groups.get((trial.method, trial.seed), [])).append(trial)

    def _left(self, group: Group) -> int:
        if group in self._ended:
            return 0
        return max(self.job.ray_count - len(self._groups[group]), 0) if self.placement else len(self._queues[group])

    @property
    def left(self) -> int:
        """How many trials may yet be proposed."""
        if self.job.stop.seconds and time.monotonic() - self._began > self.job.stop.seconds:
            if any(map(self._left, self._groups)):
                self.stopped_by = f"stop.seconds: {self.job.stop.seconds:g} s have passed"
            return 0
        return sum(map(self._left, self._groups)) + (self.search.left(self._tuning) if self.search else 0)

    def propose(self) -> Trial | None:
        """The next trial; None if there is none, or none until a running one has finished."""
        if not self.left:
            return None
        if self.search and self._best is None:
            if plan := self.search.propose(self._tuning):
                return self._start(plan, next(iter(self._groups)))
            if any(trial.status == "running" for trial in self._tuning):
                return None
            if (best := self.search.best(self._tuning)) is None:
                self._ended, self.stopped_by = set(self._groups), "tune: every setting failed"
                return None
            self._best = best
        group = max(self._groups, key=self._left)
        if self._levelled_off(self._groups[group]):
            self._ended.add(group)
            self.stopped_by = f"stop.patience: the hypervolume has not grown in {self.job.stop.patience} trials"
            return self.propose()
        if self.placement:
            plan = self.placement.propose(self._alike(group), self._left(group))
        else:
            plan = Trial(**vars(self._queues[group].pop()))
            if self.job.adaptive:  # around a baseline, where the queue only counts the trials
                plan = rays.next_in_fan(self._fan, self.findings, self._groups[group])
            if group[0] == "pmtl":
                plan.options = {"sectors": [ray.preference for ray in self._rays[:: len(self._rays) // 64 + 1]]}
        if self._best:
            plan.setting, plan.changes = self._best
            kin = [self.trials[parent].changes for parent in plan.parents]
            if any(_problem_args(changes) != _problem_args(plan.changes) for changes in kin):
                plan.parents, plan.shares, plan.length = [], [], 1.0  # their weights belong to another model
        return self._start(plan, group)

    def _alike(self, group: Group) -> list[Trial]:
        """The group's trials, and the models of the best setting if they were trained like them."""
        if not self._best or group != next(iter(self._groups)):
            return self._groups[group]
        return self._groups[group] + [trial for trial in self._tuning if trial.setting == self._best[0]]

    def _start(self, plan: Trial, group: Group) -> Trial:
        while self._free in self.trials:
            self._free += 1
        plan.trial, (plan.method, plan.seed) = self._free, group
        self._add(plan)
        return plan

    def at_milestone(self, trial: Trial) -> dict[str, Any]:
        """Changes to the plan of a running trial, whose `reached` has just grown."""
        if trial.role == "tune":
            return {"pruned": True} if self.search and self.search.should_prune(trial, self._tuning) else {}
        if self.placement is None or (group := (trial.method, trial.seed)) not in self._groups:
            return {}
        return self.placement.turn(trial, self._alike(group), self._left(group))

    def _levelled_off(self, trials: list[Trial]) -> bool:
        if not (patience := self.job.stop.patience):
            return False
        done = sorted((trial for trial in trials if trial.usable), key=lambda trial: trial.finished_at)
        if len(done) <= patience + len(self.findings.objectives):
            return False
        points = np.array([self.axes.point(trial.val) for trial in done])
        if not (front := non_dominated(points)).any():
            return False
        worst = worst_corner(points[front])
        return hypervolume(points, worst) <= (1 + GROWTH) * hypervolume(points[:-patience], worst)


def _problem_args(changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in changes.items() if key.startswith("problem.")}
