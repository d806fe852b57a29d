"""Keeps the `hypervolume` of an experiment's sweeps comparable, by scoring all against one reference point."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from paretosweep.front.indicators import hypervolume
from paretosweep.front.table import Axes
from paretosweep.results.sweep import SweepResults
from paretosweep.tracking.client import Experiment

AXES_TAG = "paretosweep.axes"
OWN_WORST_TAG = "paretosweep.worst"
FRONT_ARTIFACT = "front.json"


def log_hypervolumes(experiment: Experiment, run_id: str, sweep: SweepResults, heartbeat: Callable[[], None]) -> None:
    """Log this sweep's curve. Earlier sweeps over the same axes are scored again if the reference point has moved."""
    axes = sweep.axes
    axes_digest = hashlib.sha256(json.dumps(sorted(axes.directions.items())).encode()).hexdigest()[:16]
    experiment.log(run_id, tags={AXES_TAG: axes_digest, OWN_WORST_TAG: json.dumps(sweep.worst)})
    runs = list(experiment.runs_tagged(AXES_TAG, axes_digest))
    common = np.max([axes.point(json.loads(run.data.tags[OWN_WORST_TAG])) for run in runs], axis=0)
    worst = dict(sorted(zip(axes.names, (common * axes.signs).tolist(), strict=True)))
    tags = {"worst": json.dumps(worst)}

    history = axes.history(sweep.trials, worst)
    experiment.log(run_id, [("hypervolume", row.hypervolume, row.trials) for row in history.itertuples()], tags=tags)
    for run in runs:
        if run.info.run_id != run_id and run.data.tags.get("worst") != tags["worst"]:
            with contextlib.suppress(MlflowException, OSError):  # its artifacts may be out of reach
                volume = hypervolume(_stored_front(experiment, run, axes), common)
                experiment.log(run.info.run_id, [("hypervolume", volume, int(run.data.metrics["trials"]))], tags=tags)
            heartbeat()


def _stored_front(experiment: Experiment, run: Any, axes: Axes) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        path = experiment.client.download_artifacts(run.info.run_id, FRONT_ARTIFACT, folder)
        return axes.points(pd.DataFrame(json.loads(Path(path).read_text())))
