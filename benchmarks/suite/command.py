"""Scores the default sweep: python -m benchmarks.suite [--held-out | --all] [--set KEY=VALUE] [--scaled].

A score is a test hypervolume over the rival's, to the power 2/m. `pick` is the default pick's mean
test loss over that of one plain model with equal weights, so lower is better.
"""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import torch
import yaml

from benchmarks.suite import problems
from benchmarks.suite.cache import Cache
from benchmarks.suite.plain import MANY, PlainSampler
from benchmarks.suite.rival import RAYS, SEEDS, Rival
from benchmarks.suite.sweep import default_sweep

PLAIN_BUDGETS = {"plain 1/3": 1 / 3, "plain 1/5": 1 / 5}
SCALE = 1000.0


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--held-out", action="store_true", help="the problems that nothing is tuned on")
    which.add_argument("--all", action="store_true", help="all problems")
    which.add_argument("--problems", nargs="+", choices=list(problems.PROBLEMS), metavar="NAME")
    parser.add_argument("--set", action="append", default=[], type=override, metavar="KEY=VALUE", help="a job's key")
    parser.add_argument("--scaled", action="store_true", help="multiply the sweep's last loss by 1,000")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--cache", default="runs/suite-cache", help="the folder for the rivals' results")
    parser.add_argument("--rivals-only", action="store_true", help="leave out the default sweep")
    parser.add_argument("--processes", type=int, default=2)
    return parser.parse_args()


def override(text):
    key, value = text.split("=", 1)
    return key, yaml.safe_load(value)


def chosen_problems(arguments):
    if arguments.all:
        return problems.PROBLEMS
    if arguments.held_out:
        return problems.HELD_OUT
    return arguments.problems or problems.TUNING


def plain_run(rival, budget, seed):
    train = rival.train["weighted-sum"] | {"seed": seed}
    sampler = PlainSampler(rival.problem, RAYS, budget, **train)
    return rival.cache.get({"method": "plain", "budget": budget, **train}, sampler.run)


def sweep_columns(name, rival, arguments):
    scale = SCALE if arguments.scaled else 1.0
    rows = []
    for seed in arguments.seeds:
        train = rival.train["weighted-sum"] | {"seed": seed}
        run = default_sweep(name, rival.names, train, scale, dict(arguments.set))
        row = {"score": rival.score(run, seed), "fraction of steps": rival.fraction_of_steps(run)}
        if len(rival.names) >= MANY:
            row["pick"] = np.mean(run["pick"]) / rival.equal_weight_loss(seed)
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.mean().to_dict() | {"worst run": table["score"].min()}


def measure(name, arguments):
    """One problem's row of the table."""
    torch.set_num_threads(1)
    problem = problems.build(name)
    rival = Rival(problem, Cache(arguments.cache, name, problem))
    train = rival.train[rival.method]
    row = {"rival": f"{rival.method}, {train['steps']} steps at {train['lr']}"}
    for label, budget in PLAIN_BUDGETS.items():
        row[label] = np.mean([rival.score(plain_run(rival, budget, seed), seed) for seed in arguments.seeds])
    if not arguments.rivals_only:
        row |= sweep_columns(name, rival, arguments)
    return row


def main():
    arguments = parse_arguments()
    names = list(chosen_problems(arguments))
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        rows = list(pool.map(functools.partial(measure, arguments=arguments), names))
    table = pd.DataFrame(rows, index=names)
    numbers = table.drop(columns="rival")
    summary = pd.DataFrame({"mean": numbers.mean(), "lowest": numbers.min()}).T
    print(pd.concat([table, summary]).to_string(float_format="{:.3f}".format, na_rep=""))
