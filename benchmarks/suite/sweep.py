"""The library's own sweep, as a run."""

import tempfile

import numpy as np

import paretosweep as ps
from benchmarks.suite.rival import RAYS
from benchmarks.suite.training import COMMON


def default_sweep(name, names, train, scale, overrides):
    """Its values are in the plain units, whatever `scale` is. `pick` holds the default pick's on test."""
    job = {
        "name": name,
        "problem": {"factory": "benchmarks.suite.problems:build", "args": {"name": name, "scale": scale}},
        "rays": RAYS,
        "train": COMMON | train,
    }
    with tempfile.TemporaryDirectory() as folder:
        front = ps.run(job, f"{folder}/out", set={"executor": "inline", "mlflow.enabled": False} | overrides)
        finished = front.trials[front.trials["status"] == "finished"]
        pick = front.pick()
    units = np.ones(len(names))
    units[-1] = scale

    def values(rows, split):
        columns = [f"{split}_{objective}" for objective in names]
        return (rows[columns].to_numpy(float) / units).tolist()

    return {
        "val": values(finished, "val"),
        "test": values(finished, "test"),
        "steps": int(front.trials["steps"].sum()),
        "pick": values(pick, "test"),
    }
