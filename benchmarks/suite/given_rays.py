"""Changes one part of XWC-MGDA at a time, on given rays: python -m benchmarks.suite.given_rays [NUMBER ...].

A sweep with adaptive placement uses the pull. These are the parts that `ps.train`, `improve` and a user's own loop use.
Three rays start from the ideal point of the rivals' fronts, in units of their range. Overlaid Fashion-MNIST
has the five rays of benchmarks/quality.py. A line gives the change of the mean Chebyshev value on test: on the tuning
problems, on the one that loses most, and on Fashion-MNIST. Lower is better.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

import paretosweep as ps
from benchmarks import quality
from benchmarks.suite import scoring
from benchmarks.suite.ablating import parse_arguments, patched, with_noise
from benchmarks.suite.rival import METHODS, SEEDS, tuning_rivals
from benchmarks.suite.training import COMMON
from paretosweep.methods.ray import Ray

EMPHASES = (0.25, 1, 4)  # of the first objective, against 1 for each other
MAX_STEPS = 800
FASHION_LR = 0.006


@dataclass
class Ablation:
    """`patches` replace names in paretosweep.methods, and `options` are the method's."""

    title: str
    patches: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


ABLATIONS = [
    Ablation("The default"),
    Ablation("No steering", options={"steer": False}),
    Ablation("No guard", options={"guard": False}),
    Ablation("NOISE: 0.1", {"damping.NOISE": 0.1}),
    Ablation("min_share: 0", options={"min_share": 0.0}),
    Ablation("GRAM_INTERVAL: infinite", {"xwc_mgda.GRAM_INTERVAL": math.inf}),
    Ablation("PROGRESS: 0", {"damping.PROGRESS": 0.0}),
    Ablation("MEMORY: 0", {"damping.MEMORY": 0.0}),
    Ablation("DRIFT: the period never shortens", {"damping.DRIFT": math.inf}),
    Ablation("PERIOD: 128", {"damping.PERIOD": 128}),
]


def chebyshev_value(rival, emphasis, seed, options):
    """On test, from the ideal point on test."""
    runs = [rival.run(method, 0) for method in METHODS]
    val, test = (np.vstack([scoring.front(run, split) for run in runs]) for split in ("val", "test"))
    emphases = np.array([emphasis] + [1] * (len(rival.names) - 1))
    preference = emphases / emphases.sum() / np.ptp(val, axis=0)
    ray = [dict(zip(rival.names, row.tolist(), strict=True)) for row in (preference, val.min(axis=0))]
    train = rival.train["weighted-sum"]
    train = COMMON | train | {"steps": min(train["steps"], MAX_STEPS), "seed": seed}
    result = ps.train(rival.problem, *ray, options=options, device="cpu", **train)
    losses = np.array([result.test[name] for name in rival.names])
    return (preference * (losses - test.min(axis=0))).max()


def scores(ablation, rivals, fashion_rays):
    """By problem and seed, the mean over the rays."""
    found = {}
    options = ablation.options
    with patched("paretosweep.methods", ablation.patches):
        for seed in SEEDS:
            for name, rival in rivals.items():
                found[name, seed] = np.mean([chebyshev_value(rival, emphasis, seed, options) for emphasis in EMPHASES])
            tests = [quality.train("fashion", ray, "xwc-mgda", options, FASHION_LR, seed)[1] for ray in fashion_rays]
            found["fashion", seed] = np.mean(list(map(Ray.chebyshev, fashion_rays, tests)))
    return pd.Series(found).sort_index()


def describe(title, changes):
    suite = changes.drop("fashion")
    by_problem = suite.groupby(level=0).mean()
    worst = f"{by_problem.idxmax()} {by_problem.max():+.3f}"
    return f"| {title} | {with_noise(suite)} | {worst} | {with_noise(changes[['fashion']])} |"


def main():
    arguments = parse_arguments(__doc__, ABLATIONS)
    torch.set_num_threads(1)
    rivals = tuning_rivals(arguments.cache)
    with ThreadPoolExecutor(1) as pool:
        fashion_rays = quality.rays_from_ideal_point("fashion", pool)
    default = scores(ABLATIONS[0], rivals, fashion_rays)
    print(f"| {ABLATIONS[0].title} | {default.drop('fashion').mean():.3f} | | {default['fashion'].mean():.3f} |")
    for number in arguments.numbers:
        ablation = ABLATIONS[number]
        print(describe(ablation.title, scores(ablation, rivals, fashion_rays) - default), flush=True)


if __name__ == "__main__":
    main()
