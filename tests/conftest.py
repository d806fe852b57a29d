import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
FACTORIES = Path(__file__).with_name("factories.py")
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "AWS_EC2_METADATA_DISABLED": "true"}
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):  # tests must not reach a developer's own servers
    os.environ.pop(name, None)
torch.set_num_threads(1)


def job(factory="bowls", args=None, **sections):
    """A job for one of the problems in factories.py."""
    train = {"steps": 60, "optimizer": "sgd", "lr": 0.3}
    return {
        "name": "test",
        "problem": {"factory": f"{FACTORIES}:{factory}", "args": args or {}},
        "train": train,
    } | sections


MINIBATCHES = {"steps": 120, "batch_size": 64, "lr": 0.02}
REGRESSION = job("regression", {"norm": True, "frozen": True}, rays=5, train=MINIBATCHES)


def inline(values):
    """The job in this process, and without MLflow."""
    return {"executor": "inline", "mlflow": {"enabled": False}} | values


def write_job(folder, values, name="job.yaml"):
    (folder / name).write_text(json.dumps(values))
    return folder / name


def command(*arguments):
    return [sys.executable, "-m", "paretosweep", *map(str, arguments)]


def process(*arguments, cwd, code=0, env=None):
    """The command line in a process of its own."""
    done = subprocess.run(command(*arguments), cwd=cwd, capture_output=True, text=True, env=env, timeout=240)
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command line in this process: what it printed, once it has ended with `code`."""
    from paretosweep.cli import main

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["paretosweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code or 0) == code, printed.out + printed.err
        return printed.err if code else printed.out

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("PARETOSWEEP_DATA", ROOT / "jobs/data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets, in jobs/data or PARETOSWEEP_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def front(tmp_path_factory):
    """A finished sweep of REGRESSION, for tests that only read it."""
    from tests.simulation import sweep

    return sweep(REGRESSION, tmp_path_factory.mktemp("sweep"))


@pytest.fixture
def page():
    """A page in headless Chromium, which reaches nothing but files and loopback."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(60_000)
        page.route(lambda url: url.startswith("http") and "//127.0.0.1:" not in url, lambda route: route.abort())
        yield page
