"""The holes of an adaptive sweep's front, and what filling each is worth."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from paretosweep.front.indicators import spans
from paretosweep.planning.geometry import neighbours
from paretosweep.planning.survey import Survey
from paretosweep.store.trial import Trial

MAX_CHORDS = 500  # the largest are considered, which keeps a proposal quick


@dataclass(frozen=True)
class Hole:
    """A stretch of the chord between two neighbouring models.

    Attributes:
        ends: Their positions in the survey's models.
        low, high: The stretch, in fractions of the way from the first to the second.
        worth: The area of the rectangle that it spans on the two axes on which it is longest.
    """

    name: str
    ends: tuple[int, int]
    low: float
    high: float
    worth: float


def open_holes(survey: Survey, trials: list[Trial]) -> list[Hole]:
    """The holes within the job's bounds. A trial cuts the chord that it was aimed at, wherever it has landed."""
    points = survey.points / spans(survey.points[survey.front])
    pairs = survey.front[neighbours(points[survey.front])]
    if not len(pairs):
        return []
    sides = np.sort(np.abs(points[pairs[:, 0]] - points[pairs[:, 1]]), axis=1)
    worths = sides[:, -2:].prod(axis=1)
    parts = _within_bounds(survey, pairs)
    largest = np.argsort(-worths * np.diff(parts)[:, 0].clip(min=0), kind="stable")[:MAX_CHORDS]
    pairs = pairs[largest]
    worths = worths[largest]
    names = [f"{survey.models[a].number}-{survey.models[b].number}" for a, b in pairs]
    cuts = _cuts(survey, trials, points, pairs, names)

    holes = []
    for i, (start, end) in enumerate(parts[largest].tolist()):
        inner_cuts = sorted(way for way in cuts[names[i]] if start < way < end)
        for low, high in itertools.pairwise([start, *inner_cuts, end]):
            if high > low:
                holes.append(Hole(names[i], tuple(pairs[i]), low, high, worths[i] * (high - low) ** 2))
    return holes


def _cuts(
    survey: Survey, trials: list[Trial], points: np.ndarray, pairs: np.ndarray, names: list[str]
) -> dict[str, list[float]]:
    """By chord, the fractions of the way that trials were aimed at.

    A trial whose result is not known yet, and whose chord has gone meanwhile, cuts the chord nearest to its aim.
    """
    position = {str(model.number): i for i, model in enumerate(survey.models)}
    known = {trial.number for trial in survey.trials}
    existing = set(names)
    starts = points[pairs[:, 0]]
    chords = points[pairs[:, 1]] - starts
    cuts = defaultdict(list)
    for trial in trials:
        attrs = trial.spec.sampler_attrs
        if "way" not in attrs:
            continue
        ends = [position[number] for number in attrs["hole"].split("-") if number in position]
        if attrs["hole"] in existing:
            cuts[attrs["hole"]].append(attrs["way"])
        elif trial.number not in known and len(ends) == 2:
            offsets = np.array([1 - attrs["way"], attrs["way"]]) @ points[ends] - starts
            ways = ((offsets * chords).sum(axis=1) / np.square(chords).sum(axis=1)).clip(0, 1)
            nearest = np.square(offsets - ways[:, None] * chords).sum(axis=1).argmin()
            cuts[names[nearest]].append(float(ways[nearest]))
    return cuts


def _within_bounds(survey: Survey, pairs: np.ndarray) -> np.ndarray:
    """The stretch of each chord that keeps the bounds. If no chord has one, all count whole."""
    whole = np.tile([0.0, 1.0], (len(pairs), 1))
    if not survey.bounds:
        return whole
    first = survey.excess[pairs[:, 0]]
    second = survey.excess[pairs[:, 1]]
    crossing = np.divide(first, first - second, out=np.ones_like(first), where=first != second)
    low = np.where(first <= 0, 0, np.where(second <= 0, crossing, 1)).max(axis=1)
    high = np.where(second <= 0, 1, np.where(first <= 0, crossing, 0)).min(axis=1)
    return np.column_stack([low, high]) if (high > low).any() else whole
