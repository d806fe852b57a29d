"""Runs the demo job, and takes the manual's pictures of its report and of MLflow. It needs Chromium.

python -m benchmarks.pictures
"""

import contextlib
import io
import re
import shutil
import tempfile

from PIL import Image
from playwright.sync_api import sync_playwright

import paretosweep as ps
from benchmarks.common import ROOT
from tests import services
from tests.conftest import command
from tests.results.browsing import open_report, type_bound


def save(png, name):
    """With a palette, a picture takes half the room."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MEDIANCUT).save(ROOT / "docs" / name, optimize=True)


def report_pictures(browser, front):
    page = browser.new_page(viewport={"width": 1240, "height": 900})
    open_report(page, front)
    explorer = page.locator("#explorer").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1240, "height": explorer["y"] + explorer["height"] + 12}
    save(page.screenshot(clip=clip), "front.png")

    page.emulate_media(color_scheme="dark")
    page.locator("#x").select_option(label="left_accuracy")
    page.locator("#y").select_option(label="right_accuracy")
    page.get_by_label("Split").select_option("both")
    type_bound(page, "left_accuracy", ">=", 0.8)
    page.get_by_label("Goal").select_option(label="Highest right_accuracy")
    save(page.locator("#explorer").screenshot(), "bounds.png")


def mlflow_picture(browser, front):
    port = services.free_port()
    with services.running(command("ui", front.records.folder.root, "--port", port), port) as server:
        page = browser.new_page(viewport={"width": 1900, "height": 860})
        page.set_default_timeout(120_000)
        page.goto(re.search(r"MLflow is at (\S+)", server.output())[1])
        page.get_by_role("link", name="trial 0 ").wait_for()
        save(page.screenshot(clip={"x": 198, "y": 8, "width": 1210, "height": 720}), "mlflow.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        front = ps.run(
            ROOT / "jobs/digits.yaml", set={"executor": "inline", "mlflow.tracking_uri": "sqlite:///mlflow.db"}
        )
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            report_pictures(browser, front)
            mlflow_picture(browser, front)
