"""What a cluster has, and whether the job runs on each of its nodes."""

import contextlib
import shutil
import time
from collections.abc import Callable
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paretosweep.errors import InputError
from paretosweep.sweep.cluster.connection import connect
from paretosweep.sweep.continuation import require_same_data
from paretosweep.sweep.job import Job
from paretosweep.sweep.precheck import inspect_here
from paretosweep.sweep.records import Findings
from paretosweep.sweep.source import Source, scratch_folder

Tell = Callable[[Any], None]


def _tidy(token: str) -> None:
    shutil.rmtree(scratch_folder(token), ignore_errors=True)


class Cluster:
    def __init__(self, job: Job, token: str, address: str | None) -> None:
        self.job, self.token, self.address = job, token, address

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.local = stack.enter_context(connect(self.address))
            self.cpus, wanted = self.job.resources.cpus, self.job.resources.gpus
            self.gpus = float(ray.cluster_resources().get("GPU", 0) > 0) if wanted == "auto" else wanted
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        with self._stack:
            if not self.local:
                tasks = [self._on(node, _tidy, num_cpus=0).remote(self.token) for node, _ in self.nodes()]
                ray.wait(tasks, num_returns=len(tasks), timeout=3) if tasks else None

    def nodes(self) -> list[tuple[dict[str, Any], int]]:
        """The live nodes that can run a trial, with how many each can run at once."""
        found = []
        for node in ray.nodes():
            cpus, gpus = (node["Resources"].get(name, 0) for name in ("CPU", "GPU"))
            slots = int(cpus / self.cpus + 1e-6)
            if self.gpus:  # a fraction cannot span two devices
                slots = min(slots, int(gpus // self.gpus if self.gpus >= 1 else gpus * int(1 / self.gpus + 1e-6)))
            if node["Alive"] and slots:
                found.append((node, slots))
        return found

    def concurrency(self) -> int:
        """How many trials to keep going. With `wait`, one more than fit: that is what makes a cluster grow."""
        slots, resources = sum(slots for _, slots in self.nodes()), self.job.resources
        if resources.wait:
            return resources.concurrency or slots + 1
        return max(min(slots, resources.concurrency or slots), 1)

    def _on(self, node: dict[str, Any], function: Callable[..., Any], **options: Any) -> Any:
        place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        return ray.remote(scheduling_strategy=place, **options)(function)

    def require_room(self, tell: Tell) -> None:
        if self.nodes():
            return
        if self.job.resources.wait and not self.local:
            tell(f"Waiting for a node with {self.cpus:g} CPUs and {self.gpus:g} GPUs")
            demand = ray.util.placement_group([{"CPU": self.cpus, "GPU": self.gpus}])
            while not self.nodes():
                time.sleep(0.5)
            ray.util.remove_placement_group(demand)
            return
        most = {name: max(n["Resources"].get(name, 0) for n in ray.nodes()) for name in ("CPU", "GPU")}
        key, asked = ("gpus", self.gpus) if self.gpus > most["GPU"] else ("cpus", self.cpus)
        raise InputError(
            f"resources.{key}: a trial asks for {asked:g}, but no node has {self.cpus:g} CPUs and {self.gpus:g} "
            f"GPUs; the most are {most['CPU']:g} and {most['GPU']:g}. Ask for less (gpus: auto takes a GPU only "
            "where there is one), or set resources.wait: true on a cluster that grows."
        )

    def inspect(self, source: Source, baseline: bytes | None, tell: Tell) -> Findings:
        """Check the job on every node that may run it. A node that dies meanwhile is passed over."""
        results: dict[str, Findings] = {}
        for _ in range(self.job.limits.retries + 1):
            self.require_room(tell)
            tell("Checking the job on each node")
            request, needs = (
                (self.job, source, self.token, baseline),
                {"num_cpus": 0, "num_gpus": self.gpus, "max_calls": 1},
            )
            tasks = [(node, self._on(node, inspect_here, **needs).remote(*request)) for node, _ in self.nodes()]
            for node, task in tasks:
                where = f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
                try:
                    result = ray.get(task, timeout=self.job.limits.silent_seconds)
                except ray.exceptions.GetTimeoutError:
                    raise InputError(f"The check hung on {where}, past limits.silent_seconds.") from None
                except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
                    raise InputError(f"paretosweep cannot run on {where}. Install it there.\n{error}") from None
                except ray.exceptions.RayError:
                    continue
                if isinstance(result, str):
                    advice = "Data must lie at the same path on every node, or be named in the job's `include`."
                    raise InputError(f"On {where}: {result}\n{advice}")
                for other, findings in results.items():
                    require_same_data(findings.data, result.data, f"{other} and {where}")
                results[where] = result
            if results:
                return next(iter(results.values()))
        raise InputError("The check's process kept dying on every node, perhaps for lack of memory.")
