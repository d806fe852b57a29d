"""How near each method gets to its ray's target, with equal steps.

    python -m benchmarks.quality [PROBLEM ...]

Five rays start from the ideal point, as found by training each loss alone. Every method gets the
same search: three learning rates on the three inner rays, with a seed of its own. Its best rate
then trains all five rays with three other seeds. Smooth Chebyshev also searches two values of μ.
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
    "bike": (lambda: common.table("bike"), 1000, (0.01, 0.03, 0.1)),
    "fashion-3": (lambda: common.fashion(items=3, width=12), 1200, (0.003, 0.006, 0.012)),
}
METHODS = {name: [{}] for name in ("xwc-mgda", "weighted-sum", "wc-mgda", "epo", "pmtl", "mgda")}
METHODS["smooth-chebyshev"] = [{"mu": 0.1}, {"mu": 0.01}]
ABLATIONS = {"no steering": {"steer": False}, "no guard": {"guard": False}, "no damping": {"damping": False}}
SHARES = {
    2: [(r, 1 - r) for r in (0.1, 0.3, 0.5, 0.7, 0.9)],
    3: [(0.8, 0.1, 0.1), (0.2, 0.6, 0.2), (1 / 3, 1 / 3, 1 / 3), (0.2, 0.2, 0.6), (0.1, 0.45, 0.45)],
}


@functools.lru_cache(1)
def problem(name):
    torch.set_num_threads(1)
    built = common.build(PROBLEMS[name][0]())
    if name == "bike":  # the table problem standardises targets; here they keep their scales, in hundreds of riders
        scales, standard = (
            [t["scale"] / 100 for t in built.predictor["args"]["targets"].values()],
            built.losses,
        )
        built.losses = lambda *batch: {n: v * s**2 for (n, v), s in zip(standard(*batch).items(), scales, strict=True)}
    built.metrics = None
    return built


def train(name, ray, method, options, lr, seed):
    settings = {"steps": PROBLEMS[name][1], "lr": lr, "seed": seed}
    result = ps.train(problem(name), ray.preference, ray.reference, method=method, options=options, **settings)
    return result.val, result.test


def measure(name, pool):
    rates = PROBLEMS[name][2]
    names = list(problem(name).losses(problem(name).model()(problem(name).val[0]), problem(name).val[1]))
    alone = [
        pool.submit(train, name, Ray.of({n: float(n == own) for n in names}), "weighted-sum", {}, rates[1], 9)
        for own in names
    ]
    ideal = {own: task.result()[0][own] for own, task in zip(names, alone, strict=True)}
    rays = [Ray.of(dict(zip(names, shares, strict=True)), ideal) for shares in SHARES[len(names)]]

    def scores(method, options, lr, rays, seeds):
        tasks = [[(ray, pool.submit(train, name, ray, method, options, lr, seed)) for ray in rays] for seed in seeds]
        values = [
            [[f(v) for v in task.result() for f in (ray.chebyshev, ray.miss)] for ray, task in row] for row in tasks
        ]
        return np.mean(values, axis=1)

    def row(label, method, options, lr):
        by_seed = scores(method, options, lr, rays, range(3))
        value, spread, test, _ = by_seed.mean(axis=0).tolist()
        numbers = {
            "validation": value,
            "± over seeds": float(by_seed[:, 0].std(ddof=1)),
            "spread": spread,
            "test": test,
        }
        return {"method": label, "lr": lr, **{key: round(number, 4) for key, number in numbers.items()}}

    rows = []
    for method, choices in METHODS.items():
        settings = itertools.product(choices, rates)
        options, lr = min(settings, key=lambda setting: scores(method, *setting, rays[1:4], [9])[0, 0])
        rows.append(row(" ".join([method, *(f"{key}={value}" for key, value in options.items())]), method, options, lr))
    if name in ("fashion", "adult"):
        rows += [row(f"xwc-mgda, {label}", "xwc-mgda", options, rows[0]["lr"]) for label, options in ABLATIONS.items()]
    common.show(f"{name}: mean Chebyshev value, and spread between the weighted gaps", rows)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for name in sys.argv[1:] or PROBLEMS:
            measure(name, pool)
