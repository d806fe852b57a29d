import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import paretosweep as ps
from paretosweep.problems.table.problem import problem
from tests.conftest import ROOT
from tests.problems.table.helpers import FAIR, assert_same_data, cycle, loans, write
from tests.simulation import sweep

SERVE = """
import sys
sys.modules["lightgbm"] = None
import mlflow, pandas
rows = pandas.read_json("rows.json", convert_dates=False)
print(mlflow.pyfunc.load_model("models:/loans/1").predict(rows)["defaulted_probability"].tolist())
"""


def test_trials_on_one_machine_read_the_file_once(tmp_path):
    args = {"path": write(tmp_path / "loans.csv", loans()), "objectives": FAIR, "model": "network"}
    first = problem(tmp_path, **args)
    os.remove(args["path"])
    assert_same_data(problem(tmp_path, width=8, **args), first)


def test_raw_rows_reproduce_the_sweep_from_the_command_line_and_the_registry(cli):
    table = loans().assign(part=cycle("train", "val"))
    table.to_csv("loans.csv", index=False)
    args = {"path": "loans.csv", "objectives": FAIR, "ignore": ["id"], "split": {"column": "part"}}
    job = {"problem": {"factory": "table", "args": args}, "rays": 3, "train": {"lr": 0.01, "batch_size": 64}}
    picked = sweep(job, "out").pick()
    os.remove("loans.csv")

    rows = table[1::2].reset_index(drop=True)
    rows.drop(columns=["defaulted", "sex"]).iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    cli("predict", "out", "new.csv", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv")
    probabilities = scores["defaulted_probability"].tolist()
    assert (scores["defaulted"] == rows["defaulted"]).mean() == pytest.approx(picked["val_accuracy"])
    assert log_loss(rows["defaulted"], probabilities) == pytest.approx(picked["val_error"], rel=1e-5)
    incomplete = rows.assign(insurer=cycle("unseen", "NA", rows=len(rows)), debt=None)
    assert ps.load("out").predict(incomplete)["defaulted_probability"].notna().all()

    cli("pick", "out", "--register", "loans")
    rows.to_json("rows.json")
    environment = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    served = subprocess.run([sys.executable, "-c", SERVE], capture_output=True, text=True, env=environment)
    assert served.returncode == 0, served.stderr
    assert json.loads(served.stdout) == pytest.approx(probabilities, rel=1e-5)


WINES = ["wine/winequality-red.csv", "wine/winequality-white.csv"]


@pytest.mark.parametrize(
    ("name", "files", "metric", "bound"),
    [
        ("adult", {"path": "adult/adult.data", "test": "adult/adult.test"}, "test_error", 0.29),
        pytest.param("bike", {"path": "bike/hour.csv"}, "test_registered_rmse", 38, marks=pytest.mark.slow),
        pytest.param("wine", {"path": WINES}, "test_quality_rmse", 0.68, marks=pytest.mark.slow),
    ],
)
def test_public_tables_as_they_are_published(name, files, metric, bound, data, tmp_path):
    changes = {"rays": 3, "train.steps": 30}
    for key, paths in files.items():
        changes[f"problem.args.{key}"] = [data / path for path in np.atleast_1d(paths)]
    front = sweep(ROOT / f"jobs/{name}.yaml", tmp_path, changes)
    assert front.trials[metric].min() < bound
