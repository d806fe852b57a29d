"""Whole sweeps of 16 models through the command line, against evenly spaced sweeps from scratch.

    python -m benchmarks.fronts [PROBLEM ...]

Each baseline gets its best learning rate of a grid, and trains until it levels off: the steps
double for as long as that lowers the balanced ray's summed validation loss by more than 2%.
Adaptive sweeps use the weighted sum's settings. The averaged one trains even rays as an adaptive
sweep trains from scratch. All sweeps of a problem share one worst corner, just beyond all their
fronts. Gaps are measured with each axis scaled to that same range.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import torch
from paretosweep.sweep.job import Job
from paretosweep.sweep.placement import SCRATCH

import paretosweep as ps
from benchmarks import common
from paretosweep.front.indicators import spans, widest_gap

PROBLEMS = {  # the problem, the steps to start from, and its learning rates
    "fashion": (common.fashion(), 2400, (0.0025, 0.005, 0.01, 0.02)),
    "adult": (common.adult(), 250, (0.001, 0.003, 0.01, 0.03, 0.1)),
    "fashion-3": (common.fashion(items=3, width=12), 2400, (0.0025, 0.005, 0.01, 0.02)),
}
SWEEPS = {
    "xwc-mgda, adaptive": ("xwc-mgda", "adaptive"),
    "weighted sum, even": ("weighted-sum", "even"),
    "smooth Chebyshev, even": ("smooth-chebyshev", "even"),
    "weighted sum, even, averaged": ("weighted-sum", "even"),
    "weighted sum, adaptive": ("weighted-sum", "adaptive"),
}


def levelled_off(name, method):
    torch.set_num_threads(1)
    spec, steps, rates = PROBLEMS[name]
    problem = common.build(spec)
    names = list(problem.losses(problem.model()(problem.val[0]), problem.val[1]))

    def loss(lr, steps):
        val = ps.train(problem, dict.fromkeys(names, 1), method=method, lr=lr, steps=steps, seed=9).val
        return sum(val[name] for name in names)

    value, lr = min((loss(lr, steps), lr) for lr in rates)
    while (longer := loss(lr, 2 * steps)) < 0.98 * value:
        value, steps = longer, 2 * steps
    return {"steps": steps, "lr": lr}


def measure(name, folder):
    baselines = ["weighted-sum", "smooth-chebyshev"]
    with ProcessPoolExecutor(2) as pool:
        settings = dict(zip(baselines, pool.map(levelled_off, [name] * 2, baselines), strict=True))
    print(name, settings, flush=True)
    results = {label: [] for label in SWEEPS}
    for seed in range(3):
        for i, (label, (method, placement)) in enumerate(SWEEPS.items()):
            train = settings.get(method, settings["weighted-sum"]) | {"seed": seed}
            if label.endswith("averaged"):
                train |= {
                    "average": True,
                    "steps": round(SCRATCH * Job.model_fields["warm_start"].default * train["steps"]),
                }
            job = {"problem": PROBLEMS[name][0], "method": method, "rays": 16, "placement": placement, "train": train}
            results[label].append(common.timed_sweep(job, folder, f"{name}-{i}-{seed}"))
    fronts = [front for runs in results.values() for front, _ in runs]
    axes, everything = fronts[0].axes, pd.concat([front.table for front in fronts])
    worst, span, rows = axes.worst(everything), spans(axes.points(everything)), []
    for label, runs in results.items():
        test = [axes.hypervolume(front.trials, worst, "test") for front, _ in runs]
        row = {"sweep": label, "test hypervolume": np.mean(test), "± over seeds": float(f"{np.std(test, ddof=1):.2g}")}
        row["wall s"] = round(np.mean([seconds for _, seconds in runs]), 1)
        row["training s"] = round(np.mean([front.trials["seconds"].sum() for front, _ in runs]), 1)
        row["on the front"] = round(np.mean([len(front.table) for front, _ in runs]), 1)
        if len(span) == 2:
            row["widest gap"] = round(np.mean([widest_gap(axes.points(front.table) / span) for front, _ in runs]), 3)
        rows.append(row)
    common.show(f"{name}, worst corner {worst}", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or PROBLEMS:
            measure(name, folder)
