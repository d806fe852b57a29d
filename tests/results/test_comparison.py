import json
import os

import pytest
from playwright.sync_api import expect

import paretosweep as ps
from tests.conftest import REGRESSION, job
from tests.results.browsing import dots, open_report
from tests.simulation import sweep
from tests.synthetic import synthetic_sweep


def test_compare(front, cli, tmp_path):
    sweep(REGRESSION | {"rays": 2, "method": ["weighted-sum", "mgda"]}, tmp_path / "rivals", {"train.steps": 10})
    sweep(REGRESSION | {"rays": 2}, tmp_path / "other-data", {"problem.args.seed": 1})
    result = json.loads(cli("compare", front.records.folder.root, "rivals", "other-data", "--json"))
    rows = {(os.path.basename(row["sweep"]), row["method"]): row for row in result["sweeps"]}
    ours = rows[os.path.basename(front.records.folder.root), "xwc-mgda"]
    assert ours["hypervolume"] == pytest.approx(front.axes.hypervolume(front.trials, result["worst"]))
    assert ours["hypervolume"] > rows["rivals", "mgda"]["hypervolume"] > 0
    assert [key for key, row in rows.items() if not row["same_data"]] == [("other-data", "xwc-mgda")]
    sweep(job(args={"names": "ac"}, rays=1), tmp_path / "unlike")
    assert "different objectives" in cli("compare", "rivals", "unlike", code=2)


def test_the_page_names_the_leader_and_each_models_sweep(page, tmp_path):
    good = synthetic_sweep(tmp_path / "good", trials=6)
    poor = synthetic_sweep(tmp_path / "poor", trials=6, handicap=0.1)
    ps.compare(poor, good).report(tmp_path / "good/comparison.html")
    requests, errors = open_report(page, good, "comparison.html")
    expect(page.locator("#answer")).to_contain_text("good (xwc-mgda) has the largest hypervolume")
    expect(page.locator("#answer")).to_contain_text("may be luck")
    assert len(dots(page, "#front .front")) == len(good.table) + len(poor.table)
    page.locator("#models tbody tr", has_text="poor").first.click()
    expect(page.locator("#command")).to_contain_text(f"pick poor --trial {poor.table['trial'][0]} ")
    assert (len(requests), errors) == (1, [])
    assert str(tmp_path) not in page.content()
