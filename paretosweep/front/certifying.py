"""Tests bounds on calibration rows, for many candidate models at once.

The candidates are tested in an order that validation alone decides, from the safest to the best.
A test that passes hands its level on to the next, and one that fails loses it. This is the fallback
procedure of Wiens (2003), used as in Learn then Test (Angelopoulos et al., 2021). The chance that
it certifies any model which breaks a bound is at most 1 − confidence.

web/selection.js walks the same sequence in the report, and tests/results/test_selection.py holds the two together.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from paretosweep.front.bounds import Bound
from paretosweep.front.estimates import Estimates
from paretosweep.front.indicators import non_dominated, spans

STARTS = 4  # candidates that get a level of their own, so that one unlucky test does not end the sequence
PARTS = 2 * (STARTS - 1)  # the equal parts in which the whole level is handed out
SAFE = 2.0  # standard errors inside the bounds on validation, for a candidate to be a later start
POWER = 0.8  # the chance of success for which `rows_factor` plans


def excess(bounds: Sequence[Bound], values: np.ndarray) -> np.ndarray:
    """How far each value lies past its bound. There is a row for each model, and a column for each bound."""
    return np.column_stack([bound.excess(column) for bound, column in zip(bounds, values.T, strict=True)])


def safety(bounds: Sequence[Bound], validation: Estimates) -> np.ndarray:
    """How far each model keeps inside its tightest bound, in typical standard errors."""
    typical = np.median(np.nan_to_num(validation.errors, posinf=0), axis=0)
    unit = np.where(typical > 0, typical, spans(validation.values))
    return (-excess(bounds, validation.values) / unit).min(axis=1)


def order_candidates(safeties: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """The rows worth testing, safest first: those that no other row beats at both safety and quality."""
    worthwhile = np.flatnonzero(non_dominated(np.column_stack([-safeties, quality])))
    return worthwhile[np.argsort(-safeties[worthwhile], kind="stable")]


def certify(p_values: np.ndarray, safeties: np.ndarray, confidence: float) -> np.ndarray:
    """The level at which each candidate passed, or 0 where it did not. The arguments are in the order of testing."""
    passed = np.zeros(len(p_values))
    level = 0.0
    own_parts = np.bincount(starts(int((safeties >= SAFE).sum())), minlength=len(safeties))
    for i, own_level in enumerate(own_parts / PARTS * (1 - confidence)):
        level += own_level
        if p_values[i] <= level:
            passed[i] = level
        else:
            level = 0.0
    return passed


def rows_factor(margins: np.ndarray, errors: np.ndarray, confidence: float) -> float:
    """How many times as many rows would probably certify a model that keeps these margins to its bounds."""
    needed = special.ndtri(1 - (1 - confidence) / 2) + special.ndtri(POWER)
    return float(((needed * errors / margins) ** 2).max())


def starts(safe_candidates: int) -> list[int]:
    """The candidate that gets each part of the level: half go to the safest, and half spread over the safe ones."""
    later = np.linspace(0, max(safe_candidates - 1, 0), STARTS).round().astype(int)[1:].tolist()
    return [0] * len(later) + later
