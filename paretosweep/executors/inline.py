"""Runs a sweep in this process, one trial or one pack at a time, so that a breakpoint in the user's code works."""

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
from paretosweep.worker.messages import Deferred, Ended, Run
from paretosweep.worker.pack import Pack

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
        self._interrupts = interrupts
        return 1

    def check(self) -> ProblemInfo:
        self.listener("Checking the job")
        require_gpus(self.sweep_run.job)
        return check_problem(self.sweep_run, self.loader)

    def run(self, session: Session) -> None:
        gpus = self.sweep_run.job.resources.gpus
        pack = Pack(self.loader)
        began: dict[int, float] = {}  # for each trial in the pack
        next_progress = 0.0
        while True:
            for number in session.fill_pack(len(began)):
                pack.assign(session.assignment(number, torch.cuda.device_count() if gpus == "auto" else gpus))
                began[number] = time.monotonic()
            if pack.is_empty:
                break
            report = pack.advance()
            number = report.trial.number
            pack.reply(number, session.receive(report))
            self._interrupts.check()  # Python drops what a signal raises in a finaliser, or during a fork
            if pack.device_failed:
                cause = report.trial.result.error
                raise SweepError(f"This process has lost its GPU. Run the sweep again to resume it.\n{cause}")
            if isinstance(report, Ended | Deferred):
                del began[number]
            elif _ends_for_overtime(session, began):
                pack.clear()
                began.clear()
            if time.monotonic() > next_progress:
                self.listener(session.progress())
                next_progress = time.monotonic() + SECONDS_BETWEEN_PROGRESS
        self.listener(session.progress())


def _ends_for_overtime(session: Session, began: dict[int, float]) -> bool:
    cause = session.overtime(time.monotonic() - min(began.values()), seconds_silent=0)
    if cause and len(began) > 1:
        session.split_pack(list(began))
    elif cause:
        session.fail(next(iter(began)), cause)
    return cause is not None
