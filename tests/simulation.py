"""Runs whole sweeps in this process, with several workers on a simulated clock."""

import contextlib
import heapq
import itertools
import pickle
from unittest import mock

import paretosweep as ps
from paretosweep.api import sweeps
from paretosweep.driver.driver import Driver
from paretosweep.executors.inline import InlineExecutor
from paretosweep.training.seeding import random_state, set_random_state
from paretosweep.worker.messages import Continue, Ended
from paretosweep.worker.worker import Worker


class Killed(BaseException):
    pass


def sent(message):
    """As Ray would carry it: the receiver shares nothing with the sender."""
    return pickle.loads(pickle.dumps(message))


class SimulatedExecutor(InlineExecutor):
    """A step takes one tick, times `slowness(trial number)`."""

    def __init__(self, *arguments, workers, stop_after, slowness):
        super().__init__(*arguments)
        self.workers = workers
        self.stop_after = stop_after
        self.slowness = slowness
        self.reports = []
        self.now = 0

    def start(self, interrupts):
        return self.workers

    def run(self, session):
        for received in itertools.count():
            if received == self.stop_after:
                raise Killed
            self.start_trials(session)
            if not self.reports:
                return
            self.now, _, worker, report = heapq.heappop(self.reports)
            reply = session.receive(report)
            if not isinstance(report, Ended):
                self.advance(worker, sent(reply), report.trial.result.steps)

    def start_trials(self, session):
        while len(self.reports) < self.workers:
            number = session.next_trial()
            if number is None:
                return
            worker = Worker(self.loader)
            worker.assign(sent(session.assignment(number, gpus=0)))
            self.advance(worker, Continue(), 0)

    def advance(self, worker, reply, steps_before):
        if hasattr(worker, "random_state"):  # a real worker has a process, and so generators, of its own
            set_random_state(worker.random_state)
        report = sent(worker.advance(reply))
        worker.random_state = random_state()
        ticks = (report.trial.result.steps - steps_before) * self.slowness(report.trial.number)
        heapq.heappush(self.reports, (self.now + ticks, report.trial.number, worker, report))


def sweep(job, out, changes=None, workers=2, baseline=None, stop_after=None, slowness=lambda number: 1):
    """After `stop_after` reports, the driver vanishes as if it had been killed."""

    def executor(*arguments):
        return SimulatedExecutor(*arguments, workers=workers, stop_after=stop_after, slowness=slowness)

    changes = {"mlflow.enabled": False} | (changes or {})
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sweeps, "_executor", executor))
        if stop_after is not None:
            stack.enter_context(mock.patch.object(Driver, "_close"))
            stack.enter_context(contextlib.suppress(Killed))
        if baseline is None:
            ps.run(job, out, set=changes)
        else:
            ps.improve(job, baseline, out, set=changes)
    return ps.load(out)
