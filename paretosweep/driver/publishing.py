"""Derives the exports and the MLflow runs from a sweep's records."""

import sys
import time

from paretosweep.errors import SweepError
from paretosweep.results.exports import write_exports, write_report, write_study, write_tables
from paretosweep.results.sweep import SweepResults
from paretosweep.store.locking import lock
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial
from paretosweep.tracking.logger import MlflowLogger
from paretosweep.tracking.uris import sweep_tracking_uri

QUICK_SECONDS = 0.5
SECONDS_BETWEEN_REPORTS = 30.0
REPORT_TIME_FRACTION = 0.01


class LiveReport:
    """Writes report.html while a sweep runs, as often as that takes next to none of the driver's time."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self._due = time.monotonic() + SECONDS_BETWEEN_REPORTS

    def refresh(self, trials: list[Trial]) -> None:
        began = time.monotonic()
        if began >= self._due:
            write_report(SweepResults(self.records, trials))
            spent = time.monotonic() - began
            self._due = began + max(SECONDS_BETWEEN_REPORTS, spent / REPORT_TIME_FRACTION)


def publish(records: Records, logger: MlflowLogger, patient: bool = True) -> None:
    """Without patience, as after an interrupt, MLflow gets only a few seconds."""
    write_study(records)
    if not logger.wait(QUICK_SECONDS):  # the front does not wait for MLflow's run ids
        write_tables(SweepResults(records))
    logger.catch_up(patient)
    write_exports(SweepResults(records))
    if not logger.finish(patient):
        print(
            f"MLflow is not complete: {logger.trouble}\nNothing is lost. `paretosweep sync {records.folder.label}` "
            "or the same command again completes the runs.",
            file=sys.stderr,
        )


def sync(sweep: SweepResults) -> None:
    with lock(sweep.records.folder), MlflowLogger(sweep.records, sweep_tracking_uri(sweep)) as logger:
        logger.begin()
        publish(sweep.records, logger)
    if logger.trouble:
        raise SweepError("MLflow could not be reached.")
