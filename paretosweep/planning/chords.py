"""Preferences from the geometry of a front. Each is an array that sums to one."""

import numpy as np


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def lopsided(objective: int, others: float, units: np.ndarray) -> np.ndarray:
    """A weight of 1 on one objective and of `others` on the rest, once each loss is divided by its unit."""
    return normalised(np.where(np.arange(len(units)) == objective, 1, others) / units)


def mean_preference(preferences: np.ndarray, coefficients: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A weighted mean of the rows, each of which is first scaled to sum to one in these units."""
    in_units = preferences * units
    return normalised(coefficients @ (in_units / in_units.sum(axis=1, keepdims=True)) / units)


def normal(preference: np.ndarray, chord: np.ndarray) -> np.ndarray:
    """The preference, turned until both ends of the chord have the same weighted sum.

    With two objectives the result depends on the chord alone, and so not on the losses' scales.
    """
    rise = preference @ chord.clip(min=0)
    fall = -preference @ chord.clip(max=0)
    if not (rise and fall):  # one end dominates the other
        return normalised(preference)
    return normalised(preference * np.sqrt(fall / rise) ** np.sign(chord))
