"""What a cluster has, and whether the job runs on each of its nodes."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paretosweep.driver.progress import Listener
from paretosweep.errors import InputError
from paretosweep.executors.ray.check_process import check_here
from paretosweep.job.scratch import remove_scratch
from paretosweep.store.fingerprints import require_same_data
from paretosweep.store.header import ProblemInfo
from paretosweep.worker.messages import Run

CLEAN_UP_SECONDS = 3
BUSY_SECONDS = 10  # a node that gives the check no GPU in this time is busy
ROUNDING = 1e-6
Node = dict[str, Any]


class Checker:
    """An actor, so that the driver can tell a check that waits for a GPU from one that runs."""

    def start(self) -> None:
        pass

    def check(self, run: Run) -> ProblemInfo | str:
        if not ray.get_gpu_ids():
            run = replace(run, job=run.job.changed({"resources.gpus": 0}))
        return check_here(run)


class Cluster:
    """The Ray that this process is connected to. `cpus` and `gpus` are what one trial takes."""

    def __init__(self, run: Run, can_grow: bool, listener: Listener) -> None:
        self.run = run
        self.resources = run.job.resources
        self.waits = can_grow and self.resources.wait
        self.listener = listener
        self.cpus = self.resources.cpus
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        self.gpus = float(has_gpus) if self.resources.gpus == "auto" else self.resources.gpus

    def concurrency(self) -> int:
        """How many trials to keep running. With `wait`, one more than fit: that is what makes a cluster grow."""
        slots = sum(map(self._slots, self._nodes()))
        if self.resources.wait:
            return self.resources.concurrency or slots + 1
        return max(min(slots, self.resources.concurrency or slots), 1)

    def require_room(self) -> None:
        """Make sure that a node can run a trial, or wait for one where the job says so."""
        if self._nodes():
            return
        if not self.waits:
            raise self._no_room()
        self.listener(f"Waiting for a node with {self.cpus:g} CPUs and {self.gpus:g} GPUs")
        demand = ray.util.placement_group([{"CPU": self.cpus, "GPU": self.gpus}])
        while not self._nodes():
            time.sleep(0.5)
        ray.util.remove_placement_group(demand)

    def check_nodes(self) -> ProblemInfo:
        """Check the job on every node that may run it. A node that dies meanwhile is passed over."""
        for _ in range(self.run.job.limits.retries + 1):
            self.require_room()
            self.listener("Checking the job on each node")
            results = self._check_each_node()
            if results:
                (first_node, first), *others = results.items()
                for node, info in others:
                    require_same_data(first.data, info.data, f"{first_node} and {node}")
                return first
        raise InputError("The check's process kept dying on every node, perhaps for lack of memory.")

    def remove_scratch(self) -> None:
        tasks = [_on_node(node, remove_scratch).remote(self.run.id) for node in self._nodes()]
        if tasks:
            ray.wait(tasks, num_returns=len(tasks), timeout=CLEAN_UP_SECONDS)

    def _nodes(self) -> list[Node]:
        """The live nodes that can run a trial."""
        return [node for node in ray.nodes() if node["Alive"] and self._slots(node)]

    def _slots(self, node: Node) -> int:
        slots = int(node["Resources"].get("CPU", 0) / self.cpus + ROUNDING)
        devices = int(node["Resources"].get("GPU", 0))
        if self.gpus >= 1:
            return min(slots, int(devices // self.gpus))
        if self.gpus:  # a fraction cannot span two devices
            return min(slots, devices * int(1 / self.gpus + ROUNDING))
        return slots

    def _no_room(self) -> InputError:
        most_cpus = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
        most_gpus = max(node["Resources"].get("GPU", 0) for node in ray.nodes())
        if self.gpus > most_gpus:
            request = f"resources.gpus: a trial asks for {self.gpus:g}"
        else:
            request = f"resources.cpus: a trial asks for {self.cpus:g}"
        return InputError(
            f"{request}, but no node has {self.cpus:g} CPUs and {self.gpus:g} GPUs; the most are {most_cpus:g} "
            f"and {most_gpus:g}. Ask for less (gpus: auto takes a GPU only where there is one), or set "
            "resources.wait: true on a cluster that grows."
        )

    def _check_each_node(self) -> dict[str, ProblemInfo]:
        """The first node goes ahead, so that the others get what the problem has fitted there."""
        nodes = self._nodes()
        first = self._check_on(nodes[:1], self.run)
        fitted = next((info.fitted for info in first.values()), self.run.fitted)
        return first | self._check_on(nodes[1:], replace(self.run, fitted=fitted))

    def _check_on(self, nodes: list[Node], run: Run) -> dict[str, ProblemInfo]:
        checkers = self._checkers(nodes)
        tasks = [checker.check.remote(run) for checker in checkers]
        results = {}
        try:
            for node, task in zip(nodes, tasks, strict=True):
                where = f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}, {node['NodeID'][:8]})"
                result = self._result(task, where)
                if result is not None:
                    results[where] = result
        finally:
            for checker in checkers:
                ray.kill(checker)
        return results

    def _checkers(self, nodes: list[Node]) -> list[Any]:
        """One for each node. Where other work holds the GPUs, the check uses the CPU and does not wait."""
        checkers = [_on_node(node, Checker, num_gpus=min(self.gpus, 1)).remote() for node in nodes]
        if not self.gpus or not nodes:
            return checkers
        starts = [checker.start.remote() for checker in checkers]
        started, _ = ray.wait(starts, num_returns=len(starts), timeout=BUSY_SECONDS)
        for i, start in enumerate(starts):
            if start not in started:
                ray.kill(checkers[i])
                checkers[i] = _on_node(nodes[i], Checker).remote()
        return checkers

    def _result(self, task: Any, where: str) -> ProblemInfo | None:
        """None if the check's process has died."""
        try:
            result = ray.get(task, timeout=self.run.job.limits.silent_seconds)
        except ray.exceptions.GetTimeoutError:
            raise InputError(f"The check hung on {where}, past limits.silent_seconds.") from None
        except ray.exceptions.RayError as error:
            failed_to_load = isinstance(error, ray.exceptions.RayTaskError | ray.exceptions.RaySystemError)
            if failed_to_load or getattr(error, "actor_init_failed", False):
                raise InputError(f"paretosweep cannot run on {where}. Install it there.\n{error}") from None
            return None
        if isinstance(result, str):
            advice = "Data must lie at the same path on every node, or be named in the job's `include`."
            raise InputError(f"On {where}: {result}\n{advice}")
        return result


def _on_node(node: Node, code: Callable[..., Any], **options: Any) -> Any:
    place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    return ray.remote(scheduling_strategy=place, num_cpus=0, **options)(code)
