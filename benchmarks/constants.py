"""Ablations of the constants that the suite's problems do not reach.

python -m benchmarks.constants [own_loop] [kinks] [late_start] [overfitting_task] [period] [workers] [improving]
"""

import itertools
import math
import sys
import tempfile
from pathlib import Path

import moocore
import numpy as np
import torch
from scipy import stats

import paretosweep as ps
from benchmarks import common
from benchmarks.placement import INLINE, SimulatedCluster
from benchmarks.poster import PREFERENCES
from benchmarks.step_time import step_times
from benchmarks.suite import data
from benchmarks.suite.ablating import patched
from benchmarks.suite.layers import mlp, squared_errors
from benchmarks.suite.training import COMMON
from paretosweep.problems import vlmop2
from tests.oracles import noisy_vlmop2, vlmop2_target
from tests.training import parts

SEEDS = (0, 1, 2)
STEPS = 150
OWN_LOOP = {
    "The default": {},
    "NOISY: never": {"xwc_mgda.NOISY": math.inf},
    "TOLERANCE: 0": {"exactness.TOLERANCE": 0.0},
    "TOLERANCE: 1": {"exactness.TOLERANCE": 1.0},
    "BACKOFF: 1": {"xwc_mgda.BACKOFF": 1},
    "MAX_ANCHOR_MOVE: 1": {"damping.MAX_ANCHOR_MOVE": 1.0},
}
KINKS = {
    "The default": {},
    "NOISY: 1": {"xwc_mgda.NOISY": 1},
}
OVERFITTING_TASK = {
    "The default": {},
    "No guard": {"guard": False},
    "min_share: 0": {"min_share": 0.0},
}
PERIODS = {
    "The default": {},
    "PERIOD: 1": {"damping.PERIOD": 1, "xwc_mgda.PERIOD": 1},
}
LATE_START = {
    "The default": {},
    "PROGRESS: 0": {"damping.PROGRESS": 0.0},
    "RECENT: 0.1": {"loss_tracker.RECENT": 0.1},
}
WORKERS = {
    "The default": {},
    "RAYS_PER_SCRATCH_TRIAL: only the root": {"adaptive.RAYS_PER_SCRATCH_TRIAL": 10**6},
    "A lag of one round of the workers": {"sampler.lag_for": lambda workers: workers - 1},
}
IMPROVING = {
    "The default": {},
    "FAN_INSET: 0.02": {"improve.FAN_INSET": 0.02},
}


def follow_ray(optimizer, preference, losses):
    """A user's own loop, in which the method is not told the steps."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    method = ps.XWCMGDA(optimizer, preference)
    for _ in range(STEPS):
        optimizer.zero_grad()
        method.backward(losses())
        optimizer.step()
        schedule.step()


def descend(noise, preference, seed):
    """The distance from the target on VLMOP2, and the backward passes in a step."""
    torch.manual_seed(seed)
    problem = noisy_vlmop2(noise) if noise else vlmop2.problem()
    model = problem.model()
    passes = []
    model.x.register_hook(lambda _: passes.append(1))
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    follow_ray(optimizer, {"f1": preference, "f2": 1 - preference}, lambda: problem.losses(model(), None))
    point = [loss.item() for loss in vlmop2.problem().losses(model(), None).values()]
    return np.abs(np.subtract(point, vlmop2_target(preference))).max(), len(passes) / STEPS


def own_loop():
    rows = []
    for title, patches in OWN_LOOP.items():
        row = {"change": title}
        for noise in (0, 0.001, 0.05):
            with patched("paretosweep.methods", patches):
                runs = [descend(noise, *run) for run in itertools.product(PREFERENCES, SEEDS)]
            row[f"distance, noise {noise}"], row[f"passes, noise {noise}"] = np.mean(runs, axis=0)
        rows.append(row)
    common.show("XWCMGDA in one's own loop on VLMOP2: means over 8 rays and 3 seeds", rows)


def miss_with_kinks(preference, seed):
    """The difference between two weighted losses, which a ReLU network's one output has on all rows at once."""
    torch.manual_seed(seed)
    inputs = torch.randn(64, 5)
    targets = torch.stack([inputs[:, 0] * inputs[:, 1], inputs[:, 2].abs()], dim=1)
    model = mlp(5, 8, 1)

    def losses():
        return squared_errors(["a", "b"])(model(inputs), targets)

    follow_ray(torch.optim.Adam(model.parameters(), 0.05), {"a": preference, "b": 1 - preference}, losses)
    a, b = (loss.item() for loss in losses().values())
    return abs(preference * a - (1 - preference) * b)


def kinks():
    rows = []
    for title, patches in KINKS.items():
        with patched("paretosweep.methods", patches):
            misses = [miss_with_kinks(*run) for run in itertools.product((0.3, 0.6), range(50))]
        rows.append({"change": title, "by over 0.001": sum(miss > 0.001 for miss in misses), "at most": max(misses)})
    common.show("How often a ReLU network with exact losses misses its ray, of 100 runs", rows)


def overfitting_task():
    """The noisy target has the higher loss, so that the ray asks nothing of the clean one."""
    random = data.generator()
    inputs = torch.randn(3000, 10, generator=random)
    targets = data.smooth_functions(inputs, 2, random, hidden=24)
    targets += torch.tensor([0.1, 1.0]) * torch.randn(targets.shape, generator=random)
    splits = data.split(inputs, targets, train=0.2)
    problem = ps.Problem(model=lambda: mlp(10, 48, 48, 2), losses=squared_errors(["clean", "noisy"]), **splits)
    rows = []
    for title, options in OVERFITTING_TASK.items():
        train = COMMON | {"steps": 800, "lr": 0.003, "options": options}
        results = [ps.train(problem, {"clean": 1, "noisy": 1}, seed=seed, **train) for seed in range(6)]
        best = [result.test["clean"] for result in results]
        last = [result.curve[-1]["val"]["clean"] for result in results]
        row = {"change": title, "the best checkpoint's, on test": np.mean(best), "its error": stats.sem(best)}
        rows.append(row | {"the last step's, on validation": np.mean(last), "and its error": stats.sem(last)})
    common.show("A clean target's loss beside a noisy target that overfits, over 6 seeds", rows)


def period():
    rows = []
    for title, patches in PERIODS.items():
        with patched("paretosweep.methods", patches):
            rows.append({"change": title} | step_times("MLP", 2, 1000, "cpu"))
    common.show("Mean step time over a plain weighted sum's", rows)


def late_start():
    """Two linear targets that one layer can fit exactly, so that neither needs to give way."""
    problem = parts.problem_of(lambda: torch.nn.Linear(8, 2))
    rows = []
    for title, patches in LATE_START.items():
        with patched("paretosweep.methods", patches):
            worse = [max(parts.fit(problem, steps=120, average=True, seed=seed).val.values()) for seed in range(20)]
        rows.append({"change": title, "median": np.median(worse), "largest": max(worse)})
    common.show("The higher of two losses that can both reach 0, after 120 steps with averaging, over 20 seeds", rows)


def workers():
    rows = []
    for title, patches in WORKERS.items():
        with patched("paretosweep.planning", patches):
            cluster = SimulatedCluster(workers=64, trials=1200, objectives=5)
            cluster.run()
        rows.append({"change": title, "busy": cluster.busy_fraction()})
    common.show("64 simulated workers", rows)


def improving():
    """The baseline and the job are those of benchmarks/improve.py."""
    train = {"steps": 600, "lr": 0.005}
    baseline = ps.train(common.build(common.fashion()), {"left": 9, "right": 1}, method="weighted-sum", **train)
    corner = [baseline.test["left"], baseline.test["right"]]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "baseline.pt"
        torch.save(baseline.model.state_dict(), weights)
        for title, patches in IMPROVING.items():
            job = {"problem": common.fashion(), "rays": 10, "seeds": len(SEEDS), "train": train}
            with patched("paretosweep.planning", patches):
                trials = ps.improve(job, weights, tempfile.mkdtemp(dir=folder), set=INLINE).trials
            by_seed = trials.groupby("seed")[["test_left", "test_right"]]
            volumes = [moocore.hypervolume(losses.to_numpy(), ref=corner) for _, losses in by_seed]
            row = {"change": title, "beat it": int(trials["beats_baseline"].sum())}
            rows.append(row | {"test hypervolume": np.mean(volumes), "its deviation": np.std(volumes, ddof=1)})
    common.show("Improving a model with 10 rays and 3 seeds; the hypervolume is up to the baseline", rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    measures = (own_loop, kinks, late_start, overfitting_task, period, workers, improving)
    tables = {table.__name__: table for table in measures}
    for name in sys.argv[1:] or tables:
        tables[name]()
