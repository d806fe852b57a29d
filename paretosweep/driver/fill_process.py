"""A job's `fill` in a child process, so that a large base model never enters the driver."""

import os
import pickle
import subprocess
import sys

from paretosweep.errors import ParetosweepError, SweepError
from paretosweep.results.sweep import SweepResults
from paretosweep.store.records import Records
from paretosweep.worker.messages import Run


def fill_in_child(records: Records, run: Run) -> None:
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((records, run)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if child.returncode:
        raise SweepError(f"fill ended with code {child.returncode}. The trials are stored; try `paretosweep fill`.")
    if child.stdout:
        raise pickle.loads(child.stdout)


def _main() -> None:
    records, run = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # what the user's code prints must not mix with the answer
        from paretosweep.driver.filling import fill_for_job

        try:
            fill_for_job(SweepResults(records), run, lambda _: None)
        except ParetosweepError as error:
            pickle.dump(error, answer)


if __name__ == "__main__":
    _main()
