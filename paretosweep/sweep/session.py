"""The driver's side of a running sweep: hands out trials, and stores what comes back. It needs no Ray."""

import copy
import math
import re
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from paretosweep.errors import SweepError, redact
from paretosweep.front.indicators import hypervolume, non_dominated, worst_corner
from paretosweep.sweep.job import Job
from paretosweep.sweep.messages import Assignment, Report
from paretosweep.sweep.planner import Planner
from paretosweep.sweep.records import Header, Records, Trial
from paretosweep.sweep.source import Source

ALIKE_ERRORS, ALIKE_DIVERGENCES = 3, 8  # this many failures of one kind, and no success, end a sweep


@dataclass(frozen=True)
class Progress:
    done: int
    failed: int
    total: int
    front: int
    hypervolume: float
    seconds_left: float | None


class Session:
    def __init__(
        self, job: Job, source: Source, token: str, header: Header, records: Records, baseline: bytes | None
    ) -> None:
        self.job, self.source, self.token, self.baseline = job, source, token, baseline
        self.header, self.records = header, records
        self.done = records.trials()
        finished = {trial.trial for trial in self.done}
        self._again: deque[Trial] = deque()
        for plan in records.interrupted():
            records.drop_checkpoint(plan.trial) if plan.trial in finished else self._again.append(plan)
        self.planner = Planner(job, header.findings, header.axes, [*self.done, *self._again])
        self.on_record: Callable[[Trial], None] = lambda trial: None
        self._running: dict[int, Trial] = {}  # each as it was first planned
        self._deaths: Counter[int] = Counter()
        self._frozen = {trial.frozen for trial in self.done if trial.frozen}
        self._began, self._earlier = 0.0, len(self.done)

    @property
    def left(self) -> int:
        return len(self._running) + len(self._again) + self.planner.left

    def next_trial(self) -> int | None:
        if (plan := self._again.popleft() if self._again else self.planner.propose()) is None:
            return None
        self._running[plan.trial] = copy.deepcopy(plan)
        return plan.trial

    def assignment(self, number: int, gpus: float) -> Assignment:
        self._began = self._began or time.monotonic()  # start-up says nothing about the time left
        plan, checkpoint = self._running[number], self.records.checkpoint(number)
        kin = [] if checkpoint else [self.planner.trials[parent] for parent in plan.parents]
        parents = [(parent.val, self.records.weights(parent)) for parent in kin]
        known = (self.header.findings, self._frozen)
        return Assignment(self.job, self.source, self.token, gpus, plan, *known, parents, checkpoint, self.baseline)

    def receive(self, report: Report) -> dict[str, Any]:
        """Take in a worker's report. The answer holds changes to its plan."""
        trial = self.planner.trials[report.trial.trial]
        vars(trial).update(vars(report.trial))
        if report.kind == "milestone":
            vars(trial).update(changes := self.planner.at_milestone(trial))
            return changes
        if report.kind == "checkpoint":
            assert report.weights is not None
            self.records.save_checkpoint(self._running[trial.trial], report.weights)
            self._deaths.pop(trial.trial, None)  # it gets on, so earlier deaths were not its own doing
        else:
            self._record(trial, report.weights, report.frozen)
        return {}

    def lost(self, number: int, cause: str, retry: bool = True) -> None:
        """The trial's process has gone. It goes on from its checkpoint, unless that keeps happening."""
        self._deaths[number] += 1
        if retry and self._deaths[number] <= self.job.limits.retries:
            self._again.append(self._running.pop(number))
            return
        trial = self.planner.trials[number]
        trial.status, trial.error = "failed", redact(cause)
        self._record(trial)

    def _record(self, trial: Trial, weights: bytes | None = None, frozen: bytes | None = None) -> None:
        for name in self.header.axes.names if trial.usable else ():
            if not math.isfinite(value := trial.val.get(name, math.nan)):
                trial.status, trial.error = "failed", f"{name!r} is {value} on the validation split: not finite."
        trial.uid, trial.finished_at = uuid.uuid4().hex, time.time()
        self.records.save(trial, weights, frozen)
        del self._running[trial.trial]
        self.done.append(trial)
        self._frozen |= {trial.frozen} if trial.frozen else set()
        self.on_record(trial)
        if trial.status == "failed" and len({_kind(other) for other in self.done}) == 1:
            diverged = "finite" in (trial.error or "") and not trial.traceback
            if len(self.done) >= (ALIKE_DIVERGENCES if diverged else ALIKE_ERRORS):
                raise self.all_failed()

    def all_failed(self) -> SweepError:
        if (first := next((trial for trial in self.done if trial.error), None)) is None:
            return SweepError("tune: every setting diverged. Search lower learning rates.")
        alike = "alike" if len({_kind(trial) for trial in self.done}) == 1 else f"(see {self.records.folder.label})"
        return SweepError(f"All {len(self.done)} trials failed {alike}:\n{first.traceback or first.error}".rstrip())

    def progress(self) -> Progress:
        axes, left, new = self.header.axes, self.left, len(self.done) - self._earlier
        points = np.array([axes.point(t.val) for t in self.done if t.usable]).reshape(-1, len(axes.names))
        front, volume = points[non_dominated(points)], 0.0
        if len(front):
            given = axes.point(self.job.worst)
            volume = hypervolume(front, np.where(np.isnan(given), worst_corner(front), given))
        return Progress(
            done=len(self.done),
            failed=sum(trial.status == "failed" for trial in self.done),
            total=len(self.done) + left,
            front=len(front),
            hypervolume=volume,
            seconds_left=(time.monotonic() - self._began) / new * left if new else None,
        )


def _kind(trial: Trial) -> str:
    return re.sub(r"[\d.]+", "", trial.error or "")
