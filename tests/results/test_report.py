"""The report, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.conftest import job
from tests.simulation import sweep

NAMES = ["<b>x</b>", "=1+1</script>"]


@pytest.mark.parametrize("names", [NAMES, [*NAMES, "c"]], ids=["two", "three"])
def test_the_report_works_offline_and_names_stay_text(names, page, tmp_path):
    front = sweep(job(args={"names": names}, rays=5), tmp_path / "my sweep")
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "my sweep/report.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    point = page.locator("#front .scatterlayer .point").first
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    row = front.table.iloc[0]
    label = page.locator("#front .hovertext")
    expect(label).to_contain_text(f"<b>x</b>: {row['val_<b>x</b>']:.4g}")
    expect(label).to_contain_text(f"paretosweep pick '{tmp_path}/my sweep' --trial {row['trial']} --save")
    point.click(force=True)
    expect(page.locator("#command")).to_contain_text(f"--trial {row['trial']} ")
    assert "val =1+1</script>" in page.locator("th").all_text_contents()
    assert (page.locator("b").count(), errors) == (0, [])
    assert all(url.startswith(("file:", "data:")) for url in requests)
