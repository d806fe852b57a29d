"""The check of a job on this machine, in a child process.

It runs while Ray starts, and the user's code and data never enter the driver.
"""

import os
import pickle
import select
import shutil
import subprocess
import sys
import threading
from typing import Any, Self

from paretosweep.errors import InputError
from paretosweep.sweep.job import Job
from paretosweep.sweep.preloading import preload_torch
from paretosweep.sweep.records import Findings
from paretosweep.sweep.source import Source, scratch_folder


def inspect_here(job: Job, source: Source, token: str, baseline: bytes | None, alone: bool = False) -> Findings | str:
    """The findings, or else what is wrong. `alone` says that there is no other machine."""
    import torch

    from paretosweep.sweep import inspection, workshop

    torch.set_num_threads(max(int(job.resources.cpus), 1))
    wanted, gpus = job.resources.gpus, torch.cuda.device_count()
    if alone and wanted != "auto" and wanted > gpus:
        advice = "Use gpus: auto, or check on the cluster with --address."
        return f"resources.gpus: a trial asks for {wanted:g}, but this machine has {gpus}. {advice}"
    device = "cuda" if job.resources.gpus and torch.cuda.is_available() else "cpu"
    try:
        return inspection.checked(job, workshop.Workshop(source, token), device, baseline)
    except InputError as error:
        return str(error)


class Precheck:
    def __init__(self, job: Job, source: Source, token: str, baseline: bytes | None) -> None:
        self.job, self.token, self.request = job, token, (job, source, token, baseline, True)

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        assert self._process.stdin
        pickle.dump(self.request, self._process.stdin)
        self._process.stdin.flush()
        return self

    def __exit__(self, *_: Any) -> None:
        with self._process:
            self._process.kill()
        shutil.rmtree(scratch_folder(self.token), ignore_errors=True)

    def findings(self) -> Findings:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], self.job.limits.silent_seconds)[0]:
            raise InputError("The problem's first step hung for longer than limits.silent_seconds.")
        try:
            result = pickle.load(self._process.stdout)
        except EOFError:
            code = self._process.wait()
            raise InputError(
                f"The problem's first step ended its process (code {code}), perhaps for lack of memory."
            ) from None
        if isinstance(result, str):
            raise InputError(result)
        return result


def _serve() -> None:
    request, answer = pickle.load(sys.stdin.buffer), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the user's code prints must not mix with the answer
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def end_with_driver() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_driver, daemon=True).start()
    preload_torch()
    with answer:
        pickle.dump(inspect_here(*request), answer)
    os._exit(0)


if __name__ == "__main__":
    _serve()
