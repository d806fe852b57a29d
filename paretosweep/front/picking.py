"""Choosing one trial by its validation values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from paretosweep.errors import InputError, suggest
from paretosweep.front.bounds import Bound
from paretosweep.front.indicators import normalise, spans
from paretosweep.front.table import Axes
from paretosweep.methods.ray import Ray

MIN_BULGE = 0.01  # how far a knee lies below the plane through the extreme points, at least


@dataclass(frozen=True)
class Goal:
    """What makes one row better than another: one name, weights on the front's axes, or else the knee."""

    axes: Axes
    best: Axes | None = None
    preference: Mapping[str, float] | None = None

    @classmethod
    def of(
        cls,
        axes: Axes,
        directions: Mapping[str, str | None],
        best: str | None = None,
        preference: Mapping[str, float] | None = None,
    ) -> Self:
        """A checked goal. `directions` holds every name, with "min", "max" or None where that is unknown."""
        if best is not None and preference is not None:
            raise InputError("Pick either by `best` or by `preference`, not by both.")
        if best is not None:
            return cls(axes, best=_best_axis(best, directions))
        if preference is not None:
            axes = _preference_axes(list(Ray.of(preference).preference), axes, directions)
        return cls(axes, preference=preference)

    @property
    def is_default(self) -> bool:
        return self.best is None and self.preference is None

    def quality(self, rows: pd.DataFrame) -> np.ndarray:
        """The columns that the choice depends on, each of which is better when lower."""
        return (self.best or self.axes).points(rows)

    def ranking(self, rows: pd.DataFrame) -> np.ndarray:
        """With `best`: the rows' positions, best first. The choice among any of the rows is the first of them."""
        return np.lexsort((rows["trial"], ~rows["on_front"], self.quality(rows)[:, 0]))

    def choose(self, rows: pd.DataFrame) -> pd.Series:
        if self.best is not None:
            return rows.iloc[self.ranking(rows)[0]]
        front = rows[self.axes.on_front(rows)]
        if self.preference is not None:
            weighted = normalise(self.quality(front)) * [self.preference.get(name, 0) for name in self.axes.names]
            return front.iloc[_most_balanced(weighted)]
        winners = best_at_all(front, self.axes)
        if winners.any():  # scaling by the range would blow noise up into a trade-off
            front = front[winners]
        return front.iloc[knee(self.quality(front))]


def knee(points: np.ndarray) -> int:
    """The row that lies furthest below the plane through the extreme points, with each axis scaled to 0..1.

    A straight or concave front has no such row; then it is the most balanced one.
    """
    scaled = normalise(points)
    sums = scaled.sum(axis=1)
    is_extreme = scaled.max(axis=1) >= 1
    if sums.min() < sums[is_extreme].min(initial=np.inf) - MIN_BULGE:
        return int(sums.argmin())
    return _most_balanced(scaled)


def best_at_all(front: pd.DataFrame, axes: Axes) -> np.ndarray:
    """Which rows lie within their standard error of the best value on every axis."""
    points = axes.points(front)
    noise = np.nan_to_num(np.abs(axes.points(front, "noise")))
    return (points - noise <= points.min(axis=0)).all(axis=1)


def within(rows: pd.DataFrame, bounds: Sequence[Bound]) -> pd.DataFrame:
    """The rows that meet the bounds on validation. If there is none, the error names the nearest."""
    values = rows[[f"val_{bound.name}" for bound in bounds]].to_numpy(float)
    columns = list(zip(bounds, values.T, strict=True))
    holds = np.all([bound.holds(column) for bound, column in columns], axis=0)
    if holds.any():
        return rows[holds]
    excess = np.column_stack([bound.excess(column) for bound, column in columns])
    distance = (excess.clip(0) / spans(np.nan_to_num(values))).sum(axis=1)
    nearest = rows.iloc[np.nan_to_num(distance, nan=np.inf).argmin()]
    has = ", ".join(dict.fromkeys(f"{bound.name} = {nearest[f'val_{bound.name}']:.4g}" for bound in bounds))
    raise InputError(
        f"No model meets {' and '.join(map(str, bounds))} on validation. The nearest is trial {nearest['trial']}, "
        f"with {has}. Loosen a bound, train for longer, or name the bound in the job's `bounds` and raise `rays`."
    )


def _most_balanced(points: np.ndarray) -> int:
    return int(np.lexsort((points.sum(axis=1), points.max(axis=1)))[0])


def _preference_axes(names: list[str], axes: Axes, directions: Mapping[str, str | None]) -> Axes:
    """The front's axes, or else the named values, such as the losses of a front that metrics span."""
    if set(names) <= set(axes.names):
        return axes
    known = {name: direction for name, direction in directions.items() if direction}
    for name in names:
        if name not in known:
            raise InputError(f"preference: {name!r} is not an objective or an axis. {suggest(name, known)}")
    return Axes({name: known[name] for name in names})


def _best_axis(best: str, directions: Mapping[str, str | None]) -> Axes:
    name, _, direction = best.rpartition(":")
    if best in directions or direction not in ("min", "max"):
        name = best
        direction = directions.get(best) or ""
    if name not in directions:
        raise InputError(f"best: there is no objective or metric {name!r}. {suggest(name, directions)}")
    if not direction:
        raise InputError(f"best: say whether {name!r} should be high or low, with '{name}:max' or '{name}:min'.")
    return Axes({name: direction})
