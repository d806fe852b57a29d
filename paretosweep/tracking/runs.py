"""A sweep's records as MLflow runs. Every write can be repeated without making a duplicate."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from paretosweep.job.keys import flatten
from paretosweep.results.sweep import SweepResults
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial, Values
from paretosweep.tracking.client import MAX_TAG, RECORD_TAG, SWEEP_TAG, Experiment, Point, milliseconds, safe_name
from paretosweep.tracking.hypervolumes import DATA_ARTIFACT, log_hypervolumes
from paretosweep.tracking.names import sweep_label, sweep_name, trial_name
from paretosweep.tracking.views import save_views

STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED", "running": "RUNNING"}
ARTIFACTS = {"front.parquet", "trials.parquet", "report.html", "job.yaml", "tuning.parquet", "optuna.db"}
LABEL_TAG = "sweep"
BASELINE = "baseline"  # in place of a trial's uid
SECONDS_BETWEEN_UPDATES = 2
UPDATE_TIME_FRACTION = 0.05


class Runs:
    """Runs are found by their tags, so what a killed driver left half written is completed.

    Args:
        answer: Tells the driver of new run ids; without any, that MLflow still makes progress.
    """

    def __init__(self, location: str, uri: str, answer: Callable[..., None]) -> None:
        self.records = Records(location)
        header = self.records.header()
        assert header is not None
        self.header = header
        self.answer = answer
        self.experiment = Experiment(uri, header.job)
        self.client = self.experiment.client
        self._trials: dict[int, Trial] = {}
        self._points = np.empty((0, len(header.axes.names)))
        self._next_update = 0.0

        runs = list(self.experiment.runs_tagged(SWEEP_TAG, header.id))
        children = {run.data.tags[RECORD_TAG]: run for run in runs if RECORD_TAG in run.data.tags}
        self._children = {uid: run.info for uid, run in children.items()}
        self._on_front_tags = {uid: run.data.tags.get("on_front") for uid, run in children.items()}
        self._unlabelled = {uid for uid, run in children.items() if LABEL_TAG not in run.data.tags}
        parent = next((run for run in runs if RECORD_TAG not in run.data.tags), None)
        self.label = self._find_label(parent)
        self.parent = self._open_parent(parent)
        save_views(self.experiment, header, self.label)
        answer(parent={"parent": self.parent, "experiment": self.experiment.id})

    def add_all(self) -> None:
        trials = self.records.trials()
        retried = self._children.keys() - {BASELINE, *(trial.uid for trial in trials)}
        for uid in retried:
            self.client.delete_run(self._children.pop(uid).run_id)
        if self.header.info.baseline:
            self._add_baseline(self.header.info.baseline)
        for trial in trials:
            self._add(trial)

    def add(self, number: int) -> None:
        trial = None if number in self._trials else self.records.trial(number)
        if trial is not None:
            self._add(trial)

    def update_front(self) -> None:
        """While the sweep runs. Its hypervolume waits for the end, since the reference point still moves."""
        began = time.monotonic()
        if not self._trials or began < self._next_update:
            return
        sweep = self._tag_front()
        self.experiment.log(self.parent, [("front_size", len(sweep.table), len(self._trials))])
        spent = time.monotonic() - began
        self._next_update = began + max(SECONDS_BETWEEN_UPDATES, spent / UPDATE_TIME_FRACTION)

    def finish(self) -> None:
        sweep = self._tag_front()
        step = len(self._trials)
        tuning = sweep.tuning or {"importances": {}, "best": {}}
        values = {"front_size": len(sweep.table), "trials": step}
        values |= {f"importance_{name}": value for name, value in tuning["importances"].items()}
        tags = {f"best.{safe_name(name)}": value for name, value in tuning["best"].items()}
        self.experiment.log(self.parent, [(name, value, step) for name, value in values.items()], tags=tags)
        self._log_artifacts(sweep)
        if len(sweep.table):
            self.experiment.log(self.parent, _progress(sweep))
            log_hypervolumes(self.experiment, self.parent, sweep, self.answer)
        self.client.set_terminated(self.parent, STATUS[sweep.header.state])

    def _find_label(self, parent: Any) -> str:
        if parent is not None and LABEL_TAG in parent.data.tags:
            return parent.data.tags[LABEL_TAG]
        taken = {run.data.tags.get(LABEL_TAG) for run in self.experiment.parent_runs()}
        return sweep_label(self.records.folder, self.header, taken)

    def _open_parent(self, run: Any) -> str:
        """A run that has only the job's name is renamed. Any other name stays, since the user may have given it."""
        header = self.header
        if run is None:
            started = milliseconds(header.started_at)
            run = self.client.create_run(self.experiment.id, started, {SWEEP_TAG: header.id}, header.job["name"])
        has_plain_name = run.info.run_name == header.job["name"]
        name = sweep_name(self.label, header) if has_plain_name else None
        self.client.update_run(run.info.run_id, "RUNNING", name)
        # A parameter cannot change, so a later run's rays or resources show only in job.yaml.
        given = {name: value for name, value in flatten(header.job).items() if value not in (None, [])}
        params = {name: value for name, value in given.items() if safe_name(name) not in run.data.params}
        tags = {"folder": self.records.folder.label, LABEL_TAG: self.label}
        self.experiment.log(run.info.run_id, params=params, tags=tags)
        return run.info.run_id

    def _add_baseline(self, values: dict[str, Values]) -> None:
        """With a trial's names for its values, so that it shows in their plots."""
        started = milliseconds(self.header.started_at)
        if BASELINE not in self._children:
            run = self.client.create_run(self.experiment.id, started, self._tags(BASELINE), f"baseline · {self.label}")
            self._children[BASELINE] = run.info
        child = self._children[BASELINE]
        if child.status == "RUNNING":
            points = [(f"{split}_{name}", value, 0) for split in values for name, value in values[split].items()]
            self.experiment.log(child.run_id, points, {"role": "baseline"}, when=self.header.started_at)
            self.client.set_terminated(child.run_id, "FINISHED", started)

    def _tags(self, uid: str) -> dict[str, str]:
        return {SWEEP_TAG: self.header.id, RECORD_TAG: uid, LABEL_TAG: self.label, "mlflow.parentRunId": self.parent}

    def _add(self, trial: Trial) -> None:
        point = self.header.axes.point(trial.result.val if trial.has_model else {})
        is_dominated = (self._points <= point).all(axis=1).any()
        self._points = np.vstack([self._points, point])
        if trial.uid not in self._children:
            self._create_child(trial, on_front=trial.has_model and not is_dominated)
        child = self._children[trial.uid]
        if trial.uid in self._unlabelled:
            if child.run_name == f"trial {trial.number}":
                self.client.update_run(child.run_id, name=trial_name(self.label, trial))
            self.client.set_tag(child.run_id, LABEL_TAG, self.label)
        if child.status == "RUNNING":
            self.experiment.log(child.run_id, _metrics(trial), _params(trial), when=trial.finished_at)
            status = "KILLED" if trial.result.pruned else STATUS[trial.result.status]
            self.client.set_terminated(child.run_id, status, milliseconds(trial.finished_at))
        self._trials[trial.number] = trial
        self.answer(runs={trial.uid: child.run_id})

    def _create_child(self, trial: Trial, on_front: bool) -> None:
        """`on_front` holds among the trials so far, which spares most runs a correction."""
        notes = {
            "error": trial.result.error,
            "parents": list(trial.spec.parents),
            "pruned": "true" if trial.result.pruned else None,
        }
        tags = {name: str(value)[:MAX_TAG] for name, value in notes.items() if value}
        tags |= self._tags(trial.uid)
        tags["on_front"] = str(on_front).lower()
        began = milliseconds(trial.finished_at - trial.result.seconds)
        run = self.client.create_run(self.experiment.id, began, tags, trial_name(self.label, trial))
        self._children[trial.uid] = run.info
        self._on_front_tags[trial.uid] = tags["on_front"]

    def _tag_front(self) -> SweepResults:
        sweep = SweepResults(self.records, list(self._trials.values()))
        for number, on_front in zip(sweep.trials["trial"], sweep.trials["on_front"], strict=True):
            uid = self._trials[number].uid
            tag = str(on_front).lower()
            if self._on_front_tags[uid] != tag:
                self.client.set_tag(self._children[uid].run_id, "on_front", tag)
                self._on_front_tags[uid] = tag
                self.answer()
        return sweep

    def _log_artifacts(self, sweep: SweepResults) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name in ARTIFACTS.intersection(self.records.folder.names()):
                Path(folder, name).write_bytes(self.records.folder.read(name))
            Path(folder, DATA_ARTIFACT).write_text(json.dumps(sweep.info.data))
            self.client.log_artifacts(self.parent, folder)


def _progress(sweep: SweepResults) -> list[Point]:
    """The hypervolume as trials finished, as a fraction of its last value.

    MLflow cannot replace a curve, so one in absolute terms would go stale when the reference point moves.
    """
    history = sweep.axes.history(sweep.trials, sweep.worst)
    fractions = history["hypervolume"] / history["hypervolume"].iloc[-1]
    return [("progress", fraction, int(count)) for count, fraction in zip(history["trials"], fractions, strict=True)]


def _params(trial: Trial) -> dict[str, Any]:
    spec = trial.spec
    params = {"trial": spec.number, "method": spec.method, "seed": spec.seed, "role": spec.role, **spec.hyperparameters}
    params |= {f"preference_{name}": value for name, value in spec.ray.preference.items()}
    params |= {f"reference_{name}": value for name, value in spec.ray.reference.items()}
    return params


def _metrics(trial: Trial) -> list[Point]:
    """The stored model's values have other names than the curves, since the compare view shows last values."""
    result = trial.result
    points = []
    for entry in result.curve:
        points += [(f"curve_{name}", value, entry["step"]) for name, value in entry["val"].items()]
        points += [(f"alpha_{name}", value, entry["step"]) for name, value in entry["alpha"].items()]
    final = {"seconds": result.seconds, "steps": result.steps}
    if result.val:
        final["miss"] = trial.spec.ray.miss(result.val)
    for split in ("train", "val", "calibration", "test"):
        final |= {f"{split}_{name}": value for name, value in result.values(split).items()}
    return points + [(name, value, result.steps) for name, value in final.items()]
