"""From a stored sweep to a model in use: show, pick, export, compare, improve and the registry."""

import json
import os
import re
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

import paretosweep as ps
from paretosweep.sweep import rays, summary
from paretosweep.sweep.records import Findings
from tests import factories
from tests.conftest import ROOT, job
from tests.simulation import sweep

TRAIN = {"steps": 120, "batch_size": 64, "lr": 0.02}
JOB = job("regression", {"norm": True, "frozen": True}, rays=5, train=TRAIN)


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    return sweep(JOB, tmp_path_factory.mktemp("sweep"))


def test_a_saved_model_reproduces_its_row(front, cli):
    row = json.loads(cli("pick", front.records.folder.root, "--save", "m.safetensors", "--json"))
    problem = factories.regression(norm=True)
    (model := problem.model()).load_state_dict(load_file("m.safetensors"))
    for loaded in (model.eval(), front.model(row["trial"])):
        assert problem.losses(loaded(problem.test[0]), problem.test[1])["b"].item() == pytest.approx(
            row["test_b"], rel=1e-5
        )


def test_a_trial_stores_only_what_it_trained(front):
    folder = front.records.folder
    assert "0.weight" not in load_file(f"{folder.root}/weights/00000.safetensors")
    assert sum(name.startswith("frozen") for name in folder.names("weights")) == 1


def test_a_registered_model_loads_without_the_job(front, cli, tmp_path):
    row, problem = (
        json.loads(cli("pick", front.records.folder.root, "--register", "mine", "--json")),
        factories.regression(),
    )
    assert row["registered"] == "models:/mine/1"
    torch.save(problem.val, tmp_path / "val.pt")
    code = """
import sys; sys.modules["paretosweep"] = None
import mlflow, torch
x, y = torch.load("val.pt")
served, module = mlflow.pyfunc.load_model("models:/mine/1"), mlflow.pytorch.load_model("models:/mine/1")
assert served.metadata.signature.inputs.inputs[0].shape == (-1, 6) and served.predict(x[:1].numpy()).shape == (1, 2)
assert torch.equal(module(x), torch.tensor(served.predict(x.numpy())))
print((module(x) - y).square().mean(0)[0].item())
"""
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(row["val_a"], rel=1e-5)


def test_reading_commands_load_neither_torch_nor_ray_nor_mlflow(front, tmp_path):
    code = """
import contextlib, sys
from paretosweep.cli import main
for words in (["--help"], ["show", "{0}"], ["pick", "{0}", "--best", "mae"], ["export", "{0}", "{1}/x.csv"]):
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as end:
        assert not end.code
    assert not {{"torch", "ray", "mlflow", "optuna", *["pandas"] * (words == ["--help"])}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code.format(front.records.folder.root, tmp_path)], check=True)


def test_exports_hold_the_same_values(front, cli):
    for name, read in (("x.parquet", pd.read_parquet), ("x.CSV", pd.read_csv), ("x.json", pd.read_json)):
        cli("export", front.records.folder.root, name, "--all")
        assert read(name)["val_a"].tolist() == pytest.approx(front.trials["val_a"].tolist(), rel=1e-12)
    assert ".parquet, .csv or .json" in cli("export", front.records.folder.root, "x.xlsx", code=2)
    assert len(json.loads(cli("show", front.records.folder.root, "--json"))["front"]) == len(front.table)


def test_duckdb_reads_the_files(front):
    root = front.records.folder.root
    assert duckdb.sql(f"select count(*) from '{root}/trials.parquet' where on_front").fetchall()[0][0] == len(
        front.table
    )
    about = json.loads(pq.read_schema(f"{root}/front.parquet").metadata[b"paretosweep"])
    assert (about["format_version"], about["directions"], about["worst"]) == (
        1,
        {"a": "min", "b": "min"},
        front.worst,
    )


def test_compare(front, cli, tmp_path):
    sweep(JOB | {"rays": 2, "method": ["weighted-sum", "mgda"]}, tmp_path / "rivals", {"train.steps": 10})
    sweep(JOB | {"rays": 2}, tmp_path / "other-data", {"problem.args.seed": 1})
    result = json.loads(cli("compare", front.records.folder.root, "rivals", "other-data", "--json"))
    rows = {(os.path.basename(row["sweep"]), row["method"]): row for row in result["sweeps"]}
    ours = rows[os.path.basename(front.records.folder.root), "xwc-mgda"]
    assert ours["hypervolume"] == pytest.approx(front.axes.hypervolume(front.trials, result["worst"]))
    assert ours["hypervolume"] > rows["rivals", "mgda"]["hypervolume"] > 0
    assert [key for key, row in rows.items() if not row["same_data"]] == [("other-data", "xwc-mgda")]
    sweep(job(args={"names": "ac"}, rays=1), tmp_path / "unlike")
    assert "different objectives" in cli("compare", "rivals", "unlike", code=2)


def test_noise_is_the_standard_error_of_the_validation_loss(tmp_path):
    front = sweep(job("regression", rays=1, train=TRAIN), tmp_path)
    x, y = factories.regression().val
    errors = (front.model(0)(x) - y).square()[:, 0].detach()
    assert front.trials["noise_a"][0] == pytest.approx(float(errors.std()) / len(x) ** 0.5, rel=0.4)


def test_the_fan_widens_to_all_that_dominates_the_baseline():
    """The front is a line from a gain of 1 on a to one of 50 on b, though both gradients are equally long."""
    findings = Findings(["a", "b"], [], {"a": 0.0, "b": 0.0}, {"a": 1.0, "b": 1.0}, {}, 1, 1, [])
    trials = []
    for _ in range(10):
        trial = rays.next_in_fan(rays.even_shares(10, 2, 0.4), findings, trials)
        gain = 1 / np.array([trial.preference["a"], trial.preference["b"]])
        trial.status, trial.val = "finished", dict(zip("ab", -gain / (gain @ [1, 1 / 50]), strict=True))
        trials.append(trial)
    along = sorted(-trial.val["a"] for trial in trials)
    assert along[0] < 0.4  # a fan that is fixed in advance stays above 0.9
    assert np.diff(along).max() < 0.3


def test_improve_beats_an_undertrained_baseline_and_documents_its_columns(tmp_path):
    baseline = ps.train(
        factories.regression(), {"a": 3, "b": 1}, method="weighted-sum", **TRAIN | {"steps": 8}, device="cpu"
    )
    torch.save(
        {"epoch": 1, "state_dict": {f"module.{k}": v for k, v in baseline.model.state_dict().items()}},
        tmp_path / "b.pt",
    )
    front = sweep(job("regression", rays=3, train=TRAIN), tmp_path / "out", baseline=tmp_path / "b.pt")
    assert front.baseline["val"] == pytest.approx(baseline.val)
    assert front.trials["beats_baseline"].all()
    row = front.pick()
    assert row["reference_a"] == pytest.approx(baseline.val["a"])
    assert row["low_test_a"] < row["change_test_a"] == pytest.approx(row["test_a"] - baseline.test["a"])
    assert row["change_test_a"] < row["high_test_a"] < 0

    problem = factories.regression()  # the interval agrees with the paired normal one
    (x, y), model = problem.test, front.model(row["trial"])
    paired = ((model(x) - y).square() - (baseline.model(x) - y).square())[:, 0].detach()
    assert row["high_test_a"] - row["low_test_a"] == pytest.approx(
        2 * 1.96 * paired.std().item() / len(x) ** 0.5, rel=0.2
    )

    manual = (ROOT / "docs/results.md").read_text()
    for column in front.trials:
        assert f"`{re.sub('_(a|b|mae|threads)$', '_NAME', re.sub('_(val|test)_', '_SPLIT_', column))}`" in manual


def test_improve_says_when_nothing_is_better(front, tmp_path):
    values = job("shifted_vlmop2", rays=3)
    sweep(values, tmp_path / "first", {"train.steps": 300, "placement": "even"})
    on_front = sweep(values, tmp_path / "again", baseline=f"{tmp_path}/first:1")
    assert not on_front.trials["beats_baseline"].any()
    assert "None is better than the baseline" in " ".join(summary.sentences(on_front))
    plain = job("regression", rays=3, train=TRAIN | {"steps": 1, "lr": 1e-5})
    problem = factories.regression()
    problem.train = problem.val
    near = ps.train(problem, {"a": 1, "b": 1}, **TRAIN, device="cpu").model.state_dict()
    assert not sweep(plain, tmp_path / "noise", baseline=near).trials["beyond_noise"].any()


def test_weights_that_do_not_fit_are_named(tmp_path):
    state = factories.regression(width=2).model().state_dict()
    state["extra"] = state.pop("5.bias")
    with pytest.raises(ps.InputError, match=r"(?s)Missing: 5.bias.*Not in the model: extra.*0.weight is \(8, 6\)"):
        sweep(job("regression"), tmp_path / "out", baseline=state)
    torch.save(factories.regression().model(), tmp_path / "whole.pt")
    with pytest.raises(ps.InputError, match="pickled objects are never loaded"):
        ps.improve(job("regression"), tmp_path / "whole.pt")
