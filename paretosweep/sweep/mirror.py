"""The driver's handle on the process that copies its records to MLflow.

MLflow can block for minutes and cannot be interrupted, so it runs in a child process that
training never waits for. The child ends when the driver does.
"""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, Self

from paretosweep.errors import redact
from paretosweep.sweep.job import Job
from paretosweep.sweep.records import Records, Trial

PATIENCE, HURRY = 30.0, 3.0  # seconds without progress at the end of a sweep; and in all, after an interrupt
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "1",
}


def tracking_uri(*choices: str | None) -> str:
    """The first of `choices` that is given and whole, else the environment's, else mlflow.db here."""
    for uri in (*choices, os.environ.get("MLFLOW_TRACKING_URI")):
        if uri and "***" not in uri:  # a stored URI has lost its credentials
            path = uri.removeprefix("sqlite:///")
            return uri if path == uri else f"sqlite:///{Path(path).absolute()}"
    return f"sqlite:///{Path('mlflow.db').absolute()}"


class Mirror:
    def __init__(self, job: Job, records: Records, uri: str | None = None) -> None:
        self.job, self.records = job, records
        self.uri = uri or tracking_uri(job.mlflow.tracking_uri)
        self.trouble: str | None = None
        self._outbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._asked = self._answered = self._failures = 0
        self._heard, self._state = time.monotonic(), {"tracking_uri": redact(self.uri), "runs": {}}
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        if self.job.mlflow.enabled:  # now, so that it imports MLflow while Ray starts
            limits = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "60"}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "paretosweep.sweep.tracking.follower"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=os.environ | QUIET | limits,
                start_new_session=True,  # Ctrl-C is for the driver, which then has the runs marked
            )
            for work in (self._speak, self._listen):
                threading.Thread(target=work, daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._outbox.put({})

    def _speak(self) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while message := self._outbox.get():
                print(json.dumps(message), file=pipe, flush=True)

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        with self._process.stdout as pipe:
            for message in map(json.loads, pipe):
                if trouble := message.pop("trouble", None):
                    self.trouble, self._failures = trouble, self._failures + 1
                    continue
                self.trouble, self._failures, self._heard = None, 0, time.monotonic()
                self._state["runs"].update(message.pop("runs", {}))  # type: ignore[attr-defined]
                answered = message.pop("answered", self._answered)
                self._state |= message
                self._answered = answered

    def _ask(self, **message: Any) -> None:
        self._asked += 1
        self._outbox.put(message | {"number": self._asked})

    def begin(self) -> None:
        self._ask(location=self.records.folder.location, uri=self.uri)

    def add(self, trial: Trial) -> None:
        self._ask(trial=trial.trial)

    def caught_up(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._process and self._answered < self._asked:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def catch_up(self, patient: bool) -> bool:
        """Wait while MLflow gets on, and store the ids of its runs."""
        began, self._failures = time.monotonic(), 0
        while self._process and not self.caught_up(0.05):
            silent = time.monotonic() - (max(self._heard, began) if patient else began)
            if silent > (PATIENCE if patient else HURRY) or self._failures > 1 or self._process.poll() is not None:
                self.trouble = self.trouble or f"{redact(self.uri)} did not answer in time."
                break
        if "parent" in self._state:
            self.records.folder.write_json("mlflow.json", self._state | {"runs": dict(self._state["runs"])})  # type: ignore[arg-type]
        return self.caught_up(0)

    def finish(self, patient: bool) -> bool:
        """Have the exports logged and the parent run closed. False if MLflow is not complete."""
        if patient and not self.caught_up(0):
            return False
        self._ask(finish=True)
        return self.catch_up(patient)
