"""A worker: it runs one trial after another, and turns their errors into failed trials."""

import bdb
import gc
import time
from dataclasses import replace

import torch

from paretosweep.store.fingerprints import require_same_data
from paretosweep.store.trial import Trial
from paretosweep.worker.configuration import claim_resources
from paretosweep.worker.fingerprint import fingerprint
from paretosweep.worker.loader import ProblemLoader, describe_error
from paretosweep.worker.messages import Assignment, Ended, Reply, Report
from paretosweep.worker.runner import TrialRunner
from paretosweep.worker.uncertainty import Resamples, resample_splits


class Worker:
    """Call `assign`, and then `advance` until it reports that the trial has ended.

    Args:
        loader: The loader that the check used, if it ran in this process.

    Attributes:
        device_failed: After an error on the device, this process cannot use it again.
    """

    def __init__(self, loader: ProblemLoader | None = None) -> None:
        self.device_failed = False
        self._loader = loader
        self._data_is_verified = loader is not None
        self._baseline_resamples: Resamples | None = None
        self._assignment: Assignment | None = None  # held until the trial has begun
        self._runner: TrialRunner | None = None

    def assign(self, assignment: Assignment) -> None:
        self._runner = None
        self._assignment = assignment
        self._job = assignment.run.job
        self._spec = assignment.spec

    def advance(self, reply: Reply) -> Report:
        began = time.monotonic()
        try:
            runner = self._runner or self._begin()
            report = runner.advance(reply)
        except bdb.BdbQuit:  # the user has left a breakpoint
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            report = self._failure(error)

        seconds = report.trial.result.seconds + time.monotonic() - began
        trial = replace(report.trial, result=replace(report.trial.result, seconds=seconds))
        if isinstance(report, Ended):
            self._release()
        elif self._runner is not None:
            self._runner.trial = trial
        return replace(report, trial=trial)

    def _begin(self) -> TrialRunner:
        assignment = self._assignment
        assert assignment is not None
        run = assignment.run
        job = run.job.changed(assignment.spec.hyperparameters)
        device = claim_resources(job, wants_gpu=bool(assignment.gpus))
        self._loader = self._loader or ProblemLoader(run.source, run.id, run.fitted)
        runner = TrialRunner(assignment, self._loader.problem(job), device)
        self._runner = runner
        if not self._data_is_verified and job.problem == run.job.problem:
            require_same_data(assignment.info.data, fingerprint(runner.trainer), "the check and a worker")
            self._data_is_verified = True
        if run.baseline is not None:
            if self._baseline_resamples is None:
                self._baseline_resamples = resample_splits(runner.trainer, assignment.info.objectives)
            runner.baseline_resamples = self._baseline_resamples
        runner.begin(assignment)
        self._assignment = None
        return runner

    def _failure(self, error: BaseException) -> Ended:
        line, traceback = describe_error(error, self._job.changed(self._spec.hyperparameters))
        trial = Trial(self._spec) if self._runner is None else self._runner.progress()
        return Ended(replace(trial, result=replace(trial.result, status="failed", error=line, traceback=traceback)))

    def _release(self) -> None:
        self._assignment = None
        self._runner = None
        if torch.cuda.is_initialized():
            gc.collect()
            try:
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
            except RuntimeError:  # after an error on the device, of whatever type, every call raises again
                self.device_failed = True
