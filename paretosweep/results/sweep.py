"""A stored sweep's trials and their front. It loads neither torch nor Ray nor MLflow."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from paretosweep.errors import InputError
from paretosweep.results.choosing import Chooser
from paretosweep.results.scores import comparable
from paretosweep.results.table import tabulate
from paretosweep.store.header import FORMAT
from paretosweep.store.records import Records
from paretosweep.store.trial import Trial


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
        return comparable(self.trials)

    @property
    def groups(self) -> pd.DataFrame:
        """The front's size and hypervolume for each method and seed by itself, all up to `worst`."""
        rows = [
            (method, seed, int(self.axes.on_front(group).sum()), self.axes.hypervolume(group, self.worst))
            for (method, seed), group in self.comparable.groupby(["method", "seed"], sort=False)
        ]
        return pd.DataFrame(rows, columns=["method", "seed", "front", "hypervolume"])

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
        confidence: float = 0.95,
    ) -> pd.Series:
        """The row of one model, chosen on validation: the knee, unless told otherwise.

        Where the problem has calibration rows, the bounds are tested on them. The row's `certified`
        says whether they were shown to hold. If no model can be certified, the error says why.

        Args:
            preference: Weights for the front's axes, each of which is first scaled to its range.
            where: Bounds such as "gap<=0.05", on any objective or metric.
            best: The one name to be best at. Add ":max" or ":min" where the name does not tell which.
            confidence: For the test of the bounds. With 0, they need only hold on validation.
        """
        bounds = [where] if isinstance(where, str) else where
        return Chooser(self.header, self.trials, self.by_number).pick(preference, bounds, best, confidence)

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
