"""The boosted model, from a table to a saved file."""

import json
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import paretosweep as ps
from paretosweep.problems.table.boosting import process
from paretosweep.worker.loader import ProblemLoader
from paretosweep.worker.worker import Worker
from tests.problems.table.helpers import FAIR, build, cycle, loans, stored_predictor, write
from tests.simulation import sweep

PARTS = {"column": "part"}
EVERY_KIND = FAIR | {
    "steps": {"kind": "regression", "target": "steps"},
    "line": {"kind": "regression", "target": "line"},
    "band": {"kind": "multiclass", "target": "band"},
}


def table():
    rows = loans().assign(part=cycle("train", "train", "train", "val", "test", "calibration"))
    noise = np.random.default_rng(2).normal(scale=0.1, size=(3, 600))
    rows["steps"] = (rows["debt"] * 2).round() % 2 + noise[0]
    rows["line"] = 2 * np.arcsinh(rows["debt"] / 2) + rows["income"].fillna(3000) / 900 + noise[1]
    rows["band"] = pd.cut(rows["debt"] + noise[2], [-9, 0, 1, 9], labels=["low", "middle", "high"]).astype(str)
    rows.loc[::7, "steps"] = None
    return rows


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("boosted"), table(), model="boosted", objectives=EVERY_KIND, split=PARTS)


def test_the_untrained_model_predicts_as_its_trees_do(built):
    inputs, labels = built.test
    values = built.metrics(built.model()(inputs).detach(), labels)
    assert values["band_accuracy"] > 0.85
    assert values["steps_rmse"] < 0.3
    assert values["line_rmse"] < 0.15
    [text] = built.fitted.values()
    assert [bool(forest[0]["line"]) for forest in json.loads(text)][3:] == [True, False, False, False]
    assert values["auc"] > 0.75


def test_raw_rows_get_the_scores_that_the_sweep_measured(built):
    model = built.model()
    rows = table().query("part == 'test'").drop(columns="sex")
    predicted = stored_predictor(built).predict(model, rows)
    expected = model(built.test[0])[:, 0].sigmoid()
    assert predicted["defaulted_probability"].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_only_training_rows_reach_the_trees(tmp_path):
    rows = table()
    built = build(tmp_path, rows, model="boosted", split=PARTS)
    others = rows.index[rows["part"] != "train"]
    for column in ("debt", "defaulted", "sex", "line"):
        rows.loc[others, column] = rows.loc[others[::-1], column].to_numpy()
    changed = build(tmp_path, rows, model="boosted", split=PARTS, fitted=built.fitted)
    assert changed.fitted.keys() != built.fitted.keys()
    assert list(changed.fitted.values()) == list(built.fitted.values())


@pytest.mark.parametrize("network_rows", [100, 1000])
def test_the_network_trains_on_scores_of_trees_that_never_saw_the_row(network_rows, tmp_path):
    noise = np.random.default_rng(0).normal(size=(600, 4))
    rows = pd.DataFrame(noise).add_prefix("x").assign(y=noise[:, 0] + np.random.default_rng(1).normal(size=600))
    args = {"objectives": {"y": {"kind": "regression", "target": "y"}}, "ignore": [], "network_rows": network_rows}
    built = build(tmp_path, rows, model="boosted", **args)
    inputs, labels = built.train
    model = built.model()
    assert len(inputs) == min(network_rows, 312)
    held_out = built.metrics(model(inputs).detach(), labels)["rmse"]
    seen = built.metrics(model(inputs[:, :4]).detach(), labels)["rmse"]
    assert seen < held_out
    assert held_out > 0.85  # the noise has a deviation of 1


def test_weights_reach_the_trees(tmp_path):
    rows = pd.DataFrame({"x": np.arange(600) % 5, "y": cycle(0, 1), "worth": cycle(1, 9)})
    args = {"objectives": {"y": {"kind": "binary", "target": "y"}}, "ignore": [], "weight": "worth"}
    built = build(tmp_path, rows, model="boosted", **args)
    assert built.model()(built.val[0]).sigmoid().mean().item() == pytest.approx(0.9, abs=0.02)


def test_a_model_without_its_trees_is_refused(built):
    predictor = stored_predictor(built)
    with pytest.raises(ps.InputError, match="trees are missing"):
        predictor.predict(predictor.model(), table())


def test_a_failure_of_lightgbm_is_named(tmp_path):
    with pytest.raises(ps.InputError, match=r"LightGBM could not fit the trees: .*request.json.*model: network"):
        process.run(tmp_path)


def test_lightgbm_and_torch_never_share_a_process(built):
    code = f"import sys, {process.__name__}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    assert "lightgbm" not in sys.modules  # although `built` has its trees


def test_a_sweep_fits_its_trees_once_and_stores_them_once(tmp_path):
    args = {"path": write(tmp_path / "loans.csv", loans()), "objectives": FAIR, "ignore": ["id"], "width": 4}
    job = {"problem": {"factory": "table", "args": args}, "rays": 3, "fill": 4, "train": {"steps": 30}}
    out = tmp_path / "out"
    assign = Worker.assign

    def assign_on_a_new_node(worker, assignment):
        run = assignment.run
        worker._loader = ProblemLoader(run.source, f"{run.id}-{assignment.spec.number}", run.fitted)
        assign(worker, assignment)

    with (
        mock.patch.object(process, "run", wraps=process.run) as fits,
        mock.patch.object(Worker, "assign", assign_on_a_new_node),
    ):
        sweep(job | {"fill": 0}, out, stop_after=1)
        sweep(job, out)
        front = ps.fill(out, models=3)
    assert fits.call_count == 1
    assert front.axes.names == ["accuracy", "parity_gap"]

    [text] = json.loads((out / "fitted.json").read_text()).values()
    assert len(list(out.glob("weights/frozen-*"))) == 1
    assert len(front.records.weights(front.record(0))) < len(text) / 4
    assert text[:100] not in (out / "sweep.json").read_text()
    last = front.trials["trial"].max()
    front.save(last, tmp_path / "model.safetensors")
    saved = load_file(tmp_path / "model.safetensors")
    assert [value.numpy().tobytes().decode() for value in saved.values() if value.dtype == torch.uint8] == [text]
    assert saved.keys() == front.model(last).state_dict().keys()
