"""Whether a picked model keeps its bound on new rows, and what `fill` buys.

    python -m benchmarks.bounds [parity] [recall] [adult] [compas] [few] [fill]

`parity` and `recall` draw from a known population, and judge on 400,000 fresh rows of it. The best model
that truly meets the bound is found there among all of the sweep's. `adult` and `compas` draw splits of
the real tables, and judge on their test rows, whose own noise counts against the pick.
"""

import functools
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import torch
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn.functional import softplus

import paretosweep as ps
from benchmarks import common

INLINE = {"executor": "inline", "mlflow.enabled": False}
DRAWS = 40
SPLITS = 10
RULES = {"certified at 95%": 0.95, "best on validation": 0.0}


def people(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    group = torch.rand(rows, generator=generator) < 0.4
    x = torch.randn(rows, 4, generator=generator)
    x[:, 0] += 1.2 * group
    outcome = 0.6 * x[:, 0] + x[:, 1] + 0.5 * x[:, 2] + 0.7 * torch.randn(rows, generator=generator) > 0.7
    return x, {"outcome": outcome, "group": group}


def mean_among(values, rows):
    return (values * rows).sum() / rows.sum()


def gap(rates, group):
    return (mean_among(rates, group) - mean_among(rates, ~group)).abs()


def metrics(output, target):
    decisions = (output[:, 0] > 0).float()
    return {
        "accuracy": (decisions == target["outcome"]).float().mean(),
        "gap": gap(decisions, target["group"]),
        "recall": mean_among(decisions, target["outcome"]),
    }


def population(kind, draw, calibration_rows):
    def losses(output, target):
        misses = (softplus(-output[:, 0]) * target["outcome"]).mean()
        false_alarms = (softplus(output[:, 0]) * ~target["outcome"]).mean()
        if kind == "recall":
            return {"misses": misses, "false_alarms": false_alarms}
        return {"error": misses + false_alarms, "soft_gap": gap(output[:, 0].sigmoid(), target["group"])}

    return ps.Problem(
        model=lambda: nn.Linear(4, 1),
        train=people(4000, 3 * draw + 1),
        val=people(4000, 3 * draw + 2),
        calibration=people(calibration_rows, 3 * draw + 3),
        losses=losses,
        metrics=metrics,
    )


def picks(front, bound):
    """Each rule's row, or None where it gives no answer."""
    rows = {}
    for rule, confidence in RULES.items():
        try:
            rows[rule] = front.pick(where=bound, best="accuracy", confidence=confidence)
        except ps.InputError:
            rows[rule] = None
    return rows


def fairlearn_decisions(learner, train, inputs, limit):
    """ExponentiatedGradient. Its bound is on each group's distance from the overall rate."""
    x, outcome, group = train
    larger_group = max(group.mean(), 1 - group.mean())
    model = ExponentiatedGradient(learner, DemographicParity(difference_bound=limit * larger_group))
    model.fit(x, outcome, sensitive_features=group)
    return torch.tensor(model.predict(inputs, random_state=0), dtype=torch.float32)


@functools.cache
def fresh_rows():
    return people(400_000, seed=0)


@functools.cache
def fairlearn_on_population(draw):
    x, labels = people(4000, 3 * draw + 1)
    train = (x.numpy(), labels["outcome"].numpy().astype(int), labels["group"].numpy())
    inputs, targets = fresh_rows()
    decisions = fairlearn_decisions(LogisticRegression(), train, inputs.numpy(), 0.05)
    return metrics(decisions[:, None] - 0.5, targets)


def report(title, outcomes):
    """`outcomes` has a row for each draw and rule, with NaN where there was no answer."""
    rows = []
    for rule, own in pd.DataFrame(outcomes).groupby("rule", sort=False):
        answers = own.dropna(subset="accuracy")
        row = {"rule": rule, "answered": f"{len(answers)} of {len(own)}", "held": int(answers["held"].sum())}
        row["accuracy"] = answers["accuracy"].mean()
        if "best" in own:
            row["within a point of the best"] = int((answers["accuracy"] >= answers["best"] - 0.01).sum())
        rows.append(row)
    common.show(title, rows)


def known_population(kind, bound, holds, folder, calibration_rows):
    inputs, targets = fresh_rows()
    outcomes = []
    for draw in range(DRAWS):
        args = {"kind": kind, "draw": draw, "calibration_rows": calibration_rows}
        job = {"problem": {"factory": "benchmarks.bounds:population", "args": args}, "rays": 4, "bounds": bound}
        job |= {"fill": 24, "train": {"steps": 300, "batch_size": 512, "lr": 0.05, "eval_batch_size": 16384}}
        front = ps.run(job, tempfile.mkdtemp(dir=folder), set=INLINE)
        with torch.no_grad():
            truth = {trial: metrics(front.model(trial)(inputs), targets) for trial in front.trials["trial"]}
        best = max(float(values["accuracy"]) for values in truth.values() if holds(values))
        found = {rule: None if row is None else truth[row["trial"]] for rule, row in picks(front, bound).items()}
        if kind == "parity":
            found["Fairlearn"] = fairlearn_on_population(draw)
        for rule, values in found.items():
            judged = {} if values is None else {"held": bool(holds(values)), "accuracy": float(values["accuracy"])}
            outcomes.append({"rule": rule, "best": best, "held": False, "accuracy": np.nan} | judged)
    report(f"{bound}, {DRAWS} draws from a known population, {calibration_rows:,} calibration rows", outcomes)


def parity(folder):
    for calibration_rows in (10_000, 50_000):
        known_population("parity", "gap <= 0.05", lambda values: values["gap"] <= 0.05, folder, calibration_rows)


def recall(folder):
    known_population("recall", "recall >= 0.9", lambda values: values["recall"] >= 0.9, folder, 10_000)


def table_job(name, seed, limit, rays=4):
    """Both of Adult's files are pooled, so that each split has fresh test rows."""
    if name == "adult":
        args = common.adult()["args"] | {"model": "boosted"}
        args["path"] = [args["path"], args.pop("test")]
    else:
        target = {"target": "two_year_recid"}
        objectives = {"error": {"kind": "binary"} | target, "gap": {"kind": "parity", "group": "sex"} | target}
        args = {"path": str(next(common.DATA.glob("compas/*.csv"))), "ignore": ["is_recid"], "objectives": objectives}
    args["split"] = {"val": 0.15, "test": 0.35, "calibration": 0.3, "seed": seed}
    train = {"epochs": 20, "batch_size": 1024, "lr": 0.003, "seed": seed}
    return {"problem": {"factory": "table", "args": args}, "rays": rays, "bounds": f"gap <= {limit}", "train": train}


def real_table(name, limit, folder):
    outcomes = []
    for seed in range(SPLITS):
        job = table_job(name, seed, limit)
        front = ps.run(job | {"fill": 24}, tempfile.mkdtemp(dir=folder), set=INLINE)
        for rule, row in picks(front, job["bounds"]).items():
            judged = {} if row is None else {"held": row["test_gap"] <= limit, "accuracy": row["test_accuracy"]}
            outcomes.append({"rule": rule, "held": False, "accuracy": np.nan} | judged)
        outcomes.append({"rule": "Fairlearn"} | fairlearn_on_table(job, limit))
    report(f"{name}, gap <= {limit}, {SPLITS} splits", outcomes)


def fairlearn_on_table(job, limit):
    """Over LightGBM, on the same training rows and features."""
    problem = common.build({"factory": "table", "args": job["problem"]["args"] | {"model": "network"}})

    def arrays(split):
        inputs, labels = split
        outcome = next(values for name, values in labels.items() if name.startswith("binary:"))
        return inputs.numpy(), outcome.numpy().astype(int), labels["group:sex"].numpy()

    inputs, outcome, group = arrays(problem.test)
    decisions = fairlearn_decisions(LGBMClassifier(n_jobs=1, verbose=-1), arrays(problem.train), inputs, limit)
    return {
        "held": bool(gap(decisions, torch.tensor(group) > 0) <= limit),
        "accuracy": (decisions.numpy() == outcome).mean(),
    }


def adult(folder):
    real_table("adult", 0.05, folder)


def compas(folder):
    real_table("compas", 0.1, folder)


def few(folder):
    rows = []
    for label, rays, fill in (("16 trials", 16, 0), ("4 trials", 4, 0), ("4 trials and fill", 4, 24)):
        picked = []
        for seed in range(3):
            job = table_job("adult", seed, 0.05, rays) | {"fill": fill}
            front = ps.run(job, tempfile.mkdtemp(dir=folder), set=INLINE)
            picked.append(front.pick(where=job["bounds"], best="accuracy", confidence=0))
        means = pd.DataFrame(picked)[["test_accuracy", "test_gap"]].mean()
        rows.append({"sweep": label} | means.to_dict())
    common.show("Adult, the best model with gap <= 0.05 on validation, 3 splits", rows)


def fill(folder):
    changes = INLINE | {"problem.args.path": common.FASHION}
    training = ps.run(common.ROOT / "jobs/multi_fashion.yaml", f"{folder}/lenet", set=changes).trials["seconds"].sum()
    began = time.perf_counter()
    front = ps.fill(f"{folder}/lenet", models=100)
    seconds = time.perf_counter() - began
    row = {"training s": training, "fill s": seconds, "ratio": seconds / training, "on the front": len(front.table)}
    common.show("Filling the LeNet job with 100 models, on one thread", [row])


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ("parity", "recall", "adult", "compas", "few", "fill"):
            globals()[part](temporary)
