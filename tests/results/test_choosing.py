"""`pick` with calibration rows."""

import json
import re

import pytest
import torch

import paretosweep as ps
from tests import factories
from tests.conftest import job
from tests.simulation import sweep

LENDING = job("lending", rays=6, bounds=["gap <= 0.1"], train={"steps": 300, "batch_size": 512, "lr": 0.05})


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    return sweep(LENDING | {"fill": 30}, tmp_path_factory.mktemp("lending"))


def true_values(front, row):
    inputs, targets = factories.loans(400_000, seed=9)
    with torch.no_grad():
        return factories.lending().metrics(front.model(row["trial"])(inputs), targets)


def test_a_certified_model_keeps_its_bound_on_new_rows(lending):
    row = lending.pick(where="gap<=0.1", best="accuracy")
    assert row.certified is True
    assert row["calibration_gap"] < row["certified_upper_gap"] <= 0.1
    truth = true_values(lending, row)
    assert 0.04 < truth["gap"] <= 0.1
    assert row["lower_val_accuracy"] < truth["accuracy"] < row["upper_val_accuracy"]


def test_confidence_zero_picks_on_validation_alone(lending):
    row = lending.pick(where="gap<=0.1", best="accuracy", confidence=0)
    assert row.certified is False
    assert row["val_accuracy"] == lending.trials.query("val_gap <= 0.1")["val_accuracy"].max()
    assert not lending.pick().certified
    with pytest.raises(ps.InputError, match=r"confidence: 95 must be"):
        lending.pick(where="gap<=0.1", confidence=95)


def test_the_command_line_says_whether_a_model_is_certified(lending, cli):
    pick = ["pick", lending.records.folder.root, "--where", "gap<=0.1", "--best", "accuracy"]
    assert re.search(r"Certified at 95% confidence.*\n  gap <= 0\.1: it is .* interval", cli(*pick))
    assert "Not certified, since --confidence is 0" in cli(*pick, "--confidence", 0)
    assert json.loads(cli(*pick, "--json"))["certified"] is True
    assert json.loads(cli("pick", lending.records.folder.root, "--trial", 0, "--json"))["certified"] is False


def test_too_few_calibration_rows_are_named_with_how_many_would_do(tmp_path):
    front = sweep(LENDING, tmp_path / "few", {"problem.args.calibration_rows": 60})
    with pytest.raises(ps.InputError, match=r"No model can be certified.*on 60 calibration rows") as raised:
        front.pick(where="gap<=0.1", best="accuracy")
    needed = re.search(r"About ([\d,]+) calibration rows", str(raised.value))[1]
    enough = sweep(LENDING, tmp_path / "more", {"problem.args.calibration_rows": int(needed.replace(",", ""))})
    assert enough.pick(where="gap<=0.1", best="accuracy").certified


def test_neither_calibration_nor_test_rows_change_a_model(lending, tmp_path):
    other = sweep(LENDING, tmp_path, {"problem.args.calibration_seed": 6, "problem.args.test_seed": 7})
    assert other.trials["val_error"].equals(lending.trials["val_error"][:6])


def test_without_calibration_rows_a_pick_is_not_certified(tmp_path):
    front = sweep(LENDING, tmp_path, {"problem.args.calibration_rows": 0, "rays": 4})
    row = front.pick(where="gap<=0.1", best="accuracy")
    assert row["val_gap"] <= 0.1
    assert row.certified is False


def test_the_default_pick_is_no_classifier_with_one_answer(tmp_path):
    rays = [{"preference": {"error": 1, "soft_gap": weight}} for weight in (0.1, 30, 1000)]
    front = sweep(job("lending", rays=rays, train=LENDING["train"], front={"accuracy": "max", "gap": "min"}), tmp_path)
    inputs, _ = factories.lending().val
    approved = [(front.model(trial)(inputs) > 0).float().mean() for trial in range(3)]
    assert min(approved) < 0.05
    assert approved[front.pick()["trial"]] > 0.2
    assert approved[front.pick(best="gap")["trial"]] < 0.05


def test_worst_and_a_preference_may_name_objectives_where_metrics_span_the_front(tmp_path):
    values = job("lending_by_metrics", rays=4, train={"steps": 60, "batch_size": 512, "lr": 0.05})
    front = sweep(values, tmp_path / "metrics")
    assert front.axes.names == ["accuracy", "gap"]
    assert front.pick(preference={"error": 1, "soft_gap": 0})["val_error"] == front.trials["val_error"].min()
    with pytest.raises(ps.InputError, match="'eror' is not an objective or an axis"):
        front.pick(preference={"eror": 1})
    assert sweep(values | {"worst": {"error": 1}}, tmp_path / "losses").axes.names == ["error", "soft_gap"]
