"""Columns as the model's inputs. Everything is fitted on the training rows."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from paretosweep.errors import InputError
from paretosweep.problems.table.options import Scaling
from paretosweep.problems.table.reading.categories import find_known
from paretosweep.problems.table.reading.columns import Kind
from paretosweep.training.settings import Section

MAX_CATEGORIES = 10_000
CLIP = 20  # one huge cell must not swamp its row
FURTHEST = 180  # what robust scaling makes of the largest float32
CYCLES = (365.2425, 7, 1)  # in days
MEDIAN_SAMPLE = 20_000
MAD_TO_STD = 1.4826  # of a normal distribution


class Feature(Section):
    """What is stored about one input column."""

    name: str
    kind: Kind
    categories: list[str] = []
    known_fraction: float = Field(default=1.0, ge=0, le=1)  # of the training cells, those among `categories`
    scaling: Scaling = "robust"
    center: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    flag: bool = False  # whether a further input says that the cell is missing
    cycles: list[float] = []

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles) + self.flag


def fit(name: str, kind: Kind, train: Any, scaling: Scaling) -> Feature | None:
    """None for a column from which nothing can be learnt."""
    if kind == "category":
        return _fit_categories(name, train)
    missing = np.isnan(train)
    given = train[~missing] if missing.any() else train
    if not given.size or (given.min() == given.max() and not missing.any()):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        center, scale = _median_and_spread(given) if scaling == "robust" else (given.mean(), given.std())
    if not np.isfinite(scale):
        advice = "If it marks a missing value, list it in `missing`."
        raise InputError(f"The column {name!r} holds {np.abs(given).max():g}, which is too large to scale. {advice}")
    cycles = []
    if kind == "date":
        cycles = [days for days in CYCLES if np.ptp(given) >= days and np.ptp(given % days)]
    flag = bool(missing.any())
    return Feature(name=name, kind=kind, scaling=scaling, center=center, scale=scale or 1.0, flag=flag, cycles=cycles)


def _fit_categories(name: str, train: pd.Categorical) -> Feature | None:
    counts = pd.Series(train).value_counts(sort=False)
    kept = counts[counts > 1].nlargest(MAX_CATEGORIES)  # one that was seen once is like an unseen one
    if kept.empty or kept.iloc[0] == len(train):
        return None
    known_fraction = kept.sum() / counts.sum()
    return Feature(name=name, kind="category", categories=list(kept.sort_index().index), known_fraction=known_fraction)


def _median_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The spread leaves out the cells at the median, so that a column of mostly zeros has one too."""
    median = _median(values)
    others = values[values != median]
    if not others.size:
        return median, 0.0
    return median, MAD_TO_STD * _median(np.abs(_sample(others) - median))


def _median(values: np.ndarray) -> float:
    """One of the values, and never the mean of an ordinary and a huge one."""
    return float(np.quantile(_sample(values), 0.5, method="lower"))


def _sample(values: np.ndarray) -> np.ndarray:
    if len(values) <= MEDIAN_SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=MEDIAN_SAMPLE)]


def encode(feature: Feature, values: Any, stored_as_numbers: bool = False) -> list[np.ndarray]:
    """The feature's `width` inputs. A category is its number from 1, or 0 if it is missing or unseen."""
    if feature.kind == "category":
        known = find_known(feature.categories, values.categories, stored_as_numbers)
        return [np.append(known + 1, 0)[values.codes].astype(np.float32)]
    inputs = [_scaled(feature, values)]
    for days in feature.cycles:
        angles = 2 * np.pi * values / days
        inputs += [np.sin(angles).astype(np.float32), np.cos(angles).astype(np.float32)]
    missing = np.isnan(values)
    for column in inputs:
        column[missing] = 0
    if feature.flag:
        inputs.append(missing.astype(np.float32))
    return inputs


def _scaled(feature: Feature, values: np.ndarray) -> np.ndarray:
    """z = (x − center) / scale. Robust scaling gives 2 asinh(z / 2): linear near the center, logarithmic far out."""
    with np.errstate(over="ignore"):
        scaled = np.divide(values - feature.center, feature.scale, out=np.empty(len(values), np.float32))
    if feature.scaling == "robust":
        scaled /= 2
        np.arcsinh(scaled, out=scaled)
        scaled *= 2
        return _squeezed(scaled)
    return scaled.clip(-CLIP, CLIP, out=scaled)


def _squeezed(scaled: np.ndarray) -> np.ndarray:
    """Past CLIP, values grow by a further logarithm. They keep their order, which is all that the trees need."""
    far = np.abs(scaled) > CLIP
    excess = np.abs(scaled[far]).clip(max=FURTHEST) - CLIP
    scaled[far] = np.copysign(CLIP + np.log1p(excess), scaled[far])
    return scaled


def category_counts(features: list[Feature]) -> list[int]:
    """For each input, how many codes it has; 0 for a number."""
    counts = []
    for feature in features:
        counts += [len(feature.categories) + 1] if feature.kind == "category" else [0] * feature.width
    return counts


def in_model_order(features: list[Feature]) -> list[Feature]:
    """Categories last, and otherwise by name, so that the file's order of columns does not matter."""
    return sorted(features, key=lambda feature: (feature.kind == "category", feature.name.casefold()))
