"""A sweep's records as MLflow runs. Every write can be repeated without making a duplicate."""

import contextlib
import hashlib
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from paretosweep.front.indicators import hypervolume
from paretosweep.sweep.job import flatten
from paretosweep.sweep.records import Records, Trial
from paretosweep.sweep.results import Front
from paretosweep.sweep.tracking.store import experiment_id, key, open_store

SWEEP, RECORD, AXES, CORNER = (f"paretosweep.{name}" for name in ("sweep", "record", "axes", "worst"))
STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED", "running": "RUNNING"}
ARTIFACTS = ("front.parquet", "trials.parquet", "report.html", "job.yaml", "tuning.parquet", "optuna.db")
Point = tuple[str, float, int]  # a metric's name, value and step


class Runs:
    """Runs are found by their tags, so what a killed driver left half written is completed."""

    def __init__(self, location: str, uri: str, say: Callable[..., None]) -> None:
        self.records, self.client, self.say = Records(location), open_store(uri), say
        header = self.records.header()
        assert header is not None
        self.header, job = header, header.job
        self.experiment = experiment_id(self.client, uri, job["mlflow"]["experiment"] or job["name"])
        self.trials: dict[int, Trial] = {}
        self.children: dict[str, Any] = {}
        self.on_front: dict[str, str] = {}
        self.points = np.empty((0, len(header.axes.names)))
        self.next_update = 0.0
        parent = None
        for run in self._search(f"tags.`{SWEEP}` = '{header.id}'"):
            if uid := run.data.tags.get(RECORD):
                self.children[uid], self.on_front[uid] = run.info, run.data.tags.get("on_front")
            else:
                parent = run
        started = int(header.started_at * 1000)
        parent = parent or self.client.create_run(self.experiment, started, {SWEEP: header.id}, job["name"])
        self.parent = parent.info.run_id
        self.client.update_run(self.parent, "RUNNING")
        settings = {name: value for name, value in flatten(job).items() if value not in (None, [])}
        # A parameter cannot change, so a later run's rays or resources show only in job.yaml.
        fresh = {name: value for name, value in settings.items() if key(name) not in parent.data.params}
        self._log(self.parent, params=fresh, tags={"folder": self.records.folder.label})
        say(parent=self.parent, experiment=self.experiment)

    def _search(self, condition: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], condition, max_results=500, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _log(
        self,
        run: str,
        points: list[Point] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        when: float | None = None,
    ) -> None:
        stamp = int((when or time.time()) * 1000)
        self.client.log_batch(
            run,
            [Metric(key(name), value, stamp, step) for name, value, step in points or () if math.isfinite(value)],
            [Param(key(name), str(value)[:6000]) for name, value in (params or {}).items()],
            [RunTag(name, str(value)[:5000]) for name, value in (tags or {}).items()],
        )

    def add_all(self) -> None:
        trials = self.records.trials()
        for uid in self.children.keys() - {trial.uid for trial in trials}:  # failures that are being retried
            self.client.delete_run(self.children.pop(uid).run_id)
        for trial in trials:
            self._add(trial)

    def add(self, number: int) -> None:
        if number not in self.trials and (trial := self.records.trial(number)):
            self._add(trial)

    def _add(self, trial: Trial) -> None:
        point = self.header.axes.point(trial.val if trial.usable else {})
        on_front = trial.usable and not (self.points <= point).all(axis=1).any()  # so far; it spares most a correction
        self.points = np.vstack([self.points, point])
        if (info := self.children.get(trial.uid)) is None:
            self.on_front[trial.uid] = str(on_front).lower()
            notes = {"error": trial.error, "parents": trial.parents, "pruned": trial.pruned and "true"}
            tags = {name: str(value)[:5000] for name, value in notes.items() if value}
            tags |= {SWEEP: self.header.id, RECORD: trial.uid, "mlflow.parentRunId": self.parent}
            tags["on_front"] = self.on_front[trial.uid]
            began = int((trial.finished_at - trial.seconds) * 1000)
            info = self.client.create_run(self.experiment, began, tags, f"trial {trial.trial}").info
            self.children[trial.uid] = info
        if info.status == "RUNNING":
            params = {"trial": trial.trial, "method": trial.method, "seed": trial.seed, **trial.changes}
            params |= {f"preference_{name}": value for name, value in trial.preference.items()}
            params |= {f"reference_{name}": value for name, value in trial.reference.items()}
            self._log(info.run_id, _points(trial), params, when=trial.finished_at)
            status = "FAILED" if trial.status == "failed" else "KILLED" if trial.pruned else "FINISHED"
            self.client.set_terminated(info.run_id, status, int(trial.finished_at * 1000))
        self.trials[trial.trial] = trial
        self.say(runs={trial.uid: info.run_id})

    def _front(self) -> Front:
        front = Front(self.records, self.records.header() or self.header, list(self.trials.values()))
        for number, on_front in zip(front.trials["trial"], front.trials["on_front"], strict=True):
            uid, tag = self.trials[number].uid, str(on_front).lower()
            if self.on_front[uid] != tag:
                self.client.set_tag(self.children[uid].run_id, "on_front", tag)
                self.on_front[uid] = tag
                self.say()
        return front

    def update_front(self) -> None:
        """While the sweep runs. Its corner still moves, so this curve has a name of its own."""
        if self.trials and (began := time.monotonic()) > self.next_update:
            front, step = self._front(), len(self.trials)
            self._log(
                self.parent,
                [("live_hypervolume", front.hypervolume, step), ("front_size", len(front.table), step)],
            )
            self.next_update = began + max(2, 20 * (time.monotonic() - began))

    def finish(self) -> None:
        front, step = self._front(), len(self.trials)
        values = {"front_size": len(front.table), "trials": step, "own_hypervolume": front.hypervolume}
        tuning = front.tuning or {"importances": {}, "best": {}}
        values |= {f"importance_{name}": value for name, value in tuning["importances"].items()}
        tags = {f"best.{key(name)}": value for name, value in tuning["best"].items()}
        self._log(self.parent, [(name, value, step) for name, value in values.items()], tags=tags)
        with tempfile.TemporaryDirectory() as folder:
            for name in set(ARTIFACTS) & set(self.records.folder.names()):
                Path(folder, name).write_bytes(self.records.folder.read(name))
            Path(folder, "front.json").write_text(json.dumps(front.table[front.columns("val")].to_dict("list")))
            self.client.log_artifacts(self.parent, folder)
        if len(front.table):
            self._compare(front)
        self.client.set_terminated(self.parent, STATUS[front.header.state])

    def _compare(self, front: Front) -> None:
        """Score the experiment's sweeps over the same axes against one corner that bounds them all."""
        axes = front.axes
        same = hashlib.sha256(json.dumps(sorted(axes.directions.items())).encode()).hexdigest()[:16]
        self._log(self.parent, tags={AXES: same, CORNER: json.dumps(front.worst)})
        sweeps = list(self._search(f"tags.`{AXES}` = '{same}'"))
        corner = np.max([axes.point(json.loads(run.data.tags[CORNER])) for run in sweeps], axis=0)
        worst = dict(sorted(zip(axes.names, (corner * axes.signs).tolist(), strict=True)))
        tag = {"worst": json.dumps(worst)}
        history = axes.history(front.trials, worst)
        curve = [
            ("hypervolume", volume, int(n)) for n, volume in zip(history["trials"], history["hypervolume"], strict=True)
        ]
        self._log(self.parent, curve, tags=tag)
        for run in sweeps:
            if run.info.run_id != self.parent and run.data.tags.get("worst") != tag["worst"]:
                with tempfile.TemporaryDirectory() as folder, contextlib.suppress(MlflowException, OSError):
                    path = self.client.download_artifacts(run.info.run_id, "front.json", folder)
                    points = axes.points(pd.DataFrame(json.loads(Path(path).read_text())))
                    point = ("hypervolume", hypervolume(points, corner), int(run.data.metrics["trials"]))
                    self._log(run.info.run_id, [point], tags=tag)
                self.say()


def _points(trial: Trial) -> list[Point]:
    """The stored model's values have other names than the curves, since the compare view shows last values."""
    points = [
        (f"{prefix}_{name}", value, entry["step"])
        for entry in trial.curve
        for prefix, part in (("curve", "val"), ("alpha", "alpha"))
        for name, value in entry[part].items()
    ]
    final = {"seconds": trial.seconds, "steps": trial.steps} | (
        {"miss": trial.ray.miss(trial.val)} if trial.val else {}
    )
    for split in ("train", "val", "test"):
        final |= {f"{split}_{name}": value for name, value in getattr(trial, split).items()}
    return points + [(name, value, trial.steps) for name, value in final.items()]
