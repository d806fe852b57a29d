"""One run of a sweep: from taking its folder to publishing its results."""

import contextlib
import time
import uuid
from dataclasses import replace
from types import TracebackType
from typing import Self

from paretosweep.driver import resuming
from paretosweep.driver.progress import Listener
from paretosweep.driver.publishing import LiveReport, publish
from paretosweep.driver.session import Session
from paretosweep.errors import ParetosweepError, redact
from paretosweep.job.schema import Job
from paretosweep.job.scratch import new_run_id, remove_scratch
from paretosweep.job.source import Source
from paretosweep.results.exports import write_job
from paretosweep.store.header import Header, ProblemInfo
from paretosweep.store.locking import lock
from paretosweep.store.records import Records, digest
from paretosweep.store.trial import Trial
from paretosweep.tracking.logger import MlflowLogger
from paretosweep.tracking.uris import require_experiment_name, tracking_uri
from paretosweep.worker.messages import Run


class Driver:
    """Entering it locks the folder and refuses a job that does not fit it. Leaving it publishes the results.

    That holds after an error or an interrupt too, once `begin` has been called.
    """

    def __init__(self, job: Job, source: Source, records: Records, baseline: bytes | None, listener: Listener) -> None:
        self.records = records
        self.listener = listener
        self.run = Run(new_run_id(records.folder.identity), job, source, baseline)
        self._session: Session | None = None
        self._report = LiveReport(records)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock(self.records.folder))
            remove_scratch(self.run.id)  # what a killed run has left
            stack.callback(remove_scratch, self.run.id)
            self._find_earlier_sweep()
            mlflow = self.run.job.mlflow
            uri = tracking_uri(mlflow.tracking_uri) if mlflow.enabled else None
            if uri is not None:
                require_experiment_name(uri, mlflow.experiment or self.run.job.name)
            self._logger = stack.enter_context(MlflowLogger(self.records, uri))
            self._stack = stack.pop_all()
        return self

    def begin(self, info: ProblemInfo, workers: int, retry_failed: bool) -> Session:
        """Store the header, now that the problem has been checked, and start the session."""
        self.run = replace(self.run, fitted=info.fitted)
        info = replace(info, fitted={})
        if self._resumes:
            assert self._earlier is not None
            if changes := resuming.problem_differences(self._earlier.info, info):
                raise resuming.refusal(self.records, changes)
            info = replace(self._earlier.info, data=info.data)  # rays were planned from the rest
        self._clear_failures(retry_failed)
        header = self._header(info)
        self.records.save_header(header)
        write_job(self.records, header)
        self.records.save_fitted(self.run.fitted)
        if self.run.baseline is not None:
            self.records.folder.write("weights/baseline.safetensors", self.run.baseline)
        self._session = Session(self.run, header, self.records, workers, self._on_record)
        self._logger.begin()
        return self._session

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._stack:
            if self._session is None:
                return
            if error is None:
                self.listener("Writing the results")
                self._close(self._session, "finished")
                return
            self.listener("Saving the front so far")
            with contextlib.suppress(ParetosweepError):  # the first error is the one to show
                self._close(self._session, "stopped" if isinstance(error, KeyboardInterrupt) else "failed")

    def _on_record(self, trial: Trial) -> None:
        assert self._session is not None
        self._logger.add(trial)
        self._report.refresh(self._session.ended)

    def _find_earlier_sweep(self) -> None:
        """A sweep that has nothing to lose starts afresh if the job has changed."""
        self._earlier = resuming.stored_header(self.records, self.run.job)
        self._has_header = self._earlier is not None
        self._resumes = self._has_header and resuming.has_work(self.records)
        if self._earlier is None:
            return
        if self._resumes:
            self.run = replace(self.run, job=resuming.with_defaults(self.run.job, self._earlier))
        changes = resuming.differences(self._earlier, self.run, self.records)
        if changes and self._resumes:
            raise resuming.refusal(self.records, changes)
        if changes:
            self._earlier = None
        else:
            self.run = replace(self.run, fitted=self.records.fitted())

    def _clear_failures(self, retry_failed: bool) -> None:
        if self._has_header and not self._resumes:
            for trial in self.records.trials():
                self.records.discard(trial)
            for spec in self.records.unfinished():
                self.records.drop_unfinished(spec.number)
        elif self._resumes and retry_failed:
            trials = self.records.trials()
            keeps_search = resuming.search_is_over(trials)  # the best setting must not change once it is used
            for trial in trials:
                if trial.failed and not (keeps_search and trial.spec.role == "tune"):
                    self.records.discard(trial)

    def _header(self, info: ProblemInfo) -> Header:
        run = self.run
        earlier = self._earlier
        return Header(
            id=earlier.id if earlier else uuid.uuid4().hex,
            job=run.job.public(),
            info=info,
            base=run.source.base,
            files={name: redact(text) for name, text in run.source.files.items()},
            started_at=earlier.started_at if earlier else time.time(),
            baseline_digest=digest(run.baseline, length=64) if run.baseline else None,
            filled_at=earlier.filled_at if earlier and self._resumes else None,
            job_defaults=earlier.job_defaults if earlier and self._resumes else {},
        )

    def _close(self, session: Session, state: str) -> None:
        self.records.save_header(replace(session.header, state=state, stopped_by=session.planner.stopped_by))
        publish(self.records, self._logger, patient=state != "stopped")
