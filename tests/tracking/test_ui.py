"""The steps of docs/mlflow.md, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

import paretosweep as ps
from paretosweep.api.sweeps import sync
from tests import services
from tests.conftest import command, job
from tests.simulation import sweep

PATIENT = {"timeout": 60_000}


def plotted_points(page):
    """Selects all listed runs, and compares them in the scatter plot."""
    page.get_by_role("checkbox", name="Select all runs").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_role("tab", name="Scatter Plot").click()
    for axis, name in (("x", "val_a"), ("y", "val_b")):
        page.locator(f"#{axis}-axis-selector").click()
        page.get_by_role("option", name=name, exact=True).click()
    plot = page.locator("[role=tabpanel]:visible .js-plotly-plot")
    return sorted(plot.evaluate("plot => plot.data.flatMap(t => t.x.map((x, i) => [x, t.y[i]]))"))


def test_the_manuals_steps_in_the_mlflow_ui(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep(job(rays=4), "first")
    sweep(job(rays=2, method="weighted-sum"), "worse", {"train.steps": 1})
    first = sync("first")
    worse = sync("worse")

    port = services.free_port()
    with services.running(command("ui", tmp_path / "first", "--port", port), port, cwd="/") as server:
        listening = [
            s.laddr.ip for member in services.family(server) for s in member.net_connections() if s.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        address = re.search(r"MLflow is at (\S+)", server.output())[1]
        page.goto(address)
        trials = page.get_by_role("link", name=re.compile(r"^trial \d"))
        expect(trials).to_have_count(4, **PATIENT)
        expect(page.get_by_role("link", name="Runs", exact=True)).to_be_visible()
        assert plotted_points(page) == [pytest.approx(pair) for pair in first.table[["val_a", "val_b"]].to_numpy()]

        page.goto(address)
        page.get_by_role("button", name="Trials of first").click()
        page.get_by_text("All sweeps").click()
        expect(trials).to_have_count(0, **PATIENT)
        for place, row in enumerate(ps.compare(first, worse).table.itertuples()):
            cells = page.locator(f".ag-row[row-index='{place}']")
            expect(cells.get_by_role("link").first).to_have_text(f"{row.sweep} · {row.method} · seed 0", **PATIENT)
            shown = cells.locator("[col-id*='hypervolume']").text_content()
            assert float(shown) == pytest.approx(row.hypervolume)

        page.get_by_role("link", name="first · xwc-mgda").click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").click()
        expect(page.frame_locator("iframe").locator("#chosen")).to_have_text(f"Trial {first.pick().trial}", **PATIENT)

        page.goto(address)
        search = page.get_by_placeholder("metrics.rmse")
        expect(search).to_have_value("tags.sweep = 'first'", **PATIENT)
        search.fill("tags.on_front = 'true'")
        search.press("Enter")
        expect(trials).to_have_count(len(first.table) + len(worse.table), **PATIENT)
