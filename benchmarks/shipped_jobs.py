"""Every job in jobs/, as it is, through the command line with Ray and MLflow.

    python -m benchmarks.shipped_jobs [NAME ...] [--set KEY=VALUE]

lora.yaml needs a GPU. Without one, shorten it with --set.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import paretosweep as ps
from benchmarks import common, fine_tuning, table_data

JOBS = {path.stem: path.name for path in sorted(common.ROOT.glob("jobs/*.yaml"))} | {"template": "template/job.yaml"}


def lay_out(folder):
    """A copy of jobs/, with each job's data where it looks for it."""
    shutil.copytree(common.ROOT / "jobs", folder, ignore=shutil.ignore_patterns("data"))
    shutil.copytree(common.DATA, folder / "data")
    table_data.ranking(seed=0).rows.drop(columns="part").to_parquet(folder / "data/ranking/rank.parquet")
    fine_tuning.texts(folder / "data")


def run(name, folder, changes):
    if name == "multi_fashion" and common.FASHION:
        changes = [*changes, f"problem.args.path={common.FASHION}"]
    out = folder / "runs" / name
    seconds = common.command("run", JOBS[name], "--out", out, *(f"--set={change}" for change in changes), cwd=folder)
    front = ps.load(out)
    failed = int((front.trials["status"] == "failed").sum())
    return {"job": name, "trials": len(front.trials), "failed": failed, "on the front": len(front.table), "s": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=list(JOBS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary) / "jobs"
        lay_out(copy)
        common.show("The jobs in jobs/", [run(name, copy, options.set) for name in options.names or JOBS])
