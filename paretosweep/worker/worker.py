"""A worker: it runs one trial after another, and turns their errors into failed trials."""

import bdb
import gc
import re
import time
from dataclasses import dataclass, replace

import torch

from paretosweep.store.fingerprints import require_same_data
from paretosweep.store.trial import Trial
from paretosweep.training.ranks import ALONE, Ranks
from paretosweep.worker.configuration import claim_resources
from paretosweep.worker.fingerprint import fingerprint
from paretosweep.worker.loader import ProblemLoader, describe_error
from paretosweep.worker.messages import Assignment, Ended, Reply, Report
from paretosweep.worker.runner import TrialRunner
from paretosweep.worker.uncertainty import Resamples, resample_splits

# Only torch's own allocator on a GPU has an exception class for it.
OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|ALLOC_FAILED|can't allocate memory")


@dataclass
class _Shared:
    """What the workers of one process do only once."""

    loader: ProblemLoader | None
    data_is_verified: bool
    baseline_resamples: Resamples | None = None


class Worker:
    """Call `assign`, and then `advance` until it reports that the trial has ended.

    Args:
        loader: The loader that the check used, if it ran in this process.
        ranks: The workers that train each trial together with this one.

    Attributes:
        device_failed: After an error on the device, this process cannot use it again.
        ran_out_of_memory: Whether that is why the latest trial has failed.
    """

    def __init__(self, loader: ProblemLoader | None = None, ranks: Ranks = ALONE) -> None:
        self.ranks = ranks
        self.device_failed = False
        self.ran_out_of_memory = False
        self._shared = _Shared(loader, data_is_verified=loader is not None)
        self._assignment: Assignment | None = None  # held until the trial has begun
        self._runner: TrialRunner | None = None

    def sibling(self) -> "Worker":
        """Another worker in this process, on the same copy of the data."""
        worker = Worker(ranks=self.ranks)
        worker._shared = self._shared
        return worker

    def assign(self, assignment: Assignment) -> None:
        self.ran_out_of_memory = False
        self._runner = None
        self._assignment = assignment
        self._job = assignment.run.job
        self._spec = assignment.spec
        self._unreported_seconds = 0.0

    def advance(self, reply: Reply) -> Report | None:
        """None if a trial in a pack has had its turn, and has nothing to report."""
        began = time.monotonic()
        try:
            report = (self._runner or self._begin()).advance(reply)
        except bdb.BdbQuit:  # the user has left a breakpoint
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            report = self._failure(error)

        self._unreported_seconds += time.monotonic() - began
        if report is None:
            return None
        seconds = report.trial.result.seconds + self._unreported_seconds
        self._unreported_seconds = 0.0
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
        shared = self._shared
        job = run.job.changed(assignment.spec.hyperparameters)
        device = claim_resources(job, bool(assignment.gpus), self.ranks.count)
        shared.loader = shared.loader or ProblemLoader(run.source, run.id, run.fitted)
        problem = shared.loader.problem(job)
        runner = TrialRunner(assignment, problem, device, shared.loader.splits, self.ranks)
        self._runner = runner
        if job.resources.pack:
            shared.loader.splits.update(runner.trainer.splits)
        if not shared.data_is_verified and job.problem == run.job.problem:
            require_same_data(assignment.info.data, fingerprint(runner.trainer), "the check and a worker")
            shared.data_is_verified = True
        if assignment.info.baseline is not None:
            if shared.baseline_resamples is None:
                shared.baseline_resamples = resample_splits(runner.trainer, assignment.info.objectives)
            runner.baseline_resamples = shared.baseline_resamples
        runner.begin(assignment)
        self._assignment = None
        return runner

    def _failure(self, error: BaseException) -> Ended:
        line, traceback = describe_error(error, self._job.changed(self._spec.hyperparameters))
        self.ran_out_of_memory = bool(OUT_OF_MEMORY.search(line))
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
