"""A split's values and their noise, pooled from the means of its batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Summand(NamedTuple):
    """One term of a value on one batch.

    Attributes:
        weight: How many things it is a mean over; NaN if that is not known.
        rows: The batch's rows in the sources that it depends on; 0 if all of them have been scored before.
        is_firm: Whether `weight` surely counts data, and not tasks or the like.
    """

    value: float
    weight: float
    rows: int
    is_firm: bool = True


@dataclass(frozen=True)
class Pooled:
    """One value. Its arrays have a row for each batch, and a column for each term."""

    totals: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, batches: Sequence[Sequence[Summand]]) -> Self:
        """A batch that lacks the value has no summands."""
        if len({len(summands) for summands in batches if summands}) > 1:  # as in a Python loop over the rows
            batches = [[_joined(summands)] if summands else [] for summands in batches]
        absent = [Summand(0.0, 0.0, 0)] * max(map(len, batches))
        values, counts, rows, is_firm = np.array([summands or absent for summands in batches]).transpose(2, 0, 1)
        weights = np.column_stack(list(map(_weights, values.T, counts.T, rows.T, is_firm.T)))
        return cls(np.where(weights > 0, values, 0) * weights, weights)

    @property
    def value(self) -> float:
        return float(self._means.sum())

    @property
    def units(self) -> int:
        """The number of batches that all terms rest on."""
        return int((self.weights > 0).sum(axis=0).min())

    @property
    def influence(self) -> np.ndarray:
        """What each batch adds to the value's error, by the delta method. Its length is the standard error."""
        with np.errstate(all="ignore"):
            residuals = (self.totals - self._means * self.weights) / self.weights.sum(axis=0)
            return residuals.sum(axis=1) * np.sqrt(np.divide(self.units, self.units - 1))

    @property
    def one_row(self) -> float:
        """If the value is a rate, such as accuracy, what one row makes up of it. Otherwise 0."""
        is_count = np.allclose(self.totals, self.totals.round(), rtol=0, atol=1e-3)
        return float(1 / self.weights.sum(axis=0).min()) if is_count and 0 <= self.value <= 1 else 0.0

    @property
    def _means(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.totals.sum(axis=0) / self.weights.sum(axis=0)


@dataclass(frozen=True)
class BatchMeans:
    """All that is kept of a split that a `step` has scored. `rows` counts those of its longest source."""

    pooled: dict[str, Pooled]
    rows: int

    @classmethod
    def of(cls, batches: Sequence[Mapping[str, Sequence[Summand]]], rows: int) -> Self:
        names = dict.fromkeys(name for batch in batches for name in batch)
        return cls({name: Pooled.of([batch.get(name, []) for batch in batches]) for name in names}, rows)

    @property
    def values(self) -> dict[str, float]:
        return {name: pooled.value for name, pooled in self.pooled.items()}

    @property
    def units(self) -> int:
        """The fewest batches that a value rests on, among those that have a standard error."""
        return min((pooled.units for pooled in self.pooled.values() if pooled.units > 1), default=1)

    def resample(self, names: Sequence[str], count: int) -> np.ndarray:
        """A multiplier bootstrap over the batches. Every model gets the same multipliers."""
        influence = np.column_stack([self.pooled[name].influence for name in names])
        multipliers = np.random.default_rng(0).standard_normal((count, len(influence)))
        return np.array([self.pooled[name].value for name in names]) + multipliers @ influence


def _joined(summands: Sequence[Summand]) -> Summand:
    return Summand(sum(summand.value for summand in summands), np.nan, max(summand.rows for summand in summands))


def _weights(values: np.ndarray, counts: np.ndarray, rows: np.ndarray, is_firm: np.ndarray) -> np.ndarray:
    """One term's counts, or else the rows: if a count is unknown, or is not firm and does not grow with the batch."""
    is_placeholder = np.isnan(counts) & (values == 0)  # what a step returns for a batch without such rows
    is_used = (rows > 0) & ~is_placeholder
    used = counts[is_used]
    if not len(used) or np.isnan(used).any():
        return rows
    if not is_firm.all() and np.ptp(used) == 0:
        return rows * is_used
    return np.where(is_used, counts, 0)
