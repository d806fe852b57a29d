"""Large tables through the command line, with Ray and MLflow: time, and the memory of all processes."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import paretosweep as ps
from benchmarks import common, table_data
from paretosweep.job.yaml_text import to_yaml

COLUMNS = 50
SECONDS_BETWEEN_SAMPLES = 0.5


def write_table(rows, path):
    """Every feature bears on the label, and 12 of them not linearly, so the trees use all their rounds."""
    generator = np.random.default_rng(0)
    group = generator.random(rows) < 0.3
    x = generator.normal(size=(rows, COLUMNS - 2))
    x[:, :6] += 0.5 * group[:, None]
    logits = 0.2 * x.sum(axis=1) + (x[:, :6] * np.sin(x[:, 6:12])).sum(axis=1)
    label = generator.logistic(size=rows) < logits
    pd.DataFrame(x).add_prefix("x").assign(label=label, group=group).to_parquet(path)


def measure(*arguments, cwd):
    """The wall time, the CPU time and the peak proportional set size of a command and its children."""
    began = time.perf_counter()
    cpu_before = table_data.cpu_seconds()
    peak = 0
    with psutil.Popen([sys.executable, "-m", "paretosweep", *arguments], cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in [process, *process.children(True)]))
            time.sleep(SECONDS_BETWEEN_SAMPLES)
    if process.returncode:
        raise RuntimeError(f"{arguments[0]} failed")
    return {"s": time.perf_counter() - began, "CPU s": table_data.cpu_seconds() - cpu_before, "peak MiB": peak >> 20}


def scale(rows, folder):
    folder = Path(folder, str(rows))
    folder.mkdir()
    write_table(rows, folder / "table.parquet")
    objectives = {
        "error": {"kind": "binary", "target": "label"},
        "gap": {"kind": "parity", "target": "label", "group": "group"},
    }
    job = {"problem": {"factory": "table", "args": {"path": "table.parquet", "objectives": objectives}}}
    (folder / "job.yaml").write_text(to_yaml(job))
    results = [
        {"command": "run"} | measure("run", "job.yaml", "--out", "sweep", cwd=folder),
        {"command": "predict"} | measure("predict", "sweep", "table.parquet", "--out", "scores.parquet", cwd=folder),
    ]
    front = ps.load(folder / "sweep")
    accuracy = front.pick(best="accuracy")["test_accuracy"]
    title = f"{rows:,} rows by {COLUMNS} columns, default job: {len(front.table)} models, best accuracy {accuracy:.4f}"
    common.show(title, results)
