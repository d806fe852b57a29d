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
from typing import IO, Any, Self

from paretosweep.job import credentials
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial

PATIENT_SECONDS = 30.0  # without progress, at the end of a sweep
HURRIED_SECONDS = 3.0  # in all, after an interrupt
CHILD_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
}


class MlflowLogger:
    """Sends numbered requests to `follower.py`, and keeps track of its answers. Without a URI it does nothing.

    Attributes:
        trouble: Why MLflow is behind, if it is.
    """

    def __init__(self, records: Records, uri: str | None) -> None:
        self.records = records
        self.uri = uri
        self.trouble: str | None = None
        self._process: subprocess.Popen[str] | None = None
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._asked = 0
        self._answered = 0
        self._failures = 0
        self._last_progress = time.monotonic()
        self._parent: dict[str, str] = {}  # the ids of the parent run and its experiment
        self._runs: dict[str, str] = {}  # child run ids, by the uid of their trial

    def __enter__(self) -> Self:
        """Start the child now, so that it imports MLflow while the sweep starts."""
        if self.uri is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "paretosweep.tracking.follower"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=os.environ | CHILD_SETTINGS,
                start_new_session=True,  # Ctrl-C is for the driver, which then has the runs marked
            )
            threading.Thread(target=self._send_requests, args=[self._process.stdin], daemon=True).start()
            threading.Thread(target=self._read_answers, args=[self._process.stdout], daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._requests.put(None)

    def begin(self) -> None:
        self._ask(location=self.records.folder.location, uri=self.uri)

    def add(self, trial: Trial) -> None:
        self._ask(trial=trial.number)

    def wait(self, seconds: float) -> bool:
        """Whether every request has been answered within that time."""
        deadline = time.monotonic() + seconds
        while self._answered < self._asked:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def catch_up(self, patient: bool) -> bool:
        """Wait while MLflow makes progress, and store the ids of its runs."""
        began = time.monotonic()
        self._failures = 0
        while not self.wait(0.05):
            if self._has_stalled(began, patient):
                self.trouble = self.trouble or f"{credentials.hide(self.uri)} did not answer in time."
                break
        if self._parent:
            ids = self._parent | {"tracking_uri": credentials.hide(self.uri), "runs": dict(self._runs)}
            self.records.folder.write_json("mlflow.json", ids)
        return self.wait(0)

    def finish(self, patient: bool) -> bool:
        """Have the exports logged and the parent run closed. False if MLflow is not complete."""
        if patient and not self.wait(0):  # patience has run out once already
            return False
        self._ask(finish=True)
        return self.catch_up(patient)

    def _has_stalled(self, began: float, patient: bool) -> bool:
        assert self._process is not None
        if self._failures > 1 or self._process.poll() is not None:
            return True
        if patient:
            return time.monotonic() - max(self._last_progress, began) > PATIENT_SECONDS
        return time.monotonic() - began > HURRIED_SECONDS

    def _ask(self, **request: Any) -> None:
        if self._process:
            self._asked += 1
            self._requests.put(request | {"number": self._asked})

    def _send_requests(self, pipe: IO[str]) -> None:
        with contextlib.suppress(OSError), pipe:
            for request in iter(self._requests.get, None):
                print(json.dumps(request), file=pipe, flush=True)

    def _read_answers(self, pipe: IO[str]) -> None:
        with pipe:
            for answer in map(json.loads, pipe):
                self.trouble = answer.get("trouble")
                if self.trouble:
                    self._failures += 1
                    continue
                self._failures = 0
                self._last_progress = time.monotonic()
                self._runs.update(answer.get("runs", {}))
                self._parent = answer.get("parent", self._parent)
                self._answered = answer.get("answered", self._answered)
