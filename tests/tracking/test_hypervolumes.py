"""What MLflow shows for several sweeps, in a store of this process."""

import json
import math
import shutil

import pytest
from mlflow import MlflowClient

import paretosweep as ps
from paretosweep.results.exports import write_exports
from paretosweep.tracking.client import RECORD_TAG, SWEEP_TAG
from paretosweep.tracking.runs import Runs
from tests.conftest import ROOT
from tests.synthetic import synthetic_sweep


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


def log(front, uri):
    runs = Runs(front.records.folder.root, uri, lambda **_: None)
    runs.add_all()
    runs.finish()
    return runs


def shown(runs):
    return runs.client.get_run(runs.parent).data


def children(runs):
    return runs.client.search_runs([runs.experiment.id], f"tags.`mlflow.parentRunId` = '{runs.parent}'")


def test_hypervolumes_are_those_of_compare_and_names_differ(uri, tmp_path):
    fronts = [
        synthetic_sweep(tmp_path / "a/run", trials=4),
        synthetic_sweep(tmp_path / "b/run", trials=4, handicap=0.2, splits=("val", "test")),
        synthetic_sweep(tmp_path / "both", trials=8, seeds=2, method=["mgda", "weighted-sum"], handicap=0.1),
    ]
    logged = [log(front, uri) for front in fronts]
    comparison = ps.compare(*fronts)
    for front, runs in zip(fronts, logged, strict=True):
        rows = comparison.table[comparison.table["sweep"] == front.records.folder.label]
        expected = rows.iloc[0][["hypervolume", "test_hypervolume"]].to_dict()
        if len(rows) > 1:
            expected |= {f"hypervolume_{row.method}": row.hypervolume for row in rows.itertuples()}
        data = shown(runs)
        assert {name: value for name, value in data.metrics.items() if "volume" in name} == pytest.approx(expected)
        assert json.loads(data.tags["worst"]) == comparison.worst
        assert data.tags["same_data"] == str(rows["same_data"].iloc[0]).lower()

    names = [run.info.run_name for run in logged[0].client.search_runs([logged[0].experiment.id])]
    assert len(set(names)) == len(names) == 19
    assert "both · mgda, weighted-sum · seeds 0-1" in names
    assert "trial 3 · both · weighted-sum · seed 1 · equal weights" in names

    other_axes = log(synthetic_sweep(tmp_path / "rates", trials=2, front={"accuracy": "max", "gap": "min"}), uri)
    assert "hypervolume" not in shown(other_axes).metrics
    assert any(name.startswith("hypervolume_over_accuracy_gap") for name in shown(other_axes).metrics)


def test_a_sweep_whose_artifacts_are_lost_is_not_ranked(uri, tmp_path):
    lost = log(synthetic_sweep(tmp_path / "lost", name="lost", trials=2), uri)
    shutil.rmtree(lost.client.get_run(lost.parent).info.artifact_uri.removeprefix("file://"))
    later = log(synthetic_sweep(tmp_path / "later", name="lost", trials=2, handicap=0.5), uri)
    assert math.isnan(shown(lost).metrics["hypervolume"])
    assert shown(later).metrics["hypervolume"] > 0


def test_the_baseline_is_one_run_beside_the_trials(uri, tmp_path):
    baseline = {"val": 0.9, "test": 0.8}
    front = synthetic_sweep(tmp_path / "tuned", name="improve", trials=2, baseline=baseline, splits=tuple(baseline))
    log(front, uri)
    (run,) = [run for run in children(log(front, uri)) if run.data.params["role"] == "baseline"]
    assert (run.info.run_name, run.info.status) == ("baseline · tuned", "FINISHED")
    assert (run.data.metrics["val_error"], run.data.metrics["test_error"]) == (0.9, 0.8)


def test_runs_of_the_last_release_are_kept_renamed_and_scored_again(uri, tmp_path):
    front = ps.load(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "old"))
    write_exports(front)
    client = MlflowClient(uri)
    experiment = client.create_experiment("stored", str(tmp_path / "artifacts"))
    tags = {SWEEP_TAG: front.header.id}
    parent = client.create_run(experiment, tags=tags | {"folder": "old"}, run_name="stored").info.run_id
    for name in ("hypervolume", "own_hypervolume"):
        client.log_metric(parent, name, 99, step=3)
    for number, name in enumerate(["trial 0", "my favourite"]):
        own = {RECORD_TAG: front.by_number[number].uid, "mlflow.parentRunId": parent}
        client.set_terminated(client.create_run(experiment, tags=tags | own, run_name=name).info.run_id)

    runs = log(front, uri)
    assert (runs.parent, client.get_run(parent).info.run_name) == (parent, "old · xwc-mgda · seed 0")
    assert shown(runs).metrics["hypervolume"] == pytest.approx(front.hypervolume)
    assert math.isnan(shown(runs).metrics["own_hypervolume"])
    names = sorted(run.info.run_name[:13] for run in children(runs) if run.data.tags["sweep"] == "old")
    assert names == ["my favourite", "trial 0 · old", "trial 2 · old"]
