"""A stored sweep's trials and their front. It loads neither torch nor Ray nor MLflow."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.front import picking
from paretosweep.front.table import eligible
from paretosweep.results.table import tabulate
from paretosweep.store.header import FORMAT
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial

NEGLIGIBLE_RANGE = 0.005  # of a front, as a fraction of the way from the untrained model
_HIGH_IS_BETTER = {"accuracy", "acc", "auc", "auroc", "f1", "ndcg", "precision", "recall", "r2", "iou", "correlation"}
_LOW_IS_BETTER = {"gap", "error", "loss", "rmse", "mse", "mae", "perplexity"}


class SweepResults:
    """The results of a running, stopped or finished sweep.

    Args:
        trials: Its trials, if they have been read already.

    Attributes:
        trials: Every trial, a row each.
        table: The non-dominated ones, in order along the front's first axis.
        directions: The names that span the front, each with "min" or "max".
        worst: The hypervolume reference point.
    """

    def __init__(self, records: Records, trials: list[Trial] | None = None) -> None:
        header = records.header()
        if header is None:
            label = records.folder.label
            raise InputError(f"{label} holds no sweep: it has no sweep.json. Name the folder given as --out.")
        self.records = records
        self.header = header
        self.info = header.info
        self.axes = header.axes
        self.name = header.job["name"]
        self.directions = dict(self.axes.directions)

        in_order = sorted(records.trials() if trials is None else trials, key=lambda trial: trial.number)
        self.by_number = {trial.number: trial for trial in in_order}
        self.mlflow = records.derived("mlflow.json", {"tracking_uri", "experiment", "parent", "runs"}) or {}
        self.trials = tabulate(header, in_order, self.mlflow.get("runs", {}))
        front = self.trials[self.trials["on_front"]]
        self.table = front.sort_values(self.columns("val")).reset_index(drop=True)
        self.worst = self.axes.worst(self.table, header.job["worst"])

    def columns(self, split: str) -> list[str]:
        return [f"{split}_{name}" for name in self.directions]

    @cached_property
    def hypervolume(self) -> float:
        """On validation, up to `worst`."""
        return self.axes.hypervolume(self.table, self.worst)

    @property
    def baseline(self) -> dict[str, dict[str, float]] | None:
        """After `improve`: the starting model's values, by split."""
        return self.info.baseline

    @cached_property
    def tuning(self) -> dict[str, Any] | None:
        """After a search: its `settings`, the `best` hyperparameters and their `importances`."""
        if not self.header.job["tune"]:
            return None
        stored = self.records.derived("tuning.json", {"settings", "best", "importances"})
        if stored is not None:
            return stored
        from paretosweep.planning.tuning import stored_study  # Optuna takes a while to import

        study, settings = stored_study(self.header, list(self.by_number.values()))
        return study.summary(settings)

    @property
    def comparable(self) -> pd.DataFrame:
        """The trials by which methods and seeds are compared: a search adds models to the first alone."""
        if len(self.trials[["method", "seed"]].drop_duplicates()) <= 1:
            return self.trials
        return self.trials[self.trials["role"] != "tune"]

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
        rays = rows.filter(regex="^(preference|reference)_").drop_duplicates()
        if len(rays) < 3 or len(self.directions) < 2:
            return True
        points = self.axes.points(self.table)
        progress = np.abs(self.axes.point(self.info.initial) - points.mean(axis=0))
        is_one_point = (np.ptp(points, axis=0) <= NEGLIGIBLE_RANGE * progress).all()
        return not (is_one_point or picking.best_at_all(self.table, self.axes).any())

    @property
    def metadata(self) -> dict[str, Any]:
        """What the Parquet files say about the sweep."""
        return {
            "format_version": FORMAT,
            "name": self.name,
            "directions": self.directions,
            "worst": self.worst,
            "hypervolume": self.hypervolume,
            "objectives": self.info.objectives,
            "baseline": self.baseline,
            "importances": self.tuning["importances"] if self.tuning else None,
        }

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
        directions = {name: _direction_of(name) for name in self.info.metrics}
        directions |= dict.fromkeys(self.info.objectives, "min") | self.directions
        bounds = [where] if isinstance(where, str) else where
        rows = self.trials if bounds or best else self._better_than_baseline()
        return picking.pick(rows, self.axes, directions, bounds, best, preference)

    def record(self, trial: int) -> Trial:
        """The record of a trial that has a model."""
        found = self.by_number.get(trial)
        if found is None:
            reason = "does not exist"
        elif found.result.pruned:
            reason = "was pruned"
        elif found.failed:
            reason = f"failed ({found.result.error})"
        else:
            return found
        raise InputError(f"Trial {trial} {reason}. The front has the trials {sorted(self.table['trial'])}.")

    def _better_than_baseline(self) -> pd.DataFrame:
        for column in ("beyond_noise", "beats_baseline"):
            if column in self.trials and self.trials[column].any():
                return self.trials[self.trials[column]]
        return self.trials


def _direction_of(metric: str) -> str | None:
    """Which way a metric is better, where the last telling word of its name says so."""
    for word in reversed(re.split(r"[^a-z0-9]+", metric.lower())):
        if word in _HIGH_IS_BETTER:
            return "max"
        if word in _LOW_IS_BETTER:
            return "min"
    return None
