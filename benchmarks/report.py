"""How long the report takes to answer a filter, with 1,000 trials.

python -m benchmarks.report

The time runs from a typed limit to the next frame, with the certified choice, the plots and the table drawn anew.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.common import show
from paretosweep.results.report import sweep_report
from tests.results.browsing import open_report, type_bound
from tests.synthetic import synthetic_sweep

TRIALS = 1000
LIMITS = np.random.default_rng(0).uniform(0.3, 0.95, 30).round(3).tolist()
# Two more frames are awaited, so that the time includes painting the first.
TYPE_LIMIT = """async limit => {
    const frame = () => new Promise(requestAnimationFrame);
    const input = document.querySelector(".bound input");
    const began = performance.now();
    input.value = limit;
    input.dispatchEvent(new Event("input"));
    await frame();
    await frame();
    await frame();
    return performance.now() - began;
}"""


def browser_seconds():
    """The CPU time of all its processes, which a busy machine does not distort."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure(browser, objectives, folder):
    names = [f"loss_{i}" for i in range(objectives)]
    front = synthetic_sweep(folder, names, TRIALS)
    began = time.process_time()
    sweep_report(front)
    writing = time.process_time() - began

    page = browser.new_page(viewport={"width": 1366, "height": 900})
    began = time.perf_counter()
    _, errors = open_report(page, front)
    opening = time.perf_counter() - began
    type_bound(page, names[0], "<=", 1)
    page.locator("#explorer").evaluate("explorer => explorer.scrollIntoView()")
    began = browser_seconds()
    times = [page.evaluate(TYPE_LIMIT, limit) for limit in LIMITS]
    cpu = (browser_seconds() - began) / len(LIMITS)
    page.close()
    assert not errors, errors
    return {
        "objectives": objectives,
        "filter, median ms": float(np.median(times)),
        "slowest ms": float(max(times)),
        "browser's CPU ms": 1000 * cpu,
        "opening s": opening,
        "writing, CPU s": writing,
        "MB": Path(folder, "report.html").stat().st_size / 1e6,
    }


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as root:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        rows = [measure(browser, objectives, Path(root, str(objectives))) for objectives in (2, 4, 14)]
    show(f"The report with {TRIALS:,} trials, over {len(LIMITS)} limits", rows)
