"""How near each method gets to its ray's target, with equal steps.

    python -m benchmarks.quality [PROBLEM ...]

Five rays start from the ideal point, as found by training each loss alone. Every method gets the
same search: three learning rates on the three inner rays, with a seed of its own. Its best learning
rate then trains all five rays with three other seeds. Smooth Chebyshev also searches two values of μ.
"""

import functools
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

import paretosweep as ps
from benchmarks import common
from paretosweep.methods.ray import Ray

PROBLEMS = {  # the problem, its steps and its learning rates
    "fashion": (common.fashion, 1200, (0.003, 0.006, 0.012)),
    "adult": (common.adult, 1000, (0.001, 0.003, 0.01)),
    "bike": (lambda: common.table("bike", model="network", width=16), 1000, (0.01, 0.03, 0.1)),
    "fashion-3": (lambda: common.fashion(items=3, width=12), 1200, (0.003, 0.006, 0.012)),
}
METHODS = {name: [{}] for name in ("xwc-mgda", "weighted-sum", "wc-mgda", "epo", "pmtl", "mgda")}
METHODS["smooth-chebyshev"] = [{"mu": 0.1}, {"mu": 0.01}]
ABLATIONS = {"no steering": {"steer": False}, "no guard": {"guard": False}, "no damping": {"damping": False}}
PREFERENCES = {
    2: [(r, 1 - r) for r in (0.1, 0.3, 0.5, 0.7, 0.9)],
    3: [(0.8, 0.1, 0.1), (0.2, 0.6, 0.2), (1 / 3, 1 / 3, 1 / 3), (0.2, 0.2, 0.6), (0.1, 0.45, 0.45)],
}
TUNING_SEED = 9


@functools.lru_cache(1)
def problem(name):
    torch.set_num_threads(1)
    built = common.build(PROBLEMS[name][0]())
    if name == "bike":
        built.losses = in_hundreds_of_riders(built.losses, built.predictor["args"]["targets"].values())
    built.metrics = None
    return built


def in_hundreds_of_riders(standard_losses, targets):
    """The table problem standardises its targets. Here they keep their different scales."""
    factors = [(target["scale"] / 100) ** 2 for target in targets]

    def losses(output, target):
        standard = standard_losses(output, target)
        return {name: standard[name] * factor for name, factor in zip(standard, factors, strict=True)}

    return losses


def train(name, ray, method, options, lr, seed):
    settings = {"steps": PROBLEMS[name][1], "lr": lr, "seed": seed}
    result = ps.train(problem(name), ray.preference, ray.reference, method=method, options=options, **settings)
    return result.val, result.test


def rays_from_ideal_point(name, pool):
    built = problem(name)
    inputs, targets = built.val
    names = list(built.losses(built.model()(inputs), targets))
    middle_lr = PROBLEMS[name][2][1]
    tasks = {}
    for own in names:
        alone = Ray.of({other: float(other == own) for other in names})
        tasks[own] = pool.submit(train, name, alone, "weighted-sum", {}, middle_lr, TUNING_SEED)
    ideal = {own: task.result()[0][own] for own, task in tasks.items()}
    return [Ray.of(dict(zip(names, preference, strict=True)), ideal) for preference in PREFERENCES[len(names)]]


def mean_scores(name, pool, rays, method, options, lr, seed):
    """Over the rays: the Chebyshev value and the miss on validation, and the Chebyshev value on test."""
    tasks = [pool.submit(train, name, ray, method, options, lr, seed) for ray in rays]
    scores = []
    for ray, task in zip(rays, tasks, strict=True):
        val, test = task.result()
        scores.append([ray.chebyshev(val), ray.miss(val), ray.chebyshev(test)])
    return np.mean(scores, axis=0)


def measure(name, pool):
    rays = rays_from_ideal_point(name, pool)

    def row(label, method, options, lr):
        by_seed = np.array([mean_scores(name, pool, rays, method, options, lr, seed) for seed in range(3)])
        value, spread, test = by_seed.mean(axis=0).round(4).tolist()
        deviation = round(float(by_seed[:, 0].std(ddof=1)), 4)
        numbers = {"validation": value, "± over seeds": deviation, "spread": spread, "test": test}
        return {"method": label, "lr": lr} | numbers

    rows = []
    for method, choices in METHODS.items():
        grid = list(itertools.product(choices, PROBLEMS[name][2]))
        values = [mean_scores(name, pool, rays[1:4], method, options, lr, TUNING_SEED)[0] for options, lr in grid]
        options, lr = grid[np.argmin(values)]
        label = " ".join([method, *(f"{key}={value}" for key, value in options.items())])
        rows.append(row(label, method, options, lr))
    if name in ("fashion", "adult"):
        rows += [row(f"xwc-mgda, {label}", "xwc-mgda", options, rows[0]["lr"]) for label, options in ABLATIONS.items()]
    common.show(f"{name}: mean Chebyshev value, and spread between the weighted losses", rows)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for name in sys.argv[1:] or PROBLEMS:
            measure(name, pool)
