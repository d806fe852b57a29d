"""Keeps the hypervolumes of an experiment's sweeps equal to what `compare` gives for them together.

The sweeps are read from their runs' artifacts, since their folders may lie on other machines.
"""

import hashlib
import json
import math
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from mlflow.exceptions import MlflowException

from paretosweep.front.table import Axes
from paretosweep.results.scores import common_worst, comparable, method_scores
from paretosweep.results.sweep import SweepResults
from paretosweep.store.fingerprints import Fingerprint, data_differences
from paretosweep.tracking.client import Experiment, safe_name

AXES_TAG = "paretosweep.axes"
SUFFIX_TAG = "paretosweep.suffix"
DATA_ARTIFACT = "data.json"
_HYPERVOLUME = re.compile("(test_|own_|live_)?hypervolume")  # stores may hold own_ and live_, which rank wrongly


@dataclass(frozen=True)
class LoggedSweep:
    trials: pd.DataFrame
    given_worst: dict[str, float]
    data: Fingerprint | None


def log_hypervolumes(experiment: Experiment, run_id: str, sweep: SweepResults, heartbeat: Callable[[], None]) -> None:
    """Score this sweep, and again the others over the same axes, whose reference point it may have moved."""
    axes = sweep.axes
    digest = hashlib.sha256(json.dumps(sorted(axes.directions.items())).encode()).hexdigest()[:16]
    suffix = _suffix(experiment, axes, digest)
    experiment.log(run_id, tags={AXES_TAG: digest, SUFFIX_TAG: suffix})
    sweeps: dict[str, LoggedSweep | None] = {}
    sweeps[run_id] = LoggedSweep(sweep.trials, sweep.header.job["worst"], sweep.info.data)
    scored: set[str] = set()
    while True:  # until no other sweep has finished meanwhile
        runs = sorted(experiment.runs_tagged(AXES_TAG, digest), key=lambda run: run.info.start_time)
        ids = [run.info.run_id for run in runs]
        if scored.issuperset(ids):
            return
        for other in set(ids) - sweeps.keys():
            sweeps[other] = _download(experiment, other)
            heartbeat()
        _score(experiment, axes, [(run, sweeps[run.info.run_id]) for run in runs], suffix, heartbeat)
        scored.update(ids)


def _suffix(experiment: Experiment, axes: Axes, digest: str) -> str:
    """Volumes over other axes than those of the experiment's first sweep must not share a column with its."""
    tagged = [run.data.tags for run in experiment.parent_runs() if AXES_TAG in run.data.tags]
    alike = [tags for tags in tagged if tags[AXES_TAG] == digest]
    if alike:
        return alike[0].get(SUFFIX_TAG, "")
    return f"_over_{'_'.join(sorted(axes.names))}_{digest[:4]}" if tagged else ""


def _download(experiment: Experiment, run_id: str) -> LoggedSweep | None:
    """None if its artifacts are out of reach."""
    with tempfile.TemporaryDirectory() as folder:

        def fetch(name: str) -> Path:
            return Path(experiment.client.download_artifacts(run_id, name, folder))

        try:
            has_data = any(file.path == DATA_ARTIFACT for file in experiment.client.list_artifacts(run_id))
            return LoggedSweep(
                trials=pd.read_parquet(fetch("trials.parquet")),
                given_worst=yaml.safe_load(fetch("job.yaml").read_bytes())["worst"],
                data=json.loads(fetch(DATA_ARTIFACT).read_bytes()) if has_data else None,
            )
        except (MlflowException, OSError):
            return None


def _score(
    experiment: Experiment,
    axes: Axes,
    runs: list[tuple[Any, LoggedSweep | None]],
    suffix: str,
    heartbeat: Callable[[], None],
) -> None:
    known = [sweep for _, sweep in runs if sweep is not None]
    worst = common_worst(axes, [sweep.trials for sweep in known], [sweep.given_worst for sweep in known])
    worst_tag = json.dumps(worst, sort_keys=True)
    first_data = next(sweep.data for sweep in known if sweep.data is not None)
    for run, sweep in runs:
        if sweep is None and run.data.tags.get("worst") == worst_tag:
            continue
        values = {} if sweep is None else _metrics(axes, sweep.trials, worst, suffix)
        _replace_hypervolumes(experiment, run, values)
        tags = {"worst": worst_tag}
        if sweep is not None and sweep.data is not None:
            tags["same_data"] = str(not data_differences(first_data, sweep.data)).lower()
        if not tags.items() <= run.data.tags.items():
            experiment.log(run.info.run_id, tags=tags)
        heartbeat()


def _metrics(axes: Axes, trials: pd.DataFrame, worst: dict[str, float], suffix: str) -> dict[str, float]:
    """A sweep of several methods has a value for each, and stands in the common column with its best."""
    by_method = {method: method_scores(axes, rows, worst) for method, rows in comparable(trials).groupby("method")}
    best = max(by_method.values(), key=lambda scores: scores["hypervolume"])
    values = {name: best[name] for name in ("hypervolume", "test_hypervolume")}
    if len(by_method) > 1:
        values |= {f"hypervolume_{method}": scores["hypervolume"] for method, scores in by_method.items()}
    return {safe_name(name + suffix): value for name, value in values.items() if math.isfinite(value)}


def _replace_hypervolumes(experiment: Experiment, run: Any, values: dict[str, float]) -> None:
    """MLflow shows a metric's newest value at its last step, and cannot delete one. So a stale one becomes NaN."""
    stale = {
        name: math.nan for name, value in run.data.metrics.items() if _HYPERVOLUME.match(name) and not math.isnan(value)
    }
    for name, value in (stale | values).items():
        if run.data.metrics.get(name) != value:
            history = experiment.client.get_metric_history(run.info.run_id, name)
            last_step = max((point.step for point in history), default=0)
            experiment.client.log_metric(run.info.run_id, name, value, step=last_step)
