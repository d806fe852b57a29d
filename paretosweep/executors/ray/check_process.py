"""The check of a job on this machine, in a child process.

It runs while Ray starts, and the user's code and data never enter the driver.
"""

import os
import pickle
import select
import subprocess
import sys
import threading
from typing import Any, Self

from paretosweep.errors import InputError
from paretosweep.executors.ray.preloading import preload_torch
from paretosweep.store.header import ProblemInfo
from paretosweep.worker.messages import Run


def check_here(run: Run, is_only_machine: bool = False) -> ProblemInfo | str:
    """What the check finds, or else what is wrong."""
    preload_torch()
    from paretosweep.worker.check import check_problem, require_gpus
    from paretosweep.worker.loader import ProblemLoader

    try:
        if is_only_machine:
            require_gpus(run.job)
        return check_problem(run, ProblemLoader(run.source, run.id, run.fitted))
    except InputError as error:
        return str(error)


class CheckProcess:
    """Entering it starts the check, and `result` waits for it."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        assert self._process.stdin
        pickle.dump(self.run, self._process.stdin)
        self._process.stdin.flush()
        return self

    def __exit__(self, *_: Any) -> None:
        with self._process:
            self._process.kill()

    def result(self) -> ProblemInfo:
        assert self._process.stdout
        readable, _, _ = select.select([self._process.stdout], [], [], self.run.job.limits.silent_seconds)
        if not readable:
            raise InputError("The problem's first step hung for longer than limits.silent_seconds.")
        try:
            result = pickle.load(self._process.stdout)
        except EOFError:
            code = self._process.wait()
            message = f"The problem's first step ended its process (code {code}), perhaps for lack of memory."
            raise InputError(message) from None
        if isinstance(result, str):
            raise InputError(result)
        return result


def _exit_with_driver() -> None:
    os.read(0, 1)
    os._exit(1)


def _main() -> None:
    run = pickle.load(sys.stdin.buffer)
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the user's code prints must not mix with the answer
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    threading.Thread(target=_exit_with_driver, daemon=True).start()
    with answer:
        pickle.dump(check_here(run, is_only_machine=True), answer)
    os._exit(0)


if __name__ == "__main__":
    _main()
