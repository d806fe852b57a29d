"""Sweeps whose records are made up, for pages that need many or odd trials."""

import time
import uuid

import numpy as np

import paretosweep as ps
from paretosweep.job.schema import Job
from paretosweep.methods.ray import Ray
from paretosweep.results.exports import write_exports
from paretosweep.store.header import Header, ProblemInfo
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial, TrialResult, TrialSpec

ROWS = 4000
STEPS = range(40, 401, 40)


def synthetic_sweep(
    folder,
    objectives=("error", "soft_gap"),
    trials=12,
    splits=("val", "calibration", "test"),
    state="finished",
    baseline=None,
    failures=0,
    handicap=0.0,
    **job,
):
    """A convex front with noise, and the metrics accuracy, gap and size.

    `baseline` gives the starting model's loss on each split. `handicap` is added to every loss.
    """
    names = list(objectives)
    job = Job.model_validate({"name": "synthetic", "problem": "made_up.py:problem"} | job)
    data = {split: {"rows": ROWS, "tensors": []} for split in ("train", *splits)}
    initial = _with_metrics(dict.fromkeys(names, 1.5))
    starting = baseline and {split: _with_metrics(dict.fromkeys(names, loss)) for split, loss in baseline.items()}
    metrics = [name for name in initial if name not in names]
    info = ProblemInfo(names, metrics, initial, dict.fromkeys(names, 1.0), data, STEPS[-1], 100, [], baseline=starting)
    records = Records(folder)
    identity = uuid.uuid4().hex
    records.save_header(Header(identity, job.public(), info, "/home/ann", {}, time.time(), state=state))

    generator = np.random.default_rng(job.train.seed)
    groups = [(method, job.train.seed + seed) for method in job.method for seed in range(job.seeds)]
    for number in range(trials):
        method, seed = groups[number % len(groups)]
        is_equal = number < len(groups) and not baseline
        weights = np.full(len(names), 1 / len(names)) if is_equal else generator.dirichlet(np.ones(len(names)))
        spec = TrialSpec(
            ray=Ray.of(info.named(weights)),
            method=method,
            seed=seed,
            schedule="cosine",
            warmup=0.0,
            average=False,
            number=number,
            role="equal" if is_equal else "gap",
        )
        truth = 0.2 + handicap + (1 - weights / np.linalg.norm(weights)) ** 1.5 * 0.6 + generator.exponential(0.03)
        result = _result(info, truth, weights, splits, generator)
        if number >= trials - failures:
            error = "FileNotFoundError: [Errno 2] No such file or directory: '/home/ann/data/rows.csv'"
            result = TrialResult(status="failed", error=error)
        trial = Trial(spec, result, f"{identity}-{number}", time.time())
        records.folder.write_json(f"records/{number:05d}.json", trial.to_json())
    front = ps.load(folder)
    write_exports(front)
    return front


def _with_metrics(losses):
    """The rates are rounded, so that some models tie."""
    first, last = (list(losses.values())[i] for i in (0, -1))
    rates = {"accuracy": round(1.02 - 0.6 * first, 3), "gap": round(abs(0.3 * last - 0.06), 3)}
    return losses | rates | {"size": float(round(40 * first))}


def _result(info, truth, weights, splits, generator):
    values = {}
    errors = {}
    for split in splits:
        values[split] = _with_metrics(info.named(truth + generator.normal(0, 0.012, len(truth))))
        errors[split] = info.named(generator.uniform(0.008, 0.016, len(truth)))
        errors[split] |= {
            "accuracy": generator.uniform(0.005, 0.009),
            "gap": generator.uniform(0.003, 0.008),
            "size": 0.0,
        }
    intervals = {}
    for split, before in (info.baseline or {}).items():
        changes = info.named(info.losses(values[split]) - info.losses(before))
        intervals[split] = {name: [change - 0.02, change + 0.02] for name, change in changes.items()}
    best_step = STEPS[-3]
    stored = info.losses(values["val"])
    curve = [
        {"step": step, "val": info.named(stored + 0.8 * ((step - best_step) / 400) ** 2), "alpha": info.named(weights)}
        for step in STEPS
    ]
    return TrialResult(
        status="finished",
        steps=STEPS[-1],
        best_step=best_step,
        seconds=10.0,
        standard_errors=errors,
        units=dict.fromkeys(splits, ROWS),
        shuffled={"accuracy": 0.5},
        curve=curve,
        intervals=intervals,
        **values,
    )
