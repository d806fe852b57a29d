"""Runs a sweep's session and workers in this process, on a simulated clock and without Ray."""

import contextlib
import copy
import heapq
import itertools
import pickle
import shutil
import uuid

import paretosweep as ps
from paretosweep.sweep import api, continuation, inspection
from paretosweep.sweep.job import read_job
from paretosweep.sweep.mirror import Mirror
from paretosweep.sweep.models import read_baseline
from paretosweep.sweep.records import Records
from paretosweep.sweep.session import Session
from paretosweep.sweep.source import Source, scratch_folder
from paretosweep.sweep.worker import Worker
from paretosweep.sweep.workshop import Workshop


def wire(message):
    """As Ray would carry it: the receiver shares nothing with the sender."""
    return pickle.loads(pickle.dumps(message))


def sweep(job, out, changes=None, workers=2, baseline=None, stop_after=None):
    """A step takes one tick. `stop_after` reports, the driver vanishes as if it had been killed."""
    job, base = read_job(copy.deepcopy(job), {"mlflow.enabled": False} | (changes or {}))
    source, token, records = (
        Source.collect(job.problem.factory, base, job.include),
        uuid.uuid4().hex,
        Records(out),
    )
    baseline = None if baseline is None else read_baseline(baseline)
    with contextlib.chdir("."), contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch_folder(token), ignore_errors=True)
        earlier = continuation.earlier_sweep(records, job, source, None)
        findings = inspection.checked(job, Workshop(source, token), "cpu", baseline)
        header = api._open(records, earlier, job, source, findings, None, False)
        session, events, order, now = (
            Session(job, source, token, header, records, baseline),
            [],
            itertools.count(),
            0,
        )

        def advance(worker, answer):
            before, report = worker.trial.steps, wire(worker.advance(answer))
            heapq.heappush(events, (now + report.trial.steps - before, next(order), worker, report))

        for _ in itertools.islice(itertools.count(), stop_after):
            while len(events) < workers and (number := session.next_trial()) is not None:
                advance(Worker(wire(session.assignment(number, 0))), {})
            if not events:
                return api._close(session, Mirror(job, records), "finished")
            now, _, worker, report = heapq.heappop(events)
            answer = session.receive(report)
            if report.kind != "done":
                advance(worker, wire(answer))
    return ps.load(out)
