"""The tables of benchmarks/tables.py, and LightGBM as a user would fit it to them."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import paretosweep as ps
from benchmarks import common

SEEDS = (0, 1, 2)
RIVALS_TRAIN_ON = ("train", "calibration")
FRACTIONS = {"train": 0.52, "calibration": 0.13, "val": 0.2, "test": 0.15}  # the problem's defaults


@dataclass
class Table:
    """`rows` has a column `part`, with each row's split. The sweep and its rivals both follow it."""

    rows: pd.DataFrame
    features: list[str]

    def part(self, *names):
        return self.rows[self.rows["part"].isin(names)]


def split(rows, not_features, seed, by=None, fractions=FRACTIONS):
    """Rows with the same value of `by` stay together."""
    units = np.arange(len(rows)) if by is None else rows[by].to_numpy()
    quantiles = np.random.default_rng(seed).permutation(units.max() + 1) / (units.max() + 1)
    edges = np.cumsum(list(fractions.values()))[:-1]
    parts = np.array(list(fractions))[np.digitize(quantiles[units], edges)]
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("str"), "category"))
    return Table(rows.copy().assign(part=parts), [name for name in rows if name not in not_features])


def adult(seed):
    names = common.table("adult")["args"]["names"]
    read = {"names": names, "skipinitialspace": True, "na_values": "?", "comment": "|"}
    first, second = (pd.read_csv(common.DATA / "adult" / name, **read) for name in ("adult.data", "adult.test"))
    rows = pd.concat([first, second], ignore_index=True)
    rows["label"] = rows["income"].str.startswith(">").astype(int)
    rows["group"] = (rows["sex"] == "Male").astype(int)
    fractions = {"train": 0.64, "calibration": 0.16, "val": 0.2}  # the defaults beside a test file
    table = split(rows, ["income", "sex", "fnlwgt", "label", "group"], seed, fractions=fractions)
    table.rows.loc[len(first) :, "part"] = "test"
    return table


def compas(seed):
    rows = pd.read_csv(common.DATA / "compas/compas.csv").rename(columns={"two_year_recid": "label"})
    rows["group"] = (rows["race"] == "African-American").astype(int)
    return split(rows, ["race", "is_recid", "label", "group"], seed)


def _wines():
    files = [pd.read_csv(common.DATA / f"wine/winequality-{colour}.csv", sep=";") for colour in ("red", "white")]
    rows = pd.concat([file.assign(group=i) for i, file in enumerate(files)], ignore_index=True)
    return rows.rename(columns=lambda name: name.replace(" ", "_"))


def good_wine(seed):
    """A quality of 6 or more, by colour."""
    rows = _wines()
    rows["label"] = (rows["quality"] >= 6).astype(int)
    return split(rows, ["quality", "label", "group"], seed)


def loans(seed, count=50_000):
    """Generated: the group shifts three of the 12 features, and defaults follow a few of them, not linearly."""
    generator = np.random.default_rng(100)
    group = (generator.random(count) < 0.3).astype(int)
    x = generator.normal(size=(count, 12))
    x[:, :3] += np.outer(group, [0.9, -0.7, 1.2])
    logits = 1.2 * x[:, 0] - np.abs(x[:, 1]) + x[:, 3] * x[:, 4] + 1.5 * (x[:, 5] > 0.5) - 0.5
    label = (generator.logistic(size=count) < logits).astype(int)
    return split(pd.DataFrame(x).add_prefix("x").assign(label=label, group=group), ["label", "group"], seed)


def bike(seed):
    rows = pd.read_csv(common.DATA / "bike/hour.csv", parse_dates=["dteday"])
    rows["dteday"] = (rows["dteday"] - rows["dteday"].min()).dt.days
    rows = rows.astype(dict.fromkeys(common.table("bike")["args"]["categorical"], "category"))
    return split(rows, ["instant", "cnt", "casual", "registered"], seed)


def wine(seed):
    return split(_wines(), ["quality", "alcohol", "group"], seed)


def rivers(seed):
    rows = pd.read_csv(common.DATA / "rivers/rivers.csv")
    return split(rows, [name for name in rows if name.startswith("taxon_")], seed)


def ranking(seed):
    from sklearn.datasets import load_svmlight_files

    files = [common.DATA / "ranking" / name for name in ("rank.train", "rank.test")]
    x, y, test_x, test_y = load_svmlight_files(files)
    sizes = np.concatenate([np.loadtxt(f"{file}.query", dtype=int) for file in files])
    rows = pd.DataFrame(np.vstack([x.toarray(), test_x.toarray()])).add_prefix("f")
    rows = rows.assign(label=np.r_[y, test_y], query=np.arange(len(sizes)).repeat(sizes))
    return split(rows, ["label", "f100", "query"], seed, by="query")


def cpu_seconds():
    """Of this process and its children so far."""
    return sum(os.times()[:4])


def problem(table, objectives, folder, **args):
    folder = Path(tempfile.mkdtemp(dir=folder))
    table.rows.to_parquet(folder / "table.parquet")
    own = {
        "path": str(folder / "table.parquet"),
        "objectives": objectives,
        "features": table.features,
        "categorical": list(table.rows[table.features].select_dtypes("category")),
        "split": {"column": "part"},
    }
    return {"factory": "table", "args": own | args}


def sweep(table, objectives, seed, folder, args=None, **job):
    """A sweep in this process. Returns the front and the CPU time, with reading and the trees."""
    job["problem"] = problem(table, objectives, folder, **args or {})
    out = tempfile.mkdtemp(dir=folder)
    began = cpu_seconds()
    front = ps.run(job, out, set={"executor": "inline", "mlflow.enabled": False, "train.seed": seed})
    return front, cpu_seconds() - began


def stopped_early(learner, table, target, parts=RIVALS_TRAIN_ON, **fit):
    """A LightGBM model, with default hyperparameters and as many rounds as do best on validation.

    It needs no calibration rows, so by default it trains on them too: on a quarter more rows than the sweep.
    """
    import lightgbm

    train = table.part(*parts)
    val = table.part("val")
    model = learner(n_estimators=2000, n_jobs=1, verbose=-1)
    stopping = lightgbm.early_stopping(30, verbose=False)
    validation = {"eval_X": val[table.features], "eval_y": val[target]}
    return model.fit(train[table.features], train[target], callbacks=[stopping], **validation, **fit)
