"""Changes one part of the default sweep at a time: python -m benchmarks.suite.ablations [NUMBER ...].

Each line gives the mean score on the tuning problems, its change from the default with the standard error of that
change over seeds, and the problem that lost most.
"""

import math
from dataclasses import dataclass, field

import pandas as pd
import torch

from benchmarks.suite.ablating import parse_arguments, patched, with_noise
from benchmarks.suite.rival import SEEDS, tuning_rivals
from benchmarks.suite.sweep import default_sweep


@dataclass
class Ablation:
    """`patches` replace names in paretosweep, and `job` changes the job's keys."""

    title: str
    patches: dict = field(default_factory=dict)
    job: dict = field(default_factory=dict)
    fraction_of_steps: float = 1.0


ABLATIONS = [
    Ablation("The default"),
    Ablation("Weighted sums in place of XWC-MGDA", job={"method": "weighted-sum"}),
    Ablation(
        "Even rays from scratch in place of placement",
        job={"placement": "even", "method": "weighted-sum", "train.average": True},
        fraction_of_steps=1 / 3,
    ),
    Ablation("No warm starts", {"planning.adaptive.AdaptiveSampler._starts": lambda *_: {}}),
    Ablation("No averaging, rewinding or line search", {"training.schedule.AVERAGED": 1.0}, {"train.average": False}),
    Ablation("No rewinding", {"planning.overfitting.CRITICAL_VALUE": math.inf}),
    Ablation("A fifth of the rival's steps", job={"warm_start": 0.12}),
    Ablation("STRIDES: no line search", {"training.line_search.STRIDES": ()}),
    Ablation("PULL: 1", {"planning.adaptive.PULL": 1.0}),
    Ablation("MIN_WARMUP: 0", {"planning.sampler.MIN_WARMUP": 0.0}),
    Ablation("EXTREMES: no longer than other trials", {"planning.adaptive.EXTREMES": 1}),
    Ablation("BEYOND: 0", {"planning.adaptive.BEYOND": 0.0}),
    Ablation("EDGE: 0.1", {"planning.adaptive.EDGE": 0.1}),
    Ablation("LONGEST_ROOT: 1", {"planning.adaptive.LONGEST_ROOT": 1.0}),
    Ablation("CRITICAL_VALUE: always rewind", {"planning.overfitting.CRITICAL_VALUE": -math.inf}),
    Ablation("DECAY: next to none", {"planning.overfitting.DECAY": 1e-9}),
    Ablation("LR_FACTOR: 1", {"planning.overfitting.LR_FACTOR": 1.0}),
    Ablation("POWER: 0, a plain mean", {"training.averaging.POWER": 0}),
    Ablation("AVERAGED: 1", {"training.schedule.AVERAGED": 1.0}),
    Ablation("SAMPLES: 8", {"training.averaging.SAMPLES": 8}),
    Ablation("PERIOD: 64", {"methods.xwc_mgda.PERIOD": 64}),
]


def scores(ablation, rivals):
    """By problem and seed."""
    found = {}
    with patched("paretosweep", ablation.patches):
        for name, rival in rivals.items():
            train = rival.train["weighted-sum"]
            steps = round(train["steps"] * ablation.fraction_of_steps)
            for seed in SEEDS:
                run = default_sweep(name, rival.names, train | {"steps": steps, "seed": seed}, 1.0, ablation.job)
                found[name, seed] = rival.score(run, seed)
    return pd.Series(found)


def describe(title, own, default):
    changes = own - default
    by_problem = changes.groupby(level=0).mean()
    worst = by_problem.idxmin()
    return f"| {title} | {own.mean():.3f} | {with_noise(changes)} | {worst} {by_problem[worst]:+.3f} |"


def main():
    arguments = parse_arguments(__doc__, ABLATIONS)
    torch.set_num_threads(1)
    rivals = tuning_rivals(arguments.cache)
    default = scores(ABLATIONS[0], rivals)
    print(f"| {ABLATIONS[0].title} | {default.mean():.3f} | | |", flush=True)
    for number in arguments.numbers:
        ablation = ABLATIONS[number]
        print(describe(ablation.title, scores(ablation, rivals), default), flush=True)


if __name__ == "__main__":
    main()
