"""Runs a sweep on a private, local Ray or on a cluster. Ray is imported while the local check already runs."""

from typing import TYPE_CHECKING

from paretosweep.driver.interrupts import Interrupts
from paretosweep.driver.progress import Listener
from paretosweep.driver.session import Session
from paretosweep.executors.base import Executor
from paretosweep.executors.ray.check_process import CheckProcess
from paretosweep.executors.ray.environment import cluster_address
from paretosweep.store.header import ProblemInfo
from paretosweep.worker.messages import Run

if TYPE_CHECKING:
    from paretosweep.executors.ray.nodes import Cluster


class RayExecutor(Executor):
    def __init__(self, run: Run, address: str | None, listener: Listener) -> None:
        super().__init__(run, address, listener)
        self._local_check: CheckProcess | None = None
        self._cluster: Cluster | None = None

    def start(self, interrupts: Interrupts) -> int:
        self._interrupts = interrupts
        self.address = cluster_address(self.address)
        if self.address is None:
            self._local_check = self.enter_context(CheckProcess(self.sweep_run))
        self.listener("Joining Ray" if self.address else "Starting Ray and checking the job")
        cluster = self._connect()
        interrupts.install()  # Ray has put in a handler of its own
        cluster.require_room()
        return cluster.concurrency()

    def check(self) -> ProblemInfo:
        if self.address:
            return self._connect().check_nodes()
        check = self._local_check or self.enter_context(CheckProcess(self.sweep_run))
        return check.result()

    def run(self, session: Session) -> None:
        from paretosweep.executors.ray.tuner import fit

        with self._interrupts.deferred():
            fit(self._connect(), session, self._interrupts)

    def _connect(self) -> "Cluster":
        from paretosweep.executors.ray.connection import connect
        from paretosweep.executors.ray.nodes import Cluster

        if self._cluster is None:
            self.enter_context(connect(self.address, self.sweep_run.id))
            self._cluster = Cluster(self.sweep_run, self.address is not None, self.listener)
            if self.address:
                self.callback(self._cluster.remove_scratch)
        return self._cluster
