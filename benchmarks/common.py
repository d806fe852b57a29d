"""The benchmarks' problems and helpers. Data is read from the folders that two variables name."""

import os
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

from paretosweep.job.reading import read_job
from paretosweep.job.yaml_text import to_yaml
from paretosweep.problems import BUILT_IN

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("PARETOSWEEP_DATA", ROOT / "jobs/data")).resolve()
FASHION = os.environ.get("FASHION_MNIST")  # downloaded if this is not set


def fashion(items=2, width=8):
    return {
        "factory": "multi_fashion",
        "args": {"path": FASHION, "model": "mlp", "width": width, "items": items},
    }


def _in_data(path):
    return str(DATA / path.removeprefix("data/"))


def table(job, **changes):
    """The problem of one of the jobs in jobs/, with its data in DATA."""
    problem = read_job(ROOT / f"jobs/{job}.yaml")[0].problem.model_dump()
    for key in problem["args"].keys() & {"path", "test"}:
        given = problem["args"][key]
        problem["args"][key] = _in_data(given) if isinstance(given, str) else list(map(_in_data, given))
    problem["args"] |= changes
    return problem


def adult():
    gap = {"kind": "parity", "target": "income", "group": "sex"}
    return table("adult", model="network", objectives={"error": {"kind": "binary", "target": "income"}, "gap": gap})


def build(problem):
    return pkgutil.resolve_name(BUILT_IN[problem["factory"]])(**problem["args"])


def command(*arguments, cwd=None):
    """Run the command line, and return its wall time."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "paretosweep", *map(str, arguments)], cwd=cwd, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began


def timed_sweep(job, folder, name, *arguments, verb="run"):
    """A sweep through the command line, with MLflow. Returns the front and the wall time."""
    import paretosweep as ps

    (Path(folder) / f"{name}.yaml").write_text(to_yaml(job))
    seconds = command(verb, f"{name}.yaml", "--out", name, *arguments, cwd=folder)
    return ps.load(Path(folder) / name), seconds


def show(title, rows):
    """Print dicts as a Markdown table."""
    print(f"\n{title}\n")
    columns = list(rows[0])
    for cells in (
        columns,
        ["---"] * len(columns),
        *([row.get(name, "") for name in columns] for row in rows),
    ):
        print("| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")
    sys.stdout.flush()
