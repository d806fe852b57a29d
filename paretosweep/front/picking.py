"""Choosing one trial, on validation values alone."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.front.bounds import Bound
from paretosweep.front.indicators import normalise, spans
from paretosweep.front.table import Axes, eligible
from paretosweep.methods.ray import Ray


def knee(points: np.ndarray) -> int:
    """The row that lies furthest below the plane through the extreme points, with each axis scaled to 0..1.

    A straight or concave front has no such row; then it is the most balanced one.
    """
    scaled = normalise(points)
    sums = scaled.sum(axis=1)
    if sums.min() < sums[scaled.max(axis=1) >= 1].min(initial=np.inf) - 0.01:
        return int(sums.argmin())
    return int(np.lexsort((sums, scaled.max(axis=1)))[0])


def best_at_all(front: pd.DataFrame, axes: Axes) -> np.ndarray:
    """Which rows lie within their standard error of the best value on every axis."""
    points = axes.points(front)
    noise = np.nan_to_num(np.abs(axes.points(front, "noise")))
    return (points - noise <= points.min(axis=0)).all(axis=1)


def pick(
    trials: pd.DataFrame,
    axes: Axes,
    directions: Mapping[str, str | None],
    where: Sequence[str] = (),
    best: str | None = None,
    preference: Mapping[str, float] | None = None,
) -> pd.Series:
    """The row to ship. `directions` holds every name, with "min", "max" or None where that is unknown."""
    if best is not None and preference is not None:
        raise InputError("Pick either by `best` or by `preference`, not by both.")
    rows = trials[eligible(trials)]
    if rows.empty:
        raise InputError("No trial has finished, so there is no model to pick.")
    rows = _within(rows, [Bound.parse(text, directions) for text in where])
    if best is not None:
        return _best(rows, best, directions)
    front = rows[axes.on_front(rows)]
    if preference is None:
        winners = best_at_all(front, axes)
        if winners.any():  # scaling by the range would blow noise up into a trade-off
            front = front[winners]
        return front.iloc[knee(axes.points(front))]
    for name in Ray.of(preference).preference:
        if name not in axes.directions:
            raise InputError(f"preference: {name!r} is not an axis of the front. {suggest(name, axes.names)}")
    weighted = normalise(axes.points(front)) * [preference.get(name, 0) for name in axes.names]
    return front.iloc[np.lexsort((weighted.sum(axis=1), weighted.max(axis=1)))[0]]


def _within(rows: pd.DataFrame, bounds: list[Bound]) -> pd.DataFrame:
    if not bounds:
        return rows
    values = rows[[f"val_{bound.name}" for bound in bounds]].to_numpy(float)
    holds = np.all([bound.holds(column) for bound, column in zip(bounds, values.T, strict=True)], axis=0)
    if holds.any():
        return rows[holds]
    excess = np.transpose([bound.excess(column) for bound, column in zip(bounds, values.T, strict=True)])
    distance = (excess.clip(0) / spans(np.nan_to_num(values))).sum(axis=1)
    nearest = rows.iloc[np.nan_to_num(distance, nan=np.inf).argmin()]
    has = ", ".join(dict.fromkeys(f"{bound.name} = {nearest[f'val_{bound.name}']:.4g}" for bound in bounds))
    raise InputError(
        f"No model meets {' and '.join(map(str, bounds))} on validation. The nearest is trial {nearest['trial']}, "
        f"with {has}. Loosen a bound, or sweep with these `bounds` in the job."
    )


def _best(rows: pd.DataFrame, best: str, directions: Mapping[str, str | None]) -> pd.Series:
    name, _, direction = best.rpartition(":")
    if best in directions or direction not in ("min", "max"):
        name = best
        direction = directions.get(best) or ""
    if name not in directions:
        raise InputError(f"best: there is no objective or metric {name!r}. {suggest(name, directions)}")
    if not direction:
        raise InputError(f"best: say whether {name!r} should be high or low, with '{name}:max' or '{name}:min'.")
    return rows.sort_values([f"val_{name}", "on_front", "trial"], ascending=[direction == "min", False, True]).iloc[0]
