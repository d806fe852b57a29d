"""A table of trials together with what its front is judged by."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretosweep.front.indicators import default_worst, hypervolume, non_dominated


@dataclass(frozen=True)
class Axes:
    """The names that span a front, each with "min" or "max"."""

    directions: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return list(self.directions)

    @property
    def signs(self) -> np.ndarray:
        return np.array([1.0 if direction == "min" else -1.0 for direction in self.directions.values()])

    def point(self, values: Mapping[str, float]) -> np.ndarray:
        """These values as a point to minimise; NaN where one is missing."""
        return np.array([values.get(name, np.nan) for name in self.directions], dtype=float) * self.signs

    def points(self, trials: pd.DataFrame, split: str = "val") -> np.ndarray:
        return trials.reindex(columns=[f"{split}_{name}" for name in self.directions]).to_numpy(float) * self.signs

    def on_front(self, trials: pd.DataFrame) -> np.ndarray:
        """Which rows form the front. Of trials with equal values, the one with the lowest number does."""
        points = self.points(trials)
        points[~eligible(trials)] = np.nan
        order = np.argsort(trials["trial"].to_numpy())
        mask = np.zeros(len(trials), dtype=bool)
        mask[order] = non_dominated(points[order])
        return mask

    def worst(self, fronts: pd.DataFrame, given: Mapping[str, float] | None = None) -> dict[str, float]:
        """The hypervolume reference point: as given, and else just beyond these rows."""
        worst = dict(given or {})
        if len(fronts):
            beyond = default_worst(self.points(fronts)) * self.signs
            worst = dict(zip(self.directions, beyond.tolist(), strict=True)) | worst
        return {name: worst[name] for name in self.directions if name in worst}

    def hypervolume(self, trials: pd.DataFrame, worst: Mapping[str, float], split: str = "val") -> float:
        """Of the front that these rows form on validation, measured on `split`."""
        points = self.points(trials[self.on_front(trials)], split)
        if len(points) and np.isnan(points).all():
            return np.nan
        return hypervolume(points, self.point(worst))

    def history(self, trials: pd.DataFrame, worst: Mapping[str, float], max_points: int = 50) -> pd.DataFrame:
        """The hypervolume as trials finished, at up to `max_points` moments."""
        ordered = trials.sort_values("finished_at")
        counts = np.unique(np.linspace(1, len(ordered), min(max_points, len(ordered))).round().astype(int))
        return pd.DataFrame({
            "trials": counts,
            "seconds": ordered["seconds"].cumsum().to_numpy()[counts - 1],
            "hypervolume": [self.hypervolume(ordered[:count], worst) for count in counts],
        })  # fmt: skip


def eligible(trials: pd.DataFrame) -> np.ndarray:
    """Which trials were trained to their end, and so may enter a front."""
    return ((trials["status"] == "finished") & ~trials["pruned"]).to_numpy(bool)
