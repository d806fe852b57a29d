"""The table problem: Adult beside Fairlearn's reductions, the other public tables, and preparation at scale.

python -m benchmarks.tables [adult] [others] [scale]
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import common
from paretosweep.front.indicators import hypervolume, non_dominated

ADULT_WORST = np.array([0.25, 0.15])  # error rate and gap


def shipped(name, **changes):
    """One of the jobs in jobs/, with its data in the benchmarks' folder."""
    job = yaml.safe_load((common.ROOT / f"jobs/{name}.yaml").read_text())
    job["problem"] = common.table(name, **changes)
    return job


def summary(label, val, test, seconds):
    """`val` and `test` hold each model's error rate and gap. Only the validation front counts."""
    on_front = np.array(test)[non_dominated(np.array(val))]
    errors, gaps = on_front.T
    return {
        "": label,
        "best accuracy": 1 - errors.min(),
        "best with gap ≤ 0.02": 1 - errors[gaps <= 0.02].min(initial=1),
        "hypervolume": hypervolume(on_front, ADULT_WORST),
        "s": round(seconds, 1),
    }


def errors_and_gaps(table, split):
    return np.c_[1 - table[f"{split}_accuracy"], table[f"{split}_tpr_gap"]]


def adult_sweeps(folder):
    rows = []
    for seed in range(3):
        job = shipped("adult")
        job["train"]["seed"] = seed
        front, seconds = common.timed_sweep(job, folder, f"adult-{seed}")
        val = errors_and_gaps(front.table, "val")
        test = errors_and_gaps(front.table, "test")
        rows.append(summary(f"paretosweep, seed {seed}", val, test, seconds))
    return rows


def adult_arrays():
    """Features, income and sex of each split. Fairlearn gets the same splits and features as the sweeps."""
    from sklearn.preprocessing import OneHotEncoder

    problem = common.build(common.table("adult"))
    numbers = problem.model().numbers
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder.fit(problem.train[0][:, numbers:].numpy())
    splits = []
    for inputs, labels in (problem.train, problem.val, problem.test):
        features = np.c_[inputs[:, :numbers].numpy(), encoder.transform(inputs[:, numbers:].numpy())]
        splits.append((features, labels["binary:income"].numpy(), labels["group:sex"].numpy()))
    return splits


def error_and_gap(predict, features, income, sex):
    predicted = predict(features)
    rates = [predicted[(income == 1) & (sex == group)].mean() for group in (0, 1)]
    return (predicted != income).mean(), abs(rates[0] - rates[1])


def grid_search(learner, features, income, sex):
    from fairlearn.reductions import GridSearch, TruePositiveRateParity

    search = GridSearch(learner, TruePositiveRateParity(), grid_size=12, grid_limit=0.5)
    search.fit(features, income, sensitive_features=sex)
    return [model.predict for model in search.predictors_]


def exponentiated_gradient(learner, features, income, sex):
    from fairlearn.reductions import ExponentiatedGradient, TruePositiveRateParity

    predictors = []
    for bound in np.geomspace(0.002, 0.08, 12):
        reduction = ExponentiatedGradient(learner, TruePositiveRateParity(difference_bound=bound))
        reduction.fit(features, income, sensitive_features=sex)
        predictors.append(partial(reduction.predict, random_state=0))
    return predictors


def adult(folder):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    rows = adult_sweeps(folder)
    train, val, test = adult_arrays()
    linear = LogisticRegression(max_iter=300)
    trees = HistGradientBoostingClassifier(random_state=0)
    for label, reduction, learner in (
        ("GridSearch, logistic", grid_search, linear),
        ("GridSearch, boosted trees", grid_search, trees),
        ("ExponentiatedGradient, logistic", exponentiated_gradient, linear),
    ):
        began = time.perf_counter()
        predictors = reduction(learner, *train)
        val_values = [error_and_gap(predict, *val) for predict in predictors]
        test_values = [error_and_gap(predict, *test) for predict in predictors]
        rows.append(summary(f"Fairlearn {label}", val_values, test_values, time.perf_counter() - began))
    title = "Adult, 12 models each: test accuracy and true-positive-rate gap"
    common.show(f"{title}; hypervolume reference point at 25% error and a gap of 0.15", rows)


def ranking_table(path):
    from sklearn.datasets import load_svmlight_files

    files = [common.DATA / "ranking" / name for name in ("rank.train", "rank.test")]
    x, y, test_x, test_y = load_svmlight_files(files)
    sizes = np.concatenate([np.loadtxt(f"{file}.query", dtype=int) for file in files])
    table = pd.DataFrame(np.vstack([x.toarray(), test_x.toarray()])).add_prefix("f")
    table["label"] = np.r_[y, test_y]
    table["query"] = np.arange(len(sizes)).repeat(sizes)
    table.to_parquet(path)


def ranges_on_test(table):
    shown = [column for column in table if column.startswith("test_") and column.endswith(("rmse", "ndcg"))]
    ranges = [f"{name.removeprefix('test_')} {table[name].min():.3g} to {table[name].max():.3g}" for name in shown]
    return "; ".join(ranges)


def others(folder):
    path = f"{folder}/rank.parquet"
    ranking_table(path)
    jobs = {"bike": shipped("bike"), "wine": shipped("wine"), "ranking": shipped("ranking", path=path)}
    rows = []
    for name, job in jobs.items():
        front, seconds = common.timed_sweep(job, folder, name)
        on_front = f"{len(front.table)} of {len(front.trials)}"
        rows.append(
            {"job": name, "on the front": on_front, "on test": ranges_on_test(front.table), "s": round(seconds)}
        )
    common.show("The other public tables", rows)


PREPARE = """
import json, sys, time, psutil
from paretosweep.problems.table.problem import problem

before = psutil.Process().memory_info().rss >> 20
began = time.perf_counter()
problem(**json.loads(sys.argv[1]))
seconds = time.perf_counter() - began
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
peak = int(status["VmHWM"].split()[0]) >> 10
print(json.dumps({"s": seconds, "peak MiB": peak, "of which for the table": peak - before}))
"""


def time_preparation(label, args):
    done = subprocess.run([sys.executable, "-c", PREPARE, json.dumps(args)], capture_output=True, check=True)
    return {"table": label} | json.loads(done.stdout)


def scale(folder):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 50))).add_prefix("c")
    wide.to_parquet(f"{folder}/wide.parquet")
    objectives = {name: {"kind": "regression", "target": name} for name in ("c0", "c1")}
    label = f"1,000,000 × 50 in Parquet, {wide.memory_usage().sum() >> 20} MiB"
    rows = [time_preparation(label, {"path": f"{folder}/wide.parquet", "objectives": objectives})]
    args = common.table("adult")["args"]
    copies = {key: f"{folder}/{key}" for key in ("path", "test")}
    for times in (1, 10, 30):
        for key, copy in copies.items():
            lines = Path(args[key]).read_text().removeprefix("|1x3 Cross validator\n")
            Path(copy).write_text(lines * times)
        rows.append(time_preparation(f"Adult × {times}, as text", args | copies))
    common.show("Preparation", rows)


BENCHMARKS = {"adult": adult, "others": others, "scale": scale}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](folder)
