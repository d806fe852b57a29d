"""The report and the MLflow UI, in headless Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from paretosweep.sweep import api
from tests import services
from tests.conftest import command, job
from tests.simulation import sweep
from tests.test_sweep import runs

NAMES = ["<b>x</b>", "=1+1</script>"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(60_000)
        page.route(lambda url: url.startswith("http") and "//127.0.0.1:" not in url, lambda route: route.abort())
        yield page


@pytest.mark.parametrize("names", [NAMES, [*NAMES, "c"]], ids=["two", "three"])
def test_the_report_works_offline_and_names_stay_text(names, page, tmp_path):
    front, requests, errors = sweep(job(args={"names": names}, rays=5), tmp_path / "my sweep"), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "my sweep/report.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    point = page.locator("#front .scatterlayer .point").first
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    row, label = front.table.iloc[0], page.locator("#front .hovertext")
    expect(label).to_contain_text(f"<b>x</b>: {row['val_<b>x</b>']:.4g}")
    expect(label).to_contain_text(f"paretosweep pick '{tmp_path}/my sweep' --trial {row['trial']} --save")
    point.click(force=True)
    expect(page.locator("#command")).to_contain_text(f"--trial {row['trial']} ")
    assert "val =1+1</script>" in page.locator("th").all_text_contents()
    assert (page.locator("b").count(), errors) == (0, [])
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_the_mlflow_ui_shows_child_runs_and_their_front(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep(job(rays=4), "first")
    sweep(job(rays=2), "worse", {"train.steps": 1})
    first, worse = api.sync("first"), api.sync("worse")
    _, parents, _ = runs(f"sqlite:///{tmp_path}/mlflow.db")
    ours, theirs = (
        next(run for run in parents if run.info.run_id == front.mlflow["parent"]) for front in (first, worse)
    )
    assert ours.data.tags["worst"] == theirs.data.tags["worst"]  # so that their hypervolumes compare
    assert ours.data.metrics["hypervolume"] > theirs.data.metrics["hypervolume"]

    port, experiment = services.free_port(), first.mlflow["experiment"]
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
