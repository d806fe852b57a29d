"""Follows each loss through the noise of minibatches."""

import numpy as np

from paretosweep.methods.state import Stateful


class LossTracker(Stateful):
    """Smoothed batch losses, their noise, and how far the whole validation split lies from them.

    Attributes:
        level: The running mean of each batch loss; NaN until it has been seen.
        earlier: The same over about the last third of all steps. It lies above `level` while a loss falls.
        variance: The variance of one batch's loss, from the differences between batches.
        offset: What to add to `level` to get the validation loss.
        overfits: Whether validation has turned worse while training still improves.
    """

    saved = (
        "level",
        "earlier",
        "variance",
        "offset",
        "overfits",
        "_last",
        "_count",
        "_best",
        "_level_at_best",
    )

    def __init__(self, m: int) -> None:
        self.level, self.earlier, self._last, self._level_at_best = np.full((4, m), np.nan)
        self.variance, self.offset, self._count = np.zeros((3, m))
        self._best = np.full(m, np.inf)
        self.overfits = np.zeros(m, dtype=bool)

    def update(self, losses: np.ndarray, horizon: int) -> None:
        """Take in a row of losses per step, NaN where absent, and remember about `horizon` steps."""
        arrays = (self.level, self.earlier, self.variance, self._last, self._count)
        for i, column in enumerate(losses.T.tolist()):  # plain floats are far quicker than tiny arrays
            level, earlier, variance, last, count = (float(array[i]) for array in arrays)
            for value in column:
                if value != value:
                    continue
                if count:
                    level += (value - level) / min(count + 1, horizon)
                    variance += (min(abs(value - last), 1e100) ** 2 / 2 - variance) / min(count, 32)
                else:
                    level = value
                last, count = value, count + 1
            share = 3 * len(column) / max(count, 1)
            earlier = earlier + share * (level - earlier) if share < 1 and earlier == earlier else level
            for array, value in zip(arrays, (level, earlier, variance, last, count), strict=True):
                array[i] = value

    def observe(self, validation: np.ndarray) -> None:
        known = np.isfinite(validation - self.level)
        self.offset = np.where(known, validation - self.level, self.offset)
        better = known & (validation < self._best)
        self._best = np.where(better, validation, self._best)
        self._level_at_best = np.where(better, self.level, self._level_at_best)
        noise = np.sqrt(self.variance) / 4
        self.overfits = (validation > self._best + noise) & (self.level < self._level_at_best - noise)
