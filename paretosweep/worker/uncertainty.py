"""How sure a trial's values are: standard errors, and intervals of its change from a baseline."""

from dataclasses import replace
from typing import Any

import numpy as np

from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import TrialResult, Values
from paretosweep.training.loop import Trainer
from paretosweep.training.resampling import resample
from paretosweep.training.standard_errors import Spread, measure_spread

Resamples = dict[str, np.ndarray]  # by split: a row for each resample, and a column for each objective


def resample_splits(trainer: Trainer, objectives: list[str]) -> Resamples:
    """The objectives of the trainer's model, on resamples of each split that it is not trained on."""
    names = [name for name, split in trainer.splits.items() if name != "train" and split.has_data]
    return {name: resample(trainer.problem, trainer.gathered(name), objectives) for name in names}


class Uncertainty:
    """Its `measure` is called with each split's outputs when a model is scored."""

    def __init__(self, trainer: Trainer, info: ProblemInfo, baseline: Resamples) -> None:
        self.trainer = trainer
        self.problem = trainer.problem
        self.info = info
        self.baseline = baseline
        self.spreads: dict[str, Spread] = {}
        self.intervals: dict[str, dict[str, list[float]]] = {}

    def measure(self, split: str, gathered: Any) -> None:
        if split == "train" or not self.info.has_data:
            return
        gathered = self.trainer.evaluator.for_resampling(self.trainer.state, split, gathered)
        spread = measure_spread(self.problem, gathered)
        if spread is not None:
            self.spreads[split] = spread
        if split in self.baseline:
            changes = resample(self.problem, gathered, self.info.objectives) - self.baseline[split]
            limits = np.nanpercentile(changes, [2.5, 97.5], axis=0).T
            self.intervals[split] = dict(zip(self.info.objectives, limits.tolist(), strict=True))

    def added_to(self, result: TrialResult) -> TrialResult:
        shuffled: Values = self.spreads["val"].shuffled if "val" in self.spreads else {}
        return replace(
            result,
            standard_errors={split: spread.standard_errors for split, spread in self.spreads.items()},
            units={split: spread.units for split, spread in self.spreads.items()},
            shuffled=shuffled,
            intervals=self.intervals,
        )
