"""A data-parallel trial: one Ray actor for each GPU, inside the trial's placement group."""

import signal
import uuid
from typing import Any

import ray

from paretosweep.executors.ray.preloading import preload_torch
from paretosweep.job.scratch import scratch_folder
from paretosweep.worker.messages import Assignment, Continue, Ended, Reply, Report, Run

SECONDS_TO_NOTICE_A_DEATH = 3


def die_on_sigterm() -> None:
    """Ray's handler raises SystemExit in the user's code, which would count as the trial's own failure."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})  # a local Ray's processes start with it blocked


class Rank:
    def __init__(self, rank: int, count: int, run: Run, group: str) -> None:
        die_on_sigterm()
        preload_torch()
        from paretosweep.worker.group import join_group
        from paretosweep.worker.worker import Worker

        self.is_first = rank == 0
        meeting_file = scratch_folder(run.id) / f"ranks-{group}"
        self.worker = Worker(ranks=join_group(rank, count, meeting_file, run.job.limits.silent_seconds))

    def assign(self, assignment: Assignment) -> None:
        self.worker.assign(assignment)

    def advance(self, reply: Reply) -> Report | None:
        """The first rank reports for all. The others report only a failure."""
        report = self.worker.advance(reply)
        assert report is not None
        return report if self.is_first or report.trial.failed else None


class RankGroup:
    """Takes the place of a `Pack`, for one trial at a time. Its ranks are reused until a trial fails."""

    device_failed = False

    def __init__(self, count: int) -> None:
        self.count = count
        self.is_empty = True
        self._ranks: list[Any] = []
        self._reply: Reply = Continue()

    def assign(self, assignment: Assignment) -> None:
        if not self._ranks:
            group = uuid.uuid4().hex
            actor = ray.remote(num_cpus=0, num_gpus=1)(Rank)
            self._ranks = [actor.remote(rank, self.count, assignment.run, group) for rank in range(self.count)]
        shared = ray.put(assignment)
        for rank in self._ranks:
            rank.assign.remote(shared)
        self.is_empty = False

    def reply(self, number: int, reply: Reply) -> None:
        self._reply = reply

    def advance(self) -> Report:
        """If a rank has died this raises, and the driver resumes the trial as after any worker's death."""
        calls = [rank.advance.remote(self._reply) for rank in self._ranks]
        self._reply = Continue()
        report = self._first_failure(calls) or ray.get(calls[0])
        self.is_empty = isinstance(report, Ended)
        return report

    def _first_failure(self, calls: list[Any]) -> Report | None:
        """The other ranks would wait for a failed one for ever, so all are ended."""
        while calls:
            (ended,), calls = ray.wait(calls)
            report = ray.get(ended)
            if report is not None and report.trial.failed:
                if calls:  # the failure may be only a lost connection to a rank that has died
                    others, _ = ray.wait(calls, num_returns=len(calls), timeout=SECONDS_TO_NOTICE_A_DEATH)
                    ray.get(others)
                for rank in self._ranks:
                    ray.kill(rank)
                self._ranks = []
                return report
        return None
