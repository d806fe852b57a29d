import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
PROBLEMS = Path(__file__).with_name("factories.py")
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ |= {"RAY_worker_niceness": "0"}  # or tests that run side by side would starve Ray's workers
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):  # tests must not reach a developer's own servers
    os.environ.pop(name, None)
torch.set_num_threads(1)


def job(factory="bowls", args=None, **sections):
    """A job for one of the problems in factories.py."""
    train = {"steps": 60, "optimizer": "sgd", "lr": 0.3}
    return {
        "name": "test",
        "problem": {"factory": f"{PROBLEMS}:{factory}", "args": args or {}},
        "train": train,
    } | sections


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
