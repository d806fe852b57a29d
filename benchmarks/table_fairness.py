"""Accuracy against the parity gap: sweeps beside Fairlearn's GridSearch and a threshold on two boosted models.

Each method gives the error rate and the gap of its models, as an array for validation and one for test.
"""

import contextlib

import numpy as np
import pandas as pd

import paretosweep as ps
from benchmarks import common, table_data
from paretosweep.front.indicators import hypervolume, non_dominated

TABLES = {
    "Adult": table_data.adult,
    "COMPAS": table_data.compas,
    "wine by colour": table_data.good_wine,
    "generated loans": table_data.loans,
}
OBJECTIVES = {
    "error": {"kind": "binary", "target": "label"},
    "gap": {"kind": "parity", "target": "label", "group": "group"},
}
MODELS = 16  # as in a default sweep
MULTIPLIERS = np.append(0, np.geomspace(0.002, 10, 199))
BOUNDS = (0.05, 0.02)
QUICK = {"train": {"steps": 100, "batch_size": 512, "lr": 0.003, "eval_batch_size": 8192}}


def points(rows):
    return [np.c_[1 - rows[f"{split}_accuracy"], rows[f"{split}_parity_gap"]] for split in ("val", "test")]


def sweeps(table, seed, folder):
    """A job with no key but the problem, that sweep after `fill`, and a job that is as quick as will do."""
    front, seconds = table_data.sweep(table, OBJECTIVES, seed, folder)
    results = {"default sweep": (*points(front.trials), seconds)}
    began = table_data.cpu_seconds()
    filled = ps.fill(front.records.folder.location)
    results["default sweep, filled"] = (*points(filled.trials), seconds + table_data.cpu_seconds() - began)
    front, seconds = table_data.sweep(table, OBJECTIVES, seed, folder, **QUICK)
    results["quick sweep"] = (*points(front.trials), seconds)
    return results


def error_and_gap(decisions, rows):
    in_group = rows["group"].to_numpy() == 1
    return np.mean(decisions != rows["label"].to_numpy()), abs(decisions[in_group].mean() - decisions[~in_group].mean())


def grid_search(table, multiplier):
    """Its grid runs from no constraint to `multiplier`, at which the threshold's gap closes.

    That is a gift: half of the default grid widens the gap, and most of the rest overshoots.
    """
    from fairlearn.reductions import DemographicParity, GridSearch
    from lightgbm import LGBMClassifier

    began = table_data.cpu_seconds()
    train = table.part(*table_data.RIVALS_TRAIN_ON)
    favoured = int(train["label"].cov(train["group"]) > 0)
    constraints = pd.MultiIndex.from_product([["+", "-"], ["all"], [0, 1]], names=["sign", "event", "group_id"])
    grid = pd.DataFrame(0.0, index=constraints, columns=range(MODELS))
    limit = 2 * multiplier / (train["group"] != favoured).mean()  # in Fairlearn's units
    grid.loc["+", "all", favoured] = np.linspace(0, limit, MODELS)
    search = GridSearch(LGBMClassifier(n_jobs=1, verbose=-1), DemographicParity(), grid=grid)
    search.fit(train[table.features], train["label"], sensitive_features=train["group"])
    points = []
    for rows in (table.part("val"), table.part("test")):
        points.append([error_and_gap(model.predict(rows[table.features]), rows) for model in search.predictors_])
    return *np.array(points), table_data.cpu_seconds() - began


def threshold(table):
    """Decides by P(y | x) − λ·E[c | x] > ½, where c is 1/P(group) in the group and −1/P(other) outside it."""
    from lightgbm import LGBMClassifier

    began = table_data.cpu_seconds()
    models = [table_data.stopped_early(LGBMClassifier, table, target) for target in ("label", "group")]
    train = table.part(*table_data.RIVALS_TRAIN_ON)
    fraction = train["group"].mean()
    direction = np.sign(train["label"].cov(train["group"]))
    points = []
    for rows in (table.part("val"), table.part("test")):
        label, group = (model.predict_proba(rows[table.features])[:, 1] for model in models)
        cost = direction * (group / fraction - (1 - group) / (1 - fraction))
        points.append([error_and_gap(label - multiplier * cost > 0.5, rows) for multiplier in MULTIPLIERS])
    return *np.array(points), table_data.cpu_seconds() - began


def closing_multiplier(val):
    """The first at which the threshold's gap is next to its least."""
    gaps = val[:, 1]
    return MULTIPLIERS[np.argmax(gaps <= gaps.min() + 0.005)]


def worst(table, val, test):
    """The error of one answer for all rows, and 1.1 times the gap of the most accurate model."""
    positive = table.part("test")["label"].mean()
    return np.array([min(positive, 1 - positive), 1.1 * test[val[:, 0].argmin(), 1]])


def summary(val, test, seconds, reference):
    """Models are chosen on validation, and their values are those on test."""
    row = {"hypervolume": hypervolume(test[non_dominated(val)], reference), "CPU s": seconds}
    row["accuracy"] = 1 - test[val[:, 0].argmin(), 0]
    for bound in BOUNDS:
        allowed = np.flatnonzero(val[:, 1] <= bound)
        error, gap = test[allowed[val[allowed, 0].argmin()]] if len(allowed) else (np.nan, np.nan)
        row |= {f"at {bound}": 1 - error, f"its gap ({bound})": gap}
    return row


def compare(name, folder):
    """A row for each method, with its means over the seeds."""
    rows = []
    for seed in table_data.SEEDS:
        table = TABLES[name](seed)
        results = sweeps(table, seed, folder)
        results["threshold"] = threshold(table)
        results["GridSearch"] = grid_search(table, closing_multiplier(results["threshold"][0]))
        reference = worst(table, *results["threshold"][:2])
        rows += [{"method": method} | summary(*result, reference) for method, result in results.items()]
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    means = by_method.mean(skipna=False)
    means.insert(1, "its deviation", by_method["hypervolume"].std())
    for rival in ("threshold", "GridSearch"):
        means.insert(2, f"of {rival}'s", means["hypervolume"] / means.loc[rival, "hypervolume"])
    common.show(f"{name}: accuracy and the parity gap on test", means.reset_index().to_dict("records"))


def bounded(folder):
    """Adult, with each bound in the job. The pick is the best on validation, or the best that is certified."""
    rows = []
    for bound in BOUNDS:
        where = f"gap <= {bound}"
        for seed in table_data.SEEDS:
            front, _ = table_data.sweep(table_data.adult(seed), OBJECTIVES, seed, folder, bounds=where, rays=6, fill=30)
            for confidence in (0, 0.95):
                with contextlib.suppress(ps.InputError):  # none can be certified
                    row = front.pick(where=where, best="accuracy", confidence=confidence)
                    rows.append(
                        {"bound": where, "confidence": confidence} | row[["test_accuracy", "test_gap"]].to_dict()
                    )
    by_pick = pd.DataFrame(rows).groupby(["bound", "confidence"], sort=False)
    means = by_pick.mean().assign(answered=by_pick.size())
    common.show("Adult with `bounds`, 6 rays and `fill: 30`", means.reset_index().to_dict("records"))
