"""A stored sweep, as its users see it. Torch, Ray and MLflow load only in the methods that need them."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError, redact
from paretosweep.front import export, picking
from paretosweep.front.table import eligible
from paretosweep.sweep.records import FORMAT, Header, Records, Trial
from paretosweep.sweep.storage import write_output
from paretosweep.sweep.tabulation import one_type, tabulate

if TYPE_CHECKING:
    from torch import nn

_HIGH = {"accuracy", "acc", "auc", "auroc", "f1", "ndcg", "precision", "recall", "r2", "iou", "correlation"}
_LOW = {"gap", "error", "loss", "rmse", "mse", "mae", "perplexity"}


def load(location: str | os.PathLike[str]) -> "Front":
    """Open a running, stopped or finished sweep."""
    records = Records(location)
    if (header := records.header()) is None:
        raise InputError(
            f"{records.folder.label} holds no sweep: it has no sweep.json. Name the folder given as --out."
        )
    return Front(records, header, records.trials())


class Front:
    """A sweep's trials and their front.

    Attributes:
        trials: Every trial, a row each.
        table: The non-dominated ones, in order along the front's first axis.
        directions: The names that span the front, each with "min" or "max".
        worst: The corner that bounds the hypervolume.
    """

    def __init__(self, records: Records, header: Header, trials: list[Trial]) -> None:
        self.records, self.header, self.axes = records, header, header.axes
        self.name, self.directions = header.job["name"], dict(self.axes.directions)
        self.by_number = {trial.trial: trial for trial in sorted(trials, key=lambda trial: trial.trial)}
        self.mlflow = records.folder.read_json("mlflow.json") or {}
        self.trials = tabulate(header, list(self.by_number.values()), self.mlflow.get("runs", {}))
        front = self.trials[self.trials["on_front"]]
        self.table = front.sort_values(self.columns("val")).reset_index(drop=True)
        self.worst = self.axes.worst(self.table, header.job["worst"])

    def __repr__(self) -> str:
        return f"<Front {self.name!r}: {len(self.table)} of {len(self.trials)} trials, in {self.records.folder.label}>"

    def columns(self, split: str) -> list[str]:
        return [f"{split}_{name}" for name in self.directions]

    @cached_property
    def hypervolume(self) -> float:
        """On validation, up to `worst`."""
        return self.axes.hypervolume(self.table, self.worst)

    @property
    def baseline(self) -> dict[str, dict[str, float]] | None:
        """After `improve`: the starting model's values, by split."""
        return self.header.findings.baseline

    @cached_property
    def tuning(self) -> dict[str, Any] | None:
        """After a search: its `settings`, the `best` values and their `importances`."""
        return self.records.folder.read_json("tuning.json")

    @property
    def comparable(self) -> pd.DataFrame:
        """The trials by which methods and seeds are compared: a search adds models to the first alone."""
        alone = len(self.trials[["method", "seed"]].drop_duplicates()) <= 1
        return self.trials if alone else self.trials[self.trials["role"] != "tune"]

    @property
    def groups(self) -> pd.DataFrame:
        """The front's size and hypervolume for each method and seed by itself, all up to `worst`."""
        rows = [
            (method, seed, int(self.axes.on_front(group).sum()), self.axes.hypervolume(group, self.worst))
            for (method, seed), group in self.comparable.groupby(["method", "seed"], sort=False)
        ]
        return pd.DataFrame(rows, columns=["method", "seed", "front", "hypervolume"])

    @property
    def conflict(self) -> bool:
        """False if three or more rays found a front that is next to a single point, or within noise of one."""
        rows = self.trials[eligible(self.trials) & (self.trials["role"] != "tune")]
        if len(rows.filter(regex="^(p?reference)_").drop_duplicates()) < 3 or len(self.directions) < 2:
            return True
        points = self.axes.points(self.table)
        progress = np.abs(self.axes.point(self.header.findings.initial) - points.mean(axis=0))
        tiny = (np.ptp(points, axis=0) <= 0.005 * progress).all()
        return not (tiny or picking.best_at_all(self.table, self.axes).any())

    @property
    def tracking_uri(self) -> str:
        """The MLflow store that this sweep went to."""
        from paretosweep.sweep.mirror import tracking_uri

        stored = self.mlflow.get("tracking_uri") or self.header.job["mlflow"]["tracking_uri"]
        if stored and stored.startswith("sqlite:///") and not Path(stored.removeprefix("sqlite:///")).exists():
            stored = None  # the folder has moved away from its store
        uri = tracking_uri(stored)
        if stored and "***" in stored and "MLFLOW_TRACKING_URI" not in os.environ:
            raise InputError(f"The credentials of {redact(stored)} are not stored. Set MLFLOW_TRACKING_URI.")
        return uri

    def pick(
        self,
        preference: Mapping[str, float] | None = None,
        *,
        where: str | Sequence[str] = (),
        best: str | None = None,
    ) -> pd.Series:
        """The row of one model, chosen on validation: the knee, unless told otherwise.

        After `improve`, the plain choice is among the models that beat the baseline, if any does.

        Args:
            preference: Weights for the front's axes, each of which is first scaled to its range.
            where: Bounds such as "gap<=0.05", on any objective or metric.
            best: The one name to be best at. Add ":max" or ":min" where the name does not tell which.
        """
        findings, rows = self.header.findings, self.trials
        directions = {name: _direction(name) for name in findings.metrics}
        directions |= dict.fromkeys(findings.objectives, "min") | self.directions
        for column in ("beyond_noise", "beats_baseline") if not (where or best) else ():
            if column in rows and rows[column].any():
                rows = rows[rows[column]]
                break
        return picking.pick(rows, self.axes, directions, [where] if isinstance(where, str) else where, best, preference)

    def record(self, trial: int) -> Trial:
        """The record of a trial that has a model."""
        found = self.by_number.get(trial)
        if found is None or not found.usable:
            why = "does not exist" if found is None else "was pruned" if found.pruned else f"failed ({found.error})"
            raise InputError(f"Trial {trial} {why}. The front has the trials {sorted(self.table['trial'])}.")
        return found

    def model(self, trial: int) -> "nn.Module":
        """The trial's model, on the CPU and in eval mode. This runs the problem's code, as the sweep stored it."""
        from paretosweep.sweep import models

        return models.rebuild(self, self.record(trial))

    def save(self, trial: int, path: str | os.PathLike[str]) -> None:
        """Write the trial's whole state dict as safetensors."""
        from paretosweep.sweep import models

        if Path(path).suffix.lower() in (".pt", ".pth", ".ckpt", ".bin"):
            raise InputError(
                f"--save: weights are written as safetensors. Name the file {Path(path).stem}.safetensors."
            )
        write_output(path, models.whole_weights(self, self.record(trial)))

    def register(self, trial: int, name: str) -> str:
        """Put the trial's model into the MLflow model registry, and return its `models:/` URI."""
        from paretosweep.sweep.tracking.registry import register

        return register(self, self.record(trial), name)

    def predict(
        self, rows: pd.DataFrame | str | os.PathLike[str], trial: int | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Score raw rows, or a file of them, with a model of the `table` problem; the knee by default."""
        from paretosweep.sweep import models

        record = self.record(self.pick()["trial"] if trial is None else trial)
        if (predictor := models.predictor(self.records.weights(record))) is None:
            raise InputError("This sweep's problem does not read raw rows. Use front.model(trial) or `pick --save`.")
        return predictor.predict(self.model(record.trial), rows, **reading)

    @property
    def metadata(self) -> dict[str, Any]:
        about = {
            "format_version": FORMAT,
            "name": self.name,
            "directions": self.directions,
            "worst": self.worst,
        }
        about |= {"hypervolume": self.hypervolume, "objectives": self.header.findings.objectives}
        return about | {"baseline": self.baseline, "importances": (self.tuning or {}).get("importances")}

    def export(self, path: str | os.PathLike[str], all: bool = False) -> None:
        """Write the front, or all trials, as .parquet, .csv or .json."""
        write_output(path, export.encode(self.trials if all else self.table, os.fspath(path), self.metadata))

    def write_exports(self, report: bool = True) -> None:
        tables = {"trials": self.trials, "front": self.table}
        if self.tuning and (settings := self.tuning["settings"]):
            tables["tuning"] = pd.DataFrame({key: one_type([row[key] for row in settings]) for key in settings[0]})
        for name, table in tables.items():
            self.records.folder.write(f"{name}.parquet", export.to_parquet(table, self.metadata))
        if report:
            from paretosweep.sweep.report import sweep_report

            self.records.folder.write("report.html", sweep_report(self).encode())


def _direction(name: str) -> str | None:
    """Which way a metric is better, where the last telling word of its name says so."""
    telling = [word for word in re.split(r"[^a-z0-9]+", name.lower()) if word in _HIGH | _LOW]
    return None if not telling else "max" if telling[-1] in _HIGH else "min"
