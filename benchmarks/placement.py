"""Adaptive placement on VLMOP2, tuning from a bad learning rate, and the planner under load.

python -m benchmarks.placement [vlmop2] [tuning] [load]
"""

import heapq
import sys
import tempfile
import time
from collections import defaultdict

import numpy as np

import paretosweep as ps
from benchmarks import common
from paretosweep.front.indicators import hypervolume
from paretosweep.front.table import Axes
from paretosweep.job.reading import read_job
from paretosweep.planning.planner import Planner
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialResult

INLINE = {"executor": "inline", "mlflow.enabled": False}


def sweep(job, folder):
    return ps.run(job, tempfile.mkdtemp(dir=folder), set=INLINE)


def vlmop2(folder):
    rows = []
    for scale, shift in ((1, 0), (1000, 500)):
        factory = f"{common.ROOT}/tests/factories.py:shifted_vlmop2"
        problem = {"factory": factory, "args": {"scale": scale, "shift": shift}}
        train = {"steps": 300, "optimizer": "sgd", "lr": 0.5}
        front = sweep({"problem": problem, "rays": 10, "seeds": 3, "train": train}, folder)
        row = {"f2": f"× {scale} + {shift}"}
        for seed, trials in front.trials.groupby("seed"):
            points = (front.axes.points(trials) - [0, shift]) / [1, scale]
            row[f"seed {seed}"] = hypervolume(points, np.ones(2))
        rows.append(row)
    common.show("VLMOP2: hypervolume of 10 adaptive trials, in the plain units", rows)


def tuning(folder):
    """On the digits demo. The well-tuned sweep is the best of three learning rates around 0.03."""
    base = {"problem": "digits", "rays": 16, "worst": {"left": 2.3, "right": 2.3}}
    tune = {"trials": 12, "space": {"train.lr": {"low": 1e-4, "high": 1.0, "log": True}}}
    sweeps = {f"no search, lr {lr}": (lr, None) for lr in (0.015, 0.03, 0.06)}
    sweeps["from 0.001, pruned"] = (0.001, tune)
    sweeps["from 0.9, pruned"] = (0.9, tune)
    sweeps["from 0.001, not pruned"] = (0.001, tune | {"prune": False})
    volumes = defaultdict(list)
    steps = defaultdict(list)
    for label, (lr, search) in sweeps.items():
        for seed in range(3):
            front = sweep(base | {"train": {"steps": 600, "lr": lr, "seed": seed}, "tune": search}, folder)
            volumes[label].append(front.hypervolume)
            steps[label].append(front.trials["steps"][front.trials["role"] == "tune"].sum())
    best = max(np.mean(volumes[label]) for label in sweeps if label.startswith("no search"))
    rows = [
        {"sweep": label, "of the best hypervolume": np.mean(volumes[label]) / best, "steps": int(np.mean(steps[label]))}
        for label in sweeps
    ]
    common.show("Tuning the learning rate; the steps are those of the search", rows)


class SimulatedCluster:
    """The real planner. A trial lasts about 20 s times its length, and lands on a sphere near its aim."""

    def __init__(self, workers, trials, objectives):
        names = [f"f{i}" for i in range(objectives)]
        data = {"train": {"rows": 1000}}
        self.info = ProblemInfo(names, [], dict.fromkeys(names, 1.5), dict.fromkeys(names, 1.0), data, 1, 1, [])
        job, _ = read_job({"problem": "none:none", "rays": trials})
        self.planner = Planner(job, self.info, Axes(dict.fromkeys(names, "min")), [], workers)
        self.workers = workers
        self.random = np.random.default_rng(0)
        self.now = 0.0
        self.running = []
        self.busy = []
        self.proposal_seconds = []

    def run(self):
        while self.planner.remaining or self.running:
            self.start_trials()
            ends_at, _, spec = heapq.heappop(self.running)
            self.now = max(self.now, ends_at)
            pilots = [self.landing(ray, np.inf) for ray in spec.pilots]
            result = TrialResult(status="finished", val=self.landing(spec.ray, spec.pull), milestone_values=pilots)
            self.planner.update(Trial(spec, result))

    def busy_fraction(self):
        """Of the workers' time, while trials remain."""
        last_start = self.busy[-1][0]
        worked = sum(min(end, last_start) - start for start, end in self.busy)
        return worked / (self.workers * last_start)

    def start_trials(self):
        while len(self.running) < self.workers:
            began = time.perf_counter()
            spec = self.planner.propose()
            spent = time.perf_counter() - began
            self.now += spent  # the driver does one thing at a time
            if spec is None:
                return
            self.proposal_seconds.append(spent)
            length = spec.fraction + spec.pilot_fraction * len(spec.pilots)
            ends_at = self.now + 20 * length * self.random.lognormal(0, 0.5)
            self.busy.append((self.now, ends_at))
            heapq.heappush(self.running, (ends_at, spec.number, spec))

    def landing(self, ray, pull):
        """A weighted sum ends where the sphere is normal to its preference, and any other trial near its reference."""
        inside = self.info.losses(ray.preference) if pull == np.inf else 1 - self.info.losses(ray.reference)
        inside = inside.clip(0.01) * self.random.lognormal(0, 0.02, len(inside))
        return self.info.named(1 - inside / np.linalg.norm(inside))


def load(_):
    cluster = SimulatedCluster(workers=64, trials=1200, objectives=5)
    cluster.run()
    late = 1000 * np.array(cluster.proposal_seconds[1000 + cluster.workers :])
    row = {
        "busy while trials remain": cluster.busy_fraction(),
        "suggestion, mean ms": late.mean(),
        "longest ms": late.max(),
    }
    common.show("64 simulated workers, 5 objectives, 1,000 or more finished trials", [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or ("vlmop2", "tuning", "load"):
            globals()[name](folder)
