"""What a sweep costs beyond its training.

python -m benchmarks.overhead [start] [many] [busy] [large]
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import nn

import paretosweep as ps
from benchmarks import common
from paretosweep.job.yaml_text import to_yaml

TRIVIAL = {"problem": "vlmop2", "placement": "even", "train": {"steps": 1, "optimizer": "sgd", "lr": 0.1}}


def bare_tune_seconds(folder):
    script = Path(__file__).with_name("bare_tune.py")
    began = time.perf_counter()
    subprocess.run([sys.executable, script], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def sweep_seconds(folder, **keys):
    _, seconds = common.timed_sweep(TRIVIAL | {"rays": 16} | keys, folder, "sweep")
    return seconds


def start(folder):
    """Each run has a new folder, and so creates its MLflow store."""
    without_mlflow = {"mlflow": {"enabled": False}}
    contenders = {
        "bare Ray Tune script": bare_tune_seconds,
        "Ray": sweep_seconds,
        "inline": functools.partial(sweep_seconds, executor="inline"),
        "Ray, no MLflow": functools.partial(sweep_seconds, **without_mlflow),
        "inline, no MLflow": functools.partial(sweep_seconds, executor="inline", **without_mlflow),
        "--help": lambda _: common.command("--help"),
    }
    seconds = {name: [] for name in contenders}
    for _ in range(3):
        for name, run in contenders.items():
            seconds[name].append(run(tempfile.mkdtemp(dir=folder)))
    common.show("16 trivial trials: seconds, median of 3", [{name: np.median(s) for name, s in seconds.items()}])


def many(folder):
    few = common.timed_sweep(TRIVIAL | {"rays": 2}, tempfile.mkdtemp(dir=folder), "few")[1]
    front, seconds = common.timed_sweep(TRIVIAL | {"rays": 1000}, folder, "many")
    ends = np.sort([trial.finished_at for trial in front.by_number.values()])
    row = {
        "ms a trial beyond start-up": seconds - few,
        "first hundred": 10 * (ends[110] - ends[10]),
        "last hundred": 10 * (ends[-1] - ends[-101]),
    }
    common.show("1,000 trivial trials, with MLflow on SQLite", [row])
    commands = (["show", "many"], ["pick", "many"], ["export", "many", "x.csv", "--all"])
    common.show(
        "Reading them, s",
        [{words[0]: np.median([common.command(*words, cwd=folder) for _ in range(3)]) for words in commands}],
    )


def busy(folder):
    problem = {"factory": f"{common.ROOT}/tests/factories.py:regression", "args": {"pause": 0.04}}
    front, _ = common.timed_sweep(
        {"problem": problem, "rays": 8, "placement": "even", "train": {"steps": 100}}, folder, "busy"
    )
    trials = front.by_number.values()
    span = max(t.finished_at for t in trials) - min(t.finished_at - t.result.seconds for t in trials)
    row = {
        "s a trial": np.median([t.result.seconds for t in trials]),
        "fraction of time in trials": sum(t.result.seconds for t in trials) / (psutil.cpu_count() * span),
    }
    common.show("Workers after start-up", [row])


def large_problem():
    """A model of 200 MB, and 1 GB of data."""
    x = torch.randn(8192, 250 * 128).view(-1, 128)
    y = x[:, :2].clone()

    def model():
        return nn.Sequential(nn.Linear(128, 7008), nn.Linear(7008, 7008), nn.Linear(7008, 2))

    def losses(output, target):
        return dict(zip("ab", (output - target).square().mean(0), strict=True))

    # The rows are long sequences, of which the model reads the first step: it is the sizes that count here.
    x = x.view(8192, 250, 128)
    y = y.view(8192, 250, 2)[:, 0]
    return ps.Problem(model=lambda: FirstStep(model()), train=(x[256:], y[256:]), val=(x[:256], y[:256]), losses=losses)


class FirstStep(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x[:, 0])


def large(folder):
    job = {
        "problem": "benchmarks.overhead:large_problem",
        "rays": 10,
        "train": {"steps": 2, "batch_size": 16, "eval_batch_size": 512, "lr": 1e-5},
    }
    Path(folder, "large.yaml").write_text(to_yaml(job))
    environment = os.environ | {"PYTHONPATH": str(common.ROOT)}
    peaks = {}
    driver = psutil.Popen(
        [sys.executable, "-m", "paretosweep", "run", "large.yaml"],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
    )
    while driver.poll() is None:
        done = len(list(Path(folder).glob("runs/large/records/*.json")))
        memory = driver.memory_info()
        peaks[done] = max(peaks.get(done, 0), (memory.rss - memory.shared) >> 20)
        time.sleep(0.05)
    assert len(ps.load(Path(folder, "runs/large")).trials.query("status == 'finished'")) == 10
    common.show(
        "The driver's peak memory in MiB, without Ray's object store, by finished trials",
        [dict(sorted((str(k).zfill(2), v) for k, v in peaks.items()))],
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("start", "many", "busy", "large"):
        with tempfile.TemporaryDirectory() as folder:
            globals()[name](folder)
