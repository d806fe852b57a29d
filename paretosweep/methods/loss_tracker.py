"""Follows each loss through the noise of minibatches."""

import math
from dataclasses import dataclass, field

import numpy as np

from paretosweep.methods.rule import Array
from paretosweep.methods.state import stored_as

PERIOD = 16  # the most steps between two updates of α, and so the most over which a loss is smoothed
RECENT = 1 / 3  # the fraction of the steps so far over which a fall is measured


@dataclass(kw_only=True)
class LossTracker:
    """Smoothed batch losses, their noise, and how far the whole validation split lies from them.

    Attributes:
        level: The running mean of each batch loss. It is NaN until the loss has been seen.
        earlier: The same over the recent steps. It lies above `level` while a loss falls.
        variance: The variance of one batch's loss, from the differences between batches.
        offset: What to add to `level` to get the validation loss.
        overfits: Whether validation has turned worse while training still improves.
    """

    level: Array
    earlier: Array
    variance: Array
    offset: Array
    overfits: Array
    last: Array = field(metadata=stored_as("_last"))
    count: Array = field(metadata=stored_as("_count"))
    best_validation: Array = field(metadata=stored_as("_best"))
    level_at_best: Array = field(metadata=stored_as("_level_at_best"))

    @classmethod
    def empty(cls, size: int) -> "LossTracker":
        return cls(
            level=np.full(size, np.nan),
            earlier=np.full(size, np.nan),
            variance=np.zeros(size),
            offset=np.zeros(size),
            overfits=np.zeros(size, dtype=bool),
            last=np.full(size, np.nan),
            count=np.zeros(size),
            best_validation=np.full(size, np.inf),
            level_at_best=np.full(size, np.nan),
        )

    def update(self, history: Array, horizon: int) -> None:
        """Take in a row of losses for each step, NaN where absent, and remember about `horizon` steps."""
        for position, values in enumerate(history.T.tolist()):
            self._update_one(position, values, horizon)

    def _update_one(self, position: int, values: list[float], horizon: int) -> None:
        # Plain floats are far quicker than tiny arrays.
        level = float(self.level[position])
        variance = float(self.variance[position])
        last = float(self.last[position])
        count = float(self.count[position])
        for value in values:
            if math.isnan(value):
                continue
            if count:
                level += (value - level) / min(count + 1, horizon)
                variance += (min(abs(value - last), 1e100) ** 2 / 2 - variance) / min(count, PERIOD)
            else:
                level = value
            last = value
            count += 1
        self.level[position] = level
        self.variance[position] = variance
        self.last[position] = last
        self.count[position] = count

        earlier = float(self.earlier[position])
        fraction = len(values) / (RECENT * max(count, 1))
        if fraction < 1 and not math.isnan(earlier):
            self.earlier[position] = earlier + fraction * (level - earlier)
        else:
            self.earlier[position] = level

    def weighted(self, preference: Array, reference: Array) -> Array:
        """The weighted losses, in validation's units. One that has not been seen yet gets the mean of the others."""
        weighted = preference * (self.level + self.offset - reference)
        unseen = np.isnan(weighted)
        weighted[unseen] = 0 if unseen.all() else weighted[~unseen].mean()
        return weighted

    def observe(self, validation: Array) -> None:
        known = np.isfinite(validation - self.level)
        self.offset = np.where(known, validation - self.level, self.offset)
        better = known & (validation < self.best_validation)
        self.best_validation = np.where(better, validation, self.best_validation)
        self.level_at_best = np.where(better, self.level, self.level_at_best)
        noise = np.sqrt(self.variance / PERIOD)
        validation_rose = validation > self.best_validation + noise
        training_fell = self.level < self.level_at_best - noise
        self.overfits = validation_rose & training_fell
