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

from benchmarks import common
from paretosweep.front.indicators import hypervolume, non_dominated
from paretosweep.sweep.job import read_job


def shipped(name, **changes):
    return read_job(common.ROOT / f"jobs/{name}.yaml")[0].model_dump(exclude_unset=True) | {
        "problem": common.table(name, **changes)
    }


def summary(label, val, test, seconds):
    """`val` and `test` hold each model's error rate and gap. Only the validation front counts."""
    test = np.array(test)[non_dominated(np.array(val))]
    return {
        "": label,
        "best accuracy": 1 - test[:, 0].min(),
        "best with gap ≤ 0.02": 1 - test[test[:, 1] <= 0.02, 0].min(initial=1),
        "hypervolume": hypervolume(test, np.array([0.25, 0.15])),
        "s": round(seconds, 1),
    }


def adult(folder):
    from fairlearn.reductions import ExponentiatedGradient, GridSearch, TruePositiveRateParity
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import OneHotEncoder

    rows = []
    for seed in range(3):
        job = shipped("adult")
        job["train"]["seed"] = seed
        front, seconds = common.timed_sweep(job, folder, f"adult-{seed}")
        val, test = (
            np.c_[1 - front.table[f"{split}_accuracy"], front.table[f"{split}_tpr_gap"]] for split in ("val", "test")
        )
        rows.append(summary(f"paretosweep, seed {seed}", val, test, seconds))

    problem = common.build(common.table("adult"))  # Fairlearn gets the same splits and features
    numbers = problem.model().numbers
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(problem.train[0][:, numbers:].numpy())
    train, val, test = (
        (
            np.c_[x[:, :numbers].numpy(), encoder.transform(x[:, numbers:].numpy())],
            y["binary:income"].numpy(),
            y["group:sex"].numpy(),
        )
        for x, y in (problem.train, problem.val, problem.test)
    )

    def scores(predict, x, y, sex):
        said = predict(x)
        return (said != y).mean(), abs(said[(y == 1) & (sex == 0)].mean() - said[(y == 1) & (sex == 1)].mean())

    def grid(learner):
        search = GridSearch(learner, TruePositiveRateParity(), grid_size=12, grid_limit=0.5)
        search.fit(train[0], train[1], sensitive_features=train[2])
        return [model.predict for model in search.predictors_]

    def gradient(learner):
        fits = [
            ExponentiatedGradient(learner, TruePositiveRateParity(difference_bound=bound))
            for bound in np.geomspace(0.002, 0.08, 12)
        ]
        return [
            partial(fit.fit(train[0], train[1], sensitive_features=train[2]).predict, random_state=0) for fit in fits
        ]

    linear, trees = LogisticRegression(max_iter=300), HistGradientBoostingClassifier(random_state=0)
    for label, reduction, learner in (
        ("GridSearch, logistic", grid, linear),
        ("GridSearch, boosted trees", grid, trees),
        ("ExponentiatedGradient, logistic", gradient, linear),
    ):
        began = time.perf_counter()
        models = reduction(learner)
        values = [[scores(model, *split) for model in models] for split in (val, test)]
        rows.append(summary(f"Fairlearn {label}", *values, time.perf_counter() - began))
    common.show(
        "Adult, 12 models each: test accuracy and true-positive-rate gap; worst corner 25% error, gap 0.15", rows
    )


def ranking_table(path):
    from sklearn.datasets import load_svmlight_files

    files = [common.DATA / "ranking" / name for name in ("rank.train", "rank.test")]
    x, y, test_x, test_y = load_svmlight_files(files)
    sizes = np.concatenate([np.loadtxt(f"{file}.query", dtype=int) for file in files])
    table = pd.DataFrame(np.vstack([x.toarray(), test_x.toarray()])).add_prefix("f")
    table.assign(label=np.r_[y, test_y], query=np.arange(len(sizes)).repeat(sizes)).to_parquet(path)


def others(folder):
    ranking_table(path := f"{folder}/rank.parquet")
    jobs, rows = {"bike": shipped("bike"), "wine": shipped("wine"), "ranking": shipped("ranking", path=path)}, []
    for name, job in jobs.items():
        front, seconds = common.timed_sweep(job, folder, name)
        shown = [column for column in front.table if column.startswith("test_") and column.endswith(("rmse", "ndcg"))]
        spans = "; ".join(
            f"{column[5:]} {front.table[column].min():.3g} to {front.table[column].max():.3g}" for column in shown
        )
        rows.append(
            {
                "job": name,
                "on the front": f"{len(front.table)} of {len(front.trials)}",
                "on test": spans,
                "s": round(seconds),
            }
        )
    common.show("The other public tables", rows)


PREPARE = """
import json, sys, time, psutil
from paretosweep.problems.table.problem import problem
before, began = psutil.Process().memory_info().rss, time.perf_counter()
problem(**json.loads(sys.argv[1]))
peak = int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) >> 10
print(json.dumps({"s": time.perf_counter() - began, "peak MiB": peak, "of which for the table": peak - (before >> 20)}))
"""


def scale(folder):
    def prepared(label, args):
        done = subprocess.run([sys.executable, "-c", PREPARE, json.dumps(args)], capture_output=True, check=True)
        return {"table": label} | json.loads(done.stdout)

    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 50))).add_prefix("c")
    wide.to_parquet(f"{folder}/wide.parquet")
    objectives = {name: {"kind": "regression", "target": name} for name in ("c0", "c1")}
    rows = [
        prepared(
            f"1,000,000 × 50 in Parquet, {wide.memory_usage().sum() >> 20} MiB",
            {"path": f"{folder}/wide.parquet", "objectives": objectives},
        )
    ]
    args = common.table("adult")["args"]
    for times in (1, 10, 30):
        for key in ("path", "test"):
            lines = Path(args[key]).read_text().removeprefix("|1x3 Cross validator\n")
            Path(folder, key).write_text(lines * times)
        rows.append(prepared(f"Adult × {times}, as text", args | {key: f"{folder}/{key}" for key in ("path", "test")}))
    common.show("Preparation", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or ("adult", "others", "scale"):
            globals()[name](folder)
