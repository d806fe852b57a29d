"""The interface of an executor."""

import contextlib
from abc import abstractmethod

from paretosweep.driver.interrupts import Interrupts
from paretosweep.driver.progress import Listener
from paretosweep.driver.session import Session
from paretosweep.store.header import ProblemInfo
from paretosweep.worker.messages import Run


class Executor(contextlib.ExitStack):
    """A context manager: what it acquires is released when its block ends."""

    def __init__(self, run: Run, address: str | None, listener: Listener) -> None:
        super().__init__()
        self.sweep_run = run
        self.address = address
        self.listener = listener

    @abstractmethod
    def check(self) -> ProblemInfo:
        """Check the problem wherever its trials may run."""

    @abstractmethod
    def start(self, interrupts: Interrupts) -> int:
        """Get ready to run trials, and return how many can run at once. A check alone needs no start."""

    @abstractmethod
    def run(self, session: Session) -> None:
        """Train the session's trials until none is left."""
