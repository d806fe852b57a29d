"""A running sweep, as an executor sees it: it hands out trials, and stores what comes back."""

import contextlib
import itertools
import math
import re
import sys
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace

from paretosweep.driver.progress import Progress, measure_progress
from paretosweep.errors import SweepError, redact
from paretosweep.planning.planner import Planner
from paretosweep.store.folder import DamagedFileError
from paretosweep.store.header import Header
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial, TrialSpec
from paretosweep.worker.messages import (
    Assignment,
    Checkpoint,
    Continue,
    Deferred,
    Ended,
    Milestone,
    Parent,
    Reply,
    Report,
    Run,
)

# This many failures of one kind, and no success, end a sweep.
MAX_ERRORS = 3
MAX_DIVERGENCES = 8


class Session:
    """An executor calls `next_trial` and `assignment` for each free worker, and `receive` with its reports.

    A worker that holds a pack gets further trials from `fill_pack`.
    """

    def __init__(
        self, run: Run, header: Header, records: Records, workers: int, on_record: Callable[[Trial], None]
    ) -> None:
        self.run = run
        self.header = header
        self.records = records
        self.on_record = on_record
        self.ended = records.trials()
        self._queue = deque(self._unfinished())
        self._workers = workers
        self._pack_size = max(run.job.resources.pack, 1)
        known = [*self.ended, *map(Trial, self._queue)]
        self.planner = Planner(run.job, header.info, header.axes, known, workers * self._pack_size)
        self._running: dict[int, TrialSpec] = {}
        self._deaths: Counter[int] = Counter()
        self._stored_frozen = self._intact_frozen_digests()
        self._ended_earlier = len(self.ended)
        self._began = 0.0
        self._warnings: set[str] = set()

    @property
    def remaining(self) -> int:
        return len(self._running) + len(self._queue) + self.planner.remaining

    def next_trial(self) -> int | None:
        """The number of a trial to start; None if there is none, or none until a running one has ended."""
        if self._queue:
            spec = self._queue.popleft()
        else:
            proposed = self.planner.propose()
            if proposed is None:
                return None
            spec = proposed
            self.records.save_spec(spec)  # so that a resumed sweep trains the very same trial
        self._running[spec.number] = spec
        return spec.number

    def fill_pack(self, held: int) -> list[int]:
        """The trials to add to a pack that holds this many. It leaves the other workers their part."""
        size = min(self._pack_size, math.ceil(self.remaining / self._workers))
        return list(itertools.islice(iter(self.next_trial, None), max(size - held, 0)))

    def assignment(self, number: int, gpus: float) -> Assignment:
        self._began = self._began or time.monotonic()  # start-up says nothing about the time left
        spec = self._running[number]
        checkpoint = self.records.checkpoint(number)
        parents = [] if checkpoint else [self._parent(parent) for parent in spec.parents]
        return Assignment(self.run, self.header.info, spec, gpus, parents, checkpoint, frozenset(self._stored_frozen))

    def receive(self, report: Report) -> Reply:
        self.planner.update(report.trial)
        for warning in report.trial.result.warnings:
            self._warn(warning)
        match report:
            case Milestone(trial):
                return self.planner.reply(trial)
            case Checkpoint(trial, data):
                self.records.save_checkpoint(trial.number, data)
                self._deaths.pop(trial.number, None)  # it makes progress, so earlier deaths were not its fault
            case Ended(trial, weights, frozen):
                self._record(trial, weights, frozen)
            case Deferred(trial, pack_size):
                self._shrink_packs(pack_size, [trial.number])
        return Continue()

    def worker_died(self, number: int, cause: str) -> None:
        """The trial resumes from its checkpoint, unless its workers keep dying."""
        self._deaths[number] += 1
        if self._deaths[number] > self.run.job.limits.retries:
            self.fail(number, cause)
        else:
            self._queue.append(self._running.pop(number))

    def split_pack(self, numbers: list[int]) -> None:
        """A pack has died or run out of time. Its trials resume in smaller ones, until the cause is alone."""
        self._shrink_packs(len(numbers) // 2, numbers)

    def fail(self, number: int, cause: str) -> None:
        self._record(_failed(self.planner.trials[number], redact(cause)))

    def overtime(self, seconds_running: float, seconds_silent: float) -> str | None:
        """Why a trial must end now, if it is past one of the job's time limits."""
        limits = self.run.job.limits
        if limits.trial_seconds and seconds_running > limits.trial_seconds:
            return f"It met the time limit of {limits.trial_seconds:g} s. Raise limits.trial_seconds."
        if seconds_silent > limits.silent_seconds:
            return f"It hung for the time limit of {limits.silent_seconds:g} s (limits.silent_seconds)."
        return None

    def progress(self) -> Progress:
        remaining = self.remaining
        ended_now = len(self.ended) - self._ended_earlier
        seconds_left = (time.monotonic() - self._began) / ended_now * remaining if ended_now else None
        return measure_progress(self.header, self.ended, remaining, seconds_left)

    def require_a_model(self) -> None:
        if not self.ended:
            raise SweepError("stop.seconds passed before any trial began.")
        if not any(trial.has_model for trial in self.ended):
            raise self._all_failed()

    def _shrink_packs(self, size: int, resumed: list[int]) -> None:
        self._pack_size = min(self._pack_size, size)
        self._queue.extend(map(self._running.pop, resumed))
        self._warn(f"A pack ran out of memory or time, or died. Packs now hold up to {self._pack_size}.")

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            print(f"Warning: {warning}", file=sys.stderr)

    def _unfinished(self) -> list[TrialSpec]:
        """The trials that an earlier run began, as far as their parents still exist."""
        ended = {trial.number for trial in self.ended}
        specs = []
        for spec in self.records.unfinished():
            if spec.number in ended or not ended.issuperset(spec.parents):
                self.records.drop_unfinished(spec.number)
            else:
                specs.append(spec)
        return specs

    def _intact_frozen_digests(self) -> set[str | None]:
        intact = set()
        for digest, trial in {trial.result.frozen_digest: trial for trial in self.ended}.items():
            with contextlib.suppress(DamagedFileError):
                self.records.frozen_weights(trial)
                intact.add(digest)
        return intact

    def _parent(self, number: int) -> Parent:
        trial = self.planner.trials[number]
        return Parent(trial.result.val, self.records.weights(trial))

    def _record(self, trial: Trial, weights: bytes | None = None, frozen: bytes | None = None) -> None:
        trial = replace(self._require_finite_axes(trial), uid=uuid.uuid4().hex, finished_at=time.time())
        self.records.save(trial, weights, frozen)
        self.planner.update(trial)
        del self._running[trial.number]
        self.ended.append(trial)
        self._stored_frozen.add(trial.result.frozen_digest)
        self.on_record(trial)
        if trial.failed and self._all_ended_alike():
            diverged = "finite" in (trial.result.error or "") and not trial.result.traceback
            if len(self.ended) >= (MAX_DIVERGENCES if diverged else MAX_ERRORS):
                raise self._all_failed()

    def _require_finite_axes(self, trial: Trial) -> Trial:
        if not trial.has_model:
            return trial
        for name in self.header.axes.names:
            value = trial.result.val.get(name, math.nan)
            if not math.isfinite(value):
                return _failed(trial, f"{name!r} is {value} on the validation split: not finite.")
        return trial

    def _all_ended_alike(self) -> bool:
        without_numbers = {re.sub(r"[\d.]+", "", trial.result.error or "") for trial in self.ended}
        return len(without_numbers) == 1

    def _all_failed(self) -> SweepError:
        failures = [trial.result for trial in self.ended if trial.result.error]
        if not failures:
            return SweepError("tune: every setting diverged. Search lower learning rates.")
        how = "alike" if self._all_ended_alike() else f"(see {self.records.folder.label})"
        cause = failures[0].traceback or failures[0].error
        return SweepError(f"All {len(self.ended)} trials failed {how}:\n{cause}".rstrip())


def _failed(trial: Trial, cause: str) -> Trial:
    return replace(trial, result=replace(trial.result, status="failed", error=cause))
