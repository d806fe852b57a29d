"""Adaptive placement on VLMOP2, tuning from a bad learning rate, and the searcher under load.

python -m benchmarks.placement [vlmop2] [tuning] [load]
"""

import heapq
import sys
import tempfile
import time

import numpy as np
from paretosweep.sweep.job import read_job
from paretosweep.sweep.planner import Planner
from paretosweep.sweep.records import Findings

from benchmarks import common
from paretosweep.front.indicators import hypervolume
from paretosweep.front.table import Axes


def vlmop2(folder):
    rows = []
    for scale, shift in ((1, 0), (1000, 500)):
        problem = {
            "factory": f"{common.ROOT}/tests/factories.py:shifted_vlmop2",
            "args": {"scale": scale, "shift": shift},
        }
        job = {"problem": problem, "rays": 10, "seeds": 3, "train": {"steps": 300, "optimizer": "sgd", "lr": 0.5}}
        front, _ = common.timed_sweep(job, folder, f"vlmop2-{scale}")
        points = {
            seed: (front.axes.points(rows) - [0, shift]) / [1, scale] for seed, rows in front.trials.groupby("seed")
        }
        rows.append(
            {"f2": f"× {scale} + {shift}"} | {f"seed {seed}": hypervolume(p, np.ones(2)) for seed, p in points.items()}
        )
    common.show("VLMOP2: hypervolume of 10 adaptive trials, in the plain units", rows)


def tuning(folder):
    """On the digits demo. The well-tuned sweep is the best of three rates around 0.03."""
    base = {"problem": "digits", "rays": 16, "worst": {"left": 2.3, "right": 2.3}}
    tune = {"trials": 12, "space": {"train.lr": {"low": 1e-4, "high": 1.0, "log": True}}}
    results = {}

    def run(label, lr, seed, **more):
        job = base | {"train": {"steps": 600, "lr": lr, "seed": seed}} | more
        front, _ = common.timed_sweep(job, folder, f"tune-{sum(map(len, results.values()))}")
        search = front.trials["steps"][front.trials["role"] == "tune"].sum()
        results.setdefault(label, []).append((front.hypervolume, search))

    for seed in range(3):
        for lr in (0.015, 0.03, 0.06):
            run(f"no search, lr {lr}", lr, seed)
        best = 0.03
        for lr in (best / 30, best * 30):
            run(f"from {lr:.2g}, pruned", lr, seed, tune=tune)
        run(f"from {best / 30:.2g}, not pruned", best / 30, seed, tune=tune | {"prune": False})
    means = {label: np.mean(values, axis=0) for label, values in results.items()}
    tuned = max(volume for label, (volume, _) in means.items() if label.startswith("no search"))
    rows = [
        {"sweep": label, "share of the well-tuned hypervolume": volume / tuned, "steps of the search": int(steps)}
        for label, (volume, steps) in means.items()
    ]
    common.show("Tuning the learning rate", rows)


def load(_, workers=64, trials=1200, m=5):
    """The real planner. A trial lasts about 20 s times its length, and lands on a sphere near its aim."""
    names, rng = [f"f{i}" for i in range(m)], np.random.default_rng(0)
    findings = Findings(names, [], dict.fromkeys(names, 1.5), dict.fromkeys(names, 1.0), {}, 1, 1, [])
    planner = Planner(
        read_job({"problem": "none:none", "rays": trials})[0], findings, Axes(dict.fromkeys(names, "min")), []
    )
    events, costs, now, busy, last_start = [], [], 0.0, [], 0.0

    def landing(trial):
        aim = trial.placement.get("aim") or {name: 1.0 * (name != trial.placement.get("end")) * 0.9 for name in names}
        inside = (1 - np.array([aim[name] for name in names])).clip(0.01) * rng.lognormal(0, 0.02, m)
        return dict(zip(names, (1 - inside / np.linalg.norm(inside)).tolist(), strict=True))

    def timed(call, *arguments):
        nonlocal now
        began = time.perf_counter()
        result = call(*arguments)
        now += (cost := time.perf_counter() - began)  # the driver does one thing at a time
        return result, cost

    running = 0
    while planner.left or events:
        while running < workers and (proposal := timed(planner.propose))[0]:
            (trial, cost), running, last_start = proposal, running + 1, now
            costs.append((len(planner.trials) - running, cost))
            seconds = 20 * trial.length * rng.lognormal(0, 0.5)
            busy.append((now, now + seconds))
            for share in (*trial.milestones, 1.0):
                heapq.heappush(events, (now + share * seconds, trial.trial, share))
        moment, number, share = heapq.heappop(events)
        now, trial = max(now, moment), planner.trials[number]
        if share < 1:
            trial.reached.append(landing(trial))
            vars(trial).update(timed(planner.at_milestone, trial)[0])
        else:
            trial.status, trial.val, running = "finished", landing(trial), running - 1
    late = [1000 * cost for finished, cost in costs if finished >= 1000]
    share = sum(min(end, last_start) - start for start, end in busy) / (workers * last_start)
    row = {"busy while trials remain": share, "suggestion, mean ms": np.mean(late), "longest ms": max(late)}
    common.show(f"{workers} simulated workers, {m} objectives, 1,000 or more finished trials", [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or ("vlmop2", "tuning", "load"):
            globals()[name](folder)
