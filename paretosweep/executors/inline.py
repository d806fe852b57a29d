"""Runs a sweep in this process, one trial at a time, so that a breakpoint in the user's code works."""

import contextlib
import time

import torch

from paretosweep.driver.interrupts import Interrupts
from paretosweep.driver.progress import Listener
from paretosweep.driver.session import Session
from paretosweep.errors import InputError, SweepError
from paretosweep.executors.base import Executor
from paretosweep.store.header import ProblemInfo
from paretosweep.training.seeding import isolated_randomness
from paretosweep.worker.check import check_problem, require_gpus
from paretosweep.worker.loader import ProblemLoader
from paretosweep.worker.messages import Continue, Ended, Reply, Run
from paretosweep.worker.worker import Worker

SECONDS_BETWEEN_PROGRESS = 0.25


class InlineExecutor(Executor):
    """The caller's folder, threads and random state are as before once it has ended."""

    def __init__(self, run: Run, address: str | None, listener: Listener) -> None:
        if address:
            raise InputError("--address: `executor: inline` runs in this process. Remove one of the two.")
        super().__init__(run, address, listener)
        self.loader = ProblemLoader(run.source, run.id, run.fitted)
        self.enter_context(contextlib.chdir("."))
        self.enter_context(isolated_randomness())
        self.callback(torch.set_num_threads, torch.get_num_threads())

    def start(self, interrupts: Interrupts) -> int:
        return 1

    def check(self) -> ProblemInfo:
        self.listener("Checking the job")
        require_gpus(self.sweep_run.job)
        return check_problem(self.sweep_run, self.loader)

    def run(self, session: Session) -> None:
        worker = Worker(self.loader)
        next_progress = 0.0
        for number in iter(session.next_trial, None):
            self._train(worker, session, number)
            if worker.device_failed:
                cause = session.ended[-1].result.error
                raise SweepError(f"This process has lost its GPU. Run the sweep again to resume it.\n{cause}")
            if time.monotonic() > next_progress:
                self.listener(session.progress())
                next_progress = time.monotonic() + SECONDS_BETWEEN_PROGRESS
        self.listener(session.progress())

    def _train(self, worker: Worker, session: Session, number: int) -> None:
        gpus = self.sweep_run.job.resources.gpus
        worker.assign(session.assignment(number, torch.cuda.device_count() if gpus == "auto" else gpus))
        began = time.monotonic()
        reply: Reply = Continue()
        while True:
            report = worker.advance(reply)
            reply = session.receive(report)
            if isinstance(report, Ended):
                return
            cause = session.overtime(time.monotonic() - began, seconds_silent=0)
            if cause:
                session.fail(number, cause)
                return
