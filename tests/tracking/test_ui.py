"""The MLflow UI, in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from paretosweep.api.sweeps import sync
from tests import services
from tests.conftest import command, job
from tests.simulation import sweep


def test_the_mlflow_ui_shows_child_runs_and_their_front(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep(job(rays=4), "first")
    sweep(job(rays=2), "worse", {"train.steps": 1})
    first = sync("first")
    worse = sync("worse")
    _, parents, _ = services.mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db")
    ours, theirs = (
        next(run for run in parents if run.info.run_id == front.mlflow["parent"]) for front in (first, worse)
    )
    assert ours.data.tags["worst"] == theirs.data.tags["worst"]  # so that their hypervolumes compare
    assert ours.data.metrics["hypervolume"] > theirs.data.metrics["hypervolume"]

    port = services.free_port()
    experiment = first.mlflow["experiment"]
    with services.running(command("ui", tmp_path / "first", "--port", port), port, cwd="/") as server:
        listening = [
            s.laddr.ip for member in services.family(server) for s in member.net_connections() if s.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        home = f"http://127.0.0.1:{port}/#"
        page.goto(f"{home}/experiments/{experiment}/runs/{first.mlflow['parent']}")
        expect(page.get_by_text("trial 3").first).to_be_visible(timeout=60_000)
        page.goto(f"{home}/experiments/{experiment}/runs/{first.mlflow['parent']}/artifacts")
        expect(page.get_by_text("front.parquet").first).to_be_visible(timeout=60_000)

        ids = first.table["mlflow_run_id"].tolist()
        page.goto(f'{home}/compare-runs?runs={json.dumps(ids)}&experiments=["{experiment}"]')
        page.get_by_role("tab", name="Scatter Plot").click()
        for axis, name in (("x", "val_a"), ("y", "val_b")):
            page.locator(f"#{axis}-axis-selector").click()
            page.get_by_role("option", name=name, exact=True).click()
        drawn = page.locator("[role=tabpanel]:visible .js-plotly-plot").evaluate(
            "plot => plot.data.flatMap(t => t.x.map((x, i) => [x, t.y[i]]))"
        )
        assert sorted(drawn) == [pytest.approx(pair) for pair in first.table[["val_a", "val_b"]].to_numpy()]
