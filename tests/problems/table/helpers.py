"""Small tables, and the problems and predictors that are made from them."""

import json

import numpy as np
import pandas as pd
import torch

from paretosweep.problems.table.predictor import Predictor
from paretosweep.problems.table.problem import problem

FAIR = {
    "error": {"kind": "binary", "target": "defaulted"},
    "gap": {"kind": "parity", "target": "defaulted", "group": "sex"},
}


def loans(rows=600):
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], rows)
    income = rng.normal(3000, 900, rows).round(2)
    table = pd.DataFrame({"id": np.arange(rows)})
    table["income"] = np.where(rng.random(rows) < 0.05, np.nan, income)
    table["debt"] = (rng.normal(size=rows) + (sex == "M")).round(3)
    table["insurer"] = rng.choice(["None", "NA", "Zürich"], rows)
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    table["opened"] = opened.strftime("%Y-%m-%d")
    table["sex"] = sex
    table["defaulted"] = np.where(table["debt"] + rng.normal(size=rows) > 1, "yes", "no")
    return table


CLEAN = loans().to_csv(index=False)


def cycle(*cells, rows=600):
    return [cells[row % len(cells)] for row in range(rows)]


def dated(date_format):
    table = loans()
    table["opened"] = pd.to_datetime(table["opened"]).dt.strftime(date_format)
    return table


def write(path, content):
    """`content` is bytes, text or a DataFrame, which is saved in the format that `path` names."""
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, str):
        path.write_bytes(content.encode())
    elif path.suffix == ".parquet":
        content.to_parquet(path)
    elif path.suffix == ".xlsx":
        content.to_excel(path, index=False)
    else:
        content.to_csv(path, index=False)
    return str(path)


def build(folder, content, file="loans.csv", **args):
    """Without trees unless `args` ask for them, since fitting them starts a process."""
    defaults = {"path": write(folder / file, content), "objectives": FAIR, "ignore": ["id"], "model": "network"}
    return problem(**defaults | args)


def note(built, column):
    """How `check` says that the column was read."""
    [line] = [line for line in built.notes if line.startswith(f"{column}: ")]
    return line.removeprefix(f"{column}: ")


def assert_same_data(built, expected):
    for split in ("train", "val", "test"):
        torch.testing.assert_close(getattr(built, split), getattr(expected, split))


def stored_predictor(built):
    return Predictor(**json.loads(json.dumps(built.predictor["args"])))


def predict(built, table, **options):
    """With an untrained model, which is the same in every call."""
    predictor = stored_predictor(built)
    torch.manual_seed(0)
    return predictor.predict(predictor.model().eval(), table, **options)
