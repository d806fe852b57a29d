"""How sure a trial's values are: standard errors, and intervals of its change from a baseline."""

import numpy as np

from paretosweep.store.trial import Values
from paretosweep.training.data import Batch
from paretosweep.training.loop import Trainer
from paretosweep.training.resampling import resample, standard_errors

Resamples = dict[str, np.ndarray]  # by split: a row for each resample, and a column for each objective


def resample_splits(trainer: Trainer, objectives: list[str]) -> Resamples:
    """The objectives of the trainer's model, on resamples of the validation and test rows."""
    names = [name for name, split in trainer.splits.items() if name != "train" and split.has_data]
    return {name: resample(trainer.problem, trainer.gathered(name), objectives) for name in names}


class Uncertainty:
    """Its `measure` is called with each split's outputs when the trainer scores its best model."""

    def __init__(self, trainer: Trainer, objectives: list[str], baseline: Resamples) -> None:
        self.trainer = trainer
        self.objectives = objectives
        self.baseline = baseline
        self.noise: Values = {}
        self.intervals: dict[str, dict[str, list[float]]] = {}

    def measure(self, split: str, gathered: Batch) -> None:
        problem = self.trainer.problem
        if split == "val" and self.trainer.splits[split].has_data:
            self.noise = standard_errors(problem, gathered, self.objectives)
        if split in self.baseline:
            changes = resample(problem, gathered, self.objectives) - self.baseline[split]
            limits = np.nanpercentile(changes, [2.5, 97.5], axis=0).T
            self.intervals[split] = dict(zip(self.objectives, limits.tolist(), strict=True))
