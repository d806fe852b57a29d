"""`pick`: which model of a sweep to ship, and whether its bounds are certified."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretosweep.errors import InputError
from paretosweep.front import certifying, picking
from paretosweep.front.bounds import Bound
from paretosweep.front.estimates import Estimates
from paretosweep.front.table import eligible
from paretosweep.results.table import estimates
from paretosweep.store.header import Header
from paretosweep.store.trial import Trial

MIN_SKILL = 0.5  # of the best candidate's; a classifier with less gives nearly everyone the same answer
MANY_OBJECTIVES = 4
_ACCURACY = {"accuracy", "acc"}
_HIGH_IS_BETTER = _ACCURACY | {"auc", "auroc", "f1", "ndcg", "precision", "recall", "r2", "iou", "correlation"}
_LOW_IS_BETTER = {"gap", "error", "loss", "rmse", "mse", "mae", "perplexity"}
_WITHOUT_CERTIFYING = "`--confidence 0` picks on validation alone."


@dataclass(frozen=True)
class Chooser:
    """Chooses among the rows of `table`, whose records are `trials`. Test values play no part."""

    header: Header
    table: pd.DataFrame
    trials: Mapping[int, Trial]

    def pick(
        self, preference: Mapping[str, float] | None, where: Sequence[str], best: str | None, confidence: float
    ) -> pd.Series:
        if not (confidence == 0 or 0.5 <= confidence < 1):
            raise InputError(f"confidence: {confidence:g} must be 0, or from 0.5 to below 1, as in 0.95.")
        directions = self.directions()
        bounds = [Bound.parse(text, directions) for text in where]
        goal = picking.Goal.of(self.header.axes, directions, best, preference)
        rows = self.table[eligible(self.table)]
        if rows.empty:
            raise InputError("No trial has finished, so there is no model to pick.")

        if bounds:
            rows = picking.within(rows, bounds)
        elif best is None:
            rows = _better_than_baseline(rows)
        if goal.is_default and (confidence or not bounds):
            rows = self._skilful(rows)
        if bounds and confidence and "calibration" in self.header.info.data:
            return self._certified(rows, bounds, goal, confidence)
        if goal.is_default and not bounds and len(self.header.info.objectives) >= MANY_OBJECTIVES:
            rows = self._as_good_as_equal_weights(rows)
        return with_certificate(goal.choose(rows))

    def _as_good_as_equal_weights(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The equal-weight models, and those that dominate one.

        With many objectives a sweep has too few models to show a knee, and their ranges are mostly noise.
        """
        points = self.header.axes.points(rows)
        equal = points[rows["role"] == "equal"]
        is_as_good = (points[:, None] <= equal).all(axis=2).any(axis=1)
        return rows[is_as_good] if len(equal) else rows

    def _certified(self, rows: pd.DataFrame, bounds: list[Bound], goal: picking.Goal, confidence: float) -> pd.Series:
        skilful = self._skilful(rows)
        if goal.choose(rows)["trial"] in set(skilful["trial"]):  # else the user asks for just such a model
            rows = skilful
        safeties = certifying.safety(bounds, self._estimates(rows, bounds, "val"))
        order = certifying.order_candidates(safeties, goal.quality(rows))
        candidates = rows.iloc[order]
        measured = self._estimates(candidates, bounds, "calibration")
        p_values = measured.p_values(certifying.excess(bounds, measured.values)).max(axis=1)
        levels = certifying.certify(p_values, safeties[order], confidence)
        if not levels.any():
            raise InputError(self._why_not(candidates, bounds, confidence))

        row = goal.choose(candidates[levels > 0])
        position = candidates.index.get_loc(row.name)
        lower, upper = measured.interval(levels[position])
        limits = {}
        for i, bound in enumerate(bounds):
            limits[f"certified_lower_{bound.name}"] = lower[position, i]
            limits[f"certified_upper_{bound.name}"] = upper[position, i]
        return with_certificate(row, confidence, limits)

    def _why_not(self, candidates: pd.DataFrame, bounds: list[Bound], confidence: float) -> str:
        safest = candidates[:1]
        measured = self._estimates(safest, bounds, "calibration")
        lower, upper = measured.interval((1 - confidence) / 2)
        rows = self.header.info.data["calibration"]["rows"]
        found = ", ".join(
            f"{bound.name} = {measured.values[0, i]:.3g} ({lower[0, i]:.3g} to {upper[0, i]:.3g})"
            for i, bound in enumerate(bounds)
        )
        head = (
            f"No model can be certified to keep {' and '.join(map(str, bounds))} at {confidence:.0%} confidence. "
            f"The safest is trial {safest['trial'].iloc[0]}, with {found} on {rows or 'the'} calibration rows."
        )
        if not np.isfinite(measured.errors).all():
            advice = (
                "That value cannot be measured on resamples of those rows, as when a group is tiny. Add rows of it."
            )
            return f"{head} {advice} {_WITHOUT_CERTIFYING}"
        both_splits = (measured.values + self._estimates(safest, bounds, "val").values) / 2
        margins = -certifying.excess(bounds, both_splits)
        if (margins <= 0).any():
            advice = "It probably breaks the bound, so more rows would not help. Sweep with a tighter one in `bounds`."
            return f"{head} {advice} {_WITHOUT_CERTIFYING}"
        factor = max(certifying.rows_factor(margins, measured.errors, confidence), 2)
        needed = float(f"{factor * (rows or measured.units):.2g}")
        return f"{head} About {needed:,.0f} calibration rows would do, or a looser bound. {_WITHOUT_CERTIFYING}"

    def _estimates(self, rows: pd.DataFrame, bounds: list[Bound], split: str) -> Estimates:
        return estimates([self.trials[number] for number in rows["trial"]], split, [bound.name for bound in bounds])

    def _skilful(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Without the classifiers that are little better than their own answers, shuffled among the rows."""
        keep = np.ones(len(rows), dtype=bool)
        for skill in self.skills(rows):
            keep &= ~(skill < MIN_SKILL * np.nan_to_num(skill).max())
        return rows[keep] if keep.any() else rows

    def skills(self, rows: pd.DataFrame) -> list[np.ndarray]:
        """For each metric that is an accuracy, how far each row lies above chance."""
        results = [self.trials[number].result for number in rows["trial"]]
        return [
            np.array([result.val.get(name, 0) - result.shuffled.get(name, math.nan) for result in results])
            for name in self.header.info.metrics
            if _ACCURACY.intersection(_words(name))
        ]

    def directions(self) -> dict[str, str | None]:
        """Every objective and metric, with "min", "max", or None where that is unknown."""
        info = self.header.info
        directions = {name: _direction_of(name) for name in info.metrics}
        return directions | dict.fromkeys(info.objectives, "min") | dict(self.header.axes.directions)


def with_certificate(row: pd.Series, confidence: float = 0.0, limits: Mapping[str, float] | None = None) -> pd.Series:
    """The row with `certified` and `confidence`, and the confidence limits of its bounded values."""
    certificate = {"certified": confidence > 0, "confidence": confidence, **(limits or {})}
    return pd.Series(row.to_dict() | certificate, name=row.name, dtype=object)


def _better_than_baseline(rows: pd.DataFrame) -> pd.DataFrame:
    if "better_on_val" in rows and rows["better_on_val"].any():
        return rows[rows["better_on_val"]]
    return rows


def _words(name: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", name.lower())


def _direction_of(metric: str) -> str | None:
    """Which way a metric is better, where the last telling word of its name says so."""
    for word in reversed(_words(metric)):
        if word in _HIGH_IS_BETTER:
            return "max"
        if word in _LOW_IS_BETTER:
            return "min"
    return None
